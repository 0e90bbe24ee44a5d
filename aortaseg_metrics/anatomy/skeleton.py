"""One centreline tree for a mask, with radii: centre-seeking shortest paths (TEASAR) that break loops at necks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .graph import Flags, Floats, best_of_each, norms, spread_cover, units
from .lumen import Lumen

Nodes = NDArray[np.intp]

# Where two vessels touch there is a neck. A path takes no neck under this share of the widest way to the same place.
_NECK_SHARE = 0.85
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
# A whole aorta with a rough wall takes a few hundred paths. More are debris.
_MOST_PATHS = 1500
_MOST_PIECES = 64
# An adult's aorta has about this radius. An aneurysm counts for no more, so that it cannot outweigh the trunk.
AORTA_RADIUS_MM = 13.0


@dataclass(frozen=True)
class Skeleton:
    """Points along the middles of the vessels, in mm. Each has its parent, or -1 at the root of a piece.

    Attributes:
        pieces: the root of the connected piece of the mask that each point lies in.
        owners: for each sample of the lumen, the point that it belongs to, or -1 for debris.
    """

    points: Floats
    radii: Floats
    parents: Nodes
    calibres: Floats
    is_tube: Flags
    pieces: Nodes
    owners: Nodes


@dataclass(frozen=True)
class Rooted:
    """A connected skeleton as seen from one root, in depth-first order with the bulkiest child first.

    So the nodes beyond node i are i to `stops[i]`, and the bulkiest way onward is i to `tips[i]`.

    Attributes:
        numbers: each node's number in the skeleton.
        along: the distance from the root.
        bulk: of that way onward, as the sum of length × radius³.
    """

    numbers: Nodes
    calibres: Floats
    is_tube: Flags
    pieces: Nodes
    points: Floats
    radii: Floats
    parents: Nodes
    stops: Nodes
    tips: Nodes
    along: Floats
    bulk: Floats

    @classmethod
    def of(cls, skeleton: Skeleton, root: int) -> Rooted:
        parents: list[int] = hang_from(skeleton.parents.copy(), root, -1).tolist()
        children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
        for node, parent in enumerate(parents):
            children[parent].append(node)
        outwards = [root]
        for node in outwards:
            outwards += children[node]

        steps = norms(skeleton.points - skeleton.points[parents])
        steps[root] = 0.0
        bulk = (steps * np.minimum(skeleton.radii, AORTA_RADIUS_MM) ** 3).tolist()
        sizes, lengths = [1] * len(parents), [0] * len(parents)
        for node in reversed(outwards):
            if own := children[node]:
                own.sort(key=bulk.__getitem__)
                bulk[node] += bulk[own[-1]]
                lengths[node] = lengths[own[-1]] + 1
                sizes[node] += sum(sizes[child] for child in own)
        order, waiting, along = [], [root], steps.tolist()
        while waiting:
            order.append(node := waiting.pop())
            waiting += children[node]
            along[node] += along[parents[node]] if node != root else 0.0

        places = np.full(len(parents) + 1, -1)
        places[order] = here = np.arange(len(order))
        return cls(
            numbers=np.array(order),
            calibres=skeleton.calibres[order],
            is_tube=skeleton.is_tube[order],
            pieces=skeleton.pieces[order],
            points=skeleton.points[order],
            radii=skeleton.radii[order],
            parents=places[np.array(parents)[order]],
            stops=here + np.array(sizes)[order],
            tips=here + np.array(lengths)[order],
            along=np.array(along)[order],
            bulk=np.array(bulk)[order],
        )

    def path_to(self, node: int) -> Nodes:
        """The nodes from the root to `node`."""
        return np.flatnonzero(self.stops[: node + 1] > node)

    def onward(self, node: int) -> slice:
        return slice(node, int(self.tips[node]) + 1)

    def node_after(self, node: int, distance: float) -> int:
        """The node that far along the way onward, or its tip."""
        return node + int(np.searchsorted(self.along[node : self.tips[node]], self.along[node] + distance))

    def lesser_children(self) -> Nodes:
        """The first node of each way from a fork, but for the bulkiest."""
        return np.flatnonzero(self.parents != np.arange(-1, len(self.parents) - 1))

    def beyond_any(self, marked: Flags) -> Flags:
        """The marked nodes, and all that lie beyond one."""
        return np.maximum.accumulate(np.where(marked, self.stops, 0)) > np.arange(len(marked))


def hang_from(parents: Nodes, node: int, parent: int) -> Nodes:
    """Make `node` the root of its tree, and then the child of `parent`. This changes `parents` in place."""
    while node >= 0:
        parents[node], parent, node = parent, node, int(parents[node])
    return parents


def trace_skeleton(lumen: Lumen) -> Skeleton | None:
    """A tree for each of the largest pieces, rooted at its deepest point. None for a mask too ragged to be vessels."""
    graph, depths = lumen.graph, lumen.depths
    pieces = graph.pieces()
    roots = best_of_each(pieces, depths)[np.argsort(-np.bincount(pieces), kind="stable")[:_MOST_PIECES]]
    weights = depths**-4.0
    paths = graph.paths_from(roots, weights, limits=graph.bottlenecks(roots, weights) * _NECK_SHARE**-4)
    tips = paths.order[np.argsort(-paths.summed(graph.steps_mm(paths))[paths.order], kind="stable")]

    cover = depths + max(_ROUGHNESS_MM, lumen.cell_mm)
    slack, work = np.full(len(graph), -1.0), np.full((3, len(graph)), -1, dtype=np.int32)
    sources = work[1]
    # The point of the skeleton that stands for each sample of a path.
    numbers = np.full(len(graph) + 1, -1)
    numbers[roots] = np.arange(len(roots))
    samples, parents = roots.tolist(), [-1] * len(roots)
    spread_cover(graph.neighbours, graph.points, cover, roots, 0, slack, work)
    for turn in range(1, _MOST_PATHS):
        if turn % 16 == 0 or not len(open_tips := np.flatnonzero(slack[tips[:4096]] < 0)):
            tips = tips[slack[tips] < 0]
            open_tips = np.arange(len(tips[:1]))
        if not len(open_tips):
            break
        path, sample = [], int(tips[open_tips[0]])
        while slack[sample] < 0 or cover[sources[sample]] - slack[sample] > _JOIN_SHARE * depths[sources[sample]]:
            path.append(sample)
            sample = int(paths.parents[sample])
        joint, chain = int(numbers[sources[sample]]), np.array(path, dtype=np.int32)
        spread_cover(graph.neighbours, graph.points, cover, chain, turn, slack, work)
        kept = chain[_middle_of_end(graph.points[chain], depths[chain], lumen) :][::-1]
        numbers[chain] = len(samples) + len(kept) - 1 if len(kept) else joint
        numbers[kept] = len(samples) + np.arange(len(kept))
        parents += [joint, *numbers[kept].tolist()][: len(kept)]
        samples += kept.tolist()
    else:
        return None
    radii = depths[samples]
    points = _smoothed(graph.points[samples], np.array(parents))
    root_of_piece = np.zeros(pieces.max() + 1, dtype=np.intp)
    root_of_piece[pieces[roots]] = np.arange(len(roots))
    calibres, is_tube = _sections(lumen, points, radii, np.array(parents))
    return Skeleton(
        points, radii, np.array(parents), calibres, is_tube, root_of_piece[pieces[samples]], numbers[sources]
    )


def _middle_of_end(points: Floats, depths: Floats, lumen: Lumen) -> int:
    """Where a path that comes from the wall reaches the middle of a vessel. One from a mere bulge never does."""
    gain = depths - _STEEPEST_TAPER * norms(points - points[0])
    falls = np.flatnonzero(np.maximum.accumulate(gain) - gain > 0.5 * lumen.voxel_mm.min())
    return int(gain[: falls[0]].argmax()) if len(falls) else len(depths)


def _smoothed(points: Floats, parents: Nodes) -> Floats:
    """Without the staircase of the grid. Each path was added outwards, so a point's successor is the next one."""
    inner = np.flatnonzero(
        (parents[1:] == np.arange(len(parents) - 1)) & (parents[:-1] == np.arange(-1, len(parents) - 2))
    )
    inner = inner[inner > 0]
    for _ in range(3):
        points[inner] = (points[inner - 1] + points[inner] + points[inner + 1]) / 3
    return points


