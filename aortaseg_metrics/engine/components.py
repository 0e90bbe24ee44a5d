"""Connected components of a mask. Voxels that share a face, an edge or a corner are connected."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .compiled import kernel
from .intervals import Edges, Indices
from .masks import Mask
from .unstored import is_too_large_to_copy, without


@dataclass(frozen=True)
class Components:
    """Components are numbered from 0, in the order of their first voxels."""

    mask: Mask
    run_labels: Indices
    count: int

    def sizes(self) -> NDArray[np.int64]:
        return self.overlaps(self.mask)

    def overlaps(self, other: Mask) -> NDArray[np.int64]:
        """How many voxels of each component lie in `other`."""
        shared = (other & self.mask).edges
        labels = self.run_labels[self.mask.edges.searchsorted(shared[::2], side="right") // 2]
        return np.bincount(labels, shared[1::2] - shared[::2], self.count).astype(np.int64)

    def select(self, keep: NDArray[np.bool_]) -> Mask:
        """The union of the components that `keep` marks."""
        mask, kept = self.mask, keep[self.run_labels]
        if is_too_large_to_copy(mask.edge_count) and 2 * np.count_nonzero(kept) > len(kept):
            return without(mask, self.select(~keep))
        return Mask(mask.shape, mask.edges.view("V16")[kept].view(np.int64))  # A run is two edges.

    def one(self, index: int) -> Mask:
        return self.select(np.arange(self.count) == index)

    def largest(self) -> Mask:
        return self.one(int(self.sizes().argmax())) if self.count else self.mask

    def touching(self, other: Mask) -> Mask:
        """The union of the components that overlap `other`."""
        return self.select(self.overlaps(other) > 0)

    def voxel_labels(self) -> Indices:
        """The component of each voxel, in the order of `mask.voxels()`."""
        return np.repeat(self.run_labels, self.mask.edges[1::2] - self.mask.edges[::2])


def components(mask: Mask) -> Components:
    plane_stride, row_stride, _ = mask.strides
    return Components(mask, *_label_runs(mask.edges, row_stride, plane_stride))


@kernel
def _label_runs(edges: Edges, row_stride: int, plane_stride: int) -> tuple[Indices, int]:
    """Union-find over runs. A parent always comes before its child."""
    run_count = len(edges) // 2
    parents = np.empty(run_count, np.int32)
    for run in range(run_count):
        parents[run] = run
    for shift in (row_stride, plane_stride - row_stride, plane_stride, plane_stride + row_stride):
        first = 0
        for run in range(run_count):
            start, stop = edges[2 * run] - shift, edges[2 * run + 1] - shift
            while edges[2 * first + 1] < start:
                first += 1
            other = first
            while other < run and edges[2 * other] <= stop:
                a, b = run, other
                while parents[a] != parents[b]:
                    if parents[a] < parents[b]:
                        a, b = b, a
                    above = parents[a]
                    parents[a] = parents[b]
                    a = above
                other += 1
    count = 0
    for run in range(run_count):
        if parents[run] == run:
            parents[run] = count
            count += 1
        else:
            parents[run] = parents[parents[run]]
    return parents, count
