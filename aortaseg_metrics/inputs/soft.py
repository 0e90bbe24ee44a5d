"""Sums of predicted probabilities, for soft Dice. They are taken where the channels lie, a slab at a time."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..config import ANY, Label
from ..engine.masks import Mask
from ..engine.threads import spans
from ..errors import InputError
from ..scoring.case import SoftRegion
from .arrays import Voxels, is_tensor, library_of, to_numpy

_HOST_SLAB_VALUES = 1 << 21
# Each slab of a mask's voxels sends their indices to the device, which is a wait.
_DEVICE_SLAB_VALUES = 1 << 24
# Half precision and interpolation move a probability, or a sum of them, this far.
_SLACK = 0.02


class Probabilities:
    """Channels as (channel, plane, row, column). Of a tensor on a device, only sums reach the host, in one copy.

    Args:
        keys: the label or structure that each channel is, or 0 for the background.
        logits: None where undeclared. The values must then rule out one of the two readings.
        exclusive: the channels share a softmax, and labels add up. Otherwise a union takes the largest.
    """

    def __init__(self, channels: Voxels, keys: Sequence[Label], logits: bool | None, *, exclusive: bool) -> None:
        self._channels, self._keys, self._logits, self._exclusive = channels, keys, logits, exclusive
        self._library = library_of(channels)
        self._slab_voxels = (_DEVICE_SLAB_VALUES if is_tensor(channels) else _HOST_SLAB_VALUES) // len(channels)

    def sums(self, regions: Sequence[SoftRegion]) -> list[float]:
        """Return, for each region, the probability of its labels summed over its voxels."""
        if self._logits is None:
            self._logits = self._cannot_be_probabilities()
        channels = [self._channels_of(region.labels) for region in regions]
        everywhere = [index for index, region in enumerate(regions) if channels[index] and region.within is None]
        masks = {index: region.within for index, region in enumerate(regions) if channels[index] and region.within}
        whole = ((slab, dict.fromkeys(everywhere, slice(None))) for slab in self._slabs()) if everywhere else ()
        totals: dict[int, Voxels] = {}
        for values, columns in itertools.chain(whole, self._gathered(masks)):
            probabilities = self._activated(values)
            for index, part in columns.items():
                rows = [probabilities[channel, part] for channel in channels[index]]
                union = functools.reduce(self._library.add if self._exclusive else self._library.maximum, rows)
                totals[index] = totals.get(index, 0) + union.sum()
        sums = np.zeros(len(regions))
        if totals:
            sums[list(totals)] = to_numpy(self._library.stack(list(totals.values())))
        return [*sums.tolist()]

    def _channels_of(self, labels: Sequence[Label]) -> list[int]:
        return [index for index, key in enumerate(self._keys) if key != 0 and (key in labels or ANY in labels)]

    def _cannot_be_probabilities(self) -> bool:
        def signs(values: Voxels) -> Voxels:
            totals = values.sum(0)
            out_of_range = (values.min() < -_SLACK) | (values.max() > 1 + _SLACK)
            # Undoing a crop pads every channel with zeros.
            return self._library.stack([out_of_range, ((abs(totals - 1) > _SLACK) & (totals != 0)).any()])

        found = map(signs, self._slabs())
        first = next(found)
        if first[0]:  # Logits nearly always show in the first slab.
            return True
        out_of_range, other_sum = map(any, to_numpy(self._library.stack([first, *found])).T)
        if other_sum and not out_of_range:
            raise InputError(
                "the prediction's channels lie between 0 and 1 but do not sum to 1, so they may be logits or sigmoids, "
                "and soft Dice depends on which. Declare prediction='logits' or prediction='probabilities'."
            )
        return bool(out_of_range)

    def _activated(self, values: Voxels) -> Voxels:
        from scipy.special import expit, softmax  # Slow to import, and only soft Dice needs it.

        if not self._logits:
            return values
        if is_tensor(values):
            return values.softmax(0) if self._exclusive else values.sigmoid()
        return softmax(values, axis=0) if self._exclusive else expit(values)

    def _slabs(self) -> Iterator[Voxels]:
        _, planes, rows, columns = self._channels.shape
        return (_widened(self._channels[:, at]) for at in spans(planes, max(1, self._slab_voxels // (rows * columns))))

    def _gathered(self, masks: dict[int, Mask]) -> Iterator[tuple[Voxels, dict[int, slice]]]:
        """Yield slabs of the values in all the masks, each with the columns that belong to each mask."""
        if not masks:
            return
        voxels = np.concatenate([mask.voxels() for mask in masks.values()])
        limits = np.cumsum([0, *(mask.count for mask in masks.values())])
        for at in spans(len(voxels), self._slab_voxels):
            ends = itertools.pairwise((limits.clip(at.start, at.stop) - at.start).tolist())
            columns = {index: slice(*pair) for index, pair in zip(masks, ends, strict=True) if pair[0] < pair[1]}
            yield _widened(self._channels[:, *self._library.asarray(voxels[at].T.astype(np.int64))]), columns


def _widened(values: Voxels) -> Voxels:
    """Return (channel, voxel), in the widest float that the device has."""
    if is_tensor(values):
        return (values.float() if values.device.type == "mps" else values.double()).reshape(len(values), -1)
    return values.astype(np.float64).reshape(len(values), -1)
