"""Measuring arrays with SciPy, as an oracle."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from aortaseg_metrics.engine.scan import mask_of


def pieces(mask):
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[1]


def distances(mask, other, spacing):
    """From each voxel of `mask` to the nearest of `other`, in mm."""
    return KDTree(np.argwhere(other) * spacing).query(np.argwhere(mask) * spacing)[0]


def width(mask, spacing):
    """The diameter of the largest ball that fits."""
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    return 2 * ndimage.distance_transform_edt(np.pad(mask[box], 1), sampling=spacing).max()


def assert_same(mask, array):
    np.testing.assert_array_equal(mask.to_array(), array)
    np.testing.assert_array_equal(mask.edges, mask_of(array).edges)
    assert mask.count == array.sum()
