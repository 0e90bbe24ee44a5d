"""Ways of looking at a grid: anatomical where it has an affine, and always in true proportions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.orientations import io_orientation
from numpy.typing import NDArray

from ...engine.cells import ALL_AXES, Box, permuted
from ...engine.grid import Floats, Grid, mask_affine
from ...engine.masks import Mask

# The world axes (RAS) that run across and up, as radiologists view them: the positive end is left, or on top.
_PLANES = {"Coronal": (0, 2), "Sagittal": (1, 2), "Axial": (0, 1)}
_ENDS = ("RL", "AP", "SI")
_MARGIN_MM = 12.0
# A view this many times smaller than the axial one shows a mask end on.
_END_ON = 2


@dataclass(frozen=True)
class View:
    """A box of a grid, seen along one mask axis.

    Attributes:
        axes: the mask axes that run up, across and away from the viewer.
        signs: for up and across, 1 where the index grows upwards or to the right, and else −1.
        ends: what lies left, right, above and below; empty without an affine.
    """

    title: str
    grid: Grid
    box: Box
    axes: tuple[int, int, int]
    signs: tuple[int, int]
    ends: str

    @property
    def size_mm(self) -> tuple[float, float]:
        """Width and height."""
        height, width = (self._length(axis) * self.grid.spacing[axis] for axis in self.axes[:2])
        return width, height

    def _length(self, axis: int) -> int:
        return int(self.box[axis].stop - self.box[axis].start)

    def thickness(self, mask: Mask) -> NDArray[Any]:
        """How many voxels of `mask`, which lies in the box, are behind each pixel. Row 0 is on top."""
        return np.asarray(sum(map(self._thickness, mask.in_pieces())))  # Noise has too many runs to take at once.

    def _thickness(self, mask: Mask) -> NDArray[Any]:
        depth = self.axes[2]
        runs = mask.runs() - np.array([self.box[axis].start for axis in (0, 1, 2, 2)])
        rows, columns = (self._length(axis) for axis in ALL_AXES if axis != depth)
        if depth == 2:
            counts = np.bincount(runs[:, 0] * columns + runs[:, 1], runs[:, 3] - runs[:, 2], rows * columns)
            return self._upright(counts.reshape(rows, columns))
        first = runs[:, 1 - depth] * (columns + 1)
        starts, stops = (np.bincount(first + runs[:, end], minlength=rows * (columns + 1)) for end in (2, 3))
        return self._upright((starts - stops).reshape(rows, -1).cumsum(axis=1)[:, :-1])

    def largest(self, voxels: NDArray[Any], values: Floats) -> Floats:
        """The largest of the voxels' values behind each pixel, or −1."""
        kept = [axis for axis in ALL_AXES if axis != self.axes[2]]
        image = np.full([self._length(axis) for axis in kept], -1.0)
        np.maximum.at(image, tuple(voxels[:, axis] - self.box[axis].start for axis in kept), values)
        return self._upright(image)

    def _upright(self, image: NDArray[Any]) -> NDArray[Any]:
        up, across, _ = self.axes
        return (image if up < across else image.T)[:: -self.signs[0], :: self.signs[1]]

    def voxels_at(self, depth: int) -> NDArray[np.int64]:
        """(rows, columns, 3): the mask index of each pixel of one slice."""
        indices = [np.arange(side.start, side.stop) for side in self.box]
        indices[self.axes[2]] = np.array([depth])
        voxels = np.stack(np.meshgrid(*indices, indexing="ij"), axis=-1).transpose(*self.axes, 3)
        return voxels[:: -self.signs[0], :: self.signs[1], 0]

    def place(self, voxel: Sequence[float] | NDArray[Any]) -> tuple[float, float]:
        """Where a mask index is drawn, in mm from the upper left corner."""
        y, x = (
            (voxel[axis] - self.box[axis].start + 0.5 if sign > 0 else self.box[axis].stop - 0.5 - voxel[axis])
            * self.grid.spacing[axis]
            for axis, sign in zip(self.axes, (-self.signs[0], self.signs[1]), strict=False)
        )
        return float(x), float(y)


def padded(box: Box, grid: Grid, margin_mm: float = _MARGIN_MM) -> Box:
    reach = [int(np.ceil(margin_mm / step)) for step in grid.spacing]
    sides = zip(box, reach, grid.shape, strict=True)
    return permuted([slice(max(0, side.start - by), min(size, side.stop + by)) for side, by, size in sides], ALL_AXES)


def box_around(mask: Mask, grid: Grid) -> Box:
    if not mask:
        return permuted([slice(0, size) for size in grid.shape], ALL_AXES)
    return padded(mask.bounding_box(), grid)


def two_views(mask: Mask, grid: Grid) -> list[View]:
    """Coronal and sagittal, unless one of them would look along a long mask. A 2D image has one view."""
    views = views_of(grid, box_around(mask, grid))
    areas = [math.prod(view.size_mm) for view in views]
    if len(views) == 3 and areas[2] > _END_ON * min(areas):
        del views[areas.index(min(areas))]
    return views[:2]


def views_of(grid: Grid, box: Box) -> list[View]:
    """Coronal, sagittal and axial, along the grid's nearest axes. A 2D image has one view."""
    affine = mask_affine(grid)
    if affine is None:
        first, second, third = grid.mask_axes
        if grid.ndim == 2:
            return [View("Rows down, columns across", grid, box, (second, third, first), (-1, 1), "")]
        # The longest side is upright, as an aorta would be.
        up = max((third, second, first), key=lambda axis: (box[axis].stop - box[axis].start) * grid.spacing[axis])
        one, other = (axis for axis in grid.mask_axes if axis != up)
        orders = (up, one, other), (up, other, one), (other, one, up)
        return [View(f"Along axis {grid.axes[axes[2]]}", grid, box, axes, (1, 1), "") for axes in orders]
    along = {int(world): (axis, int(sign)) for axis, (world, sign) in enumerate(io_orientation(affine))}
    views = []
    for title, (across, up) in _PLANES.items():
        axes = along[up][0], along[across][0], along[3 - up - across][0]
        views.append(View(title, grid, box, axes, (along[up][1], -along[across][1]), _ENDS[across] + _ENDS[up]))
    return [view for view in views if grid.ndim == 3 or view.axes[2] == 0]
