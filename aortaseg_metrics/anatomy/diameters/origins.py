"""Measure a branch's diameter along its length and at its origin, and find that origin in another mask."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine.grid import Floats, Grid
from ...engine.lazy import lazy
from ...engine.masks import Mask
from ..skeleton.centreline import Centreline
from .rays import RayCaster, holds, to_mm, to_voxels
from .sections import Planes, Sections, axes_across, centroids, diameters, fans, outlines

# Another mask's vessel is looked for this far from the reference's.
SEARCH_MM = 10.0
# No origin's error is larger, and one that is not found counts as this in a mean.
FARTHEST_MM = 2 * SEARCH_MM
# The diameter at the origin is the median over this length, from the first section that is clear of the feeder.
ORIGIN_MM = 8.0

_RAYS = 32
_MAX_SECTIONS = 64
# What lies this near another vessel of the reference may be that vessel, predicted a little too wide.
_NEIGHBOUR_MARGIN_MM = 3.0
# Anything under this share of the reference's diameter is a speck, and marks no origin.
_MIN_DIAMETER_SHARE = 1 / 3


class Origin(NamedTuple):
    """A vessel's origin in some mask: how far it is from the reference's, or NaN if not found, and its diameter."""

    offset_mm: float
    diameter_mm: float


@dataclass(frozen=True)
class BranchSections:
    """Sections across one branch of a reference.

    Attributes:
        feeder: the trunk, or the branch that it leaves.
        whole: all of the reference.
        origin_voxel: the middle of its contact with the feeder. The centreline starts there.
    """

    mask: Mask
    feeder: Mask
    whole: Mask
    origin_voxel: tuple[float, ...]
    centreline: Centreline
    grid: Grid

    @lazy
    def diameter_mm(self) -> float:
        """The median diameter of the branch and its sub-branches."""
        count = len(self.centreline.voxels)
        # A 2D image has no sections.
        planes = self._planes(np.arange(0, count, math.ceil(count / _MAX_SECTIONS))) if self.grid.ndim == 3 else None
        return float(np.median(diameters(planes.radii) if planes else 2 * self.centreline.radii_mm))

    @lazy
    def origin_diameter_mm(self) -> float:
        return float(np.median(self._ostium.sections.diameters_mm)) if self._ostium else math.nan

    @property
    def surroundings(self) -> Mask:
        """All that `origin_in` looks at."""
        return self._ostium.surroundings if self._ostium else Mask.empty(self.grid.shape)

    def origin_in(self, mask: Mask) -> Origin:
        """Measure the origin in a mask that holds the vessel and its feeder. Both are NaN if the reference has none."""
        ostium = self._ostium
        if ostium is None:
            return Origin(math.nan, math.nan)
        mask, planes = ostium.surroundings & mask, ostium.planes
        on_vessel = holds(mask, planes.centres + ostium.offsets[:, None], self.grid).mean(axis=1) > 0.5
        caster = RayCaster(mask, self.grid)
        # A vessel that is thinner than a voxel may hold none of the points.
        sections = planes.measure(caster, ostium.offsets[on_vessel.argmax()])
        diameter_mm, true_mm = (float(np.median(each.diameters_mm)) for each in (sections, ostium.sections))
        if not _MIN_DIAMETER_SHARE * true_mm < diameter_mm < true_mm + SEARCH_MM:
            return Origin(math.nan, diameter_mm)
        across = np.median((sections.centres - ostium.sections.centres)[sections.diameters_mm > 0], axis=0)
        ring = self._origin + (max(diameter_mm, true_mm) / 2 + max(2.0, *self.grid.spacing)) * ostium.spokes
        moves = _walls(caster, ring + across, ostium.direction) - _walls(ostium.caster, ring, ostium.direction)
        along = np.median(moves[np.isfinite(moves)]) if np.isfinite(moves).any() else 0.0
        return Origin(min(float(np.linalg.norm(across + along * ostium.direction)), FARTHEST_MM), diameter_mm)

    @lazy
    def _points(self) -> Floats:
        """The centreline, which starts in the middle of the opening and not on its rim."""
        points = to_mm(self.centreline.voxels.astype(np.float64), self.grid)
        near = np.linalg.norm(points - self._origin, axis=1) < 2 * self._radius_mm
        points[near & (self.centreline.parents < 0)] = self._origin
        return points

    @lazy
    def _origin(self) -> Floats:
        return to_mm(np.array(self.origin_voxel), self.grid)

    @lazy
    def _radius_mm(self) -> float:
        return float(np.median(self.centreline.radii_mm))

    def _upstream(self, nodes: NDArray[np.intp], length_mm: float) -> NDArray[np.intp]:
        """Return, for each node, the first node at least this far towards the origin, or else the root."""
        parents, points, found = self.centreline.parents, self._points, nodes
        while True:
            moving = (parents[found] >= 0) & (np.linalg.norm(points[found] - points[nodes], axis=1) < length_mm)
            if not moving.any():
                return found
            found = np.where(moving, parents[found], found)

    def _planes(self, nodes: NDArray[np.intp]) -> Planes | None:
        """Lay planes a little upstream of `nodes`, so that none lies in a tip. Leave out any that cut the feeder."""
        half_mm = max(1.5 * self._radius_mm, 2 * min(self.grid.spacing), 3.0)
        middles = self._upstream(nodes, half_mm)
        tops = self._upstream(middles, half_mm)
        normals, starts = self._points[nodes] - self._points[tops], self._points[middles]
        lengths = np.linalg.norm(normals, axis=1)
        long = lengths >= 1.5 * half_mm
        if long.any() and not np.linalg.norm(self._points - self._origin, axis=1).max() < 2.5 * half_mm:
            starts, normals = starts[long], normals[long]
        else:  # In a stump that is hardly longer than wide, the centreline may run any way.
            starts = to_mm(self.mask.voxels().mean(axis=0), self.grid)[None]
            normals = starts - self._origin
        if not np.linalg.norm(normals) > 1e-6:
            return None
        axes = axes_across(normals / np.linalg.norm(normals, axis=1, keepdims=True))
        directions, caster = fans(axes, _RAYS), RayCaster(self.mask, self.grid)
        limits = np.full(directions.shape[:2], 3 * self.centreline.radii_mm.max() + SEARCH_MM)
        starts = starts + centroids(caster.cast(starts, directions, limits, 0.0).radii, axes)
        found, solidity = caster.cast(starts, directions, limits, 0.0)
        beyond = starts[:, None] + (found[..., None] + min(self.grid.spacing)) * directions
        hidden = holds(self.feeder, beyond, self.grid)
        counts = np.where(found.any(axis=1), hidden.sum(axis=1), _RAYS)
        clear = (counts <= counts.min() + _RAYS // 8) & (counts < _RAYS)
        return Planes(starts, axes, limits, hidden, outlines(found, hidden), solidity)[clear] if clear.any() else None

    @lazy
    def _ostium(self) -> "_Ostium | None":
        grid, origin = self.grid, self._origin
        if grid.ndim == 2 or np.isnan(origin).any():
            return None
        planes = self._planes(np.argsort(np.linalg.norm(self._points - origin, axis=1).round(6), kind="stable")[:200])
        if planes is None:
            return None
        apart = np.linalg.norm(planes.centres - origin, axis=1)
        planes = planes[apart <= apart.min() + ORIGIN_MM]
        radius_mm = float(np.median(planes.radii))
        reach_mm = apart.min() + ORIGIN_MM + 2 * radius_mm + SEARCH_MM
        box = _box_around(origin, reach_mm, grid)
        neighbours = (box & self.whole) - self.mask
        surroundings = box - (neighbours - self.feeder)
        caster = RayCaster((self.mask | self.feeder) & surroundings, grid)

        normals = np.cross(planes.axes[:, 0], planes.axes[:, 1]).sum(axis=0)
        direction = normals / np.linalg.norm(normals)
        axes = axes_across(direction[None])
        steps = np.arange(-SEARCH_MM, SEARCH_MM + 1)
        pairs = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        pairs = pairs[np.argsort(np.hypot(*pairs.T), kind="stable")]
        offsets = pairs[np.hypot(*pairs.T) <= SEARCH_MM] @ axes[0]
        thick = neighbours.dilated([math.ceil(_NEIGHBOUR_MARGIN_MM / step) for step in grid.spacing])
        free = holds(thick, planes.centres + offsets[:, None], grid).mean(axis=1) < 0.5
        free[0] = True
        spokes = fans(axes, _RAYS)[0]
        return _Ostium(planes, caster, planes.measure(caster), surroundings, offsets[free], direction, spokes)


class _Ostium(NamedTuple):
    """What is needed to find an origin in another mask.

    Sections locate the origin across the vessel, and the feeder's wall locates it along the vessel.

    Attributes:
        caster, sections: those of the reference itself.
        surroundings: the part of the image that is searched, without the reference's other vessels.
        offsets: the shifts at which the vessel is looked for, smallest first.
        direction, spokes: unit vectors along the vessel, and around it.
    """

    planes: Planes
    caster: RayCaster
    sections: Sections
    surroundings: Mask
    offsets: Floats
    direction: Floats
    spokes: Floats


def _walls(caster: RayCaster, ring: Floats, direction: Floats) -> Floats:
    """How far the feeder's wall lies from each point in this direction. NaN where it is not near."""
    directions = np.broadcast_to(direction, (len(ring), 1, 3))
    walls = caster.cast(ring - SEARCH_MM * direction, directions, 2 * SEARCH_MM, 0.0).radii[:, 0] - SEARCH_MM
    return np.where(np.abs(walls) < SEARCH_MM - 1, walls, np.nan)


def _box_around(point: Floats, reach_mm: float, grid: Grid) -> Mask:
    low, high = (
        np.clip(np.rint(to_voxels(point + side * reach_mm, grid)), 0, grid.shape).astype(np.int64) for side in (-1, 1)
    )
    rows = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T
    return Mask.from_runs(np.column_stack((rows, np.broadcast_to([low[2], high[2]], rows.shape))), grid.shape)
