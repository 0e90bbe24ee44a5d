"""From the network's logits to the label map that nnU-Net would export.

nnU-Net resamples all channels at once, in float64 on one CPU core, while the GPU would wait. With its default plans
the same interpolation runs here one channel at a time, on the device that holds the logits.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.export_prediction import convert_predicted_logits_to_segmentation_with_correct_shape
from nnunetv2.preprocessing.resampling.default_resampling import determine_do_sep_z_and_axis
from nnunetv2.utilities.label_handling.label_handling import LabelManager
from numpy.typing import NDArray

_DEFAULT_RESAMPLING = {
    "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
    "resampling_fn_probabilities_kwargs": {"is_seg": False, "order": 1, "order_z": 0, "force_separate_z": None},
}


def label_map(
    logits: torch.Tensor, plans: Any, configuration: Any, labels: Any, properties: Mapping[str, Any]
) -> NDArray[Any]:
    """On the image's own grid, in the axis order that nnU-Net's writer takes.

    `plans`, `configuration` and `labels` are nnU-Net's managers, and `properties` is its record of the case.
    """
    resampling = {key: configuration.configuration.get(key) for key in _DEFAULT_RESAMPLING}
    if resampling != _DEFAULT_RESAMPLING or type(labels) is not LabelManager:
        exported = convert_predicted_logits_to_segmentation_with_correct_shape
        return np.asarray(exported(logits.cpu(), plans, configuration, labels, properties))
    shape = tuple(map(int, properties["shape_after_cropping_and_before_resampling"]))
    spacing = [properties["spacing"][axis] for axis in plans.transpose_forward]
    # A 2D configuration keeps the distance between slices.
    network_spacing = [spacing[0], *configuration.spacing][-3:]
    _, coarse_axis = determine_do_sep_z_and_axis(None, network_spacing, spacing)
    try:
        cropped = _labels_of(logits, labels, shape, coarse_axis)
    except torch.cuda.OutOfMemoryError:
        cropped = _labels_of(logits.cpu(), labels, shape, coarse_axis)
    whole = np.zeros(properties["shape_before_cropping"], cropped.dtype)
    whole[tuple(slice(*side) for side in properties["bbox_used_for_cropping"])] = cropped
    return whole.transpose(plans.transpose_backward)


def _labels_of(logits: torch.Tensor, labels: Any, shape: Sequence[int], coarse_axis: int | None) -> NDArray[Any]:
    dtype = torch.uint8 if max(labels.all_labels) < 255 else torch.int16
    found = torch.zeros(shape, dtype=dtype, device=logits.device)
    channels = (_resampled(channel, shape, coarse_axis) for channel in logits)
    if labels.has_regions:
        for label, channel in zip(labels.regions_class_order, channels, strict=True):
            found.masked_fill_(labels.apply_inference_nonlin(channel) > 0.5, label)
    else:
        highest = next(channels)
        for label, channel in enumerate(channels, start=1):
            found.masked_fill_(channel > highest, label)
            highest = torch.maximum(highest, channel)
    return found.cpu().numpy()


def _resampled(channel: torch.Tensor, shape: Sequence[int], coarse_axis: int | None) -> torch.Tensor:
    """Linear, but by nearest neighbour along an axis whose voxels are far longer than wide."""
    size = [channel.shape[axis] if axis == coarse_axis else length for axis, length in enumerate(shape)]
    if size != list(channel.shape):
        resized = torch.nn.functional.interpolate(channel[None, None].float(), size, mode="trilinear")
        channel = resized[0, 0].to(channel.dtype)
    if coarse_axis is None:
        return channel
    # nnU-Net's own arithmetic, in float64, so that a slice halfway between two takes the same one.
    centres = size[coarse_axis] / shape[coarse_axis] * (np.arange(shape[coarse_axis]) + 0.5) - 0.5
    nearest = torch.from_numpy(np.floor(centres + 0.5).astype(np.int64))
    return channel.index_select(int(coarse_axis), nearest.to(channel.device))
