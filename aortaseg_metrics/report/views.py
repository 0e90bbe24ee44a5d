"""Ways of looking at a grid: anatomical where it has an affine, and always in true proportions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy
from nibabel.orientations import io_orientation
from numpy.typing import NDArray

from ..engine.grid import Floats, Grid
from ..engine.masks import ALL_AXES, Box, Mask, permuted

# The world axes (RAS) that run across and up, as radiologists view them: the positive end is left, or on top.
_PLANES = {"Coronal": (0, 2), "Sagittal": (1, 2), "Axial": (0, 1)}
_ENDS = ("RL", "AP", "SI")
_MARGIN_MM = 12.0
_SCALE_BARS_MM = (1, 2, 5, 10, 20, 50, 100)
_LONGEST_CALLOUT = 26
TEXT_SIZE = 8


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
        """How many voxels of `mask` lie behind each pixel. Row 0 is the lowest."""
        runs, depth = mask.runs(), self.axes[2]
        rows, columns = (self.grid.shape[axis] for axis in ALL_AXES if axis != depth)
        if depth == 2:
            counts = np.bincount(runs[:, 0] * columns + runs[:, 1], runs[:, 3] - runs[:, 2], rows * columns)
            return self._upright(counts.reshape(rows, columns))
        first = runs[:, 1 - depth] * (columns + 1)
        starts, stops = (np.bincount(first + runs[:, end], minlength=rows * (columns + 1)) for end in (2, 3))
        return self._upright((starts - stops).reshape(rows, -1).cumsum(axis=1)[:, :-1])

    def largest(self, voxels: NDArray[Any], values: Floats) -> Floats:
        """The largest of the voxels' values behind each pixel, or −1."""
        kept = [axis for axis in ALL_AXES if axis != self.axes[2]]
        image = np.full([self.grid.shape[axis] for axis in kept], -1.0)
        np.maximum.at(image, (voxels[:, kept[0]], voxels[:, kept[1]]), values)
        return self._upright(image)

    def _upright(self, image: NDArray[Any]) -> NDArray[Any]:
        up, across, _ = self.axes
        image = image if up < across else image.T
        return image[self.box[up], self.box[across]][:: self.signs[0], :: self.signs[1]]

    def voxels_at(self, depth: int) -> NDArray[np.int64]:
        """(rows, columns, 3): the mask index of each pixel of one slice."""
        indices = [np.arange(side.start, side.stop) for side in self.box]
        indices[self.axes[2]] = np.array([depth])
        voxels = np.stack(np.meshgrid(*indices, indexing="ij"), axis=-1).transpose(*self.axes, 3)
        return voxels[:: self.signs[0], :: self.signs[1], 0]

    def place(self, voxel: Sequence[float] | NDArray[Any]) -> tuple[float, float]:
        """Where a mask index is drawn, in mm from the lower left corner."""
        y, x = (
            (voxel[axis] - self.box[axis].start + 0.5 if sign > 0 else self.box[axis].stop - 0.5 - voxel[axis])
            * self.grid.spacing[axis]
            for axis, sign in zip(self.axes, self.signs, strict=False)
        )
        return float(x), float(y)

    def show(self, axes: Axes, image: NDArray[Any], **style: Any) -> Any:
        """Draw an image of this view, with the names of its sides and a scale bar around it."""
        width, height = self.size_mm
        drawn = axes.imshow(image, origin="lower", extent=(0, width, 0, height), interpolation="nearest", **style)
        axes.set_axis_off()
        text: dict[str, Any] = {"color": "0.25", "fontsize": TEXT_SIZE, "annotation_clip": False}
        text |= {"textcoords": "offset points", "va": "center"}
        axes.annotate(self.title, (width / 2, height), (0, 19), ha="center", **text)
        sides = (-1, 0), (1, 0), (0, 1), (0, -1)
        for end, (x, y) in zip(self.ends, sides, strict=False):
            place = (1 + x) * width / 2, (1 + y) * height / 2
            axes.annotate(end, place, (6 * x, 7 * y), ha="center", fontweight="bold", **text)
        if self.grid.array_spacing:
            bar = max((mm for mm in _SCALE_BARS_MM if mm <= width / 2), default=width)
            below = offset_copy(axes.transData, axes.figure.figure, y=-18, units="points")
            axes.add_artist(Line2D([0, bar], [0, 0], color="0.25", transform=below, clip_on=False))
            axes.annotate(f"{bar:.3g} mm", (bar, 0), (4, -18), **text)
        return drawn

    def outline(self, axes: Axes, inside: NDArray[np.bool_], **style: Any) -> None:
        """Trace the edge of the pixels that are `inside`."""
        if inside.any():
            up, across = (self.grid.spacing[axis] for axis in self.axes[:2])
            y, x = (np.arange(-1, size + 1) + 0.5 for size in inside.shape)
            limits = axes.axis()
            axes.contour(x * across, y * up, np.pad(inside, 1), [0.5], **style)
            axes.axis(limits)

    def call_out(self, axes: Axes, masks: Mapping[str, Mask]) -> None:
        """Name masks in a column left of the picture, with a line to each."""
        width, height = self.size_mm
        points = sorted(((self.place(middle_of(mask)), name) for name, mask in masks.items()), key=lambda p: -p[0][1])
        step, level = height / max(24, len(points) + 1), height
        for rank, (point, name) in enumerate(points):
            level = max(min(point[1], level - step), (len(points) - rank) * step)
            axes.plot(*point, "o", color="white", mec="0.2", mew=0.5, markersize=2.5, scalex=False, scaley=False)
            axes.annotate(
                shortened(name),
                point,
                (-0.02 * width, level),
                ha="right",
                va="center",
                fontsize=TEXT_SIZE,
                parse_math=False,
                arrowprops={"arrowstyle": "-", "color": "0.2", "linewidth": 0.5, "relpos": (1, 0.5), "shrinkB": 0},
            )


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_CALLOUT else f"{name[: _LONGEST_CALLOUT - 1]}…"


