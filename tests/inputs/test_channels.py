"""What channels mean is declared. Each error's advice is followed, and must give the right number."""

import json

import numpy as np
import pytest
import torch
from monai import transforms
from monai.metrics import compute_dice

import aortaseg_metrics as am
from aortaseg_metrics import InputError
from aortaseg_metrics.engine.scan import mask_of
from aortaseg_metrics.inputs.soft import Probabilities
from aortaseg_metrics.metrics import DiceMetric
from aortaseg_metrics.scoring.case import SoftRegion

from ..support.cases import cube, logits_of, voxels
from ..support.device import OnDevice, Usage

LABELS = cube() + voxels((8, 8, 8), np.s_[2:6, 2:6, 5])  # 48 voxels of label 1, and 16 of label 2.
REGIONS = np.stack([LABELS > 0, LABELS == 1]).astype(np.float32)
MM = (1, 1, 1)


def by_structure(pred, ref, metric="dice", **settings):
    results = am.evaluate_case(pred, ref, spacing=MM, metrics=[metric], **settings)
    return {name: means[metric] for name, means in results.structure_means.items()}


@pytest.fixture
def regions(tmp_path):
    def write(**more):
        labels = {"background": 0, "aorta": [1, 2], "lumen": 1, **more}
        (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, "regions_class_order": [2, 1]}))
        return tmp_path / "dataset.json"

    return write


@pytest.mark.parametrize("ref", [LABELS, REGIONS, REGIONS > 0], ids=["label map", "channels", "bool"])
@pytest.mark.parametrize(
    ("form", "declared"),
    [
        (lambda hard: hard, "auto"),
        (lambda hard: hard > 0, "auto"),
        (lambda hard: hard * 0.8 + 0.1, "probabilities"),
        (lambda hard: hard * 0.8 + 0.1, "multilabel_probabilities"),
        (lambda hard: torch.from_numpy(hard - 0.5).bfloat16(), "logits"),
    ],
)
def test_channel_i_is_region_i(regions, ref, form, declared):
    settings = {"config": regions(), "prediction": declared}
    assert by_structure(form(REGIONS), ref, **settings) == {"aorta": 1, "lumen": 1}
    assert by_structure(form(REGIONS * [[[[0]]], [[[1]]]]), ref, **settings) == {"aorta": 0, "lumen": 1}
    assert by_structure(form(REGIONS * [[[[1]]], [[[0]]]]), ref, **settings) == {"aorta": 1, "lumen": 0}


@pytest.mark.parametrize("ref", [LABELS, REGIONS], ids=["label map", "channels"])
def test_regions_in_soft_dice_and_against_a_label_map(regions, ref):
    soft = REGIONS * [[[[0.5]]], [[[0.25]]]]
    found = by_structure(soft, ref, "soft_dice", config=regions(), prediction="probabilities")
    assert found == pytest.approx({"aorta": 2 * 0.5 / 1.5, "lumen": 2 * 0.25 / 1.25})
    assert by_structure(cube(), ref, config=regions()) == {"aorta": 1, "lumen": 2 * 48 / (64 + 48)}
    with pytest.raises(InputError, match="prediction='probabilities'"):
        by_structure(soft, ref, config=regions())


def test_regions_with_an_ignore_label(regions):
    ignored = voxels((8, 8, 8), np.s_[0])
    for ref in (LABELS + 3 * ignored, np.concatenate([REGIONS, ignored[None]])):
        for metric in ("dice", "soft_dice"):
            found = by_structure(REGIONS + ignored, ref, metric, config=regions(ignore=3), prediction="probabilities")
            assert found == {"aorta": 1, "lumen": 1}


def test_more_channels_than_regions(regions):
    with pytest.raises(InputError, match=r"3 channel.*aorta, lumen.*channels='labels'"):
        by_structure(logits_of(LABELS, 3), LABELS, config=regions(), prediction="logits")
    assert by_structure(logits_of(LABELS, 3), LABELS, config=regions(), channels="labels") == {"aorta": 1, "lumen": 1}


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("declared", ["auto", "probabilities"])
def test_a_padded_one_hot_reference_does_not_score_its_background(declared, dtype):
    pred, ref = (
        np.pad(np.stack([1 - each, each]), [(0, 0), *[(1, 1)] * 3]).astype(dtype) for each in (cube(1), cube())
    )
    with pytest.raises(InputError, match=r"not one-hot.*argmax"):
        by_structure(pred, ref, prediction=declared)
    assert by_structure(pred.argmax(0), ref.argmax(0)) == {"1": 0.75}


