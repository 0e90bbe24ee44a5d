"""Put together the arms that are one vessel."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from .arms import LEAST_REACH_MM, Arm, Trunk
from .contacts import AHEAD_COSINE, LIKE_SHARE, PASSING_COSINE
from .graph import Floats, units
from .pose import nearest_balls
from .rooted import Nodes, Rooted

# A vessel that passes by lies against the trunk for at most this many of its radii.
_CONTACT_RADII = 6.0
# Two vessels that touch lie their two radii apart. Centrelines nearer than this share of that are in one vessel.
_DOUBLE_SHARE = 0.75


def without_passers(trunk: Trunk, arms: list[Arm]) -> list[Arm]:
    """Put together a vessel that lies against the trunk, and so seems to leave it several times.

    Either an arm starts just ahead of the vessel's tip, or two leave back to back and one of them meets that tip.
    """
    tree, firsts = trunk.tree, np.array([arm.first for arm in arms], dtype=np.intp)
    radii = np.array([arm.radius for arm in arms])
    starts, ends = tree.points[firsts], tree.points[tree.tips[firsts]]
    ways = units(tree.points[[tree.node_after(arm.first, _CONTACT_RADII * arm.radius) for arm in arms]] - starts)
    is_like = np.minimum.outer(radii, radii) >= LIKE_SHARE * np.maximum.outer(radii, radii)
    is_sure = np.array([not arm.doubt for arm in arms], dtype=np.bool_)
    is_like &= is_sure & is_sure[:, None]
    reaches = np.add.outer(radii, radii) + LEAST_REACH_MM
    meets = is_like & (np.linalg.norm(ends[:, None] - ends, axis=2) <= reaches)
    passes = (np.linalg.norm(starts[:, None] - starts, axis=2) <= _CONTACT_RADII * radii) & (
        ways @ ways.T < PASSING_COSINE
    )
    sides = units(starts - trunk.points[trunk.places[firsts]])
    passes &= sides @ sides.T >= AHEAD_COSINE
    points = units(ends - tree.points[tree.parents[tree.parents[tree.tips[firsts]]]])
    meets &= points @ points.T < 0
    leads = is_like & (np.linalg.norm(starts - ends[:, None], axis=2) <= reaches) & (ways @ ways.T >= AHEAD_COSINE)
    leads &= np.einsum("abi,ai->ab", units(starts - ends[:, None]), units(ends - starts)) >= AHEAD_COSINE

    heads = np.arange(len(arms))
    links = [(own, onward) for own, onward in np.argwhere(leads).tolist()]
    for back, onward in np.argwhere(passes).tolist():
        links += [
            (own, part)
            for own in np.flatnonzero(meets[back]).tolist()
            if own not in (back, onward)
            for part in (back, onward)
        ]
    links += _doubles(tree, arms)
    for own, part in links:
        if heads[part] == part:
            heads[heads == part] = heads[own]
    return [
        replace(arm, doubt=min(arms[part].doubt for part in np.flatnonzero(heads == index)), sequels=tuple(firsts[(heads == index) & (firsts != arm.first)].tolist()))
        for index, arm in enumerate(arms)
        if heads[index] == index
    ]


def _doubles(tree: Rooted, arms: list[Arm]) -> list[tuple[int, int]]:
    """The pairs of arms that are two centrelines through one vessel, with the surer or else the bulkier first."""
    order = sorted(range(len(arms)), key=lambda index: (arms[index].doubt > 0, -tree.bulk[arms[index].first]))
    return [(own, part) for own, part in combinations(order, 2) if _are_one(tree, arms[own], arms[part])]


def _are_one(tree: Rooted, arm: Arm, part: Arm) -> bool:
    if math.dist(tree.points[arm.first], tree.points[part.first]) > 2 * (arm.radius + part.radius):
        return False
    stem, start = tree.onward(arm.first), slice(part.first, tree.node_after(part.first, _CONTACT_RADII * part.radius) + 1)
    apart = np.linalg.norm(tree.points[start, None] - tree.points[stem], axis=2)
    is_oval = np.median((apart / np.add.outer(tree.radii[start], tree.radii[stem])).min(axis=1)) <= _DOUBLE_SHARE
    return bool(is_oval or _is_lumen_of(tree, arm, part) or _is_lumen_of(tree, part, arm))


def _is_lumen_of(tree: Rooted, arm: Arm, lumen: Arm) -> bool:
    """Whether an arm is the false lumen of another: no round tube, and for most of its way behind a thin flap."""
    own, whole = tree.onward(lumen.first), slice(arm.first, tree.stops[arm.first])
    heights = nearest_balls(tree.points[own], tree.points[whole], tree.radii[whole])[1]
    return bool(lumen.length >= 55 and np.mean(tree.is_tube[own]) < 0.6 and np.median(heights - tree.radii[own]) <= 3)
