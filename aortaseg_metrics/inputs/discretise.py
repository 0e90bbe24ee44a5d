"""From label maps, logits and probabilities to masks, slab by slab, so that no volume is built."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.compiled import kernel
from ..engine.masks import Mask
from ..engine.scan import NotALabelError, Runs, edges_in, find_runs, masks_from_runs, scan_labels
from ..engine.threads import parallel_stream, spans
from ..errors import InputError
from .arrays import Voxels, is_tensor, library_of, to_numpy
from .device import device_slabs, masks_on_device

# What fits a core's cache.
_HOST_SLAB_VOXELS = 1 << 17
# Above these, the type cannot hold every whole number.
_EXACT_BELOW = {"torch.bfloat16": 256, "torch.float16": 2048, "float16": 2048}
# Interpolation and half precision push probabilities this far out of range.
_PROBABILITY_SLACK = 0.01
_SAMPLES_PER_AXIS = 16


def masks_of_labels(label_maps: Voxels) -> list[dict[Any, Mask]]:
    """Return the masks of each label map in (label map, plane, row, column), by label."""
    if is_tensor(label_maps):
        masks = _by_slab(label_maps, len(label_maps), lambda slab: slab)
    else:
        masks = list(map(scan_labels, label_maps))
    dtype, highest = label_maps.dtype, max(max(each, default=0) for each in masks)
    if dtype.itemsize == 2 and highest >= _EXACT_BELOW.get(str(dtype), math.inf):
        raise InputError(
            f"it holds the label {highest} as {dtype}, which rounds labels that large. Keep labels as "
            "integers, which bf16-true precision leaves alone."
        )
    return masks


def masks_of_argmax(channels: Voxels) -> dict[int, Mask]:
    """The first largest channel wins, as in `torch.argmax`. NaN raises `NotALabelError`."""
    argmax = _tensor_argmax if is_tensor(channels) else _array_argmax
    masks = _by_slab(channels, 1, lambda slab: argmax(slab)[None])[0]
    if -1 in masks:
        raise NotALabelError(math.nan)
    return masks


def masks_above(channels: Voxels, threshold: float, *, logits: bool) -> list[Mask]:
    """Where each probability exceeds `threshold`. Logits are compared with its logit: a sigmoid would round."""
    cut, library = math.log(threshold / (1 - threshold)) if logits else threshold, library_of(channels)
    extremes = []

    def above(values: Voxels) -> Voxels:
        if values.dtype.itemsize < 4:
            values = values.float() if is_tensor(values) else values.astype(np.float32)
        extremes.extend([values.max()] if logits else [values.max(), values.min()])
        return values > cut

    if is_tensor(channels):
        masks = _by_slab(channels, len(channels), lambda slab: library.stack(list(map(above, slab))))
    else:  # One at a time, so that a slab stays in the cache.
        masks = [_by_slab(channel[None], 1, above)[0] for channel in channels]
    seen = to_numpy(library.stack(extremes))
    lowest, highest = float(seen.min()), float(seen.max())
    if math.isnan(highest):
        raise NotALabelError(highest)
    if not logits and max(highest - 1, -lowest) > _PROBABILITY_SLACK:
        raise InputError(
            f"the prediction is declared as probabilities, but holds values from {lowest:.3g} to "
            f"{highest:.3g}. Declare prediction='logits', or apply the sigmoid."
        )
    return [each.get(1) or Mask.empty(tuple(channels.shape[1:])) for each in masks]


def holds_only_0_and_1(channels: Voxels) -> bool:
    """Tell float channels that were made discrete from logits and probabilities, which a few voxels give away."""

    def is_binary(values: Voxels) -> Any:
        return ((values == 0) | (values == 1)).all()

    shape = channels.shape[1:]
    if not is_binary(channels[:, *(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in shape)]):
        return False
    verdicts = (is_binary(channel[slab]) for channel in channels for slab in _slabs(channels))
    return bool(library_of(channels).stack(list(verdicts)).all()) if is_tensor(channels) else all(verdicts)


def _slabs(channels: Voxels) -> list[slice]:
    planes, rows, columns = shape = tuple(channels.shape[1:])
    return device_slabs(shape) if is_tensor(channels) else spans(planes, max(1, _HOST_SLAB_VOXELS // (rows * columns)))


def _by_slab(channels: Voxels, count: int, label_maps_of: Callable[[Voxels], Voxels]) -> list[dict[int, Mask]]:
    """`label_maps_of` makes `count` label maps of a slab of (channel, plane, row, column). On the host it makes one."""
    if is_tensor(channels):
        masks: list[dict[int, Mask]] = [{} for _ in range(count)]
        for (index, label), mask in masks_on_device(channels, label_maps_of).items():
            masks[index][label] = mask
        return masks
    shape = tuple(channels.shape[1:])

    def runs_in(slab: slice) -> Runs:
        return find_runs(label_maps_of(channels[:, slab]), slab.start * shape[1] * shape[2], shape)

    return [masks_from_runs(parallel_stream(runs_in, _slabs(channels), edges_in), shape)]


def _tensor_argmax(channels: Any) -> Any:
    """A voxel with NaN gets the label −1, since asking the device whether there is one would be a wait."""
    largest, labels = channels.max(dim=0)
    return labels.masked_fill_(largest.isnan(), -1)


def _array_argmax(channels: NDArray[Any]) -> NDArray[np.int32]:
    kind = np.float64 if channels.itemsize == 8 else np.float32

    def flat(array: NDArray[Any]) -> NDArray[Any]:
        values = np.ascontiguousarray(array, kind).reshape(-1)
        values.flags.writeable = False  # One compiled version serves read-only and writable input.
        return values

    labels = np.zeros(channels[0].size, np.int32)
    if channels.strides[0] == channels.itemsize:
        invalid = _largest_of_each(flat(np.moveaxis(channels, 0, -1)), len(channels), labels)
    else:
        largest = np.full(len(labels), -np.inf, kind)
        invalid = any(_keep_larger(flat(each), largest, labels, np.int32(at)) for at, each in enumerate(channels))
    if invalid:
        raise NotALabelError(math.nan)
    return labels


@kernel
def _largest_of_each(values: NDArray[Any], channels: int, labels: NDArray[np.int32]) -> bool:
    """For channels that lie side by side in memory. Returns whether a value is NaN."""
    label, invalid = 0, False
    for voxel in range(len(labels)):
        first = np.uint64(voxel * channels)
        # The last voxel's label nearly always wins again, and counting its rivals needs no branch.
        best, below = values[first + np.uint64(label)], np.int32(0)
        for channel in range(np.uint64(channels)):
            below = np.int32(below + np.int32(values[first + channel] < best))
        if below != channels - 1:
            label, best = 0, values[first]
            for channel in range(channels):
                value = values[first + np.uint64(channel)]
                invalid |= value != value
                if value > best:
                    label, best = channel, value
        labels[voxel] = label
    return invalid


@kernel
def _keep_larger(values: NDArray[Any], largest: NDArray[Any], labels: NDArray[np.int32], label: np.int32) -> bool:
    """Returns whether a value is NaN."""
    invalid = False
    for index in range(len(values)):
        value, best = values[index], largest[index]
        invalid |= value != value
        labels[index] = label if value > best else labels[index]
        largest[index] = value if value > best else best
    return invalid
