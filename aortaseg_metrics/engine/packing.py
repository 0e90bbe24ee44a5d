"""Edges in about a byte each, for noise. A random label in every voxel of a CT would else take 2 GiB."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from .compiled import kernel, variable
from .intervals import Edges
from .threads import spans

# Over twenty times the edges of a whole CT's aorta.
MOST_PLAIN_EDGES = 1 << 22
# Unpacking can start at every so many edges.
BLOCK = 1 << 10
_CELLS_AT_ONCE = 1 << 21


class PackedEdges:
    """Each edge as its step from the one before, seven bits to a byte. The eighth bit says that a byte follows."""

    def __init__(self) -> None:
        self.steps, self._marks = bytearray(), bytearray()
        self._count = self._last = 0

    def __len__(self) -> int:
        return self._count

    def extend(self, edges: Edges) -> None:
        if len(edges):
            steps, marks = _pack(edges, self._last, self._count, len(self.steps))
            self.steps += steps.data
            self._marks += marks.data
            self._count, self._last = self._count + len(edges), int(edges[-1])

    def covering(self, low: float, high: float) -> Edges:
        """Whole blocks of edges, among which are all from `low` to `high`."""
        bytes_before, edges_before = self._blocks()
        first, stop = max(0, int(edges_before.searchsorted(low)) - 1), int(edges_before.searchsorted(high, "right"))
        edges = np.empty(max(0, min(stop * BLOCK, self._count) - first * BLOCK), np.int64)
        _unpack(np.frombuffer(self.steps, np.uint8)[bytes_before[first] :], edges_before[first], edges)
        return edges

    def every(self, count: int) -> Edges:
        """About every `count`-th edge."""
        blocks = max(1, count // BLOCK)
        return self._blocks()[1, blocks::blocks]

    def _blocks(self) -> Edges:
        """How many bytes come before each block, and the edge before it."""
        return np.frombuffer(self._marks, np.int64).reshape(-1, 2).T


class EdgeCollector:
    """Joins consecutive parts of one mask's edges. A run may go on from one part into the next."""

    def __init__(self) -> None:
        self._parts: list[Edges] = []
        self._packed = PackedEdges()

    def add(self, edges: Edges) -> None:
        if self._parts and len(edges) and self._parts[-1][-1] == edges[0]:
            self._parts[-1], edges = self._parts[-1][:-1], edges[1:]
        if len(edges):
            self._parts.append(edges)

    def pack(self) -> None:
        """All but the last edge, which the next part may take back."""
        if self._parts:
            *earlier, last = self._parts
            for part in (*earlier, last[:-1]):
                self._packed.extend(part)
            self._parts = [last[-1:].copy()]

    def edges(self) -> Edges | PackedEdges:
        rest = np.concatenate(self._parts) if self._parts else np.empty(0, np.int64)
        if not self._packed:
            return rest
        self._packed.extend(rest)
        return self._packed


def joined(parts: Iterable[Edges], most_plain: float) -> Edges | PackedEdges:
    """Consecutive parts as one. It is packed if it has more edges than `most_plain`."""
    collector, count = EdgeCollector(), 0
    for part in parts:
        collector.add(part)
        if (count := count + len(part)) > most_plain:
            collector.pack()
    return collector.edges()


def in_order(parts: Iterable[Edges], count: int, grid_size: int) -> Iterator[Edges]:
    """Sort `count` different cells of a grid, with no more memory than a byte for each cell of the grid."""
    if count <= max(MOST_PLAIN_EDGES, grid_size // 8):
        cells, at = np.empty(count, np.int64), 0
        for part in parts:
            cells[at : (at := at + len(part))] = part
        cells.sort()
        return iter([cells])
    present = np.zeros(grid_size, np.bool_)
    for part in parts:
        present[part] = True
    return (np.flatnonzero(present[span]) + span.start for span in spans(grid_size, _CELLS_AT_ONCE))


@kernel
def _pack(edges: Edges, last: int, edges_before: int, bytes_before: int) -> tuple[NDArray[np.uint8], Edges]:
    """The steps, and for each block that starts among them what `PackedEdges._blocks` holds."""
    longest = 1
    while (edges[-1] - last) >> (7 * longest):
        longest += 1
    steps, marks = np.empty(longest * len(edges), np.uint8), np.empty(2 * (len(edges) // BLOCK + 1), np.int64)
    size = marked = 0
    for index in range(len(edges)):
        if (edges_before + index) & (BLOCK - 1) == 0:
            marks[marked], marks[marked + 1] = bytes_before + size, last
            marked += 2
        step, last = edges[index] - last, edges[index]
        while step > 127:
            steps[np.uint64(size)] = step & 127 | 128
            size, step = size + 1, step >> 7
        steps[np.uint64(size)] = step
        size += 1
    return steps[:size], marks[:marked]


@kernel
def _unpack(steps: NDArray[np.uint8], edge: int, edges: Edges) -> None:
    at = 0
    for index in range(len(edges)):
        byte, shift = variable(steps[np.uint64(at)]), 0
        at += 1
        while byte > 127:
            edge += (byte & 127) << shift
            byte, shift = variable(steps[np.uint64(at)]), shift + 7
            at += 1
        edge += byte << shift
        edges[index] = edge
