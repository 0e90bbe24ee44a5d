"""Put together the arms that are one vessel."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from .arms import LEAST_REACH_MM, Arm, Trunk
from .contacts import AHEAD_COSINE, LIKE_SHARE, PASSING_COSINE
from .graph import Floats, units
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
        replace(
            arm,
            doubt=min(arms[part].doubt for part in np.flatnonzero(heads == index)),
            sequels=tuple(firsts[(heads == index) & (firsts != arm.first)].tolist()),
        )
        for index, arm in enumerate(arms)
        if heads[index] == index
    ]


def _doubles(tree: Rooted, arms: list[Arm]) -> list[tuple[int, int]]:
    """The pairs of arms that are two centrelines through one vessel, with the surer or else the bulkier first."""
    order = sorted(range(len(arms)), key=lambda index: (arms[index].doubt > 0, -tree.bulk[arms[index].first]))
    return [(own, part) for own, part in combinations(order, 2) if _are_one(tree, arms[own], arms[part])]


def _are_one(tree: Rooted, arm: Arm, part: Arm) -> bool:
    """Whether the lesser arm runs in the other's oval lumen, behind its flap, or along its edge and no further."""
    if math.dist(tree.points[arm.first], tree.points[part.first]) > 2 * (arm.radius + part.radius):
        return False
    own, stem = slice(part.first, tree.node_after(part.first, _CONTACT_RADII * part.radius) + 1), tree.onward(arm.first)
    apart = np.linalg.norm(tree.points[own, None] - tree.points[stem], axis=2)
    widths = np.add.outer(tree.radii[own], tree.radii[stem])
    if np.median((apart / widths).min(axis=1)) <= _DOUBLE_SHARE:
        return True
    is_long = own.stop <= tree.tips[part.first]
    is_flat = (
        min(
            tree.is_tube[own].mean(),
            tree.is_tube[arm.first : tree.node_after(arm.first, _CONTACT_RADII * arm.radius) + 1].mean(),
        )
        < 0.34
    )
    return bool((apart - widths).min(axis=1).max() <= 3 and (is_flat if is_long else 4 * part.length < arm.length))
