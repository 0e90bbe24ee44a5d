"""Graph and line geometry that both tracers use: a voxel graph, shortest paths, arc lengths and re-rooting."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ..engine.cells import Shape
from ..engine.compiled import kernel
from ..engine.components import components
from ..engine.masks import Mask

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]

_MOVES = np.array([move for move in product((-1, 0, 1), repeat=3) if any(move)], dtype=np.int64)


@dataclass(frozen=True)
class Paths:
    """A forest of shortest paths. `order` lists the nodes that were reached, each after its parent."""

    costs: Floats
    parents: Indices
    order: Indices

    def summed(self, values: Floats) -> Floats:
        """Sum `values` along the path to each node. A node that was not reached gets -inf."""
        sums = np.full(len(values), -np.inf)
        _sum_along_paths(self.order, self.parents, values, sums)
        return sums


@dataclass(frozen=True)
class Graph:
    """Grid cells joined to their 26 neighbours. `points` are in mm, and -1 stands for no neighbour."""

    points: Floats
    neighbours: Indices
    moves_mm: Floats

    @classmethod
    def of(cls, cells: Indices, cell_mm: Floats, points: Floats | None = None) -> Graph:
        """Build the graph of `cells`, (n, 3) indices in C order."""
        sizes = [int(cells[:, axis].max(initial=0)) + 3 for axis in range(3)]
        strides = np.array([sizes[1] * sizes[2], sizes[2], 1], dtype=np.int64)
        keys = cells[:, 0] * strides[0] + cells[:, 1] * strides[1] + cells[:, 2]
        neighbours = np.empty((len(cells), len(_MOVES)), dtype=np.int32)
        _find_neighbours(keys, _MOVES @ strides, np.zeros(len(_MOVES), dtype=np.int64), neighbours)
        return cls(cells * cell_mm if points is None else points, neighbours, norms(_MOVES * cell_mm))

    def __len__(self) -> int:
        return len(self.points)

    def part(self, nodes: NDArray[np.intp]) -> Graph:
        """Return the subgraph of `nodes`."""
        places = np.full(len(self) + 1, -1, dtype=np.int32)
        places[nodes] = np.arange(len(nodes))
        return Graph(self.points[nodes], places[self.neighbours[nodes]], self.moves_mm)

    def paths_from(self, sources: NDArray[np.integer], weights: Floats, *, limits: Floats | None = None) -> Paths:
        """Find the cheapest paths from `sources` (Dijkstra). A step costs its length × the mean weight of its ends.

        The path to a node may pass only nodes whose weight is within that node's entry in `limits`.
        """
        return self._search(sources, weights, np.full(len(self), np.inf) if limits is None else limits, summed=True)

    def bottlenecks(self, sources: NDArray[np.integer], weights: Floats) -> Floats:
        """Return, for each node, the highest weight that every path from `sources` must pass (minimax paths)."""
        return self._search(sources, weights, np.full(len(self), np.inf), summed=False).costs

    def _search(self, sources: NDArray[np.integer], weights: Floats, limits: Floats, *, summed: bool) -> Paths:
        costs, highest = np.full(len(self), np.inf), weights.copy()
        costs[sources] = 0.0
        parents, order, heap, places = np.full((4, len(self)), -1, dtype=np.int32)
        heap[: len(sources)] = sources
        places[sources] = np.arange(len(sources))
        state = costs, highest, parents, order, heap, places
        reached = _dijkstra(self.neighbours, self.moves_mm, weights, limits, summed, *state, len(sources))
        return Paths(costs, parents, order[:reached])

    def steps_mm(self, paths: Paths) -> Floats:
        """The distance from each node to its parent, and 0 where it has none."""
        return np.where(paths.parents >= 0, norms(self.points - self.points.take(paths.parents, axis=0)), 0.0)


def pieces_of(cells: NDArray[np.integer], shape: Shape) -> Indices:
    """Label the connected component of each of `cells`, from 0. The cells are in C order."""
    return components(Mask.from_voxels(cells, shape)).voxel_labels()


def norms(vectors: Floats) -> Floats:
    """The length of each row."""
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return lengths


def unit_vectors(vectors: Floats) -> Floats:
    """Scale vectors to length 1 along the last axis. A zero vector stays zero."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled


def points_at(distances: Floats, along: Floats, points: Floats) -> Floats:
    """Interpolate a line at some `distances` from its start. `along` holds the arc lengths of its `points`."""
    return np.stack([np.interp(distances, along, column) for column in points.T], axis=-1)


