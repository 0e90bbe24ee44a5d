"""Which axes of two arrays are cases, channels and space."""

from collections.abc import Sequence
from itertools import pairwise

from ..config import EvalConfig
from ..errors import InputError, format_shape
from .arrays import Voxels, is_floating, to_numpy, transposed

FIRST_LEVEL = "Of deep supervision's levels, pass only the first, at full resolution"
_CHECKED_SLICES = 3
# With no spacing, a binary axis this short may be channels: in a batch, where they are usual, and in a bare array.
_MOST_CHANNELS = 32
_MOST_CHANNELS_OF_A_BARE_ARRAY = 3


def spatial_ndim(prediction: Voxels, reference: Voxels, config: EvalConfig, *, batched: bool, in_batch: bool) -> int:
    """For arrays with neither a spacing nor an affine. What the shapes and the values leave open is an error.

    Args:
        batched: the first axis is cases.
        in_batch: the arrays are a batch or one of its cases, and so usually have a channel axis.
    """
    most, fewest = max(prediction.ndim, reference.ndim), min(prediction.ndim, reference.ndim)
    case_axes = int(batched)
    if most != fewest:
        # A 2D reference with its one channel, against a network's stacked levels, which `as_batches` then refuses.
        flat_ndims = (3, 4) if in_batch and not batched else (4,)
        if reference.ndim in flat_ndims and prediction.ndim == reference.ndim + 1 and reference.shape[-3] == 1:
            return 2
        return max(2, min(3, most - 1 - case_axes))  # The one with more axes has channels.
    if most < 3 + case_axes:
        return 2
    if most > 4 or tuple(prediction.shape[:-3]) != tuple(reference.shape[:-3]):
        return 3
    # What is left to decide is the third axis from the end.
    predicted, true = (prediction[0], reference[0]) if most == 4 else (prediction, reference)
    size, plane = len(true), min(true.shape[1:])
    if len(predicted) != size:
        return 2 if min(len(predicted), size) == 1 and _may_be_channels(max(predicted, true, key=len)) else 3
    if size == 1:
        return 2 if batched or (most == 4 and len(reference) > 1 and not _is_one_hot(reference)) else 3
    thin = size <= _MOST_CHANNELS and size < plane
    if _is_one_hot(true):
        # A volume with one full slice is one-hot too, so that needs a background channel or two channels in use.
        if true[0].max() > 0 or int(to_numpy(true).any(axis=(1, 2)).sum()) > 1:
            return 2
    elif config.prediction.startswith("multilabel") and most == 3 + case_axes:
        if thin:
            return 2
    elif true.shape[-1] > 1 and _is_one_hot(transposed(true, (2, 0, 1))):
        raise InputError(
            f"the {format_shape(reference.shape)} reference is one-hot along its last axis. Move the channels in "
            "front of the spatial axes, or pass spacing= with three values if that axis is space."
        )
    else:
        doubtful = thin and (in_batch or (size <= _MOST_CHANNELS_OF_A_BARE_ARRAY and 2 * size < plane))
        if not doubtful or to_numpy(reference).max() not in (0, 1, 255):
            return 3
    raise InputError(
        f"the reference is {format_shape(reference.shape)}, and its axis of {size} may be the slices of a volume or "
        "the channels of a 2D image. Pass spacing= with three values for a volume, or two for channels."
    )


