"""A prediction against the reference's trunk, stretch by stretch. Errors at the very wall do not count here.

A one-voxel shift touches only the wall, while a gap, a narrowed aneurysm or a leak reaches well past it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..anatomy.cache import references
from ..anatomy.tree import Course
from ..engine.compiled import kernel
from ..engine.grid import Floats, Grid
from ..engine.intervals import Indices
from ..engine.lazy import lazy
from ..engine.masks import Mask
from .branch_sources import ReferenceAnatomy

STRETCH_MM = 10
# The wall is this thick on each side of the reference's surface, in whole voxels and at least one.
WALL_MM = 1.5
# References stop at no exact point, so in this much of each end of the trunk only a gap counts.
END_MM = 12
# False positives up to this far from the trunk widen it. A vessel that the reference lacks adds some too.
WIDENING_MM = 8.0
WIDENING_WEIGHT = 0.5
# A coarctation or an infant's aorta can be all wall. There, a gap is this length with nothing predicted.
_THIN_GAP_MM = 4

# Voxels are placed along the trunk by the nearest of points this far apart, and by its direction there.
_KNOT_MM = 4
# The course can stop this far short of the mask's ends.
_BEYOND_MM = 64
# Neighbours in a run share the search for their nearest point.
_VOXELS_PER_SEARCH = 12
# Finding no trunk in a smaller mask is quick, so that is not worth a place in the cache.
_LEAST_CACHED_VOXELS = 20_000

Counts = NDArray[np.int64]


class TrunkErrors(NamedTuple):
    """What a prediction gets wrong beyond the wall.

    Attributes:
        agreement: that of the worst stretch: core voxels found / (core voxels + half of those that widen it).
        leak_ml: all that is predicted beyond the wall of the reference, near the trunk or not.
    """

    agreement: float
    leak_ml: float


@dataclass(frozen=True)
class ReferenceTrunk:
    """A reference's trunk, ready for matching.

    Attributes:
        core: the trunk within the wall.
        thin: the parts of the trunk that have no core, with their wall.
        tolerated: the whole reference and its wall.
        surroundings: the background beyond that, near the trunk.
        knots: (n, 7): points on the course in mm, its direction at each, and the distance along it.
        core_counts, thin_counts: the reference's voxels of `core` and of `thin` in each mm along the course.
    """

    core: Mask
    thin: Mask
    tolerated: Mask
    surroundings: Mask
    knots: Floats
    core_counts: Counts
    thin_counts: Counts
    grid: Grid

    def errors_of(self, prediction: Mask) -> TrunkErrors:
        leak_ml = (prediction.count - (self.tolerated & prediction).count) * self.grid.voxel_ml
        return TrunkErrors(0.0 if self._has_thin_gap(prediction) else self._agreement(prediction), leak_ml)

    def _agreement(self, prediction: Mask) -> float:
        errors = self.core - (self.core & prediction), self.surroundings & prediction
        if not any(errors):
            return 1.0
        missed, widening = (_counts_along(mask, self.knots, self.grid) for mask in errors)
        core, found = self.core_counts, self.core_counts - missed
        for end in self._ends:
            # From the end inwards, a gap is where little is found although a cap was found further out.
            is_gap = (4 * found[end] < core[end]) & (4 * (found[end].cumsum() - found[end]) > core[end].max())
            found[end], widening[end] = np.where(is_gap, found[end], core[end]), 0
        found, core, widening = (_summed(counts, STRETCH_MM) for counts in (found, core, widening))
        return float((found[core > 0] / (core + WIDENING_WEIGHT * widening)[core > 0]).min(initial=1))

    def _has_thin_gap(self, prediction: Mask) -> bool:
        if not self.thin or not self.thin_counts[self.core_counts == 0].any():
            return False
        inner = slice(self._ends[0][-1], self._ends[1][-1])
        counts = self.core_counts, self.thin_counts, _counts_along(self.thin & prediction, self.knots, self.grid)
        length_mm = max(_THIN_GAP_MM, math.ceil(max(self.grid.spacing)) + 1)
        core, wanted, found = (_summed(each[inner], length_mm) for each in counts)
        return bool(((core == 0) & (wanted > 1) & (found == 0)).any())

    @lazy
    def _ends(self) -> tuple[Counts, Counts]:
        """The mm of each end, from the outside inwards."""
        first, last = np.flatnonzero(self.core_counts + self.thin_counts)[[0, -1]]
        return np.arange(min(first + END_MM, last) + 1), np.arange(
            len(self.core_counts) - 1, max(last - END_MM, first) - 1, -1
        )

    @property
    def nbytes(self) -> int:
        return self.core.nbytes + self.thin.nbytes + self.tolerated.nbytes + self.surroundings.nbytes


def _summed(counts: Counts, length_mm: int) -> Counts:
    """Return the sum over each stretch of this length."""
    totals: Counts = np.concatenate([[0], counts.cumsum()])
    return totals[length_mm:] - totals[:-length_mm]


def reference_trunk_of(anatomy: ReferenceAnatomy) -> ReferenceTrunk | None:
    """Return None for a mask that is no vessel."""
    if anatomy.grid.ndim == 2:
        return None
    is_large = sum(mask.count for mask in anatomy.structures.values()) >= _LEAST_CACHED_VOXELS
    return references.get(("trunk", anatomy.key), lambda: _describe(anatomy), lambda it: it.nbytes if it else is_large)


def _describe(anatomy: ReferenceAnatomy) -> ReferenceTrunk | None:
    tree, grid = anatomy.split, anatomy.grid
    if tree.course is None or len(tree.course.voxels) < 2:
        return None
    whole = core = Mask.union(anatomy.structures.values(), grid.shape)
    wall, reach = (
        np.maximum(1, np.rint(mm / np.array(grid.spacing) + 1e-3)).astype(int) for mm in (WALL_MM, WIDENING_MM)
    )
    for axis, steps in enumerate(wall):
        for _ in range(steps):
            core = core.eroded(axes=(axis,))
    core, tolerated, knots = core & tree.trunk, whole.dilated(wall.tolist()), _knots_of(tree.course, grid)
    surroundings = tree.trunk.dilated(reach.tolist()) - tolerated
    thin = (tree.trunk - core.dilated((wall + 1).tolist())).dilated(wall.tolist())
    counts = [_counts_along(mask, knots, grid) for mask in (core, thin & tree.trunk)]
    return ReferenceTrunk(core, thin, tolerated, surroundings, knots, counts[0], counts[1], grid)


def _knots_of(course: Course, grid: Grid) -> Floats:
    """The course's points lie 1 mm apart, so their numbers are their distances along it."""
    points = course.voxels * grid.spacing
    at = np.linspace(0, len(points) - 1, math.ceil(len(points) / _KNOT_MM) + 1).round().astype(int)
    ahead, behind = points[np.minimum(at + _KNOT_MM, len(points) - 1)], points[np.maximum(at - _KNOT_MM, 0)]
    directions = (ahead - behind) / np.maximum(np.linalg.norm(ahead - behind, axis=1, keepdims=True), 1e-9)
    # The odd offset keeps the voxels of a straight tube off the borders between two mm, where rounding would decide.
    return np.column_stack([points[at], directions, at + _BEYOND_MM + 0.4137])


