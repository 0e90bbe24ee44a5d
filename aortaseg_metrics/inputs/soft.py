"""Sums of predicted probabilities, for soft Dice. They are taken where the channels lie, a slab at a time."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from ..config import ANY, Label
from ..engine.grid import Floats
from ..engine.masks import Mask
from ..engine.threads import spans
from ..errors import InputError
from .arrays import Voxels, is_tensor, to_numpy

_SLAB_VALUES = 1 << 21
# Half precision and interpolation move a probability, or a sum of them, this far.
_SLACK = 0.02


class Probabilities:
    """Channels as (channel, plane, row, column). Of a tensor on a device, only sums reach the host.

    Args:
        keys: the label or structure that each channel is, or 0 for the background.
        logits: None where undeclared. The values must then rule out one of the two readings.
        exclusive: the channels share a softmax, and labels add up. Otherwise a union takes the largest.
    """

    def __init__(self, channels: Voxels, keys: Sequence[Label], logits: bool | None, *, exclusive: bool) -> None:
        self._channels, self._keys, self._logits, self._exclusive = channels, keys, logits, exclusive
        self._totals: Floats | None = None
        self._lock = threading.Lock()  # Structures are scored in threads, and one pass serves them all.

    def sum(self, labels: Sequence[Label], within: Mask | None) -> float:
        chosen = [index for index, key in enumerate(self._keys) if key != 0 and (key in labels or ANY in labels)]
        if not chosen:
            return 0.0
        with self._lock:
            if self._totals is None:
                self._logits = self._cannot_be_probabilities() if self._logits is None else self._logits
                self._totals = np.sum([to_numpy(part.sum(1)) for part in self._probabilities(None)], 0, np.float64)
        if within is None and (self._exclusive or len(chosen) == 1):
            return float(self._totals[chosen].sum())
        parts = (part[chosen] for part in self._probabilities(within))
        if not self._exclusive:
            parts = (part.amax(0) if is_tensor(part) else part.max(0) for part in parts)
        return sum(float(part.sum()) for part in parts)

    def _cannot_be_probabilities(self) -> bool:
        sum_to_one = True
        for part in self._values(None):
            if part.min() < -_SLACK or part.max() > 1 + _SLACK:
                return True
            totals = part.sum(0)
            # Undoing a crop pads every channel with zeros.
            sum_to_one &= bool(((abs(totals - 1) <= _SLACK) | (totals == 0)).all())
        if not sum_to_one:
            raise InputError(
                "the prediction's channels lie between 0 and 1 but do not sum to 1, so they may be logits or sigmoids, "
                "and soft Dice depends on which. Declare prediction='logits' or prediction='probabilities'."
            )
        return False

    def _probabilities(self, within: Mask | None) -> Iterator[Voxels]:
        from scipy.special import expit, softmax  # Slow to import, and only soft Dice needs it.

        for part in self._values(within):
            if not self._logits:
                yield part
            elif is_tensor(part):
                yield part.softmax(0) if self._exclusive else part.sigmoid()
            else:
                yield softmax(part, axis=0) if self._exclusive else expit(part)

    def _values(self, within: Mask | None) -> Iterator[Voxels]:
        """Slabs of (channel, voxel), in the widest float that the device has."""
        count, planes, rows, columns = self._channels.shape
        if within is None:
            parts = (self._channels[:, at] for at in spans(planes, max(1, _SLAB_VALUES // (count * rows * columns))))
        else:
            voxels = within.voxels().astype(np.int64)
            parts = (self._channels[:, *voxels[at].T] for at in spans(len(voxels), _SLAB_VALUES // count))
        for part in parts:
            if is_tensor(part):
                yield (part.float() if part.device.type == "mps" else part.double()).reshape(count, -1)
            else:
                yield part.astype(np.float64).reshape(count, -1)
