"""Put together the arms that are one vessel."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..pose import nearest_balls
from ..skeleton.lumen import FLAP_MM
from ..skeleton.rooted import RootedTree
from .arms import Arm
from .stubs import FLAT_SHARE, LEAST_REACH_MM
from .trunk import Trunk

# An arm's start is this many of its radii long.
_START_RADII = 9.0
# Two vessels that touch lie their two radii apart. Centrelines nearer than this share of that are in one vessel.
_DOUBLE_SHARE = 0.75
# The edge of a flat vessel has a centreline of its own for under this share of the vessel's length.
_EDGE_SHARE = 0.33


def joined(trunk: Trunk, arms: list[Arm]) -> list[Arm]:
    """One arm for each vessel, with its other parts as sequels. Those that are in no doubt come first."""
    tree = trunk.tree
    arms = sorted(arms, key=lambda arm: (arm.doubt > 0, -tree.bulk[arm.first]))
    links = [(own, part) for own, part in combinations(range(len(arms)), 2) if _are_one(tree, arms[own], arms[part])]
    heads, firsts = np.arange(len(arms)), np.array([arm.first for arm in arms], dtype=np.intp)
    for own, part in links:
        if heads[part] == part:
            heads[heads == part] = heads[own]
    return [
        replace(arm, sequels=tuple(firsts[(heads == index) & (firsts != arm.first)].tolist()))
        for index, arm in enumerate(arms)
        if heads[index] == index
    ]


def _start_of(tree: RootedTree, arm: Arm) -> slice:
    return slice(arm.first, tree.node_after(arm.first, _START_RADII * arm.radius) + 1)


def _are_one(tree: RootedTree, arm: Arm, part: Arm) -> bool:
    """Whether the lesser arm runs in the other's oval lumen, behind its flap, or along its edge and no further."""
    if math.dist(tree.points[arm.first], tree.points[part.first]) > 2 * (arm.radius + part.radius):
        return False
    start, stem = _start_of(tree, part), tree.onward(arm.first)
    apart = np.linalg.norm(tree.points[start, None] - tree.points[stem], axis=2)
    widths = np.add.outer(tree.radii[start], tree.radii[stem])
    if np.median((apart / widths).min(axis=1)) <= _DOUBLE_SHARE:
        return True
    if part.length < _EDGE_SHARE * arm.length:
        own, whole = tree.onward(part.first), slice(arm.first, tree.stops[arm.first])
        heights = nearest_balls(tree.points[own], tree.points[whole], tree.radii[whole])[1]
        if (heights - tree.radii[own]).max() <= LEAST_REACH_MM:
            return True
    is_flat = any(tree.is_tube[_start_of(tree, each)].mean() < FLAT_SHARE for each in (arm, part))
    return bool(is_flat and start.stop <= tree.tips[part.first] and np.median((apart - widths).min(axis=1)) <= FLAP_MM)