def test_multilabel_against_one_hot_names_both_readings():
    pred, ref = (np.stack([1 - each, each]).astype(np.float32) for each in (cube(1), cube()))
    with pytest.raises(InputError, match=r"channel 0 is label 1, but .* one-hot"):
        by_structure(pred, ref, prediction="multilabel_probabilities")
    assert by_structure(pred[1:], ref[1:], prediction="multilabel_probabilities") == {"1": 0.75}
    named = {"structures": {"wall": 1, "lumen": 2}, "channels": "structures"}
    assert by_structure(pred, ref, **named) == {"wall": 1 - 16 / 448, "lumen": 0.75}


def test_a_threshold_on_a_softmax():
    softmax = np.stack([1 - cube(1) * 0.4, cube(1) * 0.4])
    with pytest.raises(InputError, match="without channel 0"):
        am.dice(softmax, cube(), threshold=0.3)
    assert am.dice(softmax[1:], cube(), threshold=0.3, prediction="multilabel_probabilities") == 0.75


def test_soft_dice_does_not_take_probabilities_for_logits():
    softmax = np.stack([1 - cube() * 0.75, cube() * 0.75])
    padded = [(0, 0), (0, 12), (0, 0), (0, 0)]
    assert am.soft_dice(np.pad(softmax, padded), np.pad(cube(), padded[1:])) == pytest.approx(1.5 / 1.75)
    sigmoids = softmax * [[[[0.5]]], [[[1]]]]
    with pytest.raises(InputError, match="logits or sigmoids"):
        am.soft_dice(sigmoids, cube())
    assert am.soft_dice(sigmoids, cube(), prediction="probabilities") == pytest.approx(1.5 / 1.75)


@pytest.mark.parametrize("exclusive", [True, False])
def test_only_sums_of_probabilities_leave_the_device(exclusive):
    logits, usage = torch.from_numpy(logits_of(LABELS, 3)).bfloat16(), Usage()
    exact = logits.double().softmax(0)[1:].sum(0) if exclusive else logits.double().sigmoid()[1:].amax(0)
    probabilities = Probabilities(OnDevice(logits, usage), range(3), True, exclusive=exclusive)
    sums = probabilities.sums([SoftRegion([1, 2], within) for within in (None, mask_of(cube()), None)])
    assert sums == pytest.approx([part.sum().item() for part in (exact, exact[2:6, 2:6, 2:6], exact)], rel=1e-12)
    assert usage.copied_bytes == 3 * 8


HOLLOW = cube() + voxels((8, 8, 8), np.s_[0, 0, 0]) - voxels((8, 8, 8), np.s_[3:5, 3:5, 3:5])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8, torch.bool])
@pytest.mark.parametrize("one_hot_reference", [False, True])
@pytest.mark.parametrize(
    "clean_up",
    [
        transforms.FillHoles(),
        transforms.KeepLargestConnectedComponent(is_onehot=True),
        transforms.Compose([transforms.FillHoles(), transforms.KeepLargestConnectedComponent(is_onehot=True)]),
    ],
)
def test_one_hot_channels_after_monais_clean_ups_score_as_in_monai(clean_up, one_hot_reference, dtype):
    pred, ref = (transforms.AsDiscrete(to_onehot=2)(each[None]).as_tensor() for each in (HOLLOW, cube()))
    pred = clean_up(pred).as_tensor()
    assert (pred.sum(0) != 1).any()
    expected = compute_dice(pred[None], ref[None], include_background=False).item()
    ref = ref if one_hot_reference else torch.from_numpy(cube())[None]
    for spacing in (None, MM):
        assert DiceMetric(spacing=spacing)([pred.to(dtype)], [ref]) == pytest.approx(expected)
        assert am.soft_dice(pred.to(dtype), ref, spacing=spacing) == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_binary_channels_without_a_background_are_not_shifted_by_one(dtype):
    pred = np.stack([cube(), 0 * cube()]).astype(dtype)
    with pytest.raises(InputError, match="If channel 0 is label 1, declare"):
        by_structure(pred, cube())
    assert by_structure(pred, cube(), prediction="multilabel_probabilities")["1"] == 1
