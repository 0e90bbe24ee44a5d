"""From tensors on a device to masks. Each copy to the host waits for the device, so a case makes only a few."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.cells import Shape
from ..engine.intervals import Edges
from ..engine.masks import Mask
from ..engine.scan import masks_from_runs, runs_between
from ..engine.threads import spans
from .arrays import to_numpy

# A slab costs two waits, and device memory in proportion to its size.
_MOST_SLABS = 8
_LEAST_SLAB_VOXELS = 1 << 23
# Noise takes about 40 bytes of host memory for each change, so it is turned into runs this many at a time.
_CHANGES_AT_ONCE = 1 << 19
# Values are compared and gathered as signed integers, which CUDA can index whatever their own type is.
_SIGNED_TYPES = {1: "int8", 2: "int16", 4: "int32", 8: "int64"}


def device_slabs(shape: Shape) -> list[slice]:
    """Cut the planes of a volume into slabs."""
    return spans(shape[0], max(math.ceil(shape[0] / _MOST_SLABS), _LEAST_SLAB_VOXELS // (shape[1] * shape[2]), 1))


def masks_on_device(channels: Any, label_maps_of: Callable[[Any], Any]) -> dict[tuple[int, int], Mask]:
    """Return a mask for each label map and each of its non-zero labels.

    Args:
        channels: a tensor of (channel, plane, row, column).
        label_maps_of: turns a slab of it into (label map, plane, row, column), on the device.
    """
    shape = tuple(channels.shape[1:])

    def runs() -> Iterator[dict[tuple[int, int], Edges]]:
        for slab in device_slabs(shape):
            places, label_maps = _changes(label_maps_of(channels[:, slab]))
            offset = slab.start * shape[1] * shape[2]
            for part in spans(len(places) - 1, _CHANGES_AT_ONCE):
                for index, labels in enumerate(label_maps):
                    found = runs_between(places[part.start : part.stop + 1], labels[part], offset, shape)
                    yield {(index, label): edges for label, edges in found.items()}

    return masks_from_runs(runs(), shape)


def _changes(label_maps: Any) -> tuple[Edges, NDArray[Any]]:
    """Copy to the host the places where any label map changes, then its end, and the maps' values there."""
    torch = sys.modules["torch"]
    bits = label_maps.view(getattr(torch, _SIGNED_TYPES[label_maps.dtype.itemsize])).reshape(len(label_maps), -1)
    changed = torch.zeros_like(bits[0], dtype=torch.bool)
    changed[:1].fill_(True)
    for row in bits:
        changed[1:].logical_or_(row[1:] != row[:-1])
    places = changed.nonzero()[:, 0]
    # Both travel as bytes, in one copy.
    sent = torch.cat([each.reshape(-1).contiguous().view(torch.uint8) for each in (places, bits[:, places])]).cpu()
    values = sent[8 * len(places) :].view(label_maps.dtype).reshape(len(bits), -1)
    return np.append(sent[: 8 * len(places)].view(torch.int64).numpy(), len(changed)), to_numpy(values)
