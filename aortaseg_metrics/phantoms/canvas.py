"""Voxel grids in mm, and the small boxes in which all drawing happens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aortaseg_metrics.errors import InputError

Floats: TypeAlias = NDArray[np.floating[Any]]
Labels: TypeAlias = NDArray[Any]
Box: TypeAlias = tuple[slice, ...]
Spacing: TypeAlias = Sequence[float] | Floats


def checked_spacing(spacing: Spacing) -> Floats:
    steps = np.asarray(spacing, dtype=np.float64)
    if steps.shape != (3,) or not np.all(np.isfinite(steps) & (steps > 0)):
        raise InputError(f"phantom: the spacing is {spacing!r}. Give three positive sizes in mm, one per axis.")
    return steps


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"phantom: {name} is {value!r}. Give a value from {low:g} to {high:g}.")


def bounding_box(volume: Labels, margin: Sequence[int] | NDArray[np.int64] = (0, 0, 0)) -> Box | None:
    """The box around the non-zero voxels, widened by `margin` voxels within the volume; None when there are none."""
    box = [slice(None)] * 3
    # The axis that is slowest in memory goes first, so that only one pass reads the whole volume.
    for axis in np.argsort(np.abs(volume.strides))[::-1].tolist():
        filled = np.flatnonzero(volume[tuple(box)].any(axis=tuple({0, 1, 2} - {axis})))
        if not filled.size:
            return None
        box[axis] = slice(
            max(int(filled[0] - margin[axis]), 0), min(int(filled[-1] + margin[axis]) + 1, volume.shape[axis])
        )
    return tuple(box)


@dataclass(frozen=True, eq=False)
class Canvas:
    """An axis-aligned grid. `origin` is the centre of the first voxel, in mm."""

    shape: tuple[int, ...]
    spacing: Floats
    origin: Floats

    @classmethod
    def of(cls, labels: Labels, spacing: Spacing) -> "Canvas":
        if labels.ndim != 3:
            raise InputError(f"phantom: the label map has shape {labels.shape}. Give one with three axes.")
        return cls(labels.shape, checked_spacing(spacing), np.zeros(3))

    @property
    def end(self) -> Floats:
        """The centre of the last voxel."""
        return np.asarray(self.origin + (np.array(self.shape) - 1) * self.spacing)

    def box(self, low: Floats, high: Floats) -> Box:
        """The voxels whose centres lie between two corners; it may be empty."""
        starts = np.maximum(np.ceil((low - self.origin) / self.spacing), 0).tolist()
        stops = np.maximum(np.floor((high - self.origin) / self.spacing) + 1, 0).tolist()
        return tuple(slice(int(a), min(int(b), n)) for a, b, n in zip(starts, stops, self.shape, strict=True))

    def offsets(self, box: Box, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Where the box's voxel centres lie relative to `point`, as three arrays that broadcast."""
        x, y, z = (
            (np.arange(part.start, part.stop) * step + start).astype(np.float32)
            for part, step, start in zip(box, self.spacing, self.origin - point, strict=True)
        )
        return x[:, None, None], y[:, None], z

    def ball(self, centre: Floats, radius: float) -> tuple[Box, NDArray[np.bool_]]:
        """A box, and which of its voxels lie in the ball."""
        box = self.box(centre - radius, centre + radius)
        x, y, z = self.offsets(box, centre)
        return box, x * x + y * y + z * z <= radius**2

    def outside_by(self, points: Floats) -> Floats:
        """How far each point lies beyond the outermost voxel centres; negative inside."""
        return np.asarray(np.maximum(self.origin - points, points - self.end).max(axis=1))
