"""Where the voxels of a case lie: in memory, in the user's array and in the world."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .cells import ALL_AXES, Shape, Spacing, permuted
from .lazy import lazy
from .masks import Mask

Floats = NDArray[np.float64]

# Cosine between two axes. Rounded direction cosines stay well below it, and a tilted gantry lies well above.
MAX_SHEAR = 1e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """Masks keep the axis order that the voxels had in memory, so that no volume is ever transposed.

    Attributes:
        array_shape: as the user sees it, with 2 or 3 axes.
        array_spacing: in mm along those axes, or None where it is unknown.
        affine: 4×4, from array indices to world mm (RAS), or None.
        axes: which array axis each mask axis is. A 2D array counts as one plane, with a first axis in front.
    """

    array_shape: tuple[int, ...]
    array_spacing: tuple[float, ...] | None = None
    affine: Floats | None = field(default=None, repr=False)
    axes: Shape = ALL_AXES

    @staticmethod
    def from_affine(array_shape: Sequence[int], affine: Floats, axes: Shape = ALL_AXES) -> "Grid":
        return Grid(tuple(array_shape), spacing_of(affine, len(array_shape)), affine, axes)

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def without_affine(array_shape: tuple[int, ...], array_spacing: tuple[float, ...] | None, axes: Shape) -> "Grid":
        """The slices of a batch share one, and so what it works out."""
        return Grid(array_shape, array_spacing, None, axes)

    @lazy
    def ndim(self) -> int:
        return len(self.array_shape)

    @lazy
    def shape(self) -> Shape:
        """Of the masks."""
        return permuted((1, *self.array_shape)[-3:], self.axes)

    @lazy
    def spacing(self) -> Spacing:
        """Along the masks' axes. It is 1 where unknown, so check `array_spacing` before reporting mm."""
        steps = self.array_spacing or (1.0, 1.0, 1.0)
        return permuted((min(steps), *steps)[-3:], self.axes)

    @lazy
    def spatial_axes(self) -> tuple[int, ...]:
        return ALL_AXES[3 - self.ndim :]

    @property
    def diagonal_mm(self) -> float:
        shape, spacing = self.shape, self.spacing
        return math.hypot(*sorted(shape[axis] * spacing[axis] for axis in self.spatial_axes))

    @property
    def voxel_ml(self) -> float:
        """NaN for a 2D image, which has no volume."""
        return math.prod(self.array_spacing) / 1000 if self.array_spacing and self.ndim == 3 else math.nan

    @lazy
    def mask_axes(self) -> Shape:
        """Which mask axis each array axis is."""
        return self.axes.index(0), self.axes.index(1), self.axes.index(2)

    def label_map(self, masks: Sequence[Mask]) -> NDArray[np.integer[Any]]:
        """The masks as labels 1, 2, … in the user's array."""
        labels = np.zeros(self.shape, np.min_scalar_type(len(masks)))
        for label, mask in enumerate(masks, start=1):
            labels[tuple(mask.voxels().T)] = label
        return labels.transpose(self.mask_axes).reshape(self.array_shape)

    def world_mm(self, voxel: Sequence[float] | NDArray[Any]) -> tuple[float, float, float]:
        """The position of a mask index: through the affine, or else index × spacing along the array's axes."""
        index = permuted(voxel, self.mask_axes)[3 - self.ndim :]
        if self.affine is not None:
            return permuted((self.affine[:3, : self.ndim] @ index + self.affine[:3, 3]).tolist(), ALL_AXES)
        steps = self.array_spacing or (math.nan,) * self.ndim
        return permuted([*map(float, map(operator.mul, index, steps)), 0.0], ALL_AXES)


def spacing_of(affine: Floats, ndim: int) -> tuple[float, ...]:
    """The lengths of the affine's columns, which must be at right angles."""
    columns = affine[:3, :ndim]
    products = columns.T @ columns
    lengths = np.sqrt(products.diagonal())
    if not (np.isfinite(affine).all() and lengths.all()):
        raise InputError(f"the affine gives a spacing of {lengths.tolist()} mm. Repair the header, or pass spacing=.")
    shear = float(np.abs(products / np.outer(lengths, lengths) - np.eye(ndim)).max())
    if shear > MAX_SHEAR:
        raise InputError(
            f"the affine has shear: its axes are {math.degrees(math.asin(min(shear, 1))):.2f}° off a right angle, as "
            "with a tilted gantry, so distances would be wrong. Resample both masks to a rectangular grid."
        )
    return tuple(lengths.tolist())


def mask_affine(grid: Grid) -> Floats | None:
    """From mask indices to world mm. A 2D image's missing axis is at right angles to the other two."""
    if grid.affine is None:
        return None
    columns = list(grid.affine[:3, : grid.ndim].T)
    if grid.ndim == 2:
        columns.insert(0, np.cross(*columns))
    return np.vstack([np.column_stack([*permuted(columns, grid.axes), grid.affine[:3, 3]]), [0, 0, 0, 1]])


def array_axis(axis: int, grid: Grid) -> int:
    """The axis of the user's array that a mask axis is."""
    return grid.axes[axis] - (3 - grid.ndim)


def arc_lengths(points: NDArray[np.floating[Any]]) -> Floats:
    """Return the distance along a line of points, from the first to each."""
    return np.concatenate(([0.0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))))
