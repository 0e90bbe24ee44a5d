"""Which axes of two arrays are cases, channels and space."""

from ..config import EvalConfig
from ..errors import InputError, format_shape
from .arrays import Voxels, is_floating, to_numpy

_CHECKED_SLICES = 3


def as_batches(
    prediction: Voxels, reference: Voxels, ndim: int | None, config: EvalConfig, *, batched: bool
) -> tuple[Voxels, Voxels]:
    """Views as (case, channel, *space).

    Args:
        ndim: the number of spatial axes, where the spacing or the affine tells it.
        batched: whether one axis before the spatial ones means cases, as in the metric classes, or channels.
    """
    shapes = f"the prediction is {format_shape(prediction.shape)} but the reference is {format_shape(reference.shape)}"
    if min(prediction.ndim, reference.ndim) < 2 or 0 in (*prediction.shape, *reference.shape):
        raise InputError(f"{shapes.replace(' but ', ' and ')}. Pass images of 2 or 3 axes, none of them empty.")
    ndim = ndim or _guess_ndim(prediction, reference, config, batched)
    leading = prediction.ndim - ndim, reference.ndim - ndim
    if min(leading) < 0 or max(leading) > 2:
        raise InputError(
            f"{shapes.replace(' but ', ' and ')}, with {ndim} spatial axes. Before those, only cases and channels may "
            "come. Check that the spacing has one value per spatial axis."
        )
    if tuple(prediction.shape[-ndim:]) != tuple(reference.shape[-ndim:]):
        raise InputError(f"{shapes}. Put the prediction on the reference's grid, with any channels before the space.")
    if max(leading) < 2:
        several = batched and min(leading) == 1 and len(reference) > 1 and not _is_one_hot(reference)
        if min(leading) == 1 and len(reference) == 1 < len(prediction) and not _may_be_channels(prediction):
            several = True
        if not several:
            prediction, reference = prediction[None], reference[None]
    prediction, reference = (_with_leading_axes(each, ndim) for each in (prediction, reference))
    if len(prediction) != len(reference):
        raise InputError(f"{shapes}. Give as many predictions as references, on the same grids.")
    return prediction, reference


def _with_leading_axes(array: Voxels, ndim: int) -> Voxels:
    array = array[None] if array.ndim == ndim else array
    return array[:, None] if array.ndim == ndim + 1 else array


def _guess_ndim(prediction: Voxels, reference: Voxels, config: EvalConfig, batched: bool) -> int:
    """Without a spacing, an axis is space unless the shapes or the values show that it is channels."""
    most, fewest = max(prediction.ndim, reference.ndim), min(prediction.ndim, reference.ndim)
    if most != fewest:
        return max(2, min(3, most - 1 - batched))
    if most != 3 + batched:
        return max(2, min(3, most - batched))
    predicted, true = (prediction[0], reference[0]) if batched else (prediction, reference)
    if len(true) == 1 < len(predicted):
        return 2 if _may_be_channels(predicted) else 3
    if len(true) == 1:
        return 2 if batched else 3
    if config.prediction.startswith("multilabel"):
        return 2
    if not _is_one_hot(true):
        return 3
    if (true.sum(axis=(1, 2)) > 0).sum() == 1 and not true[0].any():
        raise InputError(
            f"an axis of the {format_shape(reference.shape)} reference may be slices or one-hot channels. Pass "
            "spacing= with one value per spatial axis."
        )
    return 2


def _may_be_channels(array: Voxels) -> bool:
    return is_floating(array) or _is_one_hot(array)


def _is_one_hot(array: Voxels) -> bool:
    """Along the first axis. One voxel refutes most arrays, and a few slices decide the rest."""
    if to_numpy(array[(slice(None), *[0] * (array.ndim - 1))]).sum() != 1:
        return False
    sample = to_numpy(array[:, :: max(1, array.shape[1] // _CHECKED_SLICES)] if array.ndim > 3 else array)
    return bool(((sample != 0).sum(axis=0) == 1).all() and sample.max() == 1)
