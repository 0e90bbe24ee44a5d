"""Put together the arms that are one vessel."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from .arms import Arm
from .contacts import AHEAD_COSINE, LIKE_SHARE, PASSING_COSINE
from .graph import units
from .lumen import FLAP_MM
from .rooted import Rooted
from .stubs import LEAST_REACH_MM
from .trunk import Trunk

# An arm's start is this many of its radii long. A vessel that passes by lies against the trunk for no longer.
_START_RADII = 6.0
# Two vessels that touch lie their two radii apart. Centrelines nearer than this share of that are in one vessel.
_DOUBLE_SHARE = 0.75
# A lumen of a dissected artery is a round tube for under this share of its start.
_TUBE_SHARE = 0.34
# The edge of a flat vessel has a centreline of its own for under this share of the vessel's length.
_EDGE_SHARE = 0.25


def joined(trunk: Trunk, arms: list[Arm]) -> list[Arm]:
    """One arm for each vessel, with its other parts as sequels. Those that are in no doubt come first."""
    tree = trunk.tree
    arms = sorted(arms, key=lambda arm: (arm.doubt > 0, -tree.bulk[arm.first]))
    links = _passers(trunk, [arm for arm in arms if not arm.doubt])
    links += [(own, part) for own, part in combinations(range(len(arms)), 2) if _are_one(tree, arms[own], arms[part])]
    heads, firsts = np.arange(len(arms)), np.array([arm.first for arm in arms], dtype=np.intp)
    for own, part in links:
        if heads[part] == part:
            heads[heads == part] = heads[own]
    return [
        replace(arm, sequels=tuple(firsts[(heads == index) & (firsts != arm.first)].tolist()))
        for index, arm in enumerate(arms)
        if heads[index] == index
    ]


def _start_of(tree: Rooted, arm: Arm) -> slice:
    return slice(arm.first, tree.node_after(arm.first, _START_RADII * arm.radius) + 1)


def _passers(trunk: Trunk, arms: list[Arm]) -> list[tuple[int, int]]:
    """Each vessel that lies against the trunk, and so seems to leave it again, with each of its further parts.

    Two parts leave the place of contact back to back, and one of them meets the vessel's tip.
    """
    tree, firsts = trunk.tree, np.array([arm.first for arm in arms], dtype=np.intp)
    radii = np.array([arm.radius for arm in arms])
    starts, ends = tree.points[firsts], tree.points[tree.tips[firsts]]
    ways = units(tree.points[[_start_of(tree, arm).stop - 1 for arm in arms]] - starts)
    is_like = np.minimum.outer(radii, radii) >= LIKE_SHARE * np.maximum.outer(radii, radii)
    reaches = np.add.outer(radii, radii) + LEAST_REACH_MM

    last_ways = units(ends - tree.points[tree.parents[tree.parents[tree.tips[firsts]]]])
    meets = is_like & (np.linalg.norm(ends[:, None] - ends, axis=2) <= reaches) & (last_ways @ last_ways.T < 0)
    sides = units(starts - trunk.points[trunk.places[firsts]])
    back_to_back = np.linalg.norm(starts[:, None] - starts, axis=2) <= _START_RADII * radii
    back_to_back &= (ways @ ways.T < PASSING_COSINE) & (sides @ sides.T >= AHEAD_COSINE)
    return [
        (own, part)
        for pair in np.argwhere(back_to_back).tolist()
        for own in np.flatnonzero(meets[pair[0]]).tolist()
        if own not in pair
        for part in pair
    ]


def _are_one(tree: Rooted, arm: Arm, part: Arm) -> bool:
    """Whether the lesser arm runs in the other's oval lumen, behind its flap, or along its edge and no further."""
    if math.dist(tree.points[arm.first], tree.points[part.first]) > 2 * (arm.radius + part.radius):
        return False
    start, stem = _start_of(tree, part), tree.onward(arm.first)
    apart = np.linalg.norm(tree.points[start, None] - tree.points[stem], axis=2)
    widths = np.add.outer(tree.radii[start], tree.radii[stem])
    if np.median((apart / widths).min(axis=1)) <= _DOUBLE_SHARE:
        return True
    gaps = (apart - widths).min(axis=1)
    if start.stop > tree.tips[part.first]:
        return bool(gaps.max() <= FLAP_MM and part.length < _EDGE_SHARE * arm.length)
    is_flat = any(tree.is_tube[_start_of(tree, each)].mean() < _TUBE_SHARE for each in (arm, part))
    return bool(is_flat and np.median(gaps) <= FLAP_MM)
