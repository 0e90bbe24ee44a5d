"""Causes along the trunk: it ends early, has a gap, or has a stretch of the wrong width."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..anatomy.diameters.profile import runs_of
from ..anatomy.diameters.rays import to_voxels
from ..anatomy.tree import Course
from ..engine.components import components
from ..engine.grid import Floats, arc_lengths, array_axis
from ..engine.masks import Mask
from ..scoring.diameters import match_diameters
from ..wording import counted
from .cause import Cause, names_words
from .diameter_stretches import Stretch, stretches
from .labels import missed_structures
from .ledger import Ledger, beyond
from .places import nearest_point, segment_words, segments_at, trunk_place, vessel_tree

# Raters differ by less on where the aorta begins.
_SHORTEST_END_MM = 10.0
# Points of the course lie 1 mm apart, and a gap may be one slice of 0.3 mm.
_SUBSTEPS = 4
# An end is lost when less than this share is predicted around it. With more, one of two lumens goes on.
_LOST_END_SHARE = 0.2
# A gap is a missed structure when one label holds this share of it.
_ONE_LABEL_SHARE = 0.9
# A slice with less than this share of the average one cuts only a thin tip, which a sound wall may lose.
_LEAST_SLICE_SHARE = 0.05
# A radius is that of the largest ball that fits. An oval or dissected section reaches this many times as far.
_SECTION_RADII = 2.0
# The smallest stretch is 5 mm long and 2.5 mm deep, of which this much lies a voxel or more from the other mask.
_LEAST_STRETCH_MM3 = 100.0


def gaps(ledger: Ledger) -> Iterator[Cause]:
    """Where the prediction leaves the trunk's centreline and does not go on beside it."""
    whole, grid = ledger.whole, ledger.grid
    if not whole.fn or not whole.tp:
        return
    hit = whole.prediction & whole.reference
    # The split is costly, and a trunk without a deep error or a break is whole.
    if not (ledger.deep.missed or components(hit).count > 1) or not (found := vessel_tree(ledger.measured)):
        return
    tree, course = found
    places = np.arange((len(course.voxels) - 1) * _SUBSTEPS + 1) / _SUBSTEPS
    points = np.column_stack([np.interp(places, np.arange(len(course.voxels)), axis) for axis in course.voxels.T])
    voxels, along = _rounded(points, ledger), arc_lengths(points * grid.spacing)
    pieces = components(hit & tree.trunk)
    held, true = pieces.mask.contains(voxels), tree.trunk.contains(voxels)

    def piece_at(point: int) -> int:
        return int(pieces.overlaps(Mask.from_voxels(voxels[[point]], grid.shape)).argmax())

    def is_lost_end(run: slice) -> bool:
        end = _around(points[[0 if run.start == 0 else -1]], course, ledger, radii=1) & tree.trunk
        return length(run) >= _SHORTEST_END_MM and (end & hit).count < _LOST_END_SHARE * end.count

    def length(run: slice) -> float:
        return float(along[min(run.stop, len(along) - 1)] - along[run.start])

    def place(point: int) -> str:
        return trunk_place(course, round(places[point]), grid)

    lacking = sorted((run for run in runs_of(held) if not held[run.start] and true[run].any()), key=length)[::-1]
    ends = [run for run in lacking if run.start == 0 or run.stop == len(held)]
    breaks = [run for run in lacking if run not in ends and piece_at(run.start - 1) != piece_at(run.stop)]
    ends = list(filter(is_lost_end, ends))
    told = [
        f"It starts {length(run):.0f} mm late, {place(run.stop - 1)}."
        if run.start == 0
        else f"It stops {length(run):.0f} mm short, {place(run.start)}."
        for run in ends
    ]
    if ends and not held.any():
        told = ["Next to nothing of it is predicted."]
    faults = {"trunk_cut_short": (ends, " ".join(told))}
    if breaks:
        which = f"The longest of {len(breaks)} gaps, of" if len(breaks) > 1 else "A gap of"
        size = f"{max(1, length(breaks[0])):.0f} mm{',' * (len(breaks) > 1)}"
        faults["trunk_broken"] = breaks, f"{which} {size} begins {place(breaks[0].start)}."
    for kind, (runs, evidence) in faults.items():
        if runs:
            gap = _around(np.concatenate([points[run] for run in runs]), course, ledger) & tree.trunk & ledger.missed
            spans = [(int(places[run.start]), int(places[run.stop - 1]) + 1) for run in runs]
            segments = dict.fromkeys(each for span in spans for each in segments_at(course, *span))
            yield _claimed(Cause(kind, evidence, 0.0, tuple(segments)), _with_what_goes_along(gap, hit, ledger), ledger)


def _claimed(cause: Cause, voxels: Mask, ledger: Ledger) -> Cause:
    """With its cost, and the vessels that go with it. A gap that is just one label is told as that."""
    for name, pair in ledger.pairs.items():
        if pair.status == "missed" and (pair.reference & voxels).count >= _ONE_LABEL_SHARE * voxels.count:
            voxels |= pair.reference
            cause = missed_structures({name: pair.reference}, ledger.grid)
            break
    before = [row["branch"] for row in ledger.faulty_branches()]
    cost = ledger.claim(voxels, rematch=True)
    after = {row["branch"] for row in ledger.faulty_branches()}
    names = [name for name in before if name not in after]
    along = f" That loses or cuts off {names_words(names)}." if names else ""
    return cause._replace(evidence=cause.evidence + along, cost=cost)


