"""Sums of predicted probabilities, for soft Dice. They are taken in float64, a slab at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..config import ANY, Label
from ..engine.distances import Floats
from ..engine.lazy import lazy
from ..engine.masks import Mask
from ..engine.threads import spans
from .arrays import Voxels, to_numpy

_SLAB_VALUES = 1 << 21


@dataclass(eq=False)
class Probabilities:
    """Channels as (channel, plane, row, column), of which the first is `first_label`.

    Attributes:
        logits: None where undeclared; channels that sum to 1 are then probabilities.
        exclusive: the channels share a softmax, and labels add up. Otherwise a union takes the largest.
    """

    channels: Voxels
    first_label: int
    logits: bool | None
    exclusive: bool

    def sum(self, labels: Sequence[Label], within: Mask | None) -> float:
        numbers = range(self.first_label, self.first_label + len(self.channels))
        chosen = [index for index, label in enumerate(numbers) if label and (label in labels or ANY in labels)]
        if within is None and (self.exclusive or len(chosen) < 2):
            return float(self._totals[chosen].sum())
        join = np.sum if self.exclusive else np.max
        return sum(float(join(part[chosen], axis=0).sum()) for part in self._parts(within)) if chosen else 0.0

    @lazy
    def _totals(self) -> Floats:
        totals: Floats = np.sum([part.sum(axis=1) for part in self._parts(None)], axis=0)
        return totals

    @lazy
    def _are_logits(self) -> bool:
        if self.logits is not None:
            return self.logits
        plane = to_numpy(self.channels[:, self.channels.shape[1] // 2]).astype(np.float64)
        return not (plane.min() >= 0 and np.allclose(plane.sum(axis=0), 1, atol=0.02))

    def _parts(self, within: Mask | None) -> Iterator[Floats]:
        from scipy.special import expit, softmax  # Slow to import, and only soft Dice needs it.

        count, planes, rows, columns = self.channels.shape
        if within is None:
            parts = (self.channels[:, at] for at in spans(planes, max(1, _SLAB_VALUES // (count * rows * columns))))
        else:
            voxels = within.voxels().astype(np.int64)
            parts = (self.channels[:, *voxels[at].T] for at in spans(len(voxels), _SLAB_VALUES // count))
        for part in parts:
            values = to_numpy(part).astype(np.float64).reshape(count, -1)
            yield (softmax(values, axis=0) if self.exclusive else expit(values)) if self._are_logits else values
