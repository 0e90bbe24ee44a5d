"""Our label map against nnU-Net's own export."""

import json

import numpy as np
import pytest
import torch
from aortaseg_callbacks.nnunet.mask_export import label_map
from nnunetv2.inference.export_prediction import convert_predicted_logits_to_segmentation_with_correct_shape
from nnunetv2.utilities.label_handling.label_handling import LabelManager
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from scipy.ndimage import gaussian_filter

from .datasets import LABELS

MANAGERS = {
    "labels": LabelManager({"background": 0, "a": 1, "b": 2, "c": 3, "ignore": 4}, None),
    "regions": LabelManager({"background": 0, "all": [1, 2, 3], "inner": [2, 3], "core": 3}, [1, 2, 3]),
}


@pytest.mark.parametrize("labels", MANAGERS)
@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize(
    ("configuration", "network_spacing", "spacing", "shape"),
    [
        ("3d_fullres", (1, 1, 1), (1, 1, 1), (20, 30, 24)),
        ("3d_fullres", (1, 1, 1), (0.7, 1.3, 0.6), (29, 23, 40)),
        # Slice by slice, with slices that lie exactly halfway between two.
        ("3d_fullres", (6, 1, 1), (4, 0.8, 0.8), (30, 37, 30)),
        ("3d_fullres", (1, 1, 1), (1, 0.9, 4), (20, 33, 6)),
        ("2d", (1, 1), (2, 0.8, 0.8), (20, 37, 30)),
        ("2d", (1, 1), (5, 0.8, 0.8), (20, 37, 30)),
    ],
)
def test_it_is_nnunets_export(project, labels, order, configuration, network_spacing, spacing, shape):
    content = json.loads((project / "preprocessed" / LABELS / "nnUNetPlans.json").read_text())
    content["configurations"][configuration]["spacing"] = network_spacing
    content["configurations"][configuration]["resampling_fn_probabilities_kwargs"]["order"] = order
    plans, manager = PlansManager(content), MANAGERS[labels]
    assert plans.transpose_forward != [0, 1, 2]
    properties = {
        "spacing": [spacing[axis] for axis in plans.transpose_backward],
        "shape_after_cropping_and_before_resampling": shape,
        "shape_before_cropping": tuple(length + 5 for length in shape),
        "bbox_used_for_cropping": [[start, start + length] for start, length in enumerate(shape)],
    }
    noise = np.random.default_rng(0).normal(0, 30, (manager.num_segmentation_heads, 20, 30, 24))
    logits = torch.from_numpy(gaussian_filter(noise, (0, 1, 1, 1))).half()
    arguments = logits, plans, plans.get_configuration(configuration), manager, properties
    ours, theirs = label_map(*arguments), convert_predicted_logits_to_segmentation_with_correct_shape(*arguments)
    assert set(np.unique(theirs)) == {0, 1, 2, 3}
    # Interpolating in float32 may break a tie between two half-precision logits the other way.
    assert np.count_nonzero(ours != theirs) <= 1
