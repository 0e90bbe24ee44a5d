"""A separable distance transform (Felzenszwalb and Huttenlocher, 2012), evaluated only where there are queries.

For each plane with queries: the nearest target along the first axis for every line that has one, then the lower
envelope of parabolas along each of the other two axes. Most of the work grows with the targets' extent along the axis
that comes last, so that should not be the one along which a vessel runs.
"""

import bisect

import numpy as np

from .cells import Spacing
from .compiled import kernel, variable
from .grid import Floats
from .intervals import Edges, Indices
from .threads import parallel_map, thread_count

_THREADED_WORK = 1 << 17
# So few queries are compared with every parabola, which is quicker than building the envelope.
_FEW_QUERIES = 64


def sweep_distances(voxels: Indices, runs: Indices, box: Edges, spacing: Spacing, last_axis: int = 2) -> Floats:
    """Squared mm from voxels in C order to the nearest voxel of `runs`, whose bounds are `box`."""
    lines = _sort_by_line(runs, box, last_axis)
    squared = np.empty(len(voxels))
    work = len(voxels) + int(voxels[-1, 0] - voxels[0, 0]) * len(lines[2])
    tasks = 2 * thread_count() if work > _THREADED_WORK else 1
    # Each task takes whole planes, since most of the work on a plane is the same for any number of queries.
    starts = sorted({bisect.bisect_left(voxels[:, 0], voxels[len(voxels) * task // tasks, 0]) for task in range(tasks)})
    steps_mm = spacing[0], spacing[3 - last_axis], spacing[last_axis]
    parallel_map(
        lambda part: _sweep(voxels[part], *lines, last_axis, *steps_mm, squared[part]),
        list(map(slice, starts, [*starts[1:], None])),
    )
    return squared


@kernel
def plan_sweep(voxels: Indices, run_count: int, box: Edges, columns: int) -> tuple[int, int]:
    """An estimate of the steps that `sweep_distances` takes, with the better last axis; and that axis."""
    plane_count = row_count = column_count = 0
    plane = row = -1
    seen_in_plane = np.zeros(columns + 1, np.int64)
    for voxel in range(len(voxels)):
        plane_count += voxels[voxel, 0] != plane
        row_count += voxels[voxel, 1] != row
        plane, row, column = voxels[voxel, 0], voxels[voxel, 1], np.uint64(voxels[voxel, 2])
        column_count += seen_in_plane[column] != plane_count
        seen_in_plane[column] = plane_count
    height, width = box[4] - box[1], box[5] - box[2]
    footprint = min(height * width // 2, run_count)
    steps = 4 * run_count + plane_count * footprint + 2 * min(row_count * width, column_count * height) + len(voxels)
    return steps, 2 if row_count * width <= column_count * height else 1


@kernel
def _sort_by_line(runs: Indices, box: Edges, last_axis: int) -> tuple[Edges, Edges, Edges, Edges, Indices]:
    """Group the targets into lines along the first axis, and the lines into sheets across the last axis.

    Returns each sheet's index along the last axis and its first line, each line's index along the middle axis and its
    first target, and each target's plane.
    """
    middle_axis = 3 - last_axis
    breadth, depth = box[3 + middle_axis] - box[middle_axis], box[3 + last_axis] - box[last_axis]
    row_step, column_step = (1, breadth) if last_axis == 2 else (breadth, 1)
    ends = np.zeros(depth * breadth, np.int64)
    for run in range(len(runs)):
        for column in range(runs[run, 2] - box[2], runs[run, 3] - box[2]):
            ends[column * column_step + (runs[run, 1] - box[1]) * row_step] += 1
    sheet_places, sheet_starts = np.empty(depth, np.int64), np.zeros(depth + 1, np.int64)
    line_places, line_starts = np.empty(len(ends), np.int64), np.empty(len(ends) + 1, np.int64)
    sheets = lines = total = 0
    for sheet in range(depth):
        for line in range(breadth):
            count = ends[sheet * breadth + line]
            if count:
                line_places[lines], line_starts[lines] = line + box[middle_axis], total
                ends[sheet * breadth + line] = total
                lines += 1
                total += count
        sheet_places[sheets], sheet_starts[sheets + 1] = sheet + box[last_axis], lines
        sheets += lines > sheet_starts[sheets]
    line_starts[lines] = total
    planes = np.empty(total, np.int32)
    for run in range(len(runs)):
        for column in range(runs[run, 2] - box[2], runs[run, 3] - box[2]):
            line = column * column_step + (runs[run, 1] - box[1]) * row_step
            planes[ends[line]] = runs[run, 0]
            ends[line] += 1
    return sheet_places[:sheets], sheet_starts, line_places[:lines], line_starts, planes


@kernel
def _lower_envelope(at: Floats, heights: Floats, count: int, queries: Floats, query_count: int, out: Floats) -> None:
    """out[q] = min over i of heights[i] + (queries[q] − at[i])², for rising positions. Overwrites its input."""
    if query_count <= _FEW_QUERIES:
        for query in range(query_count):
            # Floats of 0 or more rank as their bits do, and the least of integers is found several at a time.
            bits = np.float64(np.inf).view(np.int64)
            for index in range(count):
                gap = queries[query] - at[index]
                bits = min(bits, np.float64(heights[index] + gap * gap).view(np.int64))
            out[query] = np.int64(bits).view(np.float64)
        return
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
    sheet_places: Edges,
    sheet_starts: Edges,
    line_places: Edges,
    line_starts: Edges,
    planes: Indices,
    last_axis: int,
    plane_mm: float,
    middle_mm: float,
    last_mm: float,
    out: Floats,
) -> None:
    """A plane's queries are taken in groups, which share their index along the middle axis."""
    middle_axis, sheets = np.uint64(3 - last_axis), len(sheet_places)
    longest = 0
    for voxel in range(len(voxels)):
        longest = max(longest, voxels[voxel, 1] + 1, voxels[voxel, 2] + 1)
    room = max(max(longest, sheets), len(line_places))
    at, heights, queries, found = np.empty(room), np.empty(room), np.empty(room), np.empty(room)
    to_sheet = np.empty(longest * sheets)
    cursors = np.empty(len(line_places), np.int64)
    for line in range(len(cursors)):
        cursors[line] = line_starts[line]
    # A counting sort puts the groups in `order`. Each rises along the last axis, and has its end in `ends`.
    ends, order = np.empty(longest, np.int64), np.empty(len(voxels), np.int64)
    stop = 0
    while stop < len(voxels):
        start, plane = stop, voxels[stop, 0]
        for place in range(longest):
            ends[place] = 0
        while stop < len(voxels) and voxels[np.uint64(stop), 0] == plane:
            ends[np.uint64(voxels[np.uint64(stop), middle_axis])] += 1
            stop += 1
        groups, total = variable(0), 0
        for place in range(longest):
            queries[groups] = place * middle_mm
            groups += ends[place] > 0
            ends[place], total = total, total + ends[place]
        for voxel in range(np.uint64(start), np.uint64(stop)):
            own = np.uint64(voxels[voxel, middle_axis])
            order[np.uint64(ends[own])] = voxel
            ends[own] += 1
        for sheet in range(sheets):
            count = variable(0)
            for line in range(np.uint64(sheet_starts[sheet]), np.uint64(sheet_starts[sheet + 1])):
                cursor, last = cursors[line], line_starts[line + np.uint64(1)] - 1
                while cursor < last and planes[np.uint64(cursor + 1)] - plane <= plane - planes[np.uint64(cursor)]:
                    cursor += 1
                cursors[line] = cursor
                gap = (planes[np.uint64(cursor)] - plane) * plane_mm
                at[np.uint64(count)], heights[np.uint64(count)] = line_places[line] * middle_mm, gap * gap
                count += 1
            _lower_envelope(at, heights, count, queries, groups, found)
            for group in range(groups):
                to_sheet[np.uint64(group * sheets + sheet)] = found[group]
        group, first = 0, variable(0)
        for place in range(longest):
            count = ends[place] - first
            if count:
                for sheet in range(sheets):
                    at[sheet] = sheet_places[sheet] * last_mm
                    heights[sheet] = to_sheet[np.uint64(group * sheets + sheet)]
                for query in range(count):
                    queries[query] = voxels[np.uint64(order[np.uint64(first + query)]), np.uint64(last_axis)] * last_mm
                _lower_envelope(at, heights, sheets, queries, count, found)
                for query in range(count):
                    out[np.uint64(order[np.uint64(first + query)])] = found[query]
                group, first = group + 1, ends[place]
