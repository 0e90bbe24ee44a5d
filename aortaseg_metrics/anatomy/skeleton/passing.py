"""Follow a vessel past a neighbour. No artery ends in another, so on a loop one only passes by, and goes on."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..graph import Flags, Floats
from ..pose import nearest_balls
from .loops import Loop
from .rerouting import Passage
from .rooted import Nodes
from .stretches import LONGEST_GAP, STRETCH_RADII, WIDER, Survey, points_between

# The most that a passage may misfit, in squared deviations, and what it costs a neighbour to have no way on.
WORST_MISFIT = 5.5
_DEAD_END_MISFIT = 8.0
# A neighbour up to this many times as wide could be taken for the vessel.
_RIVAL_WIDTHS = 2.0


def passages_on(survey: Survey, loop: Loop) -> Iterator[Passage]:
    """The loop's tip may be where its vessel passes by, or where it starts."""
    tree, path, other = survey.tree, loop.path, loop.other
    own, met = (each[(each > loop.joint) & (tree.tips[each] == tree.tips[each[-1]])][::-1] for each in (path, other))
    reach = STRETCH_RADII * loop.radius
    is_head_on = tree.along[tree.tips[other[-1]]] - tree.along[other[-1]] <= reach
    first = len(path) - int(np.count_nonzero(tree.along[path[-1]] - tree.along[own] <= reach))
    for line, start, neighbour in (
        (np.append(path, met) if is_head_on else path, first, other),
        (np.append(other, own), len(other), path),
    ):
        passage = _best_passage(survey, line, start, neighbour)
        if passage and _stands_free(survey, passage, neighbour, loop.joint):
            yield passage


def _best_passage(survey: Survey, line: Nodes, first: int, neighbour: Nodes) -> Passage | None:
    """Where the vessel that comes along `line` best goes on, from one of the line's nodes after `first`."""
    tree, before = survey.tree, line[: first + 1]
    behind = survey.behind(line).pick(np.arange(first, len(line)))
    # What the line feeds already needs no passage.
    before = before[~survey.on_spine[before] & (tree.parents[before] == np.roll(before, 1))]
    is_sequel = survey.is_vessel & ~tree.beyond_any(before)
    is_sequel[line] = is_sequel[neighbour] = False
    nodes = np.flatnonzero(is_sequel)
    nodes = nodes[nearest_balls(tree.points[nodes], behind.points, LONGEST_GAP * behind.sizes)[1] <= 0]
    if not len(nodes):
        return None
    misfits = behind.misfits(survey.onward.pick(nodes)) + _losses(survey, neighbour, nodes, behind.sizes.max())
    rows, columns = np.nonzero(misfits <= WORST_MISFIT)
    is_open = _is_ridge(survey, behind.points[rows], tree.points[nodes[columns]], behind.sizes[rows])
    if not is_open.any():
        return None
    best = np.where(is_open, misfits[rows, columns], np.inf).argmin()
    row, column = rows[best], columns[best]
    return Passage(line[: first + row + 1], int(nodes[column]), behind.sizes[row], misfits[row, column], neighbour)


def _losses(survey: Survey, neighbour: Nodes, nodes: Nodes, size: float) -> Floats:
    """The neighbour goes on too. How much worse its best way on fits without each of `nodes`."""
    stops, behind = survey.tree.stops, survey.behind(neighbour)
    is_like = behind.sizes <= _RIVAL_WIDTHS * size
    feeds = (neighbour[is_like, None] < nodes) & (nodes < stops[neighbour[is_like, None]])
    misfits = behind.pick(is_like).misfits(survey.onward.pick(nodes)).min(axis=0, initial=_DEAD_END_MISFIT, where=feeds)
    ways = np.flatnonzero(misfits < _DEAD_END_MISFIT)
    is_apart = (stops[nodes, None] <= nodes[ways]) | (stops[nodes[ways]] <= nodes[:, None])
    losses: Floats = np.where(is_apart, misfits[ways], np.inf).min(axis=1, initial=_DEAD_END_MISFIT) - misfits.min()
    return losses


def _is_ridge(survey: Survey, starts: Floats, ends: Floats, sizes: Floats) -> Flags:
    """Which links run within half a radius of a vessel's middle, and sink no further than that into a wider one."""
    tree, links = survey.tree, points_between(starts, ends)
    is_ridge: Flags = survey.lumen.depths_at(links).min(axis=0) >= Passage.radius_for(sizes) / 2
    is_wide = tree.radii > WIDER * sizes.max(initial=0)
    heights = nearest_balls(links[:, is_ridge].reshape(-1, 3), tree.points[is_wide], tree.radii[is_wide])[1]
    is_ridge[is_ridge] = heights.reshape(len(links), -1).min(axis=0) >= -sizes[is_ridge] / 2
    return is_ridge


def _stands_free(survey: Survey, passage: Passage, neighbour: Nodes, joint: int) -> bool:
    """Whether the loop has a hole at least as long as the vessel's radius, unlike two paths in one flat vessel."""
    tree = survey.tree
    own = np.setdiff1d(passage.line, tree.path_to(joint))
    beside = np.append(np.setdiff1d(neighbour, own), np.flatnonzero(survey.on_spine))
    nearest = beside[nearest_balls(tree.points[own], tree.points[beside], tree.radii[beside])[0]]
    is_free = tree.is_tube[own] & ~survey.joins(tree.points[own], tree.points[nearest])
    return bool(tree.steps(own) @ is_free >= passage.size)
