"""The functions' arguments: what `label=` picks, how cases are named, and what is no image."""

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import aortaseg_metrics as am
from aortaseg_metrics import InputError

from .support.cases import cube


def pair_of_cubes(first, second, shift=0):
    """With a shift of 1, the first has a Dice of 0.75 and the second stays."""
    return np.concatenate([first * cube(shift), second * cube()])


REF = pair_of_cubes(5, 6)


@pytest.mark.parametrize(("label", "dice"), [("1", 0.75), (5, 0.75), ("2", 1), (6, 1), (["1", 6], 0.875)])
def test_structures_named_by_numbers_keep_their_labels(label, dice):
    config = {"structures": {1: 5, 2: 6}, "prediction_labels": {2: 7}}
    assert am.dice(pair_of_cubes(5, 7, 1), REF, label=label, config=config) == dice


@pytest.mark.parametrize(("label", "dice"), [("1", 0.75), (6, 1), (["1", "2"], 0.875)])
def test_channels_named_by_numbers_are_no_labels(label, dice):
    channels = np.stack([pair_of_cubes(1, 0, 1), pair_of_cubes(0, 1)])
    assert am.dice(channels, REF, label=label, structures={1: 5, 2: 6}, channels="structures", spacing=1) == dice


@pytest.mark.parametrize("unique", [np.unique(REF), np.unique(REF * 1.0), torch.tensor(REF).float().unique()])
def test_a_label_may_come_from_unique(unique):
    pred = pair_of_cubes(5, 6, 1)
    assert [am.dice(pred, REF, label=label) for label in (*unique[1:], unique[1:])] == [0.75, 1, 0.875]


@pytest.mark.parametrize("label", [0, 1.5, True, [], 9])
def test_what_is_no_label_is_refused(label):
    with pytest.raises(InputError, match="no label that is scored"):
        am.dice(REF, REF, label=label, ignore_label=9)


@pytest.mark.parametrize(
    ("pred", "settings"),
    [
        (pair_of_cubes(1, 2), {"prediction_labels": {"both": [1, 2]}}),
        (pair_of_cubes(1, 1), {"channels": "structures", "prediction": "probabilities"}),
    ],
)
def test_a_label_that_the_prediction_only_has_within_a_structure_is_refused(pred, settings):
    assert am.dice(pred * 1.0, REF, label="both", structures={"both": [5, 6]}, **settings) == 1
    with pytest.raises(InputError, match=r"none is that label alone\. Choose from both"):
        am.dice(pred * 1.0, REF, label=5, structures={"both": [5, 6]}, **settings)


def test_a_label_within_a_region_is_scored_in_label_maps():
    assert am.dice(pair_of_cubes(5, 6, 1), REF, label=5, structures={"both": [5, 6]}, channels="structures") == 0.75


def test_a_region_has_its_own_tolerance():
    config = {"structures": {"first": 5, "both": [5, 6]}, "nsd_tolerance_mm": {"first": 0, "both": 1}}
    pred = pair_of_cubes(5, 6, 1)
    assert am.nsd(pred, REF, label="both", config=config, spacing=1) == 1
    with pytest.raises(InputError, match="differ in nsd_tolerance_mm"):
        am.nsd(pred, REF, label=["first", "both"], config=config, spacing=1)


def test_monais_default_percentile_is_the_largest_distance():
    assert am.hd(cube(1), cube(), spacing=2, percentile=None) == 2


def test_an_itk_image_is_not_read_with_its_axes_reversed():
    pred, ref = (sitk.GetImageFromArray(each.astype("u1")) for each in (cube(1), cube()))
    ref.SetSpacing((2.5, 0.7, 0.7))
    for pair in ((pred, ref), ([pred], [ref])):
        with pytest.raises(InputError, match=r"ITK image.*GetSpacing\(\)\[::-1\]"):
            am.hd95(*pair, spacing=ref.GetSpacing())
    assert am.hd95(*map(sitk.GetArrayFromImage, (pred, ref)), spacing=ref.GetSpacing()[::-1]) == 2.5


def test_a_number_is_no_image_and_an_array_is_no_path():
    with pytest.raises(InputError, match="the reference is the single number 1"):
        am.dice([cube()], 1)
    with pytest.raises(InputError, match="score arrays with evaluate_case"):
        am.evaluate_folders(cube(), cube())


def test_cases_of_one_name_stay_apart():
    results = am.evaluate_case([cube(1), cube()], [cube(), cube()], case_id=["s1", "s1"], metrics="dice")
    assert results.case_values("dice") == {"s1": 0.75, "s1#2": 1}


@pytest.mark.parametrize("affine", ["RAS", {"affine": np.eye(4)}, [[1, 0], [0, 1, 0]], [[[1], [1, 2]]]])
def test_an_affine_that_is_no_matrix_is_named(affine):
    with pytest.raises(InputError, match="no matrix"):
        am.hd95(cube(), cube(), affine=affine)
