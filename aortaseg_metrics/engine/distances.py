"""Distances from a surface, as a histogram. Every surface metric is a short reduction of two of these."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .compiled import kernel

Floats = NDArray[np.float64]
PercentileMethod = Literal["linear", "higher", "area"]

# Spacings come from float32 headers, so a distance of exactly the tolerance can come out just above it.
_ROUNDING = 1 + 1e-6
# One offset between two voxels gives distances that differ in their last digits, depending on where it lies.
_SAME_DISTANCE = 1 + 1e-13


class Distances(NamedTuple):
    """Distinct distances in mm, rising, and how much of the surface lies at each: voxels, or mm²."""

    values: Floats
    weights: Floats

    @staticmethod
    def of(values: Floats, weights: Floats | None = None, *, at_zero: float = 0.0) -> "Distances":
        """Overwrites `values`. `at_zero` is the part of the surface that both masks share."""
        if weights is None:
            values.sort()
            return Distances(*_merge_equal(values, np.empty(0), at_zero))
        order = values.argsort(kind="stable")  # It merges sorted stretches, which is what `pooled` gives it.
        return Distances(*_merge_equal(values[order], weights[order], at_zero))

    @staticmethod
    def constant(value: float, weight: float) -> "Distances":
        return Distances(np.array([value], np.float64), np.array([weight], np.float64))

    @staticmethod
    def pooled(parts: Sequence["Distances"]) -> "Distances":
        if len(parts) > 2:  # In halves, since the parts share most of their values.
            parts = [Distances.pooled(parts[: len(parts) // 2]), Distances.pooled(parts[len(parts) // 2 :])]
        return parts[0] if len(parts) == 1 else Distances.of(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> float:
        return float(np.add.reduce(self.weights))

    @property
    def total_mm(self) -> float:
        return float(self.values @ self.weights)

    def size_within(self, tolerance_mm: float) -> float:
        return float(self.weights[: self.values.searchsorted(tolerance_mm * _ROUNDING, "right")].sum())

    def percentile(self, percent: float, method: PercentileMethod) -> float:
        """`linear` and `higher` are NumPy's; `area` is the first distance that covers that share of the area."""
        if percent == 100 or len(self.values) == 1:
            return float(self.values[-1])
        reached = self.weights.cumsum()
        if method == "area":
            return float(self.values[(reached / reached[-1]).searchsorted(percent / 100)])
        rank = percent / 100 * (float(reached[-1]) - 1)
        low = float(self.values[reached.searchsorted(math.floor(rank), "right")])
        high = float(self.values[reached.searchsorted(math.ceil(rank), "right")])
        return high if method == "higher" or low == high else low + (high - low) * (rank - math.floor(rank))


class SurfaceDistances(NamedTuple):
    """Both directions, and the mask index of the farthest point where they were measured."""

    to_reference: Distances
    to_prediction: Distances
    worst_voxel: tuple[float, float, float] | None = None


@kernel
def _merge_equal(values: Floats, weights: Floats, at_zero: float) -> tuple[Floats, Floats]:
    """Without `weights`, each value counts once."""
    distinct, totals = np.empty(len(values) + 1), np.empty(len(values) + 1)
    distinct[0], totals[0] = 0.0, at_zero
    count = 1 if at_zero > 0 else 0
    for index in range(len(values)):
        if count == 0 or values[index] > distinct[count - 1] * _SAME_DISTANCE:
            distinct[count], totals[count] = values[index], 0.0
            count += 1
        totals[count - 1] += weights[index] if len(weights) else 1.0
    return distinct[:count].copy(), totals[:count].copy()
