"""The one pass over a label map: from voxels of any dtype and memory order to a mask per label."""

import functools
import math
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from . import packing
from .cells import ALL_AXES, Shape, permuted
from .compiled import kernel, prefetch
from .intervals import PADDING, Edges
from .masks import Mask
from .threads import parallel_stream, spans, thread_count

Array = NDArray[Any]
Runs = dict[int, Edges]
"""The edges of each non-zero label in some consecutive voxels. The labels rise."""
Key = TypeVar("Key", int, tuple[int, int])
"""A label, or the index of a label map and one of its labels."""

# Labels stored as floats may be off by this much, as after a scale factor in a file's header.
LABEL_TOLERANCE = 0.01
MAX_LABELS = 4096
_MAX_LABEL_VALUE = 2**53
_SLAB_BYTES = 1 << 23
_SMALLEST_SLAB_BYTES = 1 << 20
# Noise takes about 40 bytes a voxel for a moment, so a slab with about so many changes is scanned in small ones.
_MOST_CHANGES = 1 << 18
_NOISY_SLAB_VOXELS = 1 << 19
# The processor's own prefetching stops at the end of each page of memory.
_WORDS_AHEAD = 256


class NotALabelError(InputError):
    """A label map holds a value that is not a whole number."""

    def __init__(self, value: float) -> None:
        super().__init__(f"the value {value:.6g} is not a label. Labels are whole numbers; round or threshold it.")
        self.value = value


@functools.lru_cache(maxsize=64)
def memory_order(shape: tuple[int, ...], strides: tuple[int, ...]) -> Shape:
    """Three axes from the slowest to the fastest in memory. Those of length 1 come first."""
    return permuted(sorted(range(3), key=lambda axis: -abs(strides[axis]) if shape[axis] > 1 else -math.inf), range(3))


def scan_labels(array: Array) -> dict[int, Mask]:
    """A mask for each non-zero label of a 3D array, which is read in place."""
    order = ALL_AXES if array.flags.c_contiguous else memory_order(array.shape, array.strides)
    if order != ALL_AXES:
        back = [order.index(axis) for axis in ALL_AXES]
        return {label: mask.transposed(back) for label, mask in scan_labels(array.transpose(order)).items()}
    shape: Shape = array.shape
    if array.nbytes < 2 * _SMALLEST_SLAB_BYTES:
        return {label: Mask(shape, edges) for label, edges in find_runs(array, 0, shape).items()}
    return masks_from_runs(_runs_by_slab(array), shape)


