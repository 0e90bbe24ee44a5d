"""Bringing the masks of one file onto the grid of another: without loss where the voxels coincide, else resampled."""

import itertools
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from ..engine.grid import Floats, Grid
from ..engine.masks import Mask, Shape, permuted
from ..engine.scan import Array, mask_of
from ..errors import format_mm, format_shape

# Headers round: the steps of an affine may differ by this many mm, or this share of a voxel if that is less.
_STEP_TOLERANCE_MM = 2e-3
_STEP_TOLERANCE_VOXELS = 0.01
_ORIGIN_TOLERANCE_VOXELS = 0.1


@dataclass(frozen=True, eq=False)
class Geometry:
    """Two or three spatial axes, of which the first is the fastest in the file, and the affine to RAS mm."""

    shape: tuple[int, ...]
    affine: Floats

    @property
    def mask_shape(self) -> Shape:
        return permuted((*self.shape, 1), (2, 1, 0))

    def grid(self) -> Grid:
        return Grid.from_affine(self.shape, self.affine, (2, 1, 0) if len(self.shape) == 3 else (0, 2, 1))


@dataclass(frozen=True)
class Placement:
    """Where a grid lies in another whose voxels coincide with its own. All is along the other's mask axes.

    Attributes:
        axes: which of the grid's own mask axes each one is.
        start, stop: the box that it covers, which may reach outside.
    """

    axes: Shape
    flips: tuple[int, ...]
    start: Shape
    stop: Shape

    def fills(self, target: Geometry) -> bool:
        return self.start == (0, 0, 0) and self.stop == target.mask_shape

    def lies_within(self, target: Geometry) -> bool:
        return min(self.start) >= 0 and all(np.less_equal(self.stop, target.mask_shape))

    def of_mask(self, mask: Mask, target: Geometry) -> Mask:
        turned = mask.transposed(self.axes).flipped(self.flips)
        return turned if self.fills(target) else turned.moved(self.start, target.mask_shape)

    def of_channels(self, channels: Array) -> Array:
        """A view, for a grid that fills the other."""
        return np.flip(channels.transpose(0, *(axis + 1 for axis in self.axes)), tuple(axis + 1 for axis in self.flips))


def placement(source: Geometry, target: Geometry) -> Placement | None:
    """None where the voxels do not coincide, however the axes are flipped and swapped."""
    mapping = _mapping(source, target)
    turn = np.rint(mapping[:3, :3]).astype(int)
    if not (turn @ turn.T == np.eye(3)).all():
        return None
    steps = voxel_sizes(target.affine)[::-1, None]
    if (np.abs(mapping[:3, :3] - turn) > np.minimum(_STEP_TOLERANCE_MM / steps, _STEP_TOLERANCE_VOXELS)).any():
        return None
    # Rounded steps add up along an axis, so the grids are compared where the target's origin is.
    last = turn @ (np.array(source.mask_shape) - 1)
    start = apply_affine(mapping, turn.T @ np.minimum(last, 0))
    if np.abs(start - np.rint(start)).max() > _ORIGIN_TOLERANCE_VOXELS:
        if np.abs(mapping[:3, 3] - np.rint(mapping[:3, 3])).max() > _ORIGIN_TOLERANCE_VOXELS:
            return None
        start = mapping[:3, 3] + np.minimum(last, 0)
    first = np.rint(start).astype(int)
    flips = tuple(np.flatnonzero(turn.sum(axis=1) < 0).tolist())
    return Placement(_triple(np.abs(turn).argmax(axis=1)), flips, _triple(first), _triple(first + np.abs(last) + 1))


def enclosing(grid: Geometry, other: Placement) -> Geometry:
    """`grid`, extended to hold another."""
    start, stop = np.minimum(other.start, 0)[::-1], np.maximum(other.stop, grid.mask_shape)[::-1]
    affine = grid.affine.copy()
    affine[:3, 3] = apply_affine(grid.affine, start)
    return Geometry(_triple(stop - start), affine)


def resampled(mask: Mask, source: Geometry, target: Geometry) -> Mask:
    """Each voxel of the target takes the value of the source's nearest. Only the box around the mask is built."""
    from scipy.ndimage import affine_transform  # Slow to import, and few runs resample.

    box = mask.bounding_box()
    corners = list(itertools.product(*((side.start - 0.5, side.stop - 0.5) for side in box)))
    corners = apply_affine(_mapping(source, target), corners)
    start = np.maximum(np.floor(np.min(corners, axis=0)), 0).astype(int)
    stop = np.minimum(np.ceil(np.max(corners, axis=0)) + 1, target.mask_shape).astype(int)
    if not mask or (stop <= start).any():
        return Mask.empty(target.mask_shape)
    back = _mapping(target, source)
    # The nudge makes a centre halfway between two voxels take the same one for every label.
    offset = apply_affine(back, start) - [side.start for side in box] + 1e-6
    dense = affine_transform(
        mask.to_array(box), back[:3, :3], offset, _triple(stop - start), order=0, mode="grid-constant"
    )
    return mask_of(dense).moved(_triple(start), target.mask_shape)


def count_outside(mask: Mask, source: Geometry, target: Geometry) -> int:
    """The voxels of a mask that lie beyond the target's field of view."""
    at = apply_affine(_mapping(source, target), mask.voxels())
    return int(((at < -0.5) | (at > np.array(target.mask_shape) - 0.5)).any(axis=1).sum())


def difference(first: Geometry, second: Geometry, names: tuple[str, str]) -> str:
    """The first thing in which two grids differ, in words."""
    steps = [voxel_sizes(each.affine) for each in (first, second)]
    place = placement(first, second)
    if sorted(first.mask_shape) != sorted(second.mask_shape) or (place and place.start == (0, 0, 0)):
        found = [f"is {format_shape(each.shape)}" for each in (first, second)]
    elif not np.allclose(sorted(steps[0]), sorted(steps[1]), rtol=0, atol=_STEP_TOLERANCE_MM):
        found = [f"has a spacing of {format_mm(each)} mm" for each in steps]
    elif not np.allclose(first.affine[:3, :3], second.affine[:3, :3], rtol=0, atol=_STEP_TOLERANCE_MM):
        found = [f"has the affine {(each.affine[:3].round(3) + 0.0).tolist()}" for each in (first, second)]
    else:
        found = [f"has its origin at ({format_mm(each.affine[:3, 3], ', ')}) mm" for each in (first, second)]
    return f"{names[0]} {found[0]} but {names[1]} {found[1]}"


def _mapping(source: Geometry, target: Geometry) -> Floats:
    """4×4, from the source's mask indices to the target's."""
    reverse = [2, 1, 0, 3]
    return np.linalg.solve(target.affine, source.affine)[reverse][:, reverse].astype(np.float64)


def _triple(values: Array) -> Shape:
    return permuted(values.tolist(), (0, 1, 2))
