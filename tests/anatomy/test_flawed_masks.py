"""Small flaws of a mask change neither its names nor its largest diameter."""

import nibabel
import numpy as np
import pytest

import aortaseg_metrics as am
from aortaseg_metrics.phantoms import make_phantom
from benchmarks import split_cases as cases

MM = (1.0, 1.0, 1.0)
X, Y, Z = np.ogrid[-30:95, -30:30, -5:205]
TUBE = (np.hypot(X, Y) <= 15) & (Z >= 0) & (Z < 200)


def pinholes(mask, rng):
    return mask & (rng.random(mask.shape, np.float32) > 0.02)


def specks(mask, rng):
    return mask | (rng.random(mask.shape, np.float32) < 1e-4)


def blank_slice(mask, rng):
    return mask & (np.arange(mask.shape[2]) != rng.choice(np.flatnonzero(mask.any(axis=(0, 1)))[5:-5]))


def ball(x, z, radius):
    return np.hypot(np.hypot(X - x, Y), Z - z) <= radius


def summary(mask, affine):
    aorta = am.measure_aorta(mask, affine=affine)
    return {name for name in aorta.branches.branch if not name.startswith("branch_")}, aorta.max_diameter_mm


@pytest.mark.parametrize("flaw", [pinholes, specks, blank_slice])
@pytest.mark.parametrize("source", [1, 2, "anatomy/s0009", "anatomy/s0004", "anatomy/coarctation"])
def test_a_flaw_changes_no_name_and_hardly_the_largest_diameter(request, source, flaw):
    if isinstance(source, int):
        phantom = make_phantom(source, aneurysm=source == 1)
        mask, affine = phantom.mask, phantom.affine
    else:
        case = cases.load_real(request.getfixturevalue("data"), source)
        mask, affine = case.array, case.affine
    names, largest_mm = summary(mask, affine)
    assert len(names) >= 2
    assert summary(flaw(mask, np.random.default_rng(0)), affine) == (names, pytest.approx(largest_mm, abs=1.5))


def test_a_cavity_and_a_blank_slice_leave_a_tube_its_diameter_and_add_no_voxel():
    mask = TUBE & ~ball(0, 50, 4) & (Z != 100)
    assert am.measure_aorta(mask, spacing=MM).profile.diameter_mm.to_numpy() == pytest.approx(30, abs=0.5)
    assert np.array_equal(am.split_branches(mask, spacing=MM), mask)


@pytest.mark.parametrize("gap_mm", [1, 8])
def test_a_sac_between_two_gaps_is_measured(gap_mm):
    mask = (TUBE | ball(0, 100, 28)) & ((abs(Z - 100) < 24) | (abs(Z - 100) >= 24 + gap_mm))
    assert am.measure_aorta(mask, spacing=MM).max_diameter_mm == pytest.approx(56, abs=1)


@pytest.mark.parametrize("length_mm", [30, 60, 90])
def test_a_short_ascending_piece_is_measured(length_mm):
    mask = TUBE | ((np.hypot(X - 65, Y) <= 24) & (Z < 200) & (200 - length_mm <= Z))
    means = am.evaluate_case(
        TUBE, mask, spacing=MM, metrics=["reference_max_diameter_mm", "max_diameter_error_mm"]
    ).means
    assert list(means.values()) == pytest.approx([48, 18], abs=0.7)


@pytest.mark.parametrize("radius_mm", [9, 25])
def test_a_blob_is_no_trunk_and_widens_no_prediction(radius_mm):
    lumen = TUBE & (np.hypot(X - 9, Y) <= 5)
    pred = lumen | ball(20 + radius_mm, 100, radius_mm)
    assert np.array_equal(am.split_branches(pred, spacing=MM), lumen)
    assert am.prediction_max_diameter_mm(pred, TUBE, spacing=MM) == pytest.approx(10, abs=0.7)


def test_evaluate_gives_the_largest_diameter_that_measure_does(data):
    pred, ref = (nibabel.load(data / f"{name}.nii.gz") for name in ("real-errors/unet_weighted", "trees/dissection"))
    masks = [np.asarray(image.dataobj) > 0 for image in (pred, ref)]
    evaluated = am.prediction_max_diameter_mm(*masks, affine=ref.affine)
    assert evaluated == pytest.approx(am.measure_aorta(masks[0], affine=ref.affine).max_diameter_mm, abs=0.01)


@pytest.mark.parametrize("name", ["anatomy/s0009", "pairs/ref/s0328"])
def test_a_cut_above_the_fork_never_raises_the_largest_diameter(data, name):
    case = cases.load_real(data, name)
    fork, (_, largest_mm) = int(case.split().course.voxels[-1, 2]), summary(case.array, case.affine)
    for slices in (4, 10, 13, 16, 22):
        names, cut_mm = summary(case.array[:, :, : fork + slices], case.affine)
        assert cut_mm <= largest_mm
        assert slices < 16 or names == {"left_common_iliac", "right_common_iliac"}


def test_a_wide_continuation_stays_trunk(data):
    image = nibabel.load(data / "more-aortas/pants035.nii.gz")
    labels = am.split_branches(np.asarray(image.dataobj) > 0, affine=image.affine)
    assert np.count_nonzero(labels == 1) > 0.9 * np.count_nonzero(labels)