def _sections(lumen: Lumen, points: Floats, radii: Floats, parents: Nodes) -> tuple[Floats, Flags]:
    """Probe across the path at each point, for the radius of a circle with the section's area, and for a tube.

    Around a tube, a ring lies clear of the mask on all sides but one.
    """
    behind = np.where(parents < 0, np.arange(len(parents)), parents)
    ways = units(points - points[behind[behind[behind]]])
    across = units(np.cross(ways, np.eye(3)[np.abs(ways).argmin(axis=1)]))
    angles = np.linspace(0, 2 * np.pi, _RING_POINTS, endpoint=False)[:, None, None]
    spokes = (np.cos(angles) * across + np.sin(angles) * np.cross(ways, across)) * (
        _RING_RADII * radii[:, None] + lumen.voxel_mm
    )
    inside = lumen.holds(points + spokes)
    arcs = np.count_nonzero(inside & ~np.roll(inside, 1, axis=0), axis=0)
    # The wall along every other spoke, by bisection.
    spokes = spokes[::2]
    shares = np.full((*spokes.shape[:2], 1), 0.5)
    for step in (1 / 4, 1 / 8, 1 / 16, 1 / 32):
        shares += np.where(lumen.holds(points + shares * spokes)[..., None], step, -step)
    calibres = np.sqrt(np.square(shares * spokes).sum(axis=2).mean(axis=0))
    return calibres, (arcs <= 1) & (inside.mean(axis=0) <= _TOUCHED_SHARE)