def best_of_each(groups: NDArray[np.integer], scores: Floats) -> Indices:
    """The position with the highest score in each group. Groups are counted from 0."""
    best = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(best, groups, scores)
    winners = np.flatnonzero(scores == best[groups])
    return winners[np.unique(groups[winners], return_index=True)[1]].astype(np.int32)


@kernel
def reroot(parents: NDArray[np.integer], nodes: NDArray[np.integer], parent: int) -> None:
    """Make each of `nodes` the root of its tree, in place, and attach it to `parent`, which is -1 for none."""
    for first in nodes:
        previous, node = parent, first
        while node >= 0:
            following = parents[node]
            parents[node] = previous
            previous, node = node, following


@kernel
def distance_between(points: Floats, one: int, other: int) -> float:
    total = 0.0
    for axis in range(3):
        total += (points[one, axis] - points[other, axis]) ** 2
    return float(np.sqrt(total))


@kernel
def spread_cover(
    neighbours: Indices, points: Floats, cover: Floats, chain: Indices, path_number: int, slack: Floats, work: Indices
) -> None:
    """Mark the nodes that a new path covers, which is TEASAR's invalidation step.

    A node of `chain` covers the nodes within its `cover` distance. `slack` holds each node's largest margin inside such
    a ball, and is negative where none covers it. The rows of `work` are a queue, the node that covers each node, and
    the number of the last path that reached it.
    """
    queue, sources, visits = work[0], work[1], work[2]
    for place in range(len(chain)):
        queue[place] = sources[chain[place]] = chain[place]
        visits[chain[place]] = path_number
        slack[chain[place]] = cover[chain[place]]
    head, tail = 0, len(chain)
    while head < tail:
        source = sources[queue[head]]
        for move in range(neighbours.shape[1]):
            other = neighbours[queue[head], move]
            if other < 0 or sources[other] == source:
                continue
            spare = cover[source] - distance_between(points, source, other)
            # With thick slices, the first source to arrive is seldom the nearest.
            if spare >= 0 and spare > slack[other]:
                slack[other], sources[other] = spare, source
                if visits[other] != path_number:
                    visits[other], queue[tail] = path_number, other
                    tail += 1
        head += 1


@kernel
def _find_neighbours(
    keys: NDArray[np.int64], offsets: NDArray[np.int64], cursors: NDArray[np.int64], neighbours: Indices
) -> None:
    last = len(keys) - 1
    for node in range(len(keys)):
        for move in range(len(offsets)):
            wanted = keys[node] + offsets[move]
            cursor = cursors[move]
            while cursor < last and keys[cursor] < wanted:
                cursor += 1
            cursors[move] = cursor
            neighbours[node, move] = cursor if keys[cursor] == wanted else -1


@kernel
def _dijkstra(
    neighbours: Indices,
    moves_mm: Floats,
    weights: Floats,
    limits: Floats,
    summed: bool,
    costs: Floats,
    highest: Floats,
    parents: Indices,
    order: Indices,
    heap: Indices,
    places: Indices,
    size: int,
) -> int:
    """Run Dijkstra's algorithm on a binary heap of `size` sources, and return how many nodes it reached."""
    reached = 0
    while size > 0:
        node = heap[0]
        order[reached] = node
        reached += 1
        size -= 1
        sinking = heap[size]
        place = 0
        while 2 * place + 1 < size:
            child = 2 * place + 1
            if child + 1 < size and costs[heap[child + 1]] < costs[heap[child]]:
                child += 1
            if costs[heap[child]] >= costs[sinking]:
                break
            heap[place] = heap[child]
            places[heap[place]] = place
            place = child
        heap[place] = sinking
        places[sinking] = place
        for move in range(len(moves_mm)):
            other = neighbours[node, move]
            if other < 0 or costs[other] <= costs[node]:
                continue
            peak = max(highest[node], weights[other])
            cost = costs[node] + moves_mm[move] * (weights[node] + weights[other]) / 2 if summed else peak
            if cost >= costs[other] or peak > limits[other]:
                continue
            costs[other], highest[other] = cost, peak
            parents[other] = node
            place = places[other]
            if place < 0:
                place = size
                size += 1
            while place > 0 and costs[heap[(place - 1) // 2]] > cost:
                heap[place] = heap[(place - 1) // 2]
                places[heap[place]] = place
                place = (place - 1) // 2
            heap[place] = other
            places[other] = place
    return reached


@kernel
def _sum_along_paths(order: Indices, parents: Indices, values: Floats, sums: Floats) -> None:
    for node in order:
        sums[node] = values[node] + (sums[parents[node]] if parents[node] >= 0 else 0.0)
