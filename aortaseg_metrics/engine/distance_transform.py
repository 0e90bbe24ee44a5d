"""A separable distance transform (Felzenszwalb and Huttenlocher, 2012), evaluated only where there are queries.

For each plane with queries: the nearest target along the first axis for every line that has one, then the lower
envelope of parabolas along the rows, then along the columns.
"""

import numpy as np
from numpy.typing import NDArray

from .compiled import kernel
from .intervals import Edges, Indices
from .masks import Spacing
from .threads import parallel_map, spans, thread_count

Floats = NDArray[np.float64]

_THREADED_WORK = 1 << 17


def sweep_distances(voxels: Indices, runs: Indices, box: Edges, spacing: Spacing) -> Floats:
    """Squared mm from voxels in C order to the nearest voxel of `runs`, whose bounds are `box`."""
    lines = _sort_by_line(runs, box)
    squared = np.empty(len(voxels))
    work = len(voxels) + int(voxels[-1, 0] - voxels[0, 0]) * len(lines[1])
    tasks = 4 * thread_count() if work > _THREADED_WORK else 1
    parallel_map(
        lambda part: _sweep(voxels[part], *lines, box[2], *spacing, squared[part]),
        spans(len(voxels), -(-len(voxels) // tasks)),
    )
    return squared


@kernel
def _sort_by_line(runs: Indices, box: Edges) -> tuple[Edges, Edges, Edges, Indices]:
    """Group the targets into lines along the first axis, ordered by column and then row.

    Returns each column's first line, each line's row, each line's first target, and each target's plane.
    """
    rows, columns = box[4] - box[1], box[5] - box[2]
    ends = np.zeros(columns * rows, np.int64)
    for run in range(len(runs)):
        for column in range(runs[run, 2] - box[2], runs[run, 3] - box[2]):
            ends[column * rows + runs[run, 1] - box[1]] += 1
    column_starts = np.zeros(columns + 1, np.int64)
    line_rows, line_starts = np.empty(len(ends), np.int64), np.empty(len(ends) + 1, np.int64)
    lines = total = 0
    for column in range(columns):
        for row in range(rows):
            count = ends[column * rows + row]
            if count:
                line_rows[lines], line_starts[lines] = row + box[1], total
                ends[column * rows + row] = total
                lines += 1
                total += count
        column_starts[column + 1] = lines
    line_starts[lines] = total
    planes = np.empty(total, np.int32)
    for run in range(len(runs)):
        for column in range(runs[run, 2] - box[2], runs[run, 3] - box[2]):
            line = column * rows + runs[run, 1] - box[1]
            planes[ends[line]] = runs[run, 0]
            ends[line] += 1
    return column_starts, line_rows[:lines], line_starts[: lines + 1], planes


@kernel
def _lower_envelope(at: Floats, heights: Floats, count: int, queries: Floats, query_count: int, out: Floats) -> None:
    """out[q] = min over i of heights[i] + (queries[q] − at[i])², for rising positions. Overwrites its input."""
    top = 0
    for index in range(1, count):
        position, height = at[np.uint64(index)], heights[np.uint64(index)]
        while top > 0:
            left, right = at[np.uint64(top)] - at[np.uint64(top - 1)], position - at[np.uint64(top)]
            middle = heights[np.uint64(top)]
            rise = left * (height - middle) + right * (heights[np.uint64(top - 1)] - middle)
            if rise + left * right * (left + right) > 0:
                break
            top -= 1
        top += 1
        at[np.uint64(top)], heights[np.uint64(top)] = position, height
    index = 0
    for query in range(query_count):
        gap = queries[query] - at[np.uint64(index)]
        best = heights[np.uint64(index)] + gap * gap
        while index < top:
            gap = queries[query] - at[np.uint64(index + 1)]
            value = heights[np.uint64(index + 1)] + gap * gap
            if value > best:
                break
            best = value
            index += 1
        out[query] = best


@kernel
def _sweep(
    voxels: Indices,
    column_starts: Edges,
    line_rows: Edges,
    line_starts: Edges,
    planes: Indices,
    first_column: int,
    plane_mm: float,
    row_mm: float,
    column_mm: float,
    out: Floats,
) -> None:
    columns = len(column_starts) - 1
    longest = 0
    for voxel in range(len(voxels)):
        longest = max(longest, voxels[voxel, 1] + 1, voxels[voxel, 2] + 1)
    room = max(longest, columns, len(line_rows))
    at, heights, queries, found = np.empty(room), np.empty(room), np.empty(room), np.empty(room)
    by_row = np.empty((longest, columns))
    cursors = line_starts[:-1].copy()
    start = 0
    while start < len(voxels):
        plane = voxels[start, 0]
        stop, row_count = start, 0
        while stop < len(voxels) and voxels[stop, 0] == plane:
            if stop == start or voxels[stop, 1] != voxels[stop - 1, 1]:
                queries[row_count] = voxels[stop, 1] * row_mm
                row_count += 1
            stop += 1
        for column in range(columns):
            count = 0
            for line in range(np.uint64(column_starts[column]), np.uint64(column_starts[column + 1])):
                cursor, last = cursors[line], line_starts[line + np.uint64(1)] - 1
                while cursor < last and planes[np.uint64(cursor + 1)] - plane <= plane - planes[np.uint64(cursor)]:
                    cursor += 1
                cursors[line] = cursor
                gap = (planes[np.uint64(cursor)] - plane) * plane_mm
                at[np.uint64(count)], heights[np.uint64(count)] = line_rows[line] * row_mm, gap * gap
                count += 1
            if count:
                _lower_envelope(at, heights, count, queries, row_count, found)
                for row in range(row_count):
                    by_row[row, column] = found[row]
        for row in range(row_count):
            count = query_count = 0
            for column in range(columns):
                if column_starts[column + 1] > column_starts[column]:
                    at[np.uint64(count)] = (first_column + column) * column_mm
                    heights[np.uint64(count)] = by_row[row, column]
                    count += 1
            while start + query_count < stop and voxels[start + query_count, 1] == voxels[start, 1]:
                queries[query_count] = voxels[start + query_count, 2] * column_mm
                query_count += 1
            _lower_envelope(at, heights, count, queries, query_count, out[start:])
            start += query_count
