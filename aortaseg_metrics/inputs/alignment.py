"""Bringing a file or a tensor onto the grid of another: without loss where the voxels coincide, else resampled."""

import itertools
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.orientations import io_orientation

from ..engine.cells import Shape, permuted
from ..engine.grid import Floats, Grid
from ..engine.masks import Mask
from ..engine.scan import Array, mask_of
from ..errors import InputError, format_mm, format_shape

# Headers round: the steps of an affine may differ by this many mm, or this share of a voxel if that is less.
_STEP_TOLERANCE_MM = 2e-3
_STEP_TOLERANCE_VOXELS = 0.01
_ORIGIN_TOLERANCE_VOXELS = 0.1
# Resampling changes the centre and the size of a field of view by less than this.
_FIELD_TOLERANCE_VOXELS = 2
# Two masks of one scan have at least this share of the smaller field of view in common.
_LEAST_SHARED_FIELD = 0.5
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Geometry:
    """Two or three spatial axes, of which the first is the fastest in the file, and the affine to RAS mm."""

    shape: tuple[int, ...]
    affine: Floats

    @property
    def mask_shape(self) -> Shape:
        return permuted((*self.shape, 1), (2, 1, 0))

    @property
    def extent_mm(self) -> Floats:
        """The size of the field of view from left to right, back to front and foot to head."""
        sizes = voxel_sizes(self.affine) * self.mask_shape[::-1]
        return np.asarray(sizes[np.argsort(io_orientation(self.affine)[:, 0])], np.float64)

    def grid(self) -> Grid:
        return Grid.from_affine(self.shape, self.affine, (2, 1, 0) if len(self.shape) == 3 else (0, 2, 1))


@dataclass(frozen=True)
class Reorientation:
    """The axis permutation and flips that put a grid on another's voxels. All is along the other's mask axes.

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

    def is_identity(self, target: Geometry) -> bool:
        return self.fills(target) and self.axes == (0, 1, 2) and not self.flips

    def holds(self, target: Geometry) -> bool:
        return max(self.start) <= 0 and all(np.greater_equal(self.stop, target.mask_shape))

    def lies_within(self, target: Geometry) -> bool:
        return min(self.start) >= 0 and all(np.less_equal(self.stop, target.mask_shape))

    def of_mask(self, mask: Mask, target: Geometry) -> Mask:
        permuted_mask = mask.transposed(self.axes).flipped(self.flips)
        return permuted_mask if self.fills(target) else permuted_mask.moved(self.start, target.mask_shape)

    def array_order(self, ndim: int) -> list[int]:
        """Return which of the grid's own array axes each of the other's is. Mask axes count from an array's last."""
        return [2 - self.axes[2 - axis] for axis in range(ndim)]

    def array_flips(self, ndim: int) -> list[int]:
        """Return the other's array axes that run the opposite way."""
        return [2 - axis for axis in self.flips if 2 - axis < ndim]

    def of_channels(self, channels: Array) -> Array:
        """A view, for a grid that fills the other."""
        return np.flip(channels.transpose(0, *(axis + 1 for axis in self.axes)), tuple(axis + 1 for axis in self.flips))


def find_reorientation(source: Geometry, target: Geometry) -> Reorientation | None:
    """None where the voxels do not coincide, however the axes are flipped and swapped."""
    mapping = _mapping(source, target)
    permutation = np.rint(mapping[:3, :3]).astype(int)
    if not (permutation @ permutation.T == np.eye(3)).all():
        return None
    steps = voxel_sizes(target.affine)[::-1, None]
    if (np.abs(mapping[:3, :3] - permutation) > np.minimum(_STEP_TOLERANCE_MM / steps, _STEP_TOLERANCE_VOXELS)).any():
        return None
    # Rounded steps add up along an axis, so the grids are compared where the target's origin is.
    last = permutation @ (np.array(source.mask_shape) - 1)
    start = apply_affine(mapping, permutation.T @ np.minimum(last, 0))
    if np.abs(start - np.rint(start)).max() > _ORIGIN_TOLERANCE_VOXELS:
        if np.abs(mapping[:3, 3] - np.rint(mapping[:3, 3])).max() > _ORIGIN_TOLERANCE_VOXELS:
            return None
        start = mapping[:3, 3] + np.minimum(last, 0)
    first = np.rint(start).astype(int)
    flips = tuple(np.flatnonzero(permutation.sum(axis=1) < 0).tolist())
    axes = _triple(np.abs(permutation).argmax(axis=1))
    return Reorientation(axes, flips, _triple(first), _triple(first + np.abs(last) + 1))


def required_reorientation(prediction: Geometry, reference: Geometry) -> Reorientation:
    """The flips and swaps of axes that put a prediction on its reference's grid. Any other grid is an `InputError`."""
    place = find_reorientation(prediction, reference)
    if place and place.fills(reference):
        return place
    found = difference(prediction, reference, ("the prediction", "the reference"))
    fix = (
        header_fault(prediction, reference)
        or "Bring the prediction onto the reference's grid, as MONAI's Invertd does."
    )
    raise InputError(f"{found}. {fix}")


