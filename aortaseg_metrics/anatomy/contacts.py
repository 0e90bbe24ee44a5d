"""Hang each vessel from its own origin, where the shortest path reached it through the side of a neighbour."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .graph import norms, units
from .pose import nearest_balls
from .rooted import Rooted, Skeleton, hang_from

# A contact is a neck of at most this share of the vessel's radius, within this many radii of its centreline.
_NECK_SHARE = 0.85
_NECK_RADII = 2.5
# A vessel that passes by goes on both ways, at over 105° to each other. Its direction is taken over this many radii.
PASSING_COSINE = -0.25
_DIRECTION_RADII = 4.0
# Its radius on either side, at its start and in what feeds it is at least this share of its widest.
LIKE_SHARE = 0.55
# An end points at what lies within 60° of straight ahead.
AHEAD_COSINE = 0.5
_MOST_CONTACTS = 8


def without_contacts(skeleton: Skeleton, root: int, gap_mm: float) -> Skeleton:
    """Undo each side-on link to a vessel that also has an end which runs into another, `gap_mm` away at most."""
    for _ in range(_MOST_CONTACTS):
        tree = Rooted.of(skeleton, root)
        repairs = (_repair(tree, int(other), gap_mm) for other in tree.lesser_children())
        if (repair := next(filter(None, repairs), None)) is None:
            break
        neck, tip, target = tree.numbers[list(repair)].tolist()
        parents = skeleton.parents.copy()
        parents[neck] = -1
        hang_from(parents, tip, target)
        skeleton = replace(skeleton, parents=parents)
    return skeleton


def _repair(tree: Rooted, other: int, gap_mm: float) -> tuple[int, int, int] | None:
    """If the fork at which `other` starts is a contact: its neck, the vessel's true start, and what that joins."""
    fork = int(tree.parents[other])
    limbs = [tree.onward(other), tree.onward(fork + 1)]
    if not all(tree.is_tube[limb].any() for limb in limbs) or 2 * tree.bulk[fork] > tree.bulk[0]:
        return None
    radius = float(tree.radii[fork])
    reach = _DIRECTION_RADII * radius
    ways = units(tree.points[[tree.node_after(limb.start, reach) for limb in limbs]] - tree.points[fork])
    before = tree.path_to(fork)
    before = before[tree.along[before] >= tree.along[fork] - _NECK_RADII * radius]
    neck = int(before[tree.radii[before].argmin()])
    widths = [float(np.median(tree.radii[limb.start : tree.node_after(limb.start, reach) + 1])) for limb in limbs]
    radius = max(radius, min(widths))
    is_passing = ways[0] @ ways[1] <= PASSING_COSINE and min(widths) >= LIKE_SHARE * max(widths)
    if not is_passing or tree.radii[neck] > _NECK_SHARE * radius or neck == 0:
        return None

    beyond = np.arange(fork, tree.stops[fork])
    tips = beyond[tree.tips[beyond] == beyond]
    rest = np.r_[0:neck, tree.stops[neck] : len(tree.radii)]
    nearest, heights = nearest_balls(tree.points[tips], tree.points[rest], tree.radii[rest])
    targets, gaps = rest[nearest], heights - tree.radii[tips]
    behind = tree.parents[tree.parents[tree.parents[tips]]]
    cosines = (units(tree.points[tips] - tree.points[behind]) * units(tree.points[targets] - tree.points[tips])).sum(1)
    is_start = (gaps <= gap_mm) & (cosines >= AHEAD_COSINE) & tree.is_tube[behind]
    is_start &= norms(tree.points[tips] - tree.points[neck]) > 2 * radius
    is_start &= np.minimum(tree.radii[targets], tree.radii[behind]) >= LIKE_SHARE * min(widths)
    if not is_start.any():
        return None
    best = int(np.where(is_start, gaps, np.inf).argmin())
    return neck, int(tips[best]), int(targets[best])
