"""Exact distances from the voxels of one mask to the nearest voxel of another.

Most voxels of a fair prediction are settled by looking at a few neighbouring rows. Those that are farther are compared
with every run if they are a handful, go to a box tree if they are few, and go to a separable distance transform if they
are many, as in the first epochs.

The stages pass on one array of squared distances. While a voxel is unsettled, it holds minus an upper bound.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from . import intervals
from .box_tree import tree_distances
from .compiled import kernel, variable
from .distance_transform import plan_sweep, sweep_distances
from .grid import Floats
from .intervals import Edges, Indices
from .lazy import lazy
from .masks import Mask, Shape, Spacing
from .threads import parallel_map, spans

_WINDOW_ROWS = (48, 400)
# Up to so many voxels take the small window in one kernel. Calls would cost more than threads gain.
_IN_ONE_CALL = 1 << 14
# So few voxels are not worth another window.
_FEW = 4096
_ROWS_PER_TASK = 1 << 19
_SAMPLE = 64
# In comparisons of a voxel with a run: what it costs to prepare for far voxels, for each run and once.
_SETUP_PER_RUN, _SETUP = 24, 30_000
# In steps of the transform: what the tree costs to build for each run, and to search for each voxel.
_TREE_STEPS_PER_RUN = 5
_TREE_STEPS_PER_QUERY = 350


def nearest_distances(queries: Mask, targets: Mask, spacing: Spacing, limits: Floats | None = None) -> Floats:
    """In mm, for each voxel of `queries` in C order. Infinite if there is no target.

    With `limits`, which are above 0, a voxel that is farther than its own may get that instead. This ends most searches
    early.
    """
    if not queries or not targets:
        return np.full(queries.count, math.inf)
    squared = np.empty(queries.count)
    squared[:] = -math.inf if limits is None else -np.square(limits)
    if len(squared) > _IN_ONE_CALL:
        _search_in_stages(queries.voxels(), RowSearch(targets, spacing), _WINDOW_ROWS, squared)
    else:
        window = _window(targets.shape, spacing, _WINDOW_ROWS[0])
        if not _search_in_one_call(queries.edges, targets.edges, *targets.strides[:2], *window, *spacing, squared):
            _search_unsettled(queries.voxels(), RowSearch(targets, spacing), _WINDOW_ROWS[1:], squared)
    return np.sqrt(squared, squared)


def _search_unsettled(voxels: Indices, search: "RowSearch", windows: Sequence[int], squared: Floats) -> None:
    if len(unsettled := (squared < 0).nonzero()[0]):
        _search_in_stages(voxels[unsettled], search, windows, found := squared[unsettled])
        squared[unsettled] = found


def _search_in_stages(voxels: Indices, search: "RowSearch", windows: Sequence[int], squared: Floats) -> None:
    """What one window leaves goes to the next, and at last to the tree or the transform."""
    for stage, rows in enumerate(windows if len(voxels) > _FEW else ()):
        if search.settles_most(voxels, rows, squared):
            _search_unsettled(voxels, search, windows[stage + 1 :], search.within(voxels, rows, squared))
            return
    squared[:] = _far_distances(voxels, search)


def _far_distances(voxels: Indices, search: "RowSearch") -> Floats:
    runs = search.runs
    sweep_steps, last_axis = plan_sweep(voxels, len(runs), search.box, search.shape[2])
    if _TREE_STEPS_PER_RUN * len(runs) + _TREE_STEPS_PER_QUERY * len(voxels) < sweep_steps:
        return tree_distances(voxels, runs, search.spacing)
    return sweep_distances(voxels, runs, search.box, search.spacing, last_axis)


class RowSearch:
    """The targets' runs, indexed by row."""

    def __init__(self, targets: Mask, spacing: Spacing) -> None:
        self.shape, self.spacing = targets.shape, spacing
        self.runs = targets.runs()
        self.box = intervals.bounds(self.runs)

    @lazy
    def row_starts(self) -> Edges:
        """The first run of each row of the box, and then their number."""
        return _index_rows(self.runs, self.box)

    def within(self, voxels: Indices, rows: int, known: Floats | None = None) -> Floats:
        """Squared distances, negative where the window cannot prove the nearest. It improves `known` in place."""
        squared = np.full(len(voxels), -math.inf) if known is None else known
        tables = self.runs, self.row_starts, self.box, *_window(self.shape, self.spacing, rows)
        parallel_map(
            lambda part: _search_rows(voxels[part], *tables, self.spacing[2], 1, squared[part]),
            spans(len(voxels), _ROWS_PER_TASK // rows),
        )
        return squared

    def settles_most(self, voxels: Indices, rows: int, known: Floats) -> bool:
        """Whether `within` would, judged by a sample."""
        tables = self.runs, self.row_starts, self.box, *_window(self.shape, self.spacing, rows)
        return 2 * _search_rows(voxels, *tables, self.spacing[2], len(voxels) // _SAMPLE, known) < _SAMPLE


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
    step: int,
    out: Floats,
) -> int:
    """Search for every `step`-th voxel. Returns how many of them stay unsettled."""
    planes, rows, unsettled = box[3] - box[0], box[4] - box[1], 0
    for voxel in range(np.uint64(0), np.uint64(len(voxels)), np.uint64(step)):
        column, best = voxels[voxel, 2], abs(out[voxel])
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
        out[voxel] = best if best <= offsets_squared[-1] else -best
        unsettled += best > offsets_squared[-1]
    return unsettled


@kernel
def _search_in_one_call(
    queries: Edges,
    targets: Edges,
    plane_stride: int,
    row_stride: int,
    offsets: Edges,
    offsets_squared: Floats,
    plane_mm: float,
    row_mm: float,
    column_mm: float,
    out: Floats,
) -> bool:
    """As `RowSearch.within`. A handful that is left is compared with every run. Returns whether all are settled."""
    query_runs, runs = np.empty((len(queries) // 2, 4), np.int32), np.empty((len(targets) // 2, 4), np.int32)
    intervals.decode_runs(queries, row_stride, plane_stride, query_runs)
    intervals.decode_runs(targets, row_stride, plane_stride, runs)
    voxels, box = np.empty((len(out), 3), np.int32), intervals.bounds(runs)
    intervals.expand_runs(query_runs, voxels)
    row_starts = _index_rows(runs, box)
    step = len(out) // _SAMPLE if len(out) > _FEW else 1
    unsettled = _search_rows(voxels, runs, row_starts, box, offsets, offsets_squared, column_mm, step, out)
    if step > 1:
        if 2 * unsettled >= _SAMPLE:
            return False
        unsettled = _search_rows(voxels, runs, row_starts, box, offsets, offsets_squared, column_mm, variable(1), out)
    if (unsettled - _SETUP_PER_RUN) * len(runs) > _SETUP:
        return False
    for voxel in range(len(out) if unsettled else 0):
        if out[voxel] < 0:
            plane, row, column, best = voxels[voxel, 0], voxels[voxel, 1], voxels[voxel, 2], np.inf
            for run in range(len(runs)):
                planes, rows = (runs[run, 0] - plane) * plane_mm, (runs[run, 1] - row) * row_mm
                columns = max(runs[run, 2] - column, column + 1 - runs[run, 3], 0) * column_mm
                best = min(best, planes * planes + rows * rows + columns * columns)
            out[voxel] = best
    return True
