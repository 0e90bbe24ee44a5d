"""Voxels as a graph: neighbours, shortest paths, connected pieces and the basins between necks."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ..engine.compiled import kernel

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
        """For each node, the sum of `values` along its path; -inf where there is none."""
        sums = np.full(len(values), -np.inf)
        _sum_along_paths(self.order, self.parents, values, sums)
        return sums

    def path_to(self, node: int) -> Indices:
        """The nodes from the source to `node`."""
        path = [node]
        while self.parents[path[-1]] >= 0:
            path.append(int(self.parents[path[-1]]))
        return np.array(path[::-1], dtype=np.int32)


@dataclass(frozen=True)
class Graph:
    """Grid cells joined to their 26 neighbours. `points` are in mm, and -1 stands for no neighbour."""

    points: Floats
    neighbours: Indices
    moves_mm: Floats

    @classmethod
    def of(cls, cells: Indices, cell_mm: Floats, points: Floats | None = None) -> Graph:
        """The graph of `cells`, which are in C order."""
        sizes = [int(cells[:, axis].max(initial=0)) + 3 for axis in range(3)]
        strides = np.array([sizes[1] * sizes[2], sizes[2], 1], dtype=np.int64)
        keys = cells[:, 0] * strides[0] + cells[:, 1] * strides[1] + cells[:, 2]
        neighbours = np.empty((len(cells), len(_MOVES)), dtype=np.int32)
        _find_neighbours(keys, _MOVES @ strides, np.zeros(len(_MOVES), dtype=np.int64), neighbours)
        return cls(cells * cell_mm if points is None else points, neighbours, norms(_MOVES * cell_mm))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def cell_mm3(self) -> float:
        return float(self.moves_mm[np.abs(_MOVES).sum(axis=1) == 1].prod() ** 0.5)

    def paths_from(self, sources: NDArray[np.integer], *, tolls: Floats, head_start: Floats | float = 0.0) -> Paths:
        """The cheapest paths from `sources`, where a step costs the mean toll of its ends per mm."""
        costs = np.full(len(self), np.inf)
        costs[sources] = head_start
        parents, order, heap, places = np.full((4, len(self)), -1, dtype=np.int32)
        # A sorted array is a heap.
        sources = sources[np.argsort(costs[sources], kind="stable")]
        heap[: len(sources)] = sources
        places[sources] = np.arange(len(sources))
        reached = _dijkstra(self.neighbours, self.moves_mm, tolls, costs, parents, order, heap, places, len(sources))
        return Paths(costs, parents, order[:reached])

    def steps_mm(self, paths: Paths) -> Floats:
        """The distance from each node to its parent, and 0 where it has none."""
        return np.where(paths.parents >= 0, norms(self.points - self.points[paths.parents]), 0.0)

    def part(self, nodes: NDArray[np.integer]) -> Graph:
        """The graph of `nodes` alone, numbered in the order given."""
        numbers = np.full(len(self) + 1, -1, dtype=np.int32)
        numbers[nodes] = np.arange(len(nodes))
        return Graph(self.points[nodes], numbers[self.neighbours[nodes]], self.moves_mm)

    def pieces(self, among: Flags | None = None) -> Indices:
        """The connected piece of each node, counted from 0, and -1 for nodes that are not `among` those asked for."""
        labels = np.full(len(self), -2, dtype=np.int32)
        if among is not None:
            labels[~among] = -1
        _label_pieces(self.neighbours, labels, np.empty_like(labels))
        return labels

    def basins(self, depths: Floats, *, neck_share: float, noise_mm: float) -> Indices:
        """For each node, the deepest node that it reaches without passing a neck.

        A neck is less deep than `neck_share` of the shallower side, by at least `noise_mm`.
        """
        peaks = np.full(len(self), -1, dtype=np.int32)
        order = np.argsort(-depths, kind="stable").astype(np.int32)
        _flood_basins(self.neighbours, order, depths, np.minimum(neck_share * depths, depths - noise_mm), peaks)
        return peaks


def norms(vectors: Floats) -> Floats:
    """The length of each row."""
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return lengths


def groups(labels: NDArray[np.integer]) -> list[NDArray[np.intp]]:
    """The positions that share a label, for each label of 0 or more."""
    labelled = np.flatnonzero(labels >= 0)
    order = labelled[np.argsort(labels[labelled], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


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
    tolls: Floats,
    costs: Floats,
    parents: Indices,
    order: Indices,
    heap: Indices,
    places: Indices,
    size: int,
) -> int:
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
            if other < 0:
                continue
            cost = costs[node] + moves_mm[move] * (tolls[node] + tolls[other]) / 2
            if cost >= costs[other]:
                continue
            costs[other] = cost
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


@kernel
def _label_pieces(neighbours: Indices, labels: Indices, stack: Indices) -> None:
    count = 0
    for first in range(len(labels)):
        if labels[first] != -2:
            continue
        labels[first] = count
        stack[0] = first
        size = 1
        while size > 0:
            size -= 1
            node = stack[size]
            for move in range(neighbours.shape[1]):
                other = neighbours[node, move]
                if other >= 0 and labels[other] == -2:
                    labels[other] = count
                    stack[size] = other
                    size += 1
        count += 1


@kernel
def _flood_basins(neighbours: Indices, order: Indices, depths: Floats, neck_depths: Floats, peaks: Indices) -> None:
    for node in order:
        peaks[node] = node
        uphill = -1
        for move in range(neighbours.shape[1]):
            other = neighbours[node, move]
            if other >= 0 and peaks[other] >= 0 and (uphill < 0 or depths[other] > depths[uphill]):
                uphill = other
        if uphill < 0:
            continue
        own = uphill
        while peaks[own] != own:
            own = peaks[own]
        peaks[node] = own
        for move in range(neighbours.shape[1]):
            other = neighbours[node, move]
            if other < 0 or peaks[other] < 0:
                continue
            peak = other
            while peaks[peak] != peak:
                peak = peaks[peak]
            peaks[other] = peak
            low, high = (peak, own) if depths[peak] <= depths[own] else (own, peak)
            if low != high and depths[node] >= neck_depths[low]:
                peaks[low] = high
                own = high
    for node in order:
        while peaks[peaks[node]] != peaks[node]:
            peaks[node] = peaks[peaks[node]]
