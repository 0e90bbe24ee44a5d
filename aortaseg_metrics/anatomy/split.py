"""Split a binary vessel tree into its trunk and one branch for each vessel that leaves it."""

from __future__ import annotations

import numpy as np

from ..engine.components import components
from ..engine.grid import Grid
from ..engine.masks import Mask, Spacing, permuted
from .graph import Floats, norms
from .pieces import add_loose_pieces
from .pose import Pose
from .tree import Course, Tree, segment_masks
from .trunk import find_body
from .vessels import Vessel, vessels_on

__all__ = ["METHOD_VERSION", "Course", "Tree", "segment_masks", "split_tree"]

# Results record this. It rises whenever the same mask may be split or named differently.
METHOD_VERSION = 1

# References often stop a branch short of the trunk, by up to this much or two voxels.
_GAP_MM = 5.0
# From a premature infant's aorta to one with a giant aneurysm.
_VOLUME_RANGE_MM3 = (200.0, 2e6)
# All the branches of an adult hold about 100 mL. What the trunk's balls miss of it is a share of the trunk.
_MOST_BRANCH_MM3 = 2e5
_MOST_MISSED_SHARE = 0.35


def split_tree(mask: Mask, grid: Grid, *, trunk: Mask | None = None) -> Tree:
    """Find the trunk of `mask`, unless it is given, and the vessels that leave it.

    A branch starts at the trunk's wall and holds its sub-branches and its detached continuation.
    Specks and far pieces belong to neither. docs/finding-branches.md states the rule.
    """
    if grid.ndim == 2:
        return Tree(Mask.empty(mask.shape), {}, mask, None)
    spacing = grid.spacing
    nothing = Tree(trunk or Mask.empty(mask.shape), {}, mask - trunk if trunk else mask, None)
    if _is_no_vessel(mask if trunk is None else mask | trunk, spacing) or (trunk is not None and not trunk):
        return nothing
    pose = Pose.of(mask if trunk is None else mask | trunk, spacing)
    posed, spacing = pose.apply(mask), permuted([float(step) for step in spacing], pose.axes)
    gap_mm = max(_GAP_MM, 2 * min(spacing))
    given = None if trunk is None else pose.apply(trunk)
    body = find_body(posed if given is None else given, spacing, gap_mm)
    if given is not None:
        wall, posed = given, posed | given
    elif body is not None:
        wall = body.mask
    else:
        return nothing

    attached = components(posed).touching(wall)
    rest, most_missed = attached - wall, _MOST_MISSED_SHARE * wall.count
    if rest.count > most_missed + _MOST_BRANCH_MM3 / np.prod(spacing):
        return nothing
    vessels = vessels_on(wall, rest, posed, spacing, gap_mm)
    if given is None and body is not None:
        missed = rest - Mask.union((vessel.mask for vessel in vessels), posed.shape)
        # Only the two iliacs can be about as wide as the trunk.
        if missed.count > most_missed or sum(vessel.radius_mm > 0.8 * body.radius_mm for vessel in vessels) > 2:
            return nothing
        wall |= missed
    vessels = add_loose_pieces(vessels, wall, posed - attached, posed, spacing, gap_mm)
    vessels.sort(key=lambda vessel: _place(vessel, None if body is None else body.axis_mm))
    branches = {f"branch_{place}": pose.undo(vessel.mask) for place, vessel in enumerate(vessels, start=1)}
    wall, course = pose.undo(wall), None
    if body is not None:
        along = np.concatenate(([0.0], np.cumsum(norms(np.diff(body.axis_mm, axis=0)))))
        points = np.stack([np.interp(np.arange(along[-1]), along, column) for column in body.axis_mm.T], axis=1)
        voxels = points / spacing
        origins = {name: int(_place(vessel, points)[0]) for name, vessel in zip(branches, vessels, strict=True)}
        voxels = voxels[:, np.argsort(pose.axes)]
        voxels[:, pose.flips] = (np.array(pose.box_shape) - 1 - voxels)[:, pose.flips]
        course = Course(voxels + pose.corner, np.interp(np.arange(along[-1]), along, body.radii_mm), origins)
    return Tree(wall, branches, mask - Mask.union([wall, *branches.values()], mask.shape), course)


def _is_no_vessel(mask: Mask, spacing: Spacing) -> bool:
    """Too small, too large or too ragged to be worth a closer look."""
    least, most = _VOLUME_RANGE_MM3
    return bool(not least <= mask.count * np.prod(spacing) <= most or 20 * mask.eroded().count < mask.count)


def _place(vessel: Vessel, axis_mm: Floats | None) -> tuple[float, ...]:
    along = 0 if axis_mm is None else int(np.argmin(norms(axis_mm - vessel.origin_mm)))
    return along, *vessel.origin_mm[::-1]
