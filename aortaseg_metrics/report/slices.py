"""Slices of a case's image, on the grid of its masks."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from ..engine.grid import Floats
from ..engine.masks import ALL_AXES, permuted
from ..errors import InputError, format_shape
from .exhibit import Exhibit
from .views import View, mask_affine, padded, views_of

_HALF_WIDTH_MM = 55.0


class Slice(NamedTuple):
    view: View
    image: Floats
    reference: NDArray[np.bool_]
    prediction: NDArray[np.bool_]


def slices_of(exhibit: Exhibit, voxel: NDArray[Any]) -> list[Slice]:
    """Through a mask index. The image may be stored in another orientation or resolution than the masks."""
    from ..io.volumes import read_volume  # Its readers are slow to import, and most cases have no image.

    grid, path = exhibit.grid, Path(str(exhibit.case.image))
    volume, affine = read_volume(path)
    to_world = mask_affine(grid)
    if to_world is not None and affine is not None and volume.ndim == 3:
        to_image = np.linalg.solve(affine, to_world)
    elif volume.shape == grid.array_shape:
        volume, to_image = volume.reshape((1, *volume.shape)[-3:]).transpose(grid.axes), np.eye(4)
    else:
        raise InputError(
            f"the image {path} is {format_shape(volume.shape)} but the masks are {format_shape(grid.array_shape)}, "
            "and no header relates them. Give the image on the masks' grid."
        )
    slices = []
    for view in views_of(grid, padded(permuted([slice(at, at + 1) for at in voxel], ALL_AXES), grid, _HALF_WIDTH_MM)):
        voxels = view.voxels_at(voxel[view.axes[2]])
        # Rounded, or a voxel on the image's edge could fall just outside it.
        places = np.round(voxels @ to_image[:3, :3].T + to_image[:3, 3], 2)
        image = map_coordinates(volume, np.moveaxis(places, -1, 0), np.float64, order=1, cval=np.nan)
        slices.append(Slice(view, image, exhibit.reference.contains(voxels), exhibit.prediction.contains(voxels)))
    if not any(np.isfinite(each.image).any() for each in slices):
        raise InputError(f"by its header, the image {path} lies away from the masks. Check that it is this case's.")
    return slices
