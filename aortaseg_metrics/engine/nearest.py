"""Exact distances from the voxels of one mask to the nearest voxel of another.

Most voxels of a fair prediction are settled by looking at a few neighbouring rows. Those that stay far, as in
the first epochs, go to a separable distance transform. Estimated costs decide when to switch.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from . import intervals
from .compiled import kernel
from .intervals import Edges, Indices
from .masks import Mask, Shape, Spacing
from .sweep import sweep_distances
from .threads import parallel_map, spans

Floats = NDArray[np.float64]

_WINDOW_ROWS = (48, 400, 3000)
_QUERIES_PER_TASK = 1 << 15
# A step of the transform costs about as much as looking at this many rows.
_ROWS_PER_SWEEP_STEP = 1.0


def nearest_distances(queries: Mask, targets: Mask, spacing: Spacing) -> Floats:
    """In mm, for each voxel of `queries` in C order. Infinite if there is no target."""
    if not queries or not targets:
        return np.full(queries.count, math.inf)
    voxels = queries.voxels()
    search = _RowSearch(targets, spacing)
    squared = np.empty(len(voxels))
    pending: Edges | slice = slice(None)
    for window_rows in _WINDOW_ROWS:
        if not search.beats_sweep(voxels, window_rows):
            break
        squared[pending] = found = search.within(voxels, window_rows)
        unsettled = np.flatnonzero(found < 0)
        if len(unsettled) == 0:
            return np.sqrt(squared, out=squared)
        pending = unsettled if isinstance(pending, slice) else pending[unsettled]
        voxels = voxels[unsettled]
    squared[pending] = sweep_distances(voxels, search.runs, search.box, spacing)
    return np.sqrt(squared, out=squared)


class _RowSearch:
    """The targets' runs, indexed by row."""

    def __init__(self, targets: Mask, spacing: Spacing) -> None:
        self.shape, self.spacing = targets.shape, spacing
        self.runs = targets.runs()
        self.box = intervals.bounds(self.runs)
        self.row_starts = _index_rows(self.runs, self.box)

    def within(self, voxels: Indices, window_rows: int) -> Floats:
        """Squared distances, negative where the window cannot prove the nearest."""
        window = _window(self.shape, self.spacing, window_rows)
        squared = np.empty(len(voxels))

        def search(part: slice) -> None:
            _search_rows(voxels[part], self.runs, self.row_starts, self.box, *window, self.spacing[2], squared[part])

        parallel_map(search, spans(len(voxels), _QUERIES_PER_TASK * _WINDOW_ROWS[0] // window_rows))
        return squared

    def beats_sweep(self, voxels: Indices, window_rows: int) -> bool:
        """Try the window on a sample: it pays if it is cheap, or settles nearly everything for less."""
        sweep_cost = _ROWS_PER_SWEEP_STEP * _sweep_steps(voxels, self.runs, self.box)
        full_cost = len(voxels) * window_rows
        if full_cost < sweep_cost / 4:
            return True
        sample = np.ascontiguousarray(voxels[:: len(voxels) // 64 + 1])
        unsettled = np.count_nonzero(self.within(sample, window_rows) < 0) / len(sample)
        return bool(unsettled < 0.5 and full_cost * (unsettled + 0.1) < sweep_cost)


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
