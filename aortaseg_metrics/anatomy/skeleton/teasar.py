"""Trace one centreline tree through a mask: centre-seeking shortest paths (TEASAR) that break loops at their necks."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..graph import Flags, Floats, Indices, best_of_each, norms, pieces_of, spread_cover, units
from .lumen import Lumen
from .rooted import Nodes, Skeleton

# Where two vessels touch there is a neck. A path takes no neck under this share of the widest way to the same place.
_NECK_SHARE = 0.85
# A step costs its depth to this power, which keeps a path in the middle.
_CENTRING = -4.0
# A wall is about this rough, so what stands out less gets no centreline.
_ROUGHNESS_MM = 2.5
# A path joins an earlier one once it is within this share of that one's radius.
_JOIN_SHARE = 0.5
# Towards the wall the depth falls by 1 mm per mm, and towards the rim of a cut end by 0.7. A vessel tapers less.
_STEEPEST_TAPER = 0.5
# A tube's section lies within this many radii and a voxel. A neighbour may fill this share of a ring that wide.
_RING_RADII = 1.5
_TOUCHED_SHARE = 0.2
_RING_POINTS = 16
# A whole aorta with a rough wall takes a few hundred paths, in a few dozen pieces. More are debris.
_MOST_PATHS = 1500
_MOST_PIECES = 64


def trace_skeleton(lumen: Lumen) -> Skeleton | None:
    """A tree for each of the largest pieces, rooted at its deepest point. None for a mask too ragged to be vessels."""
    graph, depths = lumen.graph, lumen.depths
    pieces = pieces_of(np.column_stack(np.unravel_index(lumen.cells, lumen.mask.shape)), lumen.mask.shape)
    roots = best_of_each(pieces, depths)[np.argsort(-np.bincount(pieces), kind="stable")[:_MOST_PIECES]]
    weights = depths**_CENTRING
    paths = graph.paths_from(roots, weights, limits=graph.bottlenecks(roots, weights) * _NECK_SHARE**_CENTRING)
    farthest = paths.order[np.argsort(-paths.summed(graph.steps_mm(paths))[paths.order], kind="stable")]

    cover = depths + max(_ROUGHNESS_MM, lumen.cell_mm)
    slack, work = np.full(len(graph), -1.0), np.full((3, len(graph)), -1, dtype=np.int32)
    sources = work[1]
    # The node that stands for each sample of a path. The last entry is for samples without a source.
    nodes = np.full(len(graph) + 1, -1)
    nodes[roots] = np.arange(len(roots))
    samples, parents = roots.tolist(), [-1] * len(roots)
    spread_cover(graph.neighbours, graph.points, cover, roots, 0, slack, work)
    for turn, sample in enumerate(_uncovered(farthest, slack), start=1):
        if turn > _MOST_PATHS:
            return None
        path = []
        while slack[sample] < 0 or cover[sources[sample]] - slack[sample] > _JOIN_SHARE * depths[sources[sample]]:
            path.append(sample)
            sample = int(paths.parents[sample])
        joint, chain = int(nodes[sources[sample]]), np.array(path, dtype=np.int32)
        spread_cover(graph.neighbours, graph.points, cover, chain, turn, slack, work)
        kept = chain[_middle_of_end(graph.points[chain], depths[chain], lumen) :][::-1]
        nodes[chain] = len(samples) + len(kept) - 1 if len(kept) else joint
        nodes[kept] = len(samples) + np.arange(len(kept))
        parents += [joint, *nodes[kept].tolist()][: len(kept)]
        samples += kept.tolist()

    points, radii, links = graph.points[samples], depths[samples], np.array(parents)
    _smooth(points, links)
    root_nodes = np.zeros(pieces.max() + 1, dtype=np.intp)
    root_nodes[pieces[roots]] = np.arange(len(roots))
    calibres, is_tube = _probe_sections(lumen, points, radii, links)
    return Skeleton(points, radii, calibres, is_tube, links, root_nodes[pieces[samples]], nodes[sources])


def _uncovered(samples: Indices, slack: Floats) -> Iterator[int]:
    """Each of `samples` that no path covers when its turn comes."""
    for batch in np.array_split(samples, len(samples) // 4096 + 1):
        while len(batch := batch[slack[batch] < 0]):
            yield int(batch[0])


def _middle_of_end(points: Floats, depths: Floats, lumen: Lumen) -> int:
    """Where a path that comes from the wall reaches the middle of a vessel. One from a mere bulge never does."""
    gain = depths - _STEEPEST_TAPER * norms(points - points[0])
    falls = np.flatnonzero(np.maximum.accumulate(gain) - gain > lumen.voxel_mm.min() / 2)
    return int(gain[: falls[0]].argmax()) if len(falls) else len(depths)


def _smooth(points: Floats, parents: Nodes) -> None:
    """Take out the staircase of the grid. Along a path, each node's parent is the one before it."""
    follows = (parents == np.arange(len(parents)) - 1) & (parents >= 0)
    inner = np.flatnonzero(follows[:-1] & follows[1:])
    for _ in range(3):
        points[inner] = (points[inner - 1] + points[inner] + points[inner + 1]) / 3


def _probe_sections(lumen: Lumen, points: Floats, radii: Floats, parents: Nodes) -> tuple[Floats, Flags]:
    """Probe across the path at each node, for the radius of a circle with the section's area, and for a tube.

    Around a tube, a ring lies clear of the mask on all sides but one.
    """
    behind = np.where(parents < 0, np.arange(len(parents)), parents)
    ways = units(points - points[behind[behind[behind]]])
    across = units(np.cross(ways, np.eye(3)[np.abs(ways).argmin(axis=1)]))
    angles = np.linspace(0, 2 * np.pi, _RING_POINTS, endpoint=False)[:, None, None]
    spokes = np.cos(angles) * across + np.sin(angles) * np.cross(ways, across)
    spokes *= _RING_RADII * radii[:, None] + lumen.voxel_mm
    inside = lumen.holds(points + spokes)
    arcs = np.count_nonzero(inside & ~np.roll(inside, 1, axis=0), axis=0)
    # The wall along every other spoke, by bisection.
    spokes = spokes[::2]
    shares = np.full((*spokes.shape[:2], 1), 0.5)
    for step in (1 / 4, 1 / 8, 1 / 16, 1 / 32):
        shares += np.where(lumen.holds(points + shares * spokes)[..., None], step, -step)
    calibres = np.sqrt(np.square(shares * spokes).sum(axis=2).mean(axis=0))
    # A root has no direction to probe across.
    return np.where(parents < 0, radii, calibres), (arcs <= 1) & (inside.mean(axis=0) <= _TOUCHED_SHARE)