def _rounded(points: Floats, ledger: Ledger) -> NDArray[np.int64]:
    return np.asarray(np.rint(points).astype(np.int64).clip(0, np.array(ledger.grid.shape) - 1))


def _around(points: Floats, course: Course, ledger: Ledger, radii: float = _SECTION_RADII) -> Mask:
    """The trunk's cross-sections at these points, and some of what lies beside them."""
    grid = ledger.grid
    radius_mm = max(
        course.radii_mm[nearest_point(course, point, grid)[0]] for point in points[:: 1 + len(points) // 20]
    )
    return Mask.from_voxels(np.unique(_rounded(points, ledger), axis=0), grid.shape).dilated(
        ledger.steps(radii * radius_mm)
    )


def _with_what_goes_along(gap: Mask, hit: Mask, ledger: Ledger) -> Mask:
    """A gap in the trunk, the lost vessels that hang on it, and all else in the slices that it leaves empty."""
    missed = ledger.missed
    claim = gap | components(gap | (ledger.deep.missed & missed)).touching(gap)
    for axis in ledger.grid.spatial_axes:
        claim |= _in_slices(missed, axis, gap.occupied(axis) & ~hit.occupied(axis))
    return claim


def _in_slices(mask: Mask, axis: int, chosen: NDArray[np.bool_]) -> Mask:
    box = mask.bounding_box()
    boxes = [(*box[:axis], run, *box[axis + 1 :]) for run in runs_of(chosen) if chosen[run.start]]
    return Mask.union([mask.within((each[0], each[1], each[2])) for each in boxes], mask.shape)


def empty_slices(ledger: Ledger) -> Iterator[Cause]:
    """Slices that the prediction skips within one piece of the reference."""
    whole = ledger.whole
    if not whole.fn or not whole.tp:
        return
    hit, skipped = whole.prediction & whole.reference, {}
    for axis in ledger.grid.spatial_axes:
        held, true = hit.occupied(axis), whole.reference.occupied(axis)
        chosen = np.zeros_like(held)
        for run in runs_of(held)[1:-1]:
            chosen[run] = not held[run.start] and true[run].all()
        skipped[axis] = chosen
    axis = max(skipped, key=lambda axis: int(skipped[axis].sum()))
    count, voxels = int(skipped[axis].sum()), _in_slices(ledger.missed, axis, skipped[axis])
    if (
        count
        and voxels.count / count >= _LEAST_SLICE_SHARE * whole.reference.count / whole.reference.occupied(axis).sum()
    ):
        number = array_axis(axis, ledger.grid)
        evidence = f"{counted(count, 'slice')} left empty across axis {number}, from index {skipped[axis].argmax()}."
        yield Cause("slice_breaks", evidence, ledger.claim(voxels))


def wrong_diameters(ledger: Ledger) -> Iterator[Cause]:
    """Stretches that are too narrow or too wide. What bulges to one side alone is left to be a leak."""
    whole, grid = ledger.whole, ledger.grid
    if math.isnan(grid.voxel_ml):
        return
    sides = (ledger.missed, whole.prediction), (ledger.extra, whole.reference)
    largest = max(components(beyond(errors, other, [1, 1, 1])).sizes().max(initial=0) for errors, other in sides)
    if largest * grid.voxel_ml * 1000 < _LEAST_STRETCH_MM3 or not (found := vessel_tree(ledger.measured)):
        return
    tree, course = found
    match = match_diameters(ledger.measured.anatomy, whole, ledger.record.name)
    if match is None:
        return
    # A rough wall changes the diameter by chance, from both sides.
    by_chance_mm = 3 * ledger.wall.erosion_depth_mm if ledger.wall.kind == "wall_rough" else 0.0
    profile = match.profile
    every = [each for each in stretches(match) if abs(each.prediction_mm - each.reference_mm) > by_chance_mm]

    def errors_of(stretch: Stretch) -> Mask:
        within = np.abs(profile.distances_mm - stretch.start_mm - stretch.length_mm / 2) <= stretch.length_mm / 2
        points = _rounded(to_voxels(profile.centreline[within], grid), ledger)
        reach = ledger.steps(0.75 * max(stretch.reference_mm, stretch.prediction_mm))
        near = Mask.from_voxels(np.unique(points, axis=0), grid.shape).dilated(reach)
        return near & (ledger.missed & tree.trunk if stretch.kind == "narrowed" else ledger.extra)

    def is_all_round(stretch: Stretch, errors: Mask) -> bool:
        point, apart = nearest_point(course, errors.voxels().mean(axis=0), grid)
        return stretch.kind == "narrowed" or apart < course.radii_mm[point]

    for kind in ("narrowed", "widened"):
        own = {each: errors_of(each) for each in every if each.kind == kind}
        if own := {each: errors for each, errors in own.items() if errors and is_all_round(each, errors)}:
            worst = next(iter(own))
            where = trunk_place(course, nearest_point(course, np.array(worst.voxel), grid)[0], grid)
            evidence = (
                f"The trunk is {worst.prediction_mm:.0f} mm wide where the reference has {worst.reference_mm:.0f}, "
                f"{where}. The stretch is {worst.length_mm:.0f} mm long{f', one of {len(own)}' * (len(own) > 1)}."
            )
            segments = dict.fromkeys(segment_words(each.segment) for each in own if each.segment)
            voxels = Mask.union(own.values(), grid.shape)
            deep = ledger.deep.missed & ledger.missed if kind == "narrowed" else ledger.deep.extra & ledger.extra
            yield Cause(kind, evidence, ledger.claim(voxels | components(deep).touching(voxels)), tuple(segments))