def _counts_along(mask: Mask, knots: Floats, grid: Grid) -> Counts:
    """Count the mask's voxels in each mm along the trunk."""
    counts = np.zeros(int(knots[-1, 6]) + _BEYOND_MM, np.int64)
    for part in mask.in_slabs() if mask else ():
        _count_runs(part.runs(), np.array(grid.spacing), np.ascontiguousarray(knots.T), counts)
    return counts


@kernel
def _count_runs(runs: Indices, spacing: Floats, knots: Floats, counts: Counts) -> None:
    xs, ys, zs = knots[0], knots[1], knots[2]
    squared, candidates = np.empty(len(xs)), np.empty(len(xs), np.int64)
    for run in range(len(runs)):
        x, y = runs[run, 0] * spacing[0], runs[run, 1] * spacing[1]
        for first in range(runs[run, 2], runs[run, 3], _VOXELS_PER_SEARCH):
            last = min(first + _VOXELS_PER_SEARCH, runs[run, 3]) - 1
            middle, least = (first + last) / 2 * spacing[2], np.inf
            for knot in range(len(xs)):
                squared[knot] = (xs[knot] - x) ** 2 + (ys[knot] - y) ** 2 + (zs[knot] - middle) ** 2
            for knot in range(len(xs)):
                least = squared[knot] if squared[knot] < least else least
            # A knot that is farther from the middle than this is not the nearest to any of these voxels.
            bound, count = (np.sqrt(least) + (last - first) * spacing[2] + 1e-3) ** 2, 0
            for knot in range(len(xs)):
                candidates[count] = knot
                count += squared[knot] <= bound
            for column in range(first, last + 1):
                z, nearest, least = column * spacing[2], 0, np.inf
                for index in range(count):
                    knot = candidates[index]
                    apart = (xs[knot] - x) ** 2 + (ys[knot] - y) ** 2 + (zs[knot] - z) ** 2
                    if apart < least - 1e-6:
                        nearest, least = knot, apart
                place = knots[6, nearest] + (x - xs[nearest]) * knots[3, nearest]
                place += (y - ys[nearest]) * knots[4, nearest] + (z - zs[nearest]) * knots[5, nearest]
                counts[min(max(int(place), 0), len(counts) - 1)] += 1