def _runs_by_slab(array: Array) -> Iterator[Runs]:
    shape, plane_size = array.shape, array[0].size
    threads = min(thread_count(), array.nbytes // _SMALLEST_SLAB_BYTES)
    slab_count = threads * math.ceil(array.nbytes / (threads * _SLAB_BYTES))
    slabs = spans(len(array), math.ceil(len(array) / slab_count))

    def runs_in(slab: slice) -> Runs:
        return find_runs(array[slab], slab.start * plane_size, shape)

    def unless_noisy(slab: slice) -> Runs | None:
        return _runs_up_to(_MOST_CHANGES, array[slab], slab.start * plane_size, shape)

    found = parallel_stream(unless_noisy, slabs, lambda runs: edges_in(runs or {}))
    for slab, runs in zip(slabs, found, strict=True):
        if runs is None:
            thin = spans(slab.stop, max(1, _NOISY_SLAB_VOXELS // plane_size), slab.start)
            yield from parallel_stream(runs_in, thin, edges_in)
        else:
            yield runs


def mask_of(array: Array) -> Mask:
    """The non-zero voxels of a 3D label map."""
    return Mask.union(scan_labels(array).values(), array.shape)


def find_runs(slab: Array, offset: int, shape: Shape) -> Runs:
    """Scan consecutive voxels that start at `offset` in the flattened image, so that a file can be streamed."""
    return _runs_up_to(sys.maxsize, slab, offset, shape) or {}


def _runs_up_to(most_changes: int, slab: Array, offset: int, shape: Shape) -> Runs | None:
    flat = slab.ravel()
    data = flat.view(np.uint8)
    data.setflags(write=False)  # One compiled version serves read-only and writable input.
    places, whole = _changing_places(data, flat.itemsize, most_changes)
    return runs_between(places, flat[places[:-1]], offset, shape) if whole else None


def runs_between(places: Edges, values: Array, offset: int, shape: Shape) -> Runs:
    """Each value holds from its place to the next, counted from `offset`. Floats must be close to whole numbers."""
    labels = _rounded(values) if values.dtype.kind == "f" else values.astype(np.int64)
    edges, found, fits = _group_runs(places, labels, offset, shape[1], shape[2])
    if fits:
        return {label: edges[start:stop] for label, start, stop in found.tolist()}
    distinct = np.union1d(labels, 0)
    _refuse_too_many(distinct[distinct != 0].tolist())
    zero = int(distinct.searchsorted(0))
    by_rank = runs_between(places, distinct.searchsorted(labels) - zero, offset, shape)
    return {int(distinct[rank + zero]): each for rank, each in by_rank.items()}


def edges_in(runs: Mapping[Any, Edges]) -> int:
    return sum(map(len, runs.values()))


def masks_from_runs(slabs: Iterable[Mapping[Key, Edges]], shape: Shape) -> dict[Key, Mask]:
    """Join consecutive slabs. Where all labels together have very many edges, each is packed."""
    collectors: dict[Key, packing.EdgeCollector] = defaultdict(packing.EdgeCollector)
    plain = 0
    for runs in slabs:
        for label, edges in runs.items():
            collectors[label].add(edges)
        _refuse_too_many(collectors)
        plain += edges_in(runs)
        if plain > packing.MOST_PLAIN_EDGES:
            plain = 0
            for collector in collectors.values():
                collector.pack()
    return {label: Mask(shape, collectors.pop(label).edges()) for label in sorted(collectors)}


def _refuse_too_many(keys: Collection[Key]) -> None:
    if len(keys) > MAX_LABELS:
        labels = [key[1] if isinstance(key, tuple) else key for key in keys]
        raise InputError(
            f"found at least {len(labels)} different values from {min(labels)} to {max(labels)}, but a label map may "
            f"have at most {MAX_LABELS} labels. Pass the segmentation, not the image."
        )


def _rounded(values: Array) -> Edges:
    labels, invalid = _whole_numbers(values.astype(np.float64))
    if invalid >= 0:
        raise NotALabelError(math.nan if np.isnan(values).any() else float(values[invalid]))
    return labels


@kernel
def _changing_places(data: NDArray[np.uint8], item_bytes: int, most: int) -> tuple[Edges, bool]:
    """Where an item's bits differ from those before it, so that one kernel serves every dtype.

    Zeros lie before and after the data, so the last place closes the last run. With about `most` places it gives up,
    and returns False.
    """
    words = np.frombuffer(data[: len(data) & ~7], np.uint64)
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
        if 2 * count > most:
            return places, False
        more = np.empty(4 * count, np.int64)
        for change in range(count):
            more[change] = places[change]
        places = more
    places[count] = size
    return places[: count + (current != 0)], True


@kernel
def _whole_numbers(values: NDArray[np.float64]) -> tuple[Edges, int]:
    """The values rounded, and the index of the first that is no label, or −1."""
    labels = np.empty(len(values), np.int64)
    for index in range(len(values)):
        label = np.rint(values[index])
        if not (abs(values[index] - label) <= LABEL_TOLERANCE and abs(label) < _MAX_LABEL_VALUE):
            return labels, index
        labels[index] = label
    return labels, -1


@kernel
def _group_runs(places: Edges, labels: Edges, offset: int, rows: int, columns: int) -> tuple[Edges, Edges, bool]:
    """A counting sort by label, which cuts runs at the ends of rows.

    Returns the edges, a row (label, start, stop) for each non-zero label, and whether the labels lie near enough
    together to index a table. If not, nothing is sorted.
    """
    lowest = highest = 0
    for change in range(len(labels)):
        lowest, highest = min(lowest, labels[change]), max(highest, labels[change])
    if not 0 <= highest - lowest <= MAX_LABELS:
        return places, np.empty((0, 3), np.int64), False
    starts, stops = np.zeros(highest - lowest + 1, np.int64), np.zeros(highest - lowest + 1, np.int64)
    edges, used = places, 0
    # The first pass counts each label's edges in `stops`.
    for writing in range(2):
        row_end = padding = 0
        for change in range(len(labels)):
            if labels[change] == 0:
                continue
            slot = np.uint64(labels[change] - lowest)
            start, stop = offset + places[change], offset + places[np.uint64(change + 1)]
            while start < stop:
                if start >= row_end:
                    line = start // columns
                    row_end = (line + 1) * columns
                    padding = PADDING * (line + line // rows * (columns + PADDING))
                end, at = min(stop, row_end), stops[slot]
                if writing:
                    # Floats that differ may round to one label.
                    if at == starts[slot] or edges[np.uint64(at - 1)] != start + padding:
                        edges[np.uint64(at)] = start + padding
                        at += 2
                    edges[np.uint64(at - 1)] = end + padding
                stops[slot] = at if writing else at + 2
                start = end
        if not writing:
            total = 0
            for label in range(len(stops)):
                starts[label], total, used = total, total + stops[label], used + (stops[label] > 0)
                stops[label] = starts[label]
            edges = np.empty(total, np.int64)
    found, used = np.empty((used, 3), np.int64), 0
    for label in range(len(stops)):
        if stops[label] > starts[label]:
            found[used, 0], found[used, 1], found[used, 2] = label + lowest, starts[label], stops[label]
            used += 1
    return edges, found, True
