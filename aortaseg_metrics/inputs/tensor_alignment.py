"""How a predicted tensor lies on its reference, where both carry an affine. Files are held to the same rule."""

import numpy as np

from ..engine.grid import Floats
from ..errors import InputError, format_shape
from .alignment import Geometry, Reorientation, difference, find_reorientation, required_reorientation
from .arrays import Sizes, as_affine
from .metadata import Metadata

IF_ALIGNED = (
    "If its voxels already match the reference's, and it only inherited that affine, pass prediction.as_tensor()."
)
_INVERT = "Bring it back with ResampleToLabeld or Invertd, or apply the image's transforms to the label too."
_PARALLEL_COSINE = 0.999


def reorientation_between(predicted: Metadata, shape: Sizes, true: Metadata, true_shape: Sizes) -> Reorientation | None:
    """None where the voxels correspond as they are, or no affine says otherwise. Any other grid is an error."""
    if predicted.affine is None or true.affine is None:
        return None
    if (predicted.sliced or true.sliced) and not predicted.sliced == true.sliced == "known":
        return None
    if np.array_equal(predicted.affine, true.affine) and _reaches(predicted, true_shape):
        return None
    affines = [predicted.affine, true.affine]
    if len(shape) == 2 and any(np.array_equal(each[2], (0, 0, 1, 0)) for each in affines):
        # Some of MONAI's transforms cut a 2D image's affine down to the first two axes of the world.
        affines = [as_affine(each[np.ix_((0, 1, 3), (0, 1, 3))]) for each in affines]
    own, target = Geometry(shape, affines[0]), Geometry(true_shape, affines[1])
    if not all(np.isfinite(each.affine).all() and np.linalg.det(each.affine) for each in (own, target)):
        return None
    stale = predicted.staleness(shape) or true.staleness(true_shape)
    if predicted.made_up or true.made_up:
        # A default affine holds no position, but two of them still show a flip that only one tensor went through.
        untouched = predicted.made_up and np.allclose(own.affine, np.eye(4))
        place = None if stale or untouched else find_reorientation(own, target)
        if not (place and place.fills(target)):
            return None
    elif stale:
        if _was_only_resized_or_trimmed(predicted, own, target) or (
            true.staleness(true_shape) and _parallel(own, target)
        ):
            return None
        raise InputError(
            f"the prediction is {format_shape(shape)}, and its affine is not the reference's. The two cannot be "
            f"aligned, since one was changed by interpolate, permute or slicing: {stale}. {_INVERT} {IF_ALIGNED}"
        )
    elif any(each.history and each.history.aligns_corners for each in (predicted, true)) and _nearly_one(own, target):
        return None
    else:
        try:
            place = required_reorientation(own, target)
        except InputError as error:
            # After transforms, they are the likely cause, and not the files' headers.
            transformed = any(each.history and each.history.steps for each in (predicted, true))
            found = difference(own, target, ("the prediction", "the reference"))
            cause = f"{found}. {_INVERT}" if transformed else error
            # If the reference's header was lost, dropping the prediction's affine would leave a spacing of 1 mm.
            lost = np.allclose(_steps(target), 1) and not np.allclose(_steps(own), 1) and shape == true_shape
            fix = f"{IF_ALIGNED} Give the true spacing= with it." if lost else IF_ALIGNED
            raise InputError(f"{cause} {fix}") from None
    order = place.array_order(len(shape))
    changes = place.array_flips(len(shape)) or order != sorted(order)
    return place if changes and sorted(order) == [*range(len(shape))] else None


def _reaches(predicted: Metadata, sizes: Sizes | Floats) -> bool:
    """False where the prediction's record shows a smaller grid, as after a crop."""
    last = predicted.history and predicted.history.last_shape
    return not last or all(own >= size for own, size in zip(last, sizes, strict=False))


def _axes(grid: Geometry) -> Floats:
    return grid.affine[:3, : len(grid.shape)]


def _steps(grid: Geometry) -> Floats:
    return np.asarray(np.linalg.norm(_axes(grid), axis=0))


def _parallel(first: Geometry, second: Geometry) -> bool:
    cosines = (_axes(first) * _axes(second)).sum(axis=0) / _steps(first) / _steps(second)
    return bool((cosines > _PARALLEL_COSINE).all())


def _origin_in(target: Geometry, other: Geometry) -> Floats:
    """How far the other's first voxel lies from the target's, in mm along the target's axes."""
    return np.asarray((other.affine - target.affine)[:3, 3] @ _axes(target) / _steps(target))


def _nearly_one(own: Geometry, target: Geometry) -> bool:
    """As an image and its label are, when they were resized together and only the image with `align_corners`."""
    if own.shape != target.shape or not _parallel(own, target):
        return False
    middle, sizes = (np.array(own.shape) - 1) / 2, np.array(own.shape) * _steps(target)
    off_centre = _origin_in(target, own) + middle * (_steps(own) - _steps(target))
    return bool((np.abs(off_centre) < _steps(target)).all() and np.allclose(own.shape * _steps(own), sizes, rtol=0.2))


def _was_only_resized_or_trimmed(predicted: Metadata, own: Geometry, target: Geometry) -> bool:
    """Whether the grid that a stale affine was for is the reference's field of view, or that with padding."""
    if not _parallel(own, target):
        return False
    origin, steps, true_steps = _origin_in(target, own), _steps(own), _steps(target)
    if np.allclose(steps, true_steps, rtol=1e-3):
        return bool((origin < steps / 2).all()) and _reaches(predicted, np.rint(target.shape - origin / steps))
    covering = tuple(np.rint(target.shape * true_steps / steps).astype(int).tolist())
    return bool((np.abs(origin) <= np.maximum(steps, true_steps)).all()) and not predicted.staleness(covering)
