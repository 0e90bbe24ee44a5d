"""Split a binary vessel tree into its trunk and one branch for each vessel that leaves it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..engine.components import components
from ..engine.masks import Mask, Spacing, permuted
from .graph import Floats, norms
from .pieces import add_loose_pieces
from .pose import Pose
from .trunk import find_body
from .vessels import Vessel, vessels_on

# References often stop a branch short of the trunk, by up to this much or two voxels.
_GAP_MM = 5.0
# From a premature infant's aorta to one with a giant aneurysm.
_VOLUME_RANGE_MM3 = (200.0, 2e6)
# All the branches of an adult hold about 100 mL. What the trunk's balls miss of it is a share of the trunk.
_MOST_BRANCH_MM3 = 2e5
_MOST_MISSED_SHARE = 0.35


@dataclass(frozen=True)
class Tree:
    """A trunk and its branches, which are disjoint and in order along it. A mask that is no tree has neither."""

    trunk: Mask
    branches: tuple[Mask, ...]


def split_tree(mask: Mask, spacing: Spacing, *, trunk: Mask | None = None) -> Tree:
    """Find the trunk of `mask`, unless it is given, and the vessels that leave it.

    A branch starts at the trunk's wall and holds its sub-branches and its detached continuation.
    Specks and far pieces belong to neither. docs/finding-branches.md states the rule.
    """
    nothing = Tree(Mask.empty(mask.shape) if trunk is None else trunk, ())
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
    return Tree(pose.undo(wall), tuple(pose.undo(vessel.mask) for vessel in vessels))


def _is_no_vessel(mask: Mask, spacing: Spacing) -> bool:
    """Too small, too large or too ragged to be worth a closer look."""
    least, most = _VOLUME_RANGE_MM3
    return bool(not least <= mask.count * np.prod(spacing) <= most or 20 * mask.eroded().count < mask.count)


def _place(vessel: Vessel, axis_mm: Floats | None) -> tuple[float, ...]:
    along = 0 if axis_mm is None else int(np.argmin(norms(axis_mm - vessel.origin_mm)))
    return along, *vessel.origin_mm[::-1]
