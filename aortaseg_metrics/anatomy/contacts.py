"""Hang each vessel from its own origin, where the shortest path reached it through the side of a neighbour."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .graph import Floats, norms, units
from .pose import nearest_balls
from .rooted import Nodes, Rooted, Skeleton, hang_from

# A contact is a neck of at most this share of the vessel's radius, within this many radii of its centreline.
NECK_SHARE = 0.85
_NECK_RADII = 2.5
# A vessel that passes by goes on both ways, at over 105° to each other. Its direction is taken over this many radii.
PASSING_COSINE = -0.25
_DIRECTION_RADII = 5.0
# Two stretches can be one vessel if the thinner has this share of the other's radius.
LIKE_SHARE = 0.55
# An end points at what lies within 60° of straight ahead.
AHEAD_COSINE = 0.5
# Two vessels that cross are fused for at most this many radii of the thinner.
_CROSSING_RADII = 6.0
# A longer limb that meets a tip is a vessel in a true loop, such as the circle of Willis.
_LONGEST_REMNANT_RADII = 20.0
# What is over this many times as wide is the trunk, whose passers-by are found once its wall is known.
_WIDEST_HOST = 2.5
_MOST_CONTACTS = 8


def without_contacts(skeleton: Skeleton, root: int, gap_mm: float) -> Skeleton:
    """Undo each side-on link to a vessel that also has an end which runs into another, `gap_mm` away at most."""
    for _ in range(_MOST_CONTACTS):
        tree = Rooted.of(skeleton, root)
        limbs = [limb for limb in tree.lesser_children().tolist() if tree.is_tube[tree.onward(limb)].any()]
        repairs = (find(tree, limb, gap_mm) for find in (_at_neck, _at_crossing) for limb in limbs)
        if (repair := next(filter(None, repairs), None)) is None:
            break
        parents, numbers = skeleton.parents.copy(), tree.numbers
        parents[numbers[repair.sequels]] = numbers[repair.cut]
        parents[numbers[repair.cut]] = -1
        hang_from(parents, int(numbers[repair.start]), int(numbers[repair.target]))
        skeleton = replace(skeleton, parents=parents)
    return skeleton


class _Repair(NamedTuple):
    """Cut a vessel from its parent at one node, hang its true start from the target, and give it the sequels."""

    cut: int
    start: int
    target: int
    sequels: list[int]


def _course_of(tree: Rooted, first: int) -> tuple[Floats, float]:
    """The direction and the radius of the way onward from a node."""
    last = tree.node_after(first, _DIRECTION_RADII * tree.radii[tree.parents[first]])
    radii = np.sort(tree.radii[first : last + 1])
    return units(tree.points[last] - tree.points[tree.parents[first]]), float(radii[len(radii) // 2])


def _are_alike(one: float, other: float) -> bool:
    return min(one, other) >= LIKE_SHARE * max(one, other)


def _at_neck(tree: Rooted, limb: int, gap_mm: float) -> _Repair | None:
    """A vessel that passes by is reached through a neck, and goes on both ways from there."""
    fork = int(tree.parents[limb])
    (way, radius), (other_way, other_radius) = _course_of(tree, limb), _course_of(tree, fork + 1)
    if way @ other_way > PASSING_COSINE or 2 * tree.bulk[fork] > tree.bulk[0]:
        return None
    before = tree.path_to(fork)[1:]
    before = before[tree.along[before] >= tree.along[fork] - _NECK_RADII * tree.radii[fork]]
    neck, radius = int(before[tree.radii[before].argmin()]), min(radius, other_radius)
    if tree.radii[neck] > NECK_SHARE * radius:
        return None
    link = _true_start(tree, neck, np.r_[0:neck, tree.stops[neck] : len(tree.radii)], radius, gap_mm)
    return _Repair(neck, *link, []) if link else None


def _at_crossing(tree: Rooted, limb: int, gap_mm: float) -> _Repair | None:
    """Where two vessels fuse, one limb runs against the flow and meets a tip. It goes on in limbs like itself."""
    fork, (way, radius) = int(tree.parents[limb]), _course_of(tree, limb)
    is_short = tree.along[tree.tips[limb]] - tree.along[fork] <= _LONGEST_REMNANT_RADII * radius
    if not is_short or tree.radii[fork] > _WIDEST_HOST * radius or way @ _course_of(tree, fork + 1)[0] > PASSING_COSINE:
        return None
    others = tree.lesser_children()
    near = others[(norms(tree.points[others] - tree.points[fork]) <= _CROSSING_RADII * radius) & (others != limb)]
    near = near[(near < limb) | (near >= tree.stops[limb])].tolist()
    courses = {first: _course_of(tree, first) for first in near}
    sequels = [
        first for first, (own, width) in courses.items() if own @ way < -AHEAD_COSINE and _are_alike(width, radius)
    ]
    is_tip = (tree.tips == np.arange(len(tree.tips))) & ~tree.beyond_any([limb, *sequels])
    link = _true_start(tree, limb, np.flatnonzero(is_tip), radius, gap_mm) if is_tip.any() else None
    if not link or not _are_alike(tree.calibres[tree.parents[link[1]]], radius):
        return None
    # The two tips meet head on, unlike those of two vessels that end side by side.
    path = tree.path_to(link[1])
    behind = path[np.searchsorted(tree.along[path], tree.along[link[1]] - _DIRECTION_RADII * radius)]
    return (
        _Repair(limb, *link, sequels)
        if units(tree.points[link[1]] - tree.points[behind]) @ way < PASSING_COSINE
        else None
    )


def _true_start(tree: Rooted, first: int, among: Nodes, radius: float, gap_mm: float) -> tuple[int, int] | None:
    """The tip beyond `first` that points most closely at one of the nodes `among`, and that node."""
    beyond = np.arange(first, tree.stops[first])
    tips = beyond[tree.tips[beyond] == beyond]
    nearest, heights = nearest_balls(tree.points[tips], tree.points[among], tree.radii[among])
    targets, gaps = among[nearest], heights - tree.radii[tips]
    behind = tree.parents[tree.parents[tree.parents[tips]]]
    cosines = (units(tree.points[tips] - tree.points[behind]) * units(tree.points[targets] - tree.points[tips])).sum(1)
    is_start = (gaps <= gap_mm) & (cosines >= AHEAD_COSINE) & tree.is_tube[behind]
    is_start &= norms(tree.points[tips] - tree.points[first]) > 2 * radius
    is_start &= np.minimum(tree.calibres[tree.parents[targets]], tree.calibres[behind]) >= LIKE_SHARE * radius
    best = int(np.where(is_start, gaps, np.inf).argmin())
    return (int(tips[best]), int(targets[best])) if is_start[best] else None
