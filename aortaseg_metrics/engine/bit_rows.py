"""The search for near voxels. With a mask's rows as bits, the nearest voxel in a row is a count of zeros."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numpy.typing import NDArray

from . import intervals
from .cells import Shape, Spacing
from .compiled import kernel
from .grid import Floats
from .intervals import Edges, Indices

Bits = NDArray[np.uint64]

# Half a word. A search sees voxels that are fewer than this many steps away along each axis.
_REACH = 32


class Window(NamedTuple):
    """The rows to look at around a voxel.

    Attributes:
        offsets: (plane, row), nearest first.
        squared: their squared lengths in mm. One more length bounds all that the window does not see.
        gaps_squared: the squared length of each number of columns, and infinity for one out of reach.
    """

    offsets: Edges
    squared: Floats
    gaps_squared: Floats


@functools.lru_cache(maxsize=32)
def window_of(shape: Shape, spacing: Spacing, rows: int) -> Window:
    """One of about so many rows."""
    radius = math.sqrt(rows * spacing[0] * spacing[1] / math.pi) if shape[0] > 1 else rows * spacing[1] / 2
    extents = [min(int(radius / spacing[axis]), shape[axis], _REACH - 1) for axis in (0, 1)] + [_REACH - 1]
    offsets = np.indices([2 * extent + 1 for extent in extents[:2]]).reshape(2, -1).T - extents[:2]
    squared = ((offsets * spacing[:2]) ** 2).sum(axis=1)
    beyond = [
        ((extent + 1) * step) ** 2 for extent, step, size in zip(extents, spacing, shape, strict=True) if extent < size
    ]
    bound = min(beyond, default=math.inf)
    order = np.argsort(squared, kind="stable")[: np.count_nonzero(squared < bound)]
    gaps_squared = np.append(np.square(np.arange(_REACH) * spacing[2]), math.inf)
    return Window(np.ascontiguousarray(offsets[order], np.int64), np.append(squared[order], bound), gaps_squared)


@kernel
def bit_rows(runs: Indices, query_runs: Indices) -> tuple[Bits, Edges]:
    """The part of `runs` that the queries can reach, and its box."""
    box, around = intervals.bounds(runs), intervals.bounds(query_runs)
    for axis in range(3):
        box[axis] = max(box[axis], around[axis] - _REACH)
        box[axis + 3] = max(min(box[axis + 3], around[axis + 3] + _REACH), box[axis])
    bits = no_bits(box)
    set_bits(runs, box, bits)
    return bits, box


@kernel
def no_bits(box: Edges) -> Bits:
    """The rows of a box. An empty word lies before each, and two after the last."""
    return np.zeros((box[3] - box[0]) * (box[4] - box[1]) * ((box[5] - box[2] + 127) >> 6) + 2, np.uint64)


@kernel
def set_bits(runs: Indices, box: Edges, bits: Bits) -> None:
    rows, words = box[4] - box[1], (box[5] - box[2] + 127) >> 6
    for run in range(len(runs)):
        if box[0] <= runs[run, 0] < box[3] and box[1] <= runs[run, 1] < box[4]:
            origin = 64 * (((runs[run, 0] - box[0]) * rows + runs[run, 1] - box[1]) * words + 1) - box[2]
            start, stop = origin + max(runs[run, 2], box[2]), origin + min(runs[run, 3], box[5])
            while start < stop:
                count = min(stop - start, 64 - (start & 63))
                bits[np.uint64(start >> 6)] |= ~np.uint64(0) >> np.uint64(64 - count) << np.uint64(start & 63)
                start += count


@kernel
def search_rows(
    voxels: Indices,
    bits: Bits,
    box: Edges,
    offsets: Edges,
    squared: Floats,
    gaps_squared: Floats,
    step: int,
    out: Floats,
) -> int:
    """Improve `out` for every `step`-th voxel, and make it negative where the window cannot prove the nearest.

    Returns how many stay unsettled.
    """
    planes, rows = np.uint64(box[3] - box[0]), np.uint64(box[4] - box[1])
    words = np.uint64((box[5] - box[2] + 127) >> 6)
    one, half, bound, unsettled = np.uint64(1), np.uint64(_REACH), squared[-1], 0
    for voxel in range(np.uint64(0), np.uint64(len(voxels)), np.uint64(step)):
        own_plane, own_row, best = voxels[voxel, 0] - box[0], voxels[voxel, 1] - box[1], abs(out[voxel])
        first = np.uint64(min(max(voxels[voxel, 2] - box[2] + 64 - _REACH, 0), box[5] - box[2] + 63))
        own_word, shift = first >> np.uint64(6), first & np.uint64(63)
        for offset in range(np.uint64(len(offsets))):
            if squared[offset] >= best:
                break
            # Unsigned, so that a row before the box is beyond it too.
            plane, row = np.uint64(own_plane + offsets[offset, 0]), np.uint64(own_row + offsets[offset, 1])
            if plane < planes and row < rows:
                word = (plane * rows + row) * words + own_word
                # The voxel's own column is the middle bit.
                around = (bits[word] >> shift) | (bits[word + one] << one << (np.uint64(63) - shift))
                after = trailing_zeros((around >> half) | (one << half))
                before = leading_zeros((around << (half - one)) | (one << (half - one)))
                best = min(best, squared[offset] + gaps_squared[min(before, after)])
        out[voxel] = best if best <= bound else -best
        unsettled += best > bound
    return unsettled
