"""What the channels of a prediction and a reference mean. A guess is made only where it cannot be wrong."""

import math
from typing import NamedTuple

from ..config import EvalConfig, Label
from ..engine.masks import Mask
from ..engine.scan import NotALabelError
from ..errors import InputError
from ..scoring.case import Masks, SoftSum, with_plain_labels
from .arrays import Voxels, is_floating
from .discretise import mask_above, masks_of_argmax, masks_of_labels
from .soft import Probabilities


class Reference(NamedTuple):
    """`independent` channels overlap or leave voxels out. They are labels 1, 2, …; one-hot channel c is label c."""

    masks: Masks
    channels: int
    independent: bool


class Prediction(NamedTuple):
    masks: Masks
    diverged: bool = False
    soft: SoftSum | None = None


def read_reference(channels: Voxels) -> Reference:
    """`channels` is (channel, plane, row, column)."""
    try:
        if len(channels) == 1:
            return Reference(_keyed(masks_of_labels(channels[0])), 1, False)
        masks = _binary_channels(channels)
    except NotALabelError as error:
        raise InputError(
            f"the reference holds the value {error.value:.6g}, but labels are whole numbers. Resample labels with "
            "nearest-neighbour interpolation, and check that the prediction comes first and the reference second."
        ) from None
    except InputError as error:
        raise InputError(f"in the reference, {error}") from None
    one_hot = is_partition(masks)
    return Reference(_numbered(masks, 0 if one_hot else 1), len(masks), not one_hot)


def read_prediction(channels: Voxels, reference: Reference, config: EvalConfig) -> Prediction:
    kind = config.prediction
    if len(channels) > 1 and reference.channels not in (1, len(channels)):
        raise InputError(
            f"the prediction has {len(channels)} channels but the reference has {reference.channels}. Give both the "
            "same channels, or give the reference as a label map."
        )
    try:
        if kind == "labels" or not is_floating(channels) or (kind == "auto" and len(channels) == 1):
            return Prediction(_hard(channels, reference, config))
        if len(channels) == 1 or kind.startswith("multilabel") or (kind != "auto" and reference.independent):
            return _thresholded(channels, reference, config)
        return _largest_channel(channels, reference, config)
    except NotALabelError as error:
        if math.isnan(error.value):
            return Prediction({}, diverged=True)
        raise InputError(
            f"the prediction holds the value {error.value:.6g}, which is no label, and logits cannot be told from "
            "probabilities. Declare prediction='logits' or prediction='probabilities' in the config."
        ) from None


def is_partition(masks: list[Mask]) -> bool:
    size = math.prod(masks[0].shape)
    return sum(mask.count for mask in masks) == size == Mask.union(masks, masks[0].shape).count


def _keyed(masks: dict[int, Mask]) -> dict[Label, Mask]:
    return dict(masks.items())


def _numbered(masks: list[Mask], first: int) -> dict[Label, Mask]:
    return {label: mask for label, mask in enumerate(masks, first) if label}


def _binary_channels(channels: Voxels) -> list[Mask]:
    masks = []
    for index, channel in enumerate(channels):
        found = masks_of_labels(channel)
        if list(found) not in ([], [1], [255]):
            raise InputError(
                f"channel {index} of {len(channels)} holds the value {max(found)}, but channels hold 0 and 1. If that "
                "axis is not channels, check that the spacing has one value per spatial axis; a batch is (B, 1, …)."
            )
        masks.append(Mask.union(found.values(), tuple(channel.shape)))
    return masks


def _first_label(reference: Reference) -> int:
    """Of channels that are thresholded one by one: they only have a background where the reference has one."""
    return 0 if reference.channels > 1 and not reference.independent else 1


def _hard(channels: Voxels, reference: Reference, config: EvalConfig) -> Masks:
    if len(channels) == 1:
        return _keyed(masks_of_labels(channels[0]))
    masks = _binary_channels(channels)
    if reference.channels > 1 or config.prediction.startswith("multilabel"):
        return _numbered(masks, _first_label(reference))
    if not is_partition(masks):
        raise InputError(
            f"the prediction's {len(masks)} channels overlap or leave voxels in no channel, so they are not one-hot. "
            "If channel 0 is label 1, declare prediction='multilabel_probabilities'."
        )
    _refuse_labels_beyond(len(masks), reference, config)
    return _numbered(masks, 0)


def _thresholded(channels: Voxels, reference: Reference, config: EvalConfig) -> Prediction:
    logits = config.prediction.endswith("logits")
    first = _first_label(reference) if len(channels) > 1 else 1
    masks = [mask_above(channel, config.threshold, logits=logits) for channel in channels]
    return Prediction(_numbered(masks, first), soft=Probabilities(channels, first, logits, exclusive=False).sum)


def _largest_channel(channels: Voxels, reference: Reference, config: EvalConfig) -> Prediction:
    if reference.independent:
        raise InputError(
            "the reference's channels overlap or leave voxels in no channel, so the largest of the prediction's "
            f"{len(channels)} channels is not its label. Declare prediction='multilabel_logits' or "
            "'multilabel_probabilities', or add the background channel to both."
        )
    if config.threshold != EvalConfig.model_fields["threshold"].default:
        raise InputError(
            f"threshold={config.threshold} has no effect on {len(channels)} channels, of which the largest wins. "
            "Pass the foreground's probability alone, or declare prediction='multilabel_probabilities'."
        )
    _refuse_labels_beyond(len(channels), reference, config)
    found, nothing = masks_of_argmax(channels), Mask.empty(tuple(channels.shape[1:]))
    logits = None if config.prediction == "auto" else config.prediction == "logits"
    masks = _numbered([found.get(label, nothing) for label in range(len(channels))], 0)
    return Prediction(masks, soft=Probabilities(channels, 0, logits, exclusive=True).sum)


def _refuse_labels_beyond(channels: int, reference: Reference, config: EvalConfig) -> None:
    if config.prediction != "auto" or config.prediction_labels:
        return
    for label, mask in with_plain_labels(reference.masks, config).items():
        scored = label != config.ignore_label and (config.structures is None or config.names_label(label))
        if mask and scored and isinstance(label, int) and label >= channels:
            raise InputError(
                f"the reference holds the label {label}, but the prediction's {channels} channels only reach label "
                f"{channels - 1}. Declare prediction='multilabel_logits' if channel 0 is label 1, "
                "prediction_labels='binary' if the model finds the whole tree, or prediction='logits' to count the "
                "label as missed."
            )