def middle_of(mask: Mask) -> NDArray[Any]:
    """A voxel of the mask near its centre."""
    runs = mask.runs()
    middles = np.column_stack([runs[:, :2], (runs[:, 2] + runs[:, 3] - 1) // 2])
    return np.asarray(middles[np.square(middles - middles.mean(axis=0)).sum(axis=1).argmin()])


def mask_affine(grid: Grid) -> Floats | None:
    """From mask indices to world mm. A 2D image's missing axis is at right angles to the other two."""
    if grid.affine is None:
        return None
    columns = list(grid.affine[:3, : grid.ndim].T)
    if grid.ndim == 2:
        columns.insert(0, np.cross(*columns))
    return np.vstack([np.column_stack([*permuted(columns, grid.axes), grid.affine[:3, 3]]), [0, 0, 0, 1]])


def padded(box: Box, grid: Grid, margin_mm: float = _MARGIN_MM) -> Box:
    reach = [int(np.ceil(margin_mm / step)) for step in grid.spacing]
    sides = zip(box, reach, grid.shape, strict=True)
    return permuted([slice(max(0, side.start - by), min(size, side.stop + by)) for side, by, size in sides], ALL_AXES)


def box_around(mask: Mask, grid: Grid) -> Box:
    return padded(mask.bounding_box(), grid) if mask else permuted([slice(0, size) for size in grid.shape], ALL_AXES)


def views_of(grid: Grid, box: Box) -> list[View]:
    """Coronal, sagittal and axial, along the grid's nearest axes. A 2D image has one view."""
    affine = mask_affine(grid)
    if affine is None:
        first, second, third = grid.mask_axes
        if grid.ndim == 2:
            return [View("Rows down, columns across", grid, box, (second, third, first), (-1, 1), "")]
        orders = (third, first, second), (third, second, first), (second, first, third)
        return [View(f"Along axis {grid.axes[axes[2]]}", grid, box, axes, (1, 1), "") for axes in orders]
    along = {int(world): (axis, int(sign)) for axis, (world, sign) in enumerate(io_orientation(affine))}
    views = []
    for title, (across, up) in _PLANES.items():
        axes = along[up][0], along[across][0], along[3 - up - across][0]
        views.append(View(title, grid, box, axes, (along[up][1], -along[across][1]), _ENDS[across] + _ENDS[up]))
    return [view for view in views if grid.ndim == 3 or view.axes[2] == 0]