def header_fault(prediction: Geometry, reference: Geometry) -> str | None:
    """For two grids that differ: why one of the affines cannot be true, with the fix. None if both can."""
    same_voxels = sorted(prediction.mask_shape) == sorted(reference.mask_shape)
    steps = [voxel_sizes(each.affine) for each in (prediction, reference)]
    centres = [apply_affine(each.affine, np.subtract(each.mask_shape[::-1], 1) / 2) for each in (prediction, reference)]
    tolerance_mm = _FIELD_TOLERANCE_VOXELS * np.max(steps)
    off_centre = np.linalg.norm(centres[0] - centres[1]) > tolerance_mm
    unit = [np.allclose(each, 1) for each in steps]
    lost = (
        "The {}'s header seems lost: its affine has no origin and no direction, as np.eye(4) has. "
        "Save it again with the affine of the image that it was made from."
    )
    if same_voxels and unit[1] and not unit[0] and _is_blank(reference):
        return lost.format("reference")
    if _is_blank(prediction) and (
        same_voxels or (unit[0] and off_centre and not find_reorientation(prediction, reference))
    ):
        return lost.format("prediction")
    mirrored = find_reorientation(Geometry(prediction.shape, LPS_TO_RAS @ prediction.affine), reference)
    if mirrored and mirrored.is_identity(reference):
        return "One of them was saved with an LPS affine in place of RAS. Save it again with its image's affine."
    sizes = np.array([prediction.extent_mm, reference.extent_mm])
    if same_voxels and np.ptp(sizes, axis=0).max() > _FIELD_TOLERANCE_VOXELS * min(map(max, steps)):
        return (
            f"The same numbers of voxels cover {format_mm(sizes[0])} mm and {format_mm(sizes[1])} mm, so one has the "
            "wrong spacing, or swapped axes. Save it again with its image's affine and order of axes."
        )
    if max(_share_within(prediction, reference), _share_within(reference, prediction)) < _LEAST_SHARED_FIELD:
        return (
            "By their headers, the two fields of view barely overlap. Check that both are of one scan, and were "
            "saved with its affine."
        )
    return None


def _is_blank(grid: Geometry) -> bool:
    """Whether the affine holds a spacing at most, as nibabel and ITK write it for a bare array."""
    spacing = np.diag([*voxel_sizes(grid.affine), 1])
    return any(np.allclose(grid.affine, each) for each in (spacing, LPS_TO_RAS @ spacing))


def _share_within(source: Geometry, target: Geometry) -> float:
    low, high = _field_in(source, target)
    shared = np.minimum(high, np.subtract(target.mask_shape, 0.5)) - np.maximum(low, -0.5)
    return float(np.prod(np.maximum(shared, 0) / (high - low)))


def _field_in(source: Geometry, target: Geometry) -> tuple[Floats, Floats]:
    """The corners of the box around the source's field of view, as mask indices of the target."""
    corners = itertools.product(*((-0.5, size - 0.5) for size in source.mask_shape))
    mapped = apply_affine(_mapping(source, target), list(corners))
    return mapped.min(axis=0), mapped.max(axis=0)


def enclosing(grid: Geometry, other: Geometry) -> Geometry:
    """`grid`, extended by the voxels whose centres lie in the box around another's field of view."""
    low, high = _field_in(other, grid)
    # A centre on the very border stays out, however the headers were rounded.
    start = np.minimum(np.ceil(low + _ORIGIN_TOLERANCE_VOXELS), 0).astype(int)[::-1]
    stop = np.maximum(np.floor(high - _ORIGIN_TOLERANCE_VOXELS) + 1, grid.mask_shape).astype(int)[::-1]
    affine, shape = grid.affine.copy(), _triple(stop - start)
    affine[:3, 3] = apply_affine(grid.affine, start)
    return Geometry(shape[: len(grid.shape)] if shape[2] == 1 else shape, affine)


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


def resampled_channels(channels: Array, source: Geometry, target: Geometry) -> Array:
    """As `resampled`, for (channel, plane, row, column). Beyond the source's field of view, its edge repeats."""
    from scipy.ndimage import affine_transform

    back = _mapping(target, source)
    moved = np.empty((len(channels), *target.mask_shape), channels.dtype)
    for channel, output in zip(channels, moved, strict=True):
        affine_transform(channel, back[:3, :3], back[:3, 3] + 1e-6, output=output, order=0, mode="nearest")
    return moved


def difference(first: Geometry, second: Geometry, names: tuple[str, str]) -> str:
    """The first thing in which two grids differ, in words."""
    steps = [voxel_sizes(each.affine) for each in (first, second)]
    place = find_reorientation(first, second)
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
