"""From label maps, logits and probabilities to masks, slab by slab, so that no volume is built."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.cells import Shape
from ..engine.compiled import kernel
from ..engine.masks import Mask
from ..engine.scan import NotALabelError, Runs, edges_in, find_runs, masks_from_runs, runs_between, scan_labels
from ..engine.threads import parallel_stream, spans
from ..errors import InputError
from .arrays import Voxels, is_tensor, to_numpy

# Voxels per slab: what fits a core's cache, and what keeps a GPU busy without filling it.
_HOST_SLAB = 1 << 17
_DEVICE_SLAB = 1 << 23
# Above these, the type cannot hold every whole number.
_EXACT_BELOW = {"torch.bfloat16": 256, "torch.float16": 2048, "float16": 2048}
# CUDA cannot index these types, so their bits are read as signed.
_SIGNED = {"torch.uint16": "int16", "torch.uint32": "int32", "torch.uint64": "int64"}
# Interpolation and half precision push probabilities this far out of range.
_PROBABILITY_SLACK = 0.01


def masks_of_labels(volume: Voxels) -> dict[Any, Mask]:
    masks = _by_slab(volume[None], lambda slab: slab[0]) if is_tensor(volume) else scan_labels(volume)
    if volume.dtype.itemsize == 2 and max(masks, default=0) >= _EXACT_BELOW.get(str(volume.dtype), math.inf):
        raise InputError(
            f"it holds the label {max(masks)} as {volume.dtype}, which rounds labels that large. Keep labels as "
            "integers, which bf16-true precision leaves alone."
        )
    return masks


def masks_of_argmax(channels: Voxels) -> dict[int, Mask]:
    """The first largest channel wins, as in `torch.argmax`."""
    return _by_slab(channels, _tensor_argmax if is_tensor(channels) else _array_argmax)


def mask_above(channel: Voxels, threshold: float, *, logits: bool) -> Mask:
    """Where the probability exceeds `threshold`. Logits are compared with its logit: a sigmoid would round."""
    cut = math.log(threshold / (1 - threshold)) if logits else threshold

    def above(slab: Voxels) -> Voxels:
        values = slab[0]
        if values.dtype.itemsize < 4:
            values = values.float() if is_tensor(values) else values.astype(np.float32)
        highest = float(values.max())
        if math.isnan(highest):
            raise NotALabelError(highest)
        if not logits and max(highest - 1, -float(values.min())) > _PROBABILITY_SLACK:
            raise InputError(
                f"the prediction is declared as probabilities, but holds values from {float(values.min()):.3g} to "
                f"{highest:.3g}. Declare prediction='logits', or apply the sigmoid."
            )
        return values > cut

    return _by_slab(channel[None], above).get(1) or Mask.empty(tuple(channel.shape))


def _by_slab(channels: Voxels, labels_of: Callable[[Voxels], Voxels]) -> dict[int, Mask]:
    """`channels` is (channel, plane, row, column). NaN raises `NotALabelError`."""
    shape, on_host = tuple(channels.shape[1:]), not is_tensor(channels)
    plane_size = shape[1] * shape[2]
    slabs = spans(shape[0], max(1, (_HOST_SLAB if on_host else _DEVICE_SLAB) // plane_size))

    def runs_in(slab: slice) -> Runs:
        return (find_runs if on_host else _tensor_runs)(labels_of(channels[:, slab]), slab.start * plane_size, shape)

    return masks_from_runs(parallel_stream(runs_in, slabs, edges_in) if on_host else map(runs_in, slabs), shape)


def _tensor_runs(labels: Any, offset: int, shape: Shape) -> Runs:
    """Only the places where the label changes leave the device."""
    signed = _SIGNED.get(str(labels.dtype))
    flat = (labels.view(getattr(sys.modules["torch"], signed)) if signed else labels).reshape(-1)
    places = (flat[1:] != flat[:-1]).nonzero()[:, 0] + 1
    values = np.concatenate([to_numpy(flat[:1]), to_numpy(flat[places])])
    values = values.view(f"u{signed}") if signed else values
    return runs_between(np.concatenate([[0], to_numpy(places), [len(flat)]]), values, offset, shape)


def _tensor_argmax(channels: Any) -> Any:
    largest, labels = channels.max(dim=0)
    if largest.isnan().any():
        raise NotALabelError(math.nan)
    return labels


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