def as_batches(
    prediction: Voxels, reference: Voxels, ndim: int, config: EvalConfig, *, batched: bool, channels_first: bool
) -> tuple[Voxels, Voxels]:
    """Views as (case, channel, *space). The two may differ in their spatial shapes.

    Args:
        ndim: the number of spatial axes.
        batched: whether one axis before the spatial ones means cases, as in the metric classes, or channels.
        channels_first: the reference's metadata says that its last axes are space.
    """
    leading = prediction.ndim - ndim, reference.ndim - ndim

    def refusal(fix: str) -> InputError:
        shapes = f"the prediction is {format_shape(prediction.shape)} and the reference {format_shape(reference.shape)}"
        return InputError(f"{shapes}, with {ndim} spatial axes. {fix}")

    if prediction.ndim < 2 or reference.ndim < 2 or 0 in prediction.shape or 0 in reference.shape:
        raise refusal("Pass images of 2 or 3 axes, none of them empty.")
    if leading == (0, 0):
        return prediction[None, None], reference[None, None]
    if leading[0] == 3 and leading[1] in (1, 2):
        raise refusal(f"{FIRST_LEVEL}: output[:, 0], if they are stacked. Or give one spacing per spatial axis.")
    if min(leading) < 0 or max(leading) > 2:
        raise refusal("Only cases and channels may come before those. Give the spacing one value per spatial axis.")
    ends_in_one = leading[1] and reference.shape[-1] == 1 < reference.shape[-ndim - 1]
    if ends_in_one and not channels_first and not _is_one_hot(reference[0] if leading[1] == 2 else reference):
        raise refusal(
            f"The last axis may be a channel, or a single slice with {reference.shape[-ndim - 1]} cases or channels "
            "in front. Drop it with [..., 0], and give one spacing for each spatial axis that is left."
        )
    if max(leading) < 2:
        several = batched and min(leading) == 1 and len(reference) > 1 and not _is_one_hot(reference)
        if several and config.prediction.startswith("multilabel"):
            raise refusal("The first axis may be cases or channels. Pass (B, C, …), adding the other axis with None.")
        if min(leading) == 1 and len(reference) == 1 < len(prediction) and not _may_be_channels(prediction):
            several = True
        if not several:
            prediction, reference = prediction[None], reference[None]
    predictions, references = (_with_leading_axes(each, ndim) for each in (prediction, reference))
    if len(predictions) != len(references):
        raise refusal("Give as many predictions as references.")
    return predictions, references


def refuse_levels(items: Sequence[Voxels], names: int) -> None:
    """Refuse a list whose items are batches, or that halve in size and have no names of their own.

    Args:
        items: each as (case, channel, *space).
        names: the number of different ids or files.
    """
    shapes = [tuple(each.shape[2:]) for each in items]
    if len(shapes) > 1 and (len(items[0]) > 1 or (names < len(shapes) and all(map(_halves, pairwise(shapes))))):
        raise InputError(
            f"the lists hold {' and '.join(format_shape(each.shape) for each in items[:2])}, like the levels of "
            f"a network. {FIRST_LEVEL}: outputs[0] and targets[0]. If they are cases, give one per item, each with "
            "its own case id."
        )


def _halves(shapes: tuple[tuple[int, ...], tuple[int, ...]]) -> bool:
    changed = [(first, second) for first, second in zip(*shapes, strict=False) if first != second]
    return len(changed) >= 2 and all(second in (first // 2, (first + 1) // 2) for first, second in changed)


def _with_leading_axes(array: Voxels, ndim: int) -> Voxels:
    array = array[None] if array.ndim == ndim else array
    return array[:, None] if array.ndim == ndim + 1 else array


def _may_be_channels(array: Voxels) -> bool:
    """Floats may be. Binary channels are mostly apart, even after a clean-up, where slices mostly overlap."""
    if is_floating(array):
        return True
    sample = _some_slices(array)
    channels_set = (sample != 0).sum(axis=0)
    return bool(sample.max() == 1 and (channels_set == 1).sum() > (channels_set > 1).sum())


def _some_slices(array: Voxels) -> Voxels:
    return to_numpy(array[:, :: max(1, array.shape[1] // _CHECKED_SLICES)] if array.ndim > 3 else array)


def _is_one_hot(array: Voxels) -> bool:
    """Along the first axis. One voxel refutes most arrays, and a few slices decide the rest."""
    if to_numpy(array[(slice(None), *[0] * (array.ndim - 1))]).sum() != 1:
        return False
    sample = _some_slices(array)
    return bool(((sample != 0).sum(axis=0) == 1).all() and sample.max() == 1)
