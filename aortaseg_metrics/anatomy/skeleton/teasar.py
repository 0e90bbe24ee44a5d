"""Trace the split's centreline tree with TEASAR: shortest paths along the axis, from the farthest points first."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..graph import Flags, Floats, Indices, best_of_each, norms, pieces_of, spread_cover, unit_vectors
from .lumen import Lumen
from .rooted import Nodes, Skeleton

# Two touching vessels meet in a neck. To keep a path from crossing it, the path's narrowest point must be at least this
# share as wide as that of the widest route to the same place.
_MIN_BOTTLENECK_SHARE = 0.85
# A step costs its depth to this power, which keeps a path on the vessel's axis.
_COST_EXPONENT = -4.0
# A bump that stands out less than this is roughness, and gets no centreline.
_WALL_ROUGHNESS_MM = 2.5
# A path joins an earlier one once it is within this share of that one's radius.
_JOIN_RADII = 0.5
# Depth falls by 1 mm per mm towards the wall, and by 0.7 towards the rim of a cut end. A vessel tapers less.
_MAX_TAPER = 0.5
# A ring of this many radii, plus a voxel, encloses a tube's section. A touching vessel may fill this share of it.
_RING_RADII = 1.5
_MAX_RING_FILL = 0.2
_RING_POINTS = 16
# A whole aorta with a rough wall takes a few hundred paths, in a few dozen pieces. More are debris.
_MAX_PATHS = 1500
_MAX_PIECES = 64


def trace_skeleton(lumen: Lumen) -> Skeleton | None:
    """Trace a tree in each of the largest pieces, rooted at its deepest point. Returns None for a ragged mask."""
    graph, depths = lumen.graph, lumen.depths
    pieces = pieces_of(np.column_stack(np.unravel_index(lumen.cells, lumen.mask.shape)), lumen.mask.shape)
    roots = best_of_each(pieces, depths)[np.argsort(-np.bincount(pieces), kind="stable")[:_MAX_PIECES]]
    weights = depths**_COST_EXPONENT
    paths = graph.paths_from(
        roots, weights, limits=graph.bottlenecks(roots, weights) * _MIN_BOTTLENECK_SHARE**_COST_EXPONENT
    )
    farthest = paths.order[np.argsort(-paths.summed(graph.steps_mm(paths))[paths.order], kind="stable")]

    cover = depths + max(_WALL_ROUGHNESS_MM, lumen.cell_mm)
    slack, work = np.full(len(graph), -1.0), np.full((3, len(graph)), -1, dtype=np.int32)
    sources = work[1]
    # The node that stands for each sample of a path. The last entry is for samples without a source.
    nodes = np.full(len(graph) + 1, -1)
    nodes[roots] = np.arange(len(roots))
    samples, parents = roots.tolist(), [-1] * len(roots)
    spread_cover(graph.neighbours, graph.points, cover, roots, 0, slack, work)
    for path_number, sample in enumerate(_uncovered(farthest, slack), start=1):
        if path_number > _MAX_PATHS:
            return None
        path = []
        while slack[sample] < 0 or cover[sources[sample]] - slack[sample] > _JOIN_RADII * depths[sources[sample]]:
            path.append(sample)
            sample = int(paths.parents[sample])
        joint, chain = int(nodes[sources[sample]]), np.array(path, dtype=np.int32)
        spread_cover(graph.neighbours, graph.points, cover, chain, path_number, slack, work)
        kept = chain[_first_on_axis(graph.points[chain], depths[chain], lumen) :][::-1]
        nodes[chain] = len(samples) + len(kept) - 1 if len(kept) else joint
        nodes[kept] = len(samples) + np.arange(len(kept))
        parents += [joint, *nodes[kept].tolist()][: len(kept)]
        samples += kept.tolist()

    points, radii, links = graph.points[samples], depths[samples], np.array(parents)
    _smooth(points, links)
    root_nodes = np.zeros(pieces.max() + 1, dtype=np.intp)
    root_nodes[pieces[roots]] = np.arange(len(roots))
    area_radii, is_tube = _probe_sections(lumen, points, radii, links)
    return Skeleton(points, radii, area_radii, is_tube, links, root_nodes[pieces[samples]], nodes[sources])


def _uncovered(samples: Indices, slack: Floats) -> Iterator[int]:
    """Yield each of `samples` that no path covers yet. The caller updates `slack` between yields."""
    for batch in np.array_split(samples, len(samples) // 4096 + 1):
        while len(batch := batch[slack[batch] < 0]):
            yield int(batch[0])


def _first_on_axis(points: Floats, depths: Floats, lumen: Lumen) -> int:
    """Return the index at which a path from the wall reaches a vessel's axis, or its length if it is only a bulge."""
    gain = depths - _MAX_TAPER * norms(points - points[0])
    falls = np.flatnonzero(np.maximum.accumulate(gain) - gain > lumen.voxel_mm.min() / 2)
    return int(gain[: falls[0]].argmax()) if len(falls) else len(depths)


def _smooth(points: Floats, parents: Nodes) -> None:
    """Smooth away the grid's staircase, in place. Along a path, each node's parent is the node before it."""
    follows = (parents == np.arange(len(parents)) - 1) & (parents >= 0)
    inner = np.flatnonzero(follows[:-1] & follows[1:])
    for _ in range(3):
        points[inner] = (points[inner - 1] + points[inner] + points[inner + 1]) / 3


def _probe_sections(lumen: Lumen, points: Floats, radii: Floats, parents: Nodes) -> tuple[Floats, Flags]:
    """Return the area-equivalent radius of the cross-section at each node, and whether the section is tubular.

    A section is tubular if a ring around it is clear of the mask, but for one short arc where a neighbour may touch.
    """
    behind = np.where(parents < 0, np.arange(len(parents)), parents)
    directions = unit_vectors(points - points[behind[behind[behind]]])
    across = unit_vectors(np.cross(directions, np.eye(3)[np.abs(directions).argmin(axis=1)]))
    angles = np.linspace(0, 2 * np.pi, _RING_POINTS, endpoint=False)[:, None, None]
    spokes = np.cos(angles) * across + np.sin(angles) * np.cross(directions, across)
    spokes *= _RING_RADII * radii[:, None] + lumen.voxel_mm
    inside = lumen.contains(points + spokes)
    arcs = np.count_nonzero(inside & ~np.roll(inside, 1, axis=0), axis=0)
    # Find the wall along every other spoke, by bisection.
    spokes = spokes[::2]
    shares = np.full((*spokes.shape[:2], 1), 0.5)
    for step in (1 / 4, 1 / 8, 1 / 16, 1 / 32):
        shares += np.where(lumen.contains(points + shares * spokes)[..., None], step, -step)
    area_radii = np.sqrt(np.square(shares * spokes).sum(axis=2).mean(axis=0))
    # A root has no direction to probe across.
    return np.where(parents < 0, radii, area_radii), (arcs <= 1) & (inside.mean(axis=0) <= _MAX_RING_FILL)
