"""Masks from the plain runs that `Mask.runs` gives."""

import numpy as np

from ..engine.masks import Mask, Shape, padded_strides
from ..engine.scan import Array


def mask_of_runs(runs: Array, shape: Shape) -> Mask:
    """`runs` is (n, 4), in order: plane, row, first column, last column plus one."""
    runs = runs.astype(np.int64)
    plane_stride, row_stride, _ = padded_strides(shape)
    return Mask(shape, (runs[:, :1] * plane_stride + runs[:, 1:2] * row_stride + runs[:, 2:]).ravel())


def shifted(mask: Mask, start: Shape, shape: Shape) -> Mask:
    """`mask` with its first voxel at `start` of a grid that holds it."""
    return mask_of_runs(mask.runs() + np.array([*start, start[2]]), shape)
