"""Lead a vessel's centreline across a contact, and hand it what the tree had given to its neighbour there."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from ..graph import Flags, Floats
from ..pose import nearest_balls
from .lumen import Lumen
from .rooted import RADIUS_ERROR_MM, Nodes, Rooted, Skeleton
from .stretches import STRETCH_RADII, WIDER, Survey, points_between

Size = TypeVar("Size", float, Floats)

# A contact disturbs both centrelines for this many radii.
CONTACT_RADII = 3.0
# A vessel may fork while it lies against its neighbour. Such a limb starts within this many radii, and is at most this
# many times as wide. The way there is this share of the radius deep, and this share clear of the neighbour.
_LIMB_RADII = 7.0
_LIMB_WIDTHS = 1.3
_DEPTH_SHARE, _CLEAR_SHARE = 0.65, 0.4
# A node lies this near a sample of its path, since paths are smoothed.
_HIT_CELLS = 0.7
# A path that ends within this many radii of the new centreline was only a way to the vessel's wall.
_TWIG_RADII = 2.0


class Passage(NamedTuple):
    """A vessel comes from the root along `line`, and goes on at the node `sequel`, which now hangs on a neighbour.

    Attributes:
        size: of the vessel, as its stretches have it.
        neighbour: the path from the root along the one that it passes, if it does.
    """

    line: Nodes
    sequel: int
    size: float
    misfit: float
    neighbour: Nodes | None = None

    @staticmethod
    def radius_for(size: Size) -> Size:
        return size - RADIUS_ERROR_MM / 2


def rerouted(skeleton: Skeleton, survey: Survey, passage: Passage) -> Skeleton:
    """The skeleton with the passage made. `survey` is of its present tree."""
    tree, lumen, size = survey.tree, survey.lumen, passage.size
    line, root = tree.numbers[passage.line], int(tree.numbers[0])
    onward = tree.numbers[passage.sequel : tree.node_after(passage.sequel, CONTACT_RADII * size) + 1]
    skeleton, added = _linked(skeleton, line, int(onward[0]), size, lumen)
    across = np.append(line[-1], added)
    across = np.append(across[skeleton.radii[across] <= WIDER * size], onward)

    middles = skeleton.points[across]
    if passage.neighbour is not None:
        survey = Survey.of(Rooted.of(skeleton, root), lumen)
        limbs = _limbs(survey, np.append(line, added), across, tree.numbers[passage.neighbour], size)
        skeleton.parents[limbs] = across[nearest_balls(skeleton.points[limbs], middles, np.zeros(len(across)))[0]]

    tree = Rooted.of(skeleton, root)
    reaches = size * np.where(tree.tips == np.arange(len(tree.tips)), _TWIG_RADII, STRETCH_RADII)
    stays = np.isin(tree.numbers, across) | (_distances(tree.points, middles) > reaches)
    is_across = _distances(lumen.graph.points, skeleton.points[added], 2 * size) < 2 * Passage.radius_for(size)
    return _without(skeleton, tree.numbers[~tree.leads_to(stays)], is_across, lumen)


def _linked(skeleton: Skeleton, line: Nodes, sequel: int, size: float, lumen: Lumen) -> tuple[Skeleton, Nodes]:
    """The skeleton with new nodes from the end of `line` to `sequel`, and those nodes."""
    start, end = skeleton.points[[line[-1], sequel]]
    points = points_between(start, end, max(int(np.linalg.norm(end - start) / lumen.cell_mm), 2) + 1)[1:-1]
    radii = np.maximum(lumen.depths_at(points), Passage.radius_for(size) / 2)
    added = len(skeleton.radii) + np.arange(len(points))
    parents, chain = np.append(skeleton.parents, added), np.concatenate((line, added, [sequel]))
    parents[chain[1:]] = chain[:-1]
    longer = Skeleton(
        np.concatenate((skeleton.points, points)),
        np.append(skeleton.radii, radii),
        np.append(skeleton.calibres, radii),
        np.append(skeleton.is_tube, radii <= WIDER * size),
        parents,
        np.append(skeleton.pieces, np.full(len(added), skeleton.pieces[sequel])),
        skeleton.owners,
    )
    return longer, added


def _limbs(survey: Survey, line: Nodes, across: Nodes, neighbour: Nodes, size: float) -> Nodes:
    """The first node of each limb that is joined to the vessel outside its neighbour. All nodes are the skeleton's."""
    tree, lumen, radius = survey.tree, survey.lumen, Passage.radius_for(size)
    is_across = np.isin(tree.numbers, across)
    middles, is_own = tree.points[is_across], np.isin(tree.numbers, line) | tree.beyond_any(np.flatnonzero(is_across))
    before = np.isin(tree.numbers, neighbour) & ~is_own & (_distances(tree.points, middles) > CONTACT_RADII * size)
    is_other = np.isin(tree.tips, tree.tips[before]) | (tree.is_tube & (survey.onward.sizes > _LIMB_WIDTHS * size))
    is_other = (is_other & ~is_own) | ((tree.radii > WIDER * size) & ~is_across)

    reach = _LIMB_RADII * size
    samples = np.flatnonzero(_distances(lumen.graph.points, middles, reach) <= reach)
    heights = nearest_balls(lumen.graph.points[samples], tree.points[is_other], tree.radii[is_other])[1]
    graph = lumen.graph.part(
        samples[(lumen.depths[samples] >= _DEPTH_SHARE * radius) & (heights > _CLEAR_SHARE * radius)]
    )
    sources = np.flatnonzero(_distances(graph.points, middles) <= (radius + lumen.cell_mm) / 2)
    reached = graph.points[graph.paths_from(sources, np.ones(len(graph))).costs <= reach]
    is_limb = (
        (_distances(tree.points, reached, lumen.cell_mm) <= _HIT_CELLS * lumen.cell_mm)
        & ~is_own
        & ~tree.leads_to(is_other)
    )
    firsts: Nodes = tree.numbers[is_limb & ~tree.beyond_any(np.flatnonzero(is_limb))[tree.parents]]
    return firsts


def _without(skeleton: Skeleton, nodes: Nodes, is_loose: Flags, lumen: Lumen) -> Skeleton:
    """Leave out `nodes`. Their samples, and those that are loose, go to the nearest ball."""
    kept = np.delete(np.arange(len(skeleton.radii)), nodes)
    # The last entry keeps -1 as it is.
    numbers = np.full(len(skeleton.radii) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    points, radii, owners = skeleton.points[kept], skeleton.radii[kept], numbers[skeleton.owners]
    is_loose = (is_loose | (owners < 0)) & (skeleton.owners >= 0)
    owners[is_loose] = nearest_balls(lumen.graph.points[is_loose], points, radii)[0]
    parents, pieces = numbers[skeleton.parents[kept]], skeleton.pieces[kept]
    return Skeleton(points, radii, skeleton.calibres[kept], skeleton.is_tube[kept], parents, pieces, owners)


def _distances(points: Floats, targets: Floats, reach: float = np.inf) -> Floats:
    """From each point to the nearest target. One that is further than `reach` may come out as infinite."""
    is_near = np.ones(len(points), dtype=np.bool_)
    for own, others in zip(points.T, targets.T, strict=True):
        is_near &= (own >= others.min(initial=np.inf) - reach) & (own <= others.max(initial=-np.inf) + reach)
    distances = np.full(len(points), np.inf)
    distances[is_near] = nearest_balls(points[is_near], targets, np.zeros(len(targets)))[1]
    return distances
