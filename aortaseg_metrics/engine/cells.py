"""Shapes and boxes, and the numbering of cells: the voxels of a flattened image with padded rows and planes."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .intervals import PADDING, Edges

Shape = tuple[int, int, int]
Spacing = tuple[float, float, float]
Box = tuple[slice, slice, slice]
ALL_AXES = (0, 1, 2)


def permuted(values: Sequence[Any] | NDArray[Any], axes: Sequence[int]) -> tuple[Any, Any, Any]:
    return values[axes[0]], values[axes[1]], values[axes[2]]


def padded_strides(shape: Shape) -> Shape:
    return (shape[1] + PADDING) * (shape[2] + PADDING), shape[2] + PADDING, 1


def widened(box: Box, margin_mm: float, spacing: Spacing) -> Box:
    """A box that holds every voxel within this distance of `box`."""
    margins = [math.ceil(margin_mm / step) for step in spacing]
    return permuted([slice(side.start - by, side.stop + by) for side, by in zip(box, margins, strict=True)], ALL_AXES)


def ends_of(runs: NDArray[np.integer[Any]], shape: Shape) -> Edges:
    """The two edges of each of (n, 4) runs."""
    wide, (plane_stride, row_stride, _) = runs.astype(np.int64), padded_strides(shape)
    ends: Edges = (wide[:, :1] * plane_stride + wide[:, 1:2] * row_stride + wide[:, 2:]).ravel()
    return ends


def cells_of(voxels: NDArray[np.integer[Any]], shape: Shape) -> Edges:
    cells: Edges = voxels.astype(np.int64) @ np.array(padded_strides(shape))
    return cells


@functools.lru_cache(maxsize=64)
def neighbour_shifts(shape: Shape, reach: int, axes: tuple[int, ...]) -> Edges:
    """The steps to the cells that differ along at most `reach` of the `axes`."""
    strides, steps = padded_strides(shape), itertools.product((-1, 0, 1), repeat=len(axes))
    shifts = [
        sum(step * strides[axis] for step, axis in zip(offset, axes, strict=True))
        for offset in steps
        if 0 < np.count_nonzero(offset) <= reach
    ]
    return np.array(shifts, np.int64)
