"""Exact distances from the voxels of one mask to the nearest voxel of another.

Most voxels of a fair prediction are settled by looking at a few neighbouring rows. Those that are farther go to a
box tree if they are few, and to a separable distance transform if they are many, as in the first epochs.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from . import intervals
from .box_tree import tree_distances
from .compiled import kernel
from .distance_transform import sweep_distances
from .intervals import Edges, Indices
from .masks import Mask, Shape, Spacing
from .threads import parallel_map, spans

Floats = NDArray[np.float64]

_WINDOW_ROWS = (48, 400)
# So few voxels take the small window unsampled, and then go on without the large one.
_FEW = 4096
_ROWS_PER_TASK = 1 << 19
_SAMPLE = 64
# In steps of the transform: what the tree costs to build for each run, and to search for each voxel.
_TREE_STEPS_PER_RUN = 5
_TREE_STEPS_PER_QUERY = 350


def nearest_distances(queries: Mask, targets: Mask, spacing: Spacing) -> Floats:
    """In mm, for each voxel of `queries` in C order. Infinite if there is no target."""
    if not queries or not targets:
        return np.full(queries.count, math.inf)
    voxels, search = queries.voxels(), RowSearch(targets, spacing)
    squared = np.empty(len(voxels))
    pending: Edges | slice = slice(None)
    for rows in _WINDOW_ROWS:
        if search.settles_most(voxels, rows) if len(voxels) > _FEW else rows == _WINDOW_ROWS[0]:
            squared[pending] = found = search.within(voxels, rows)
            unsettled = (found < 0).nonzero()[0]
            if len(unsettled) == 0:
                return np.sqrt(squared, out=squared)
            voxels, pending = voxels[unsettled], unsettled if isinstance(pending, slice) else pending[unsettled]
    squared[pending] = _far_distances(voxels, search.runs, search.box, spacing)
    return np.sqrt(squared, out=squared)


def _far_distances(voxels: Indices, runs: Indices, box: Edges, spacing: Spacing) -> Floats:
    if _TREE_STEPS_PER_RUN * len(runs) + _TREE_STEPS_PER_QUERY * len(voxels) < _sweep_steps(voxels, runs, box):
        return tree_distances(voxels, runs, spacing)
    return sweep_distances(voxels, runs, box, spacing)


class RowSearch:
    """The targets' runs, indexed by row."""

    def __init__(self, targets: Mask, spacing: Spacing) -> None:
        self.shape, self.spacing = targets.shape, spacing
        self.runs = targets.runs()
        self.box = intervals.bounds(self.runs)
        self.row_starts = _index_rows(self.runs, self.box)

    def within(self, voxels: Indices, rows: int) -> Floats:
        """Squared distances, negative where the window cannot prove the nearest."""
        window, squared = _window(self.shape, self.spacing, rows), np.empty(len(voxels))

        def search(part: slice) -> None:
            _search_rows(voxels[part], self.runs, self.row_starts, self.box, *window, self.spacing[2], squared[part])

        parallel_map(search, spans(len(voxels), _ROWS_PER_TASK // rows))
        return squared

    def settles_most(self, voxels: Indices, rows: int) -> bool:
        sample = np.ascontiguousarray(voxels[:: len(voxels) // _SAMPLE])
        return bool(2 * np.count_nonzero(self.within(sample, rows) < 0) < len(sample))


@functools.lru_cache(maxsize=32)
def _window(shape: Shape, spacing: Spacing, rows: int) -> tuple[Edges, Floats]:
    """About `rows` (plane, row) offsets, nearest first, and their squared lengths. One more length bounds the rest."""
    radius = math.sqrt(rows * spacing[0] * spacing[1] / math.pi) if shape[0] > 1 else rows * spacing[1] / 2
    extents = [min(int(radius / spacing[axis]), shape[axis], rows) for axis in (0, 1)]
    offsets = np.indices([2 * extent + 1 for extent in extents]).reshape(2, -1).T - extents
    squared = ((offsets * spacing[:2]) ** 2).sum(axis=1)
    beyond = [((extents[axis] + 1) * spacing[axis]) ** 2 for axis in (0, 1) if extents[axis] < shape[axis]]
    bound = min(beyond, default=math.inf)
    order = np.argsort(squared, kind="stable")[: np.count_nonzero(squared < bound)]
    return np.ascontiguousarray(offsets[order], np.int64), np.append(squared[order], bound)


@kernel
def _index_rows(runs: Indices, box: Edges) -> Edges:
    rows = box[4] - box[1]
    starts = np.zeros((box[3] - box[0]) * rows + 1, np.int64)
    for run in range(len(runs)):
        starts[(runs[run, 0] - box[0]) * rows + runs[run, 1] - box[1] + 1] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    return starts


@kernel
def _search_rows(
    voxels: Indices,
    runs: Indices,
    row_starts: Edges,
    box: Edges,
    offsets: Edges,
    offsets_squared: Floats,
    column_mm: float,
    out: Floats,
) -> None:
    planes, rows = box[3] - box[0], box[4] - box[1]
    for voxel in range(len(voxels)):
        column = voxels[voxel, 2]
        best = np.inf
        for offset in range(len(offsets)):
            if offsets_squared[offset] >= best:
                break
            plane = voxels[voxel, 0] - box[0] + offsets[offset, 0]
            row = voxels[voxel, 1] - box[1] + offsets[offset, 1]
            if not (0 <= plane < planes and 0 <= row < rows):
                continue
            low, high = row_starts[np.uint64(plane * rows + row)], row_starts[np.uint64(plane * rows + row + 1)]
            while high - low > 4:
                middle = (low + high) >> 1
                if runs[np.uint64(middle), 2] <= column:
                    low = middle
                else:
                    high = middle + 1
            for run in range(low, high):
                gap = max(runs[np.uint64(run), 2] - column, column + 1 - runs[np.uint64(run), 3], 0) * column_mm
                best = min(best, offsets_squared[offset] + gap * gap)
        out[voxel] = best if best <= offsets_squared[-1] else -1.0


@kernel
def _sweep_steps(voxels: Indices, runs: Indices, box: Edges) -> int:
    """An estimate of the work in `sweep_distances`."""
    planes = rows = 1
    for voxel in range(1, len(voxels)):
        planes += voxels[voxel, 0] != voxels[voxel - 1, 0]
        rows += voxels[voxel, 1] != voxels[voxel - 1, 1]
    height, width = box[4] - box[1], box[5] - box[2]
    footprint = min(height * width // 2, len(runs))
    return int(4 * len(runs) + planes * footprint + 2 * rows * width + len(voxels))
