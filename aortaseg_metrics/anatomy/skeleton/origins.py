"""Find the origin of a vessel that the tree reached through a neighbour, because its own opening is the narrower."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..graph import units
from ..pose import nearest_balls
from .loops import Loop
from .passing import WORST_MISFIT
from .rerouting import CONTACT_RADII, Passage
from .rooted import Nodes
from .stretches import STRETCH_RADII, WIDER, Survey, points_between

# A contact is a neck of at most this share of the vessel's radius. The vessel goes on both ways, at over 105°.
_NECK_SHARE = 0.5
_PASSING_COSINE = -0.25
# Two vessels fuse within this many radii of the wall. The lesser has this share of the bulk, unlike a twig.
_NEAR_RADII = 6.0
_LEAST_BULK_SHARE = 0.2
# A vessel leads on from its opening within about 65°, unlike one that only lies against the trunk.
_ONWARD_COSINE = 0.4


def short_start(survey: Survey, loop: Loop) -> Iterator[Passage]:
    """A vessel that stops short of the trunk, and hangs from the side of another by a neck."""
    tree, own = survey.tree, loop.path[loop.path > loop.joint][::-1]
    behind = survey.behind(own)
    for sequel in np.setdiff1d(np.flatnonzero(np.isin(tree.parents, own[1:])), own)[::-1].tolist():
        place = int(np.flatnonzero(own == tree.parents[sequel])[0])
        size, back = behind.sizes[place], tree.along[own[place]] - tree.along[own]
        neck = tree.radii[own[(back >= 0) & (back <= CONTACT_RADII * size)]].min()
        if neck <= _NECK_SHARE * size and survey.onward.ways[sequel] @ behind.ways[place] < _PASSING_COSINE:
            yield Passage(np.append(loop.other, own[: place + 1]), sequel, size, WORST_MISFIT)


def second_openings(survey: Survey) -> Iterator[Passage]:
    """Each vessel that seems to fork from another near the trunk, and is joined to the trunk beside that one."""
    tree, spine, limbs = survey.tree, np.flatnonzero(survey.on_spine), survey.tree.lesser_children()
    heights = nearest_balls(tree.points, tree.points[spine], tree.radii[spine])[1]
    forks, reaches = tree.parents[limbs], _NEAR_RADII * survey.onward.sizes[limbs]
    is_near = (heights[forks] > 0) & (heights[forks] <= reaches)
    is_near &= tree.bulk[limbs] >= _LEAST_BULK_SHARE * tree.bulk[forks]
    for limb, fork, reach in zip(limbs[is_near], forks[is_near], reaches[is_near], strict=True):
        stem = tree.path_to(fork)
        foot = int(stem[(heights[stem] > 0).argmax()])
        if tree.along[fork] - tree.along[foot] <= reach:
            for way in (limb, fork + 1):
                start = np.arange(way, tree.node_after(way, _NEAR_RADII * survey.onward.sizes[way]) + 1)
                yield from _openings(survey, start[survey.is_vessel[start]], foot)


def _openings(survey: Survey, nodes: Nodes, foot: int) -> Iterator[Passage]:
    """The links from the spine to `nodes` with a hole between them and the stem at `foot`. The shortest fits best."""
    tree, spine, sizes = survey.tree, np.flatnonzero(survey.on_spine), survey.onward.sizes[nodes, None]
    apart = np.linalg.norm(tree.points[nodes, None] - tree.points[spine], axis=2) - tree.radii[spine]
    rows, columns = np.nonzero((apart <= STRETCH_RADII * sizes) & (tree.radii[spine] > WIDER * sizes))
    starts, ends = spine[columns], nodes[rows]
    ways = units(tree.points[ends] - tree.points[starts])
    walls = tree.points[starts] + tree.radii[starts, None] * ways
    cosines = (ways * survey.onward.ways[ends]).sum(axis=1)
    is_open = (cosines >= _ONWARD_COSINE) & survey.joins(walls, tree.points[ends])
    links = points_between(walls[is_open], tree.points[ends[is_open]])
    # Right beside a link that grazes the stem's wall, any dent would pass for a hole.
    is_open[is_open] = ~survey.joins((links + tree.points[foot]) / 2, tree.points[foot]).all(axis=0)
    for start, end, length in zip(starts[is_open], ends[is_open], apart[rows, columns][is_open], strict=True):
        yield Passage(tree.path_to(start), end, survey.onward.sizes[end], WORST_MISFIT + length)
