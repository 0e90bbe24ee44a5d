"""What the score is held to, on phantoms and real masks, labelled and binary."""

import functools
import math

import numpy as np
import pytest
from scipy import ndimage

import aortaseg_metrics as am
from aortaseg_metrics import phantoms
from aortaseg_metrics.report.methods import methods_text

from ..support.cases import cube, real_mask, real_pair

PHANTOMS = {"thin": (4, (1.5, 1.5, 1.5)), "thick": (5, (1.2, 1.2, 3.0))}
REAL = ("pairs/ref/s0327", "trees/dissection", "anatomy/abdominal_aneurysm")
BODIES = [
    *((name, kind) for name in PHANTOMS for kind in ("binary", "labels", "aortaseg24")),
    *((name, kind) for name in REAL[:2] for kind in ("binary", "labels")),
    (REAL[2], "binary"),
]


class Body:
    """A reference, and its vessels as the split finds them."""

    def __init__(self, labels, affine, kind):
        self.ref, self.affine = np.minimum(labels, 1) if kind == "binary" else labels, affine
        self.config = "aortaseg24" if kind == "aortaseg24" else None
        self.parts = am.split_branches(labels, affine=affine)
        self.vessels = range(2, self.parts.max() + 1)
        self.spacing = np.linalg.norm(affine[:3, :3], axis=0)

    def score(self, pred):
        return am.score(pred, self.ref, affine=self.affine, config=self.config)

    def without(self, where):
        return np.where(where, 0, self.ref)

    @functools.cached_property
    def origins(self):
        """A gap of about 5 mm around the trunk."""
        return ndimage.maximum_filter(self.parts == 1, 2 * np.ceil(3.5 / self.spacing).astype(int) + 1)

    @functools.cached_property
    def shifted(self):
        """The lowest score of a shift by one voxel along any axis."""
        return min(self.score(np.roll(self.ref, 1, axis)) for axis in range(3))


@pytest.fixture(scope="module", params=BODIES, ids="-".join)
def body(request):
    name, kind = request.param
    if name in PHANTOMS:
        phantom = phantoms.make_phantom(PHANTOMS[name][0], spacing=PHANTOMS[name][1])
        return Body(phantom.labels, phantom.affine, kind)
    labels, affine = real_mask(request.getfixturevalue("data") / f"{name}.nii.gz")
    box = ndimage.find_objects(np.minimum(labels, 1))[0]
    return Body(np.pad(labels[box], 2), affine, kind)


def test_a_perfect_prediction_scores_one_and_an_empty_one_zero(body):
    assert (body.score(body.ref), body.score(np.zeros_like(body.ref))) == (1, 0)


def test_a_speck_of_each_missed_vessel_gains_next_to_nothing(body):
    pred = body.without(body.parts > 1)
    before = body.score(pred)
    for vessel in body.vessels:
        voxels = np.argwhere(body.parts == vessel)
        at = tuple(voxels[len(voxels) // 2])
        pred[at] = body.ref[at]
    assert 0 <= body.score(pred) - before < 0.01


def test_it_falls_to_zero_with_the_overlap(body):
    noise = np.random.default_rng(0).random(body.ref.shape) < 0.002
    core = ndimage.minimum_filter(body.parts == 1, 2 * np.round(7 / body.spacing).astype(int) + 1)
    for pred in (noise.astype(np.uint8), body.without(~core)):
        assert body.score(pred) <= am.dice(pred > 0, body.ref > 0) < 0.5


def test_a_shift_beats_a_tree_whose_branches_are_all_cut_off(body):
    assert body.shifted > body.score(body.without(body.origins & (body.parts > 1)))


def test_a_shift_beats_a_tree_without_its_thinner_vessels(body):
    """In the phantoms, those four of nine are the visceral arteries."""
    by_size = sorted(body.vessels, key=lambda vessel: np.count_nonzero(body.parts == vessel))
    assert body.shifted > body.score(body.without(np.isin(body.parts, by_size[: len(by_size) // 2])))


def test_losing_any_vessel_costs_more_than_cutting_it_off(body):
    for vessel in body.vessels:
        own = body.parts == vessel
        assert body.score(body.without(own)) < body.score(body.without(own & body.origins)) < 0.95


def test_far_islands_lower_it(body):
    pred = body.ref.copy()
    pred[:2, :2, :2] = 1
    few = body.score(pred)
    pred[:2] = 1
    assert body.score(pred) < few - 0.01 < 0.99


def test_a_flood_of_a_stray_label_lowers_it_and_one_voxel_barely_does():
    phantom = phantoms.make_phantom(4, spacing=(2, 2, 2))
    for ref in (phantom.labels, phantom.mask.astype(np.uint8)):
        speck = ref.copy()
        speck[0, 0, 0] = 30
        assert 0.999 < am.score(speck, ref, affine=phantom.affine) < 1
        assert am.score(np.where(ref, ref, 30), ref, affine=phantom.affine) < 0.1


@pytest.mark.parametrize("binary", [False, True])
def test_five_voxels_do_not_lift_s0327(data, binary):
    pred, ref, affine = real_pair(data, "s0327")
    specks = pred.copy()
    for label in range(2, 7):
        voxels = np.argwhere(ref == label)
        specks[tuple(voxels[len(voxels) // 2])] = label
    before, after = (
        am.score(*((each > 0, ref > 0) if binary else (each, ref)), affine=affine) for each in (pred, specks)
    )
    assert abs(after - before) < 0.01


def test_without_a_vessel_it_is_the_mean_of_the_structures_scores():
    ref = np.concatenate([cube(), 2 * cube()])
    pred = np.concatenate([cube(1), 2 * cube()])
    assert am.score(pred, ref, spacing=1) == pytest.approx((0.75 * (0.5 + 0.5 / 1.02) + 1) / 2)
    assert am.score(pred, ref, spacing=1, dice_weight=1) == am.dice(pred, ref)


def test_the_formula_on_a_tree():
    """Of four equal branches, one is lost and the others are perfect."""
    ref = np.zeros((60, 24, 120), np.uint8)
    ref[4:20, 4:20, 2:118] = 1
    for label in range(2, 6):
        ref[20:50, 10:14, 24 * label - 30 : 24 * label - 26] = label
    share = np.count_nonzero(ref == 5) / np.count_nonzero(ref)
    score = am.score(np.where(ref == 5, 0, ref), ref, spacing=1, branches=list("2345"))
    assert score == pytest.approx((1 + 3 * share) / (1 + 4 * share) * (1 - 3 / 4 * math.sqrt(1 / 4)))


def test_the_methods_text_gives_the_weights_that_are_applied():
    ref = np.zeros((60, 24, 70), np.uint8)
    ref[4:20, 4:20, 2:68], ref[20:50, 10:14, 14:18] = 1, 2
    options = {"spacing": 1, "structures": {"aorta": 1, "side": 2}, "branches": "side", "prediction_labels": "binary"}
    lost = am.evaluate_case(ref == 1, ref, **options)
    assert lost.means["score"] == pytest.approx(lost.means["dice"] * (1 - 0.75))
    assert "times 1 − 0.75 × the root mean square" in methods_text(lost)
