"""The loops that touching vessels close. The tree breaks each at a tip that runs into more vessel, not into a wall."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..graph import norms, units
from .rooted import Nodes
from .stretches import STRETCH_RADII, WIDER, Survey

# A tip points at what lies within about 70° of straight ahead.
_AHEAD_COSINE = 0.3


class Loop(NamedTuple):
    """Two paths from the root, of which the first ends in a tip that meets the end of the second.

    Attributes:
        joint: the last node that they share.
        radius: of the vessel at the tip.
        is_closed: whether the mask joins the two ends. If not, the vessel stops short of the trunk.
    """

    path: Nodes
    other: Nodes
    joint: int
    radius: float
    is_closed: bool


def loops_in(survey: Survey, gap_mm: float) -> Iterator[Loop]:
    """Those that pass through the spine, since any other lies within one branch. A break is `gap_mm` wide at most."""
    tree, on_spine = survey.tree, survey.on_spine
    tubes, firsts = np.append(0, np.cumsum(tree.is_tube)), np.append(0, tree.lesser_children())
    for tip in tree.tips[firsts[tubes[tree.tips[firsts] + 1] - tubes[firsts] > 1]].tolist():
        path = tree.path_to(tip)
        last = path[np.searchsorted(tree.along[path], tree.along[tip] - STRETCH_RADII * tree.radii[path[-3:]].max()) :]
        radius, steps = float(np.sort(tree.radii[last])[len(last) // 2]), tree.points - tree.points[tip]
        gaps = norms(steps) - tree.radii - radius
        near = np.flatnonzero(gaps <= gap_mm)
        near = near[units(steps[near]) @ units(-steps[last[0]]) >= _AHEAD_COSINE]
        joints = path[((path <= near[:, None]) & (near[:, None] < tree.stops[path])).sum(axis=1) - 1]
        is_loop = on_spine[joints]
        if is_loop.any():
            near, joints = near[is_loop], joints[is_loop]
            is_closed = survey.joins(tree.points[tip], tree.points[near])
            is_loop = is_closed | (on_spine[near] & (tree.radii[near] > WIDER * radius))
            if is_loop[best := int(np.where(is_loop, gaps[near], np.inf).argmin())]:
                yield Loop(path, tree.path_to(near[best]), int(joints[best]), radius, bool(is_closed.any()))
