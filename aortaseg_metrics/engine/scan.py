"""The one pass over a label map: from voxels of any dtype and memory order to a mask per label."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .compiled import kernel
from .intervals import PADDING, Edges
from .masks import ALL_AXES, Mask, Shape, permuted
from .threads import parallel_map, spans

Array = NDArray[Any]
Changes = tuple[Edges, NDArray[np.integer[Any]]]
"""Where the label changes, as positions in the flattened image, and the label from there on."""

# Labels stored as floats may be off by this much, as after a scale factor in a file's header.
LABEL_TOLERANCE = 0.01
MAX_LABELS = 4096
_MAX_LABEL_VALUE = 2**53
_SLAB_BYTES = 1 << 23
_SMALLEST_SLAB_BYTES = 1 << 20
# Slabs with few changes are joined, which saves calls. Joining those of noise would double their memory.
_JOINED_CHANGES = 1 << 20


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
    stored = array.transpose(order)
    plane_size = stored.shape[1] * stored.shape[2]
    slab_bytes = min(_SLAB_BYTES, max(_SMALLEST_SLAB_BYTES, stored.nbytes // 4))
    slabs = spans(len(stored), max(1, slab_bytes // max(1, plane_size * stored.itemsize)))
    changes = parallel_map(lambda slab: find_changes(stored[slab], slab.start * plane_size), slabs)
    masks = masks_from_changes(changes, stored.shape)
    if order == ALL_AXES:
        return masks
    return {label: mask.transposed([order.index(axis) for axis in ALL_AXES]) for label, mask in masks.items()}


def mask_of(array: Array) -> Mask:
    """The non-zero voxels of a 3D label map."""
    return Mask.union(scan_labels(array).values(), array.shape)


def find_changes(slab: Array, offset: int) -> Changes:
    """Scan consecutive voxels that start at `offset` in the flattened image, so that a file can be streamed."""
    data = slab.ravel().view(np.uint8)
    whole = len(data) // 8 * 8
    words = data[:whole].view("<u8")
    words.flags.writeable = False  # One compiled version serves read-only and writable input.
    tail = np.uint64(int.from_bytes(data[whole:].tobytes(), "little"))
    positions, raw = _raw_changes(words, tail, 8 * slab.itemsize, slab.size)
    return as_changes(positions + offset, raw.astype(f"<u{slab.itemsize}").view(slab.dtype))


def as_changes(positions: Edges, values: Array) -> Changes:
    """From the places where the stored value changes. Floats must be close to whole numbers."""
    if values.dtype.kind != "f":
        return positions, _narrowed(values)
    kept, labels, invalid = _rounded_changes(positions, values.astype(np.float64))
    if invalid >= 0:
        raise NotALabelError(math.nan if np.isnan(values).any() else float(values[invalid]))
    return kept, _narrowed(labels)


def _narrowed(labels: Array) -> NDArray[np.integer[Any]]:
    """Noise changes at every third voxel, so a label takes no more room than it needs."""
    fits = labels.dtype == np.uint8 or (labels.min(initial=0) >= 0 and labels.max(initial=0) < 256)
    return labels.astype(np.uint8 if fits else np.int64, copy=False)


def masks_from_changes(slabs: Iterable[Changes], shape: Shape) -> dict[int, Mask]:
    """Sort the runs of consecutive slabs by label."""
    found = [slab for slab in slabs if len(slab[0])]
    if not found:
        return {}
    if len(found) > 1 and sum(len(positions) for positions, _ in found) < _JOINED_CHANGES:
        positions, labels = map(np.concatenate, zip(*found, strict=True))
        found = [(positions, labels)]
    # Each slab ends on the background, so unsigned labels start at 0.
    lowest = min(0 if each.dtype == np.uint8 else int(each.min()) for _, each in found)
    highest = max(int(each.max()) for _, each in found)
    small = lowest >= 0 and highest <= MAX_LABELS
    values = np.arange(highest + 1) if small else np.unique(np.concatenate([[0], *(each for _, each in found)]))
    if len(values) > MAX_LABELS + 1:
        raise InputError(
            f"found {len(values)} different values from {lowest} to {highest}, but a label map may have at most "
            f"{MAX_LABELS} labels. Pass the segmentation, not the image."
        )
    background = 0 if small else int(values.searchsorted(0))
    stops = np.zeros(len(values), np.int64)

    def group(writing: bool, edges: Edges, starts: Edges) -> None:
        for positions, labels in found:
            slots = (labels if small else values.searchsorted(labels)).astype(np.uint16)
            _group_runs(positions, slots, background, shape[1], shape[2], writing, edges, starts, stops)

    group(False, stops, stops)
    ends = np.add.accumulate(stops)
    edges, starts = np.empty(ends[-1], np.int64), ends - stops
    stops[:] = starts
    group(True, edges, starts)
    return {
        label: Mask(shape, edges[start:stop])
        for label, start, stop in zip(values.tolist(), starts.tolist(), stops.tolist(), strict=True)
        if stop > start
    }


@kernel
def _raw_changes(words: NDArray[np.uint64], tail: np.uint64, bits: int, size: int) -> tuple[Edges, NDArray[np.uint64]]:
    """Compare bit patterns, so that one kernel serves every dtype. The last change closes the last run."""
    per_word = 64 // bits
    item = ~np.uint64(0) >> np.uint64(64 - bits)
    repeat = ~np.uint64(0) // item
    positions, values = np.empty(4096, np.int64), np.empty(4096, np.uint64)
    current = np.uint64(0)
    index = count = 0
    while True:
        while index <= len(words) and count + 10 < len(positions):
            same = current * repeat
            while index + 8 <= len(words):
                different = np.uint64(0)
                for step in range(8):
                    different |= words[np.uint64(index + step)] ^ same
                if different:
                    break
                index += 8
            while index < len(words) and words[np.uint64(index)] == same:
                index += 1
            word = words[index] if index < len(words) else tail
            for position in range(index * per_word, min((index + 1) * per_word, size)):
                value = word & item
                positions[np.uint64(count)], values[np.uint64(count)] = position, value
                count += value != current
                current = value
                word >>= np.uint64(bits & 63)
            index += 1
        if index > len(words):
            break
        more_positions, more_values = np.empty(4 * count, np.int64), np.empty(4 * count, np.uint64)
        for change in range(count):
            more_positions[change], more_values[change] = positions[change], values[change]
        positions, values = more_positions, more_values
    positions[count], values[count] = size, 0
    count += current != 0
    return positions[:count], values[:count]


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
    positions: Edges,
    slots: NDArray[np.uint16],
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
        start, stop = positions[change], positions[np.uint64(change + 1)]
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
