"""Exact distances from the voxels of one mask to the nearest voxel of another.

Most voxels of a fair prediction are settled by looking at a few neighbouring rows. Those that are farther are compared
with every run if they are a handful, go to a box tree if they are few, and go to a separable distance transform if they
are many, as in the first epochs.

The stages pass on one array of squared distances. While a voxel is unsettled, it holds minus an upper bound.
"""

import math
from collections.abc import Sequence

import numpy as np

from . import intervals
from .bit_rows import Bits, bit_rows, search_rows, window_of
from .box_tree import tree_distances
from .cells import Shape, Spacing, padded_strides
from .compiled import kernel, variable
from .distance_transform import plan_sweep, sweep_distances
from .grid import Floats
from .intervals import Edges, Indices
from .lazy import lazy
from .masks import Mask
from .threads import parallel_map, spans

OneCallTables = tuple[int, int, Edges, Floats, Floats, float, float, float]
"""The strides of planes and rows, the small window and the spacing. A kernel takes a plain tuple fastest."""

_WINDOW_ROWS = (48, 400)
# Up to so many voxels take the small window in one kernel. Calls would cost more than threads gain.
IN_ONE_CALL = 1 << 14
# So few voxels are not worth another window.
_FEW = 4096
_ROWS_PER_TASK = 1 << 19
_SAMPLE = 64
# In comparisons of a voxel with a run: what it costs to prepare for far voxels, for each run and once.
_SETUP_PER_RUN, _SETUP = 100, 400_000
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
    if len(squared) > IN_ONE_CALL:
        search = Search(queries, targets, spacing)
        _search_in_stages(search.voxels, search, _WINDOW_ROWS, squared)
    elif not search_in_one_call(queries.edges, targets.edges, one_call_tables(targets.shape, spacing), squared):
        search = Search(queries, targets, spacing)
        _search_unsettled(search.voxels, search, _WINDOW_ROWS[1:], squared)
    return np.sqrt(squared, squared)


def one_call_tables(shape: Shape, spacing: Spacing) -> OneCallTables:
    return *padded_strides(shape)[:2], *window_of(shape, spacing, _WINDOW_ROWS[0]), *spacing


def _search_unsettled(voxels: Indices, search: "Search", windows: Sequence[int], squared: Floats) -> None:
    if len(unsettled := (squared < 0).nonzero()[0]):
        _search_in_stages(voxels[unsettled], search, windows, found := squared[unsettled])
        squared[unsettled] = found


def _search_in_stages(voxels: Indices, search: "Search", windows: Sequence[int], squared: Floats) -> None:
    """What one window leaves goes to the next, and at last to the tree or the transform."""
    for stage, rows in enumerate(windows if len(voxels) > _FEW else ()):
        if search.settles_most(voxels, rows, squared):
            _search_unsettled(voxels, search, windows[stage + 1 :], search.within(voxels, rows, squared))
            return
    squared[:] = _far_distances(voxels, search)


def _far_distances(voxels: Indices, search: "Search") -> Floats:
    runs, box = search.runs, intervals.bounds(search.runs)
    sweep_steps, last_axis = plan_sweep(voxels, len(runs), box, search.shape[2])
    if _TREE_STEPS_PER_RUN * len(runs) + _TREE_STEPS_PER_QUERY * len(voxels) < sweep_steps:
        return tree_distances(voxels, runs, search.spacing)
    return sweep_distances(voxels, runs, box, search.spacing, last_axis)


class Search:
    """The voxels of the queries, and the runs of the targets."""

    def __init__(self, queries: Mask, targets: Mask, spacing: Spacing) -> None:
        self.shape, self.spacing = targets.shape, spacing
        self.runs, self._query_runs = targets.runs(), queries.runs()
        self.voxels = np.empty((queries.count, 3), np.int32)
        intervals.expand_runs(self._query_runs, self.voxels)

    @lazy
    def _bit_rows(self) -> tuple[Bits, Edges]:
        return bit_rows(self.runs, self._query_runs)

    def within(self, voxels: Indices, rows: int, known: Floats) -> Floats:
        """Squared distances, negative where the window cannot prove the nearest. It improves `known` in place."""
        tables = *self._bit_rows, *window_of(self.shape, self.spacing, rows)
        parts = spans(len(voxels), _ROWS_PER_TASK // rows)
        parallel_map(lambda part: search_rows(voxels[part], *tables, 1, known[part]), parts)
        return known

    def settles_most(self, voxels: Indices, rows: int, known: Floats) -> bool:
        """Whether `within` would, judged by a sample."""
        tables = *self._bit_rows, *window_of(self.shape, self.spacing, rows)
        return 2 * search_rows(voxels, *tables, len(voxels) // _SAMPLE, known) < _SAMPLE


@kernel
def search_in_one_call(queries: Edges, targets: Edges, tables: OneCallTables, out: Floats) -> bool:
    """As `Search.within`. A handful that is left is compared with every run. Returns whether all are settled."""
    if len(out) == 0:
        return True
    plane_stride, row_stride, offsets, offsets_squared, gaps_squared, plane_mm, row_mm, column_mm = tables
    query_runs, runs = np.empty((len(queries) // 2, 4), np.int32), np.empty((len(targets) // 2, 4), np.int32)
    intervals.decode_runs(queries, row_stride, plane_stride, query_runs)
    intervals.decode_runs(targets, row_stride, plane_stride, runs)
    voxels = np.empty((len(out), 3), np.int32)
    intervals.expand_runs(query_runs, voxels)
    bits, box = bit_rows(runs, query_runs)
    step = len(out) // _SAMPLE if len(out) > _FEW else 1
    unsettled = search_rows(voxels, bits, box, offsets, offsets_squared, gaps_squared, step, out)
    if step > 1:
        if 2 * unsettled >= _SAMPLE:
            return False
        unsettled = search_rows(voxels, bits, box, offsets, offsets_squared, gaps_squared, variable(1), out)
    if unsettled == 0:
        return True
    if (unsettled - _SETUP_PER_RUN) * len(runs) > _SETUP:
        return False
    # With the voxels in the inner loop, the processor compares several at once.
    left, count = np.empty((4, unsettled)), 0
    planes, rows, columns, best = left[0], left[1], left[2], left[3]
    for voxel in range(len(out)):
        if out[voxel] < 0:
            planes[count], rows[count], columns[count] = voxels[voxel, 0], voxels[voxel, 1], voxels[voxel, 2]
            best[count] = np.inf
            count += 1
    for run in range(len(runs)):
        plane, row, first, last = float(runs[run, 0]), float(runs[run, 1]), float(runs[run, 2]), runs[run, 3] - 1.0
        for voxel in range(count):
            across, down = (plane - planes[voxel]) * plane_mm, (row - rows[voxel]) * row_mm
            along = max(first - columns[voxel], columns[voxel] - last, 0.0) * column_mm
            best[voxel] = min(best[voxel], across * across + down * down + along * along)
    for voxel in range(len(out) - 1, -1, -1):
        if out[voxel] < 0:
            count -= 1
            out[voxel] = best[count]
    return True
