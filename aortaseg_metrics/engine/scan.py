"""The one pass over a label map: from voxels of any dtype and memory order to a mask per label."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .compiled import kernel, prefetch, variable
from .intervals import PADDING, Edges
from .masks import ALL_AXES, Mask, Shape, permuted
from .threads import parallel_map, spans, thread_count

Array = NDArray[Any]
Integers = NDArray[np.integer[Any]]
Changes = tuple[Integers, Integers]
"""Where the label changes, as positions in the flattened image, and the label from there on."""

# Labels stored as floats may be off by this much, as after a scale factor in a file's header.
LABEL_TOLERANCE = 0.01
MAX_LABELS = 4096
_MAX_LABEL_VALUE = 2**53
_SLAB_BYTES = 1 << 23
_SMALLEST_SLAB_BYTES = 1 << 20
# Slabs with few changes are joined, which saves calls. Joining those of noise would double their memory.
_JOINED_CHANGES = 1 << 20
# The processor's own prefetching stops at the end of each page of memory.
_WORDS_AHEAD = 256


class NotALabelError(InputError):
    """A label map holds a value that is not a whole number."""

    def __init__(self, value: float) -> None:
        super().__init__(f"the value {value:.6g} is not a label. Labels are whole numbers; round or threshold it.")
        self.value = value


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> Shape:
    """Three axes from the slowest to the fastest in memory. Those of length 1 come first."""
    return permuted(sorted(range(3), key=lambda axis: -abs(strides[axis]) if shape[axis] > 1 else -math.inf), range(3))


def scan_labels(array: Array) -> dict[int, Mask]:
    """A mask for each non-zero label of a 3D array, which is read in place."""
    order = ALL_AXES if array.flags.c_contiguous else memory_order(array.shape, array.strides)
    if order != ALL_AXES:
        back = [order.index(axis) for axis in ALL_AXES]
        return {label: mask.transposed(back) for label, mask in scan_labels(array.transpose(order)).items()}
    if array.nbytes < 2 * _SMALLEST_SLAB_BYTES:
        return masks_from_changes([find_changes(array, 0)], array.shape)
    plane_size = array.shape[1] * array.shape[2]
    threads = min(thread_count(), array.nbytes // _SMALLEST_SLAB_BYTES)
    slab_count = threads * math.ceil(array.nbytes / (threads * _SLAB_BYTES))
    slabs = spans(len(array), math.ceil(len(array) / slab_count))
    changes = parallel_map(lambda slab: find_changes(array[slab], slab.start * plane_size), slabs)
    return masks_from_changes(changes, array.shape)


def mask_of(array: Array) -> Mask:
    """The non-zero voxels of a 3D label map."""
    return Mask.union(scan_labels(array).values(), array.shape)


def find_changes(slab: Array, offset: int) -> Changes:
    """Scan consecutive voxels that start at `offset` in the flattened image, so that a file can be streamed."""
    flat = slab.ravel()
    data = flat.view(np.uint8)
    data.setflags(write=False)  # One compiled version serves read-only and writable input.
    positions = _changing_places(np.frombuffer(data, np.uint64, len(data) // 8), data, flat.itemsize)
    values = flat.take(positions, mode="clip")
    if len(values):
        values[-1] = 0
    return as_changes(positions + offset if offset else positions, values)


def as_changes(positions: Edges, values: Array) -> Changes:
    """From the places where the stored value changes. Floats must be close to whole numbers."""
    labels = values
    if values.dtype.kind == "f":
        positions, labels, invalid = _rounded_changes(positions, values.astype(np.float64))
        if invalid >= 0:
            raise NotALabelError(math.nan if np.isnan(values).any() else float(values[invalid]))
    # Noise changes at every third voxel, so a change takes no more room than it needs.
    if labels.dtype != np.uint8:
        labels = labels.astype(np.uint8 if 0 <= np.bitwise_or.reduce(labels) < 256 else np.int64)
    return positions.astype(np.int64 if len(positions) and positions[-1] >= 2**32 else np.uint32), labels


def masks_from_changes(slabs: Iterable[Changes], shape: Shape) -> dict[int, Mask]:
    """Sort the runs of consecutive slabs by label."""
    found = [slab for slab in slabs if len(slab[0])]
    if len(found) > 1 and sum(len(positions) for positions, _ in found) < _JOINED_CHANGES:
        positions, labels = map(np.concatenate, zip(*found, strict=True))
        found = [(positions, labels)]
    # Each label has a slot in the tables below. One that fits a byte is its own slot.
    values: Sequence[int] = range(256)
    if any(labels.itemsize > 1 for _, labels in found):
        values = _distinct_labels(found)
        found = [(positions, np.searchsorted(values, labels).astype(np.uint16)) for positions, labels in found]
    background, stops = values.index(0), np.zeros(len(values), np.int64)
    for positions, slots in found:
        _group_runs(positions, slots, background, shape[1], shape[2], False, stops, stops, stops)
    used, ends = stops.nonzero()[0], np.add.accumulate(stops)
    edges, starts = np.empty(ends[-1], np.int64), ends - stops
    stops = starts.copy()
    for positions, slots in found:
        _group_runs(positions, slots, background, shape[1], shape[2], True, edges, starts, stops)
    return {values[slot]: Mask(shape, edges[starts[slot] : stops[slot]]) for slot in used.tolist()}


def _distinct_labels(slabs: Sequence[Changes]) -> list[int]:
    """Rising, with the background."""
    values: list[int] = np.unique(np.concatenate([[0], *(np.unique(labels) for _, labels in slabs)])).tolist()
    if len(values) > MAX_LABELS + 1:
        raise InputError(
            f"found {len(values)} different values from {values[0]} to {values[-1]}, but a label map may have at most "
            f"{MAX_LABELS} labels. Pass the segmentation, not the image."
        )
    return values


@kernel
def _changing_places(words: NDArray[np.uint64], data: NDArray[np.uint8], item_bytes: int) -> Edges:
    """Where an item's bits differ from those before it, so that one kernel serves every dtype.

    `words` are the whole words of `data`. Zeros lie before and after it, so the last place closes the last run.
    """
    size, bits, per_word = len(data) // item_bytes, 8 * item_bytes, 8 // item_bytes
    item = ~np.uint64(0) >> np.uint64(64 - bits)
    repeat = ~np.uint64(0) // item
    tail = current = np.uint64(0)
    for byte in range(len(data) - 1, 8 * len(words) - 1, -1):
        tail = tail << np.uint64(8) | data[byte]
    places = np.empty(4096, np.int64)
    index = count = 0
    while True:
        while index <= len(words) and count + 10 < len(places):
            same = current * repeat
            while index + 8 <= len(words):
                prefetch(words, index + _WORDS_AHEAD)
                different = np.uint64(0)
                for step in range(8):
                    different |= words[np.uint64(index + step)] ^ same
                if different:
                    break
                index += 8
            while index < len(words) and words[np.uint64(index)] == same:
                index += 1
            word = words[index] if index < len(words) else tail
            for place in range(index * per_word, min((index + 1) * per_word, size)):
                value = word & item
                places[np.uint64(count)] = place
                count += value != current
                current = value
                word >>= np.uint64(bits & 63)
            index += 1
        if index > len(words):
            break
        more = np.empty(4 * count, np.int64)
        for change in range(count):
            more[change] = places[change]
        places = more
    places[count] = size
    return places[: count + (current != 0)]


@kernel
def _rounded_changes(positions: Edges, values: NDArray[np.float64]) -> tuple[Edges, Edges, int]:
    """The changes that are left after rounding, and the index of the first value that is no label, or −1."""
    kept, labels = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    count, current = 0, 0.0
    for index in range(len(values)):
        label = np.rint(values[index])
        if not (abs(values[index] - label) <= LABEL_TOLERANCE and abs(label) < _MAX_LABEL_VALUE):
            return kept[:0], labels[:0], index
        if label != current:
            kept[count], labels[count], current = positions[index], np.int64(label), label
            count += 1
    return kept[:count], labels[:count], -1


@kernel
def _group_runs(
    positions: Integers,
    slots: Integers,
    background: int,
    rows: int,
    columns: int,
    writing: bool,
    edges: Edges,
    starts: Edges,
    stops: Edges,
) -> None:
    """One pass of a counting sort by label, which cuts runs at the ends of rows.

    The first pass counts each slot's edges in `stops`. After the second, slot s has `edges[starts[s]:stops[s]]`.
    """
    row_end = padding = 0
    for change in range(len(positions) - 1):
        slot = slots[change]
        if slot == background:
            continue
        start, stop = variable(positions[change]), variable(positions[np.uint64(change + 1)])
        while start < stop:
            if start >= row_end:
                line = start // columns
                row_end = (line + 1) * columns
                padding = PADDING * (line + line // rows * (columns + PADDING))
            end, at = min(stop, row_end), stops[slot]
            if writing:
                if at == starts[slot] or edges[np.uint64(at - 1)] != start + padding:
                    edges[np.uint64(at)] = start + padding
                    at += 2
                edges[np.uint64(at - 1)] = end + padding
            stops[slot] = at if writing else at + 2
            start = end
