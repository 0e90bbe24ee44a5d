"""The detection rule and the per-branch table, for named, component and found branches."""

import math

import numpy as np
import pytest
from aortaseg_callbacks.flat_values import FlatValues
from scipy import ndimage

import aortaseg_metrics as am
from aortaseg_metrics import phantoms
from aortaseg_metrics.anatomy import cache
from aortaseg_metrics.config.catalogue import SEGMENTS
from aortaseg_metrics.scoring import branch_sources as sources

from ..support.cases import real_mask, real_pair

TREES = ("pairs/ref/s0327", "pairs/ref/s0328", "pairs/ref/ct3mm", "trees/dissection", "trees/visceral")
RATES = ["branch_detection_rate", "branch_connected_rate"]


@pytest.fixture(scope="module")
def phantom():
    return phantoms.make_phantom(1)


def score(pred, phantom, ref=None, **settings):
    return am.evaluate_case(pred, phantom.labels if ref is None else ref, affine=phantom.affine, **settings)


def missed(results):
    return results.branches.query("not detected").branch.tolist()


class TestNamedBranches:
    def test_a_lost_renal_costs_little_dice_and_one_branch(self, phantom):
        pred = phantoms.remove_branch(phantom.labels, "left_renal")
        results = score(pred, phantom, config="aortaseg24")
        assert missed(results) == ["left_renal"]
        assert results.means["branch_detection_rate"] == 12 / 13
        assert am.dice(pred > 0, phantom.mask) > 0.99

    def test_swapped_sides_are_found_under_the_other_label(self, phantom):
        swap = np.arange(24)
        swap[[15, 16]] = 16, 15
        table = score(swap[phantom.labels], phantom, config="aortaseg24").branches.set_index("branch")
        assert table.query("not detected").found_as.to_dict() == {
            "right_renal": "left_renal",
            "left_renal": "right_renal",
        }

    def test_the_cohort_table(self, phantom):
        whole, without = phantom.labels, phantoms.remove_branch(phantom.labels, "sma")
        results = score([whole, without, without, whole], phantom, [whole, whole, whole, without], config="aortaseg24")
        row = results.branch_summary().set_index("branch").loc["sma"]
        assert row[["present", "missed", "extra", "precision", "f1"]].tolist() == [3, 2, 1, 0.5, 0.4]
        assert results.means["branch_detection_rate"] == 49 / 51

    def test_a_binary_prediction_must_be_declared(self, phantom):
        pred = phantoms.remove_branch(phantom.labels, "coeliac") > 0
        assert score(pred, phantom, config="aortaseg24").means["branch_detection_rate"] == 0
        assert missed(score(pred, phantom, config="aortaseg24", prediction_labels="binary")) == ["coeliac"]

    def test_losing_a_common_iliac_disconnects_its_forks(self, phantom):
        table = score(phantoms.remove_branch(phantom.labels, 18), phantom, config="aortaseg24").branches
        loose = table.query("detected and not connected").branch.tolist()
        assert loose == ["right_internal_iliac", "right_external_iliac"]


@pytest.fixture
def comb():
    """A trunk along the last axis, and two square vessels of 4 voxels that run 30 mm from it."""
    labels = np.zeros((60, 24, 70), np.uint8)
    labels[4:20, 4:20, 2:68] = 1
    labels[20:50, 10:14, 14:18] = labels[20:50, 10:14, 48:52] = 2
    return labels


def components(pred, ref, **settings):
    config = {"structures": {"aorta": 1, "sides": 2}, "branches": {"components": "sides"}}
    return am.evaluate_case(pred, ref, affine=np.eye(4), config=config, **settings)


def test_the_rule_is_an_iou_of_a_quarter(comb):
    pred = comb.copy()
    pred[28:, :, :30] = pred[27:, :, 30:] = 0
    table = components(pred, comb).branches
    assert table.iou.tolist() == pytest.approx([8 / 30, 7 / 30])
    assert table.detected.tolist() == [True, False]
    assert components(pred, comb, branch_iou=0.2).means["branch_detection_rate"] == 1


def test_the_table_of_a_vessel_with_two_gaps(comb):
    pred = comb.copy()
    pred[28:31, :, :30] = pred[38:41, :, :30] = 0
    broken, whole = (row for _, row in components(pred, comb).branches.iterrows())
    assert (broken.detected, broken.connected, broken.breaks, whole.connected, whole.breaks) == (
        True,
        False,
        2,
        True,
        0,
    )
    assert (broken.dice, whole.hd95, whole.centreline_found) == (pytest.approx(48 / 54), 0, 1)
    assert broken.centreline_found == pytest.approx(0.8, abs=0.05)
    assert (broken.origin_x_mm, broken.origin_y_mm, broken.origin_z_mm) == (20, 11.5, 15.5)
    assert (whole.length_mm, whole.diameter_mm) == (pytest.approx(30, abs=3), pytest.approx(4, abs=1))


def test_a_vessel_followed_further_still_counts(comb):
    short = comb.copy()
    short[26:] = 0
    assert components(comb, short).means["branch_detection_rate"] == 1


def test_a_vessel_lost_beyond_its_origin_is_detected_but_not_complete(phantom):
    pred = phantoms.remove_branch(phantoms.remove_branch(phantom.labels, 20), 21) > 0
    results = score(pred, phantom, phantom.mask, metrics=[*RATES, "branch_complete_rate"])
    assert list(results.means.values()) == [1, 1, 7 / 9]
    assert results.branches.query("not complete").branch.tolist() == results.branches.branch.tolist()[-2:]
    for axis in range(3):
        assert score(np.roll(phantom.mask, 1, axis), phantom, phantom.mask).branches.lost_mm.max() == 0


def test_parts_of_a_reference_that_belong_to_nothing_are_counted(phantom):
    ref = phantom.mask
    ref[0, 0, :3] = ref[-1, 0, -2:] = True
    (record,) = score(phantom.mask, phantom, ref).records
    assert (record.unassigned_parts, record.unassigned_voxels) == (2, 5)


class TestNamedVessels:
    def test_a_binary_cohort_says_which_vessel_was_missed(self, phantom):
        lost = phantoms.remove_branch(phantom.labels, "left_renal") > 0
        results = score([lost, phantom.mask, lost], phantom, [phantom.mask] * 3)
        assert results.branch_summary().query("missed > 0")[["branch", "missed", "present"]].values.tolist() == [
            ["left_renal", 2, 3]
        ]
        logged = FlatValues().of(results)
        assert (logged["branch_detection_rate_left_renal"], logged["branch_detection_rate_sma"]) == (1 / 3, 1)

    def test_the_cache_tells_one_array_under_two_headers_apart(self, phantom):
        assert "sma" in score(phantom.mask, phantom, phantom.mask).vessel_rates
        assert am.evaluate_case(phantom.mask, phantom.mask, spacing=phantom.spacing).vessel_rates == {}

    @pytest.mark.parametrize("config", [None, "aortaseg24"])
    def test_each_segment_has_its_own_error(self, phantom, config):
        ref = phantom.labels if config else phantom.mask
        names = [f"{segment}_{metric}" for metric in ("dice", "hd95", "assd") for segment in SEGMENTS]
        assert list(score(ref, phantom, ref, config=config, metrics=names).means.values()) == [1] * 5 + [0] * 10
        # Zone 9 is the infrarenal aorta.
        thinned = np.where((phantom.labels == 17) & ~ndimage.binary_erosion(phantom.mask, iterations=2), 0, ref)
        means = score(thinned, phantom, ref, config=config, metrics=names).means
        expected = am.dice(thinned * (phantom.labels == 17) > 0, phantom.labels == 17)
        assert means["infrarenal_dice"] == pytest.approx(expected, abs=0.05)
        assert means["infrarenal_hd95"] == pytest.approx(3, abs=0.5)
        assert [means[f"{segment}_dice"] for segment in SEGMENTS[:3]] == [1, 1, 1]

    def test_a_missed_segment_says_that_it_holds_the_penalty(self, phantom):
        pred = phantom.mask
        pred[..., : np.nonzero(phantom.labels == 9)[2].mean().astype(int)] = False
        results = score([pred, phantom.mask], phantom, [phantom.mask] * 2, metrics="infrarenal_hd95")
        row = results.summary().iloc[-1]
        assert (row["mean"] > 100, row.mean_scored, row.missed, row.scored) == (True, 0, 1, 1)


def test_a_flood_detects_nothing_at_any_iou(comb):
    table = components(np.ones_like(comb), comb, branch_iou=0.05).branches
    assert (table.iou > 0.05).all()
    assert not table.detected.any()


def test_trunk_only_and_branches_only(comb):
    pred = comb.copy()
    pred[20:, :, :30] = 0
    means = components(pred, comb, metrics="trunk_dice,trunk_hd95,branches_dice,centreline_detected").means
    assert (means["trunk_dice"], means["trunk_hd95"], means["branches_dice"]) == (1, 0, 2 / 3)
    assert means["centreline_detected"] == pytest.approx(0.75, abs=0.02)


def test_cldice_sees_a_lost_vessel_and_not_a_thicker_wall(phantom):
    thick, lost = ndimage.binary_dilation(phantom.mask), phantoms.remove_branch(phantom.labels, "sma") > 0
    first, second = (score(pred, phantom, phantom.mask, metrics="dice,cldice").means for pred in (thick, lost))
    assert first["dice"] < 0.92 < 0.98 < first["cldice"]
    assert second["cldice"] < 0.98 < second["dice"]


def test_extra_branches_are_counted_apart(phantom):
    ref = phantoms.remove_branch(phantom.labels, "left_renal") > 0
    means = score(phantom.mask, phantom, ref, metrics=[*RATES, "extra_branches"]).means
    assert list(means.values()) == [1, 1, 1]


def test_the_score_can_weigh_the_rate(phantom):
    pred = phantoms.remove_branch(phantom.labels, "left_renal") > 0
    plain, mixed = (score(pred, phantom, phantom.mask, score_branch_weight=weight).means for weight in (0, 0.3))
    assert mixed["score"] == pytest.approx(plain["score"] * (1 - 0.3 / 9))


def test_a_case_without_branches_has_no_rate_and_moves_none(phantom):
    ball = np.zeros_like(phantom.mask)
    ball[10:30, 10:30, 10:30] = True
    assert math.isnan(score(ball, phantom, ball).means["branch_detection_rate"])
    assert score([~ball, phantom.mask], phantom, [ball, phantom.mask]).means["branch_detection_rate"] == 1


def test_a_reference_is_split_once_and_the_cache_is_bounded(phantom, monkeypatch):
    splits, split = [], sources.split_tree
    monkeypatch.setattr(sources, "split_tree", lambda *given, **named: splits.append(1) or split(*given, **named))
    cache.references.clear()
    for shift in range(3):
        score(np.roll(phantom.mask, shift, 0), phantom, phantom.mask.astype(["u1", "i8", "f4"][shift]))
    assert len(splits) == 1
    monkeypatch.setattr(cache, "MAX_BYTES", int(1.05 * cache.references.nbytes))
    for ref in (phantom.mask[::-1], phantom.mask):
        score(ref, phantom, ref)
    assert len(splits) == 3
    assert cache.references.nbytes <= cache.MAX_BYTES


def test_s0327_lacks_its_arch_vessels(data):
    pred, ref, affine = real_pair(data, "s0327")
    assert am.branch_detection_rate(pred > 0, ref > 0, affine=affine) == 2 / 5
    assert am.branch_detection_rate(pred, ref, affine=affine, branches=list("2345678")) == 2 / 7


@pytest.mark.parametrize("name", TREES)
class TestRealTrees:
    @pytest.fixture
    def tree(self, data, name):
        labels, affine = real_mask(data / f"{name}.nii.gz")
        box = tuple(slice(max(0, at.start - 12), at.stop + 12) for at in ndimage.find_objects((labels > 0) * 1)[0])
        self.mask, self.spacing = labels[box] > 0, np.linalg.norm(affine[:3, :3], axis=0)
        self.parts = am.split_branches(self.mask, spacing=self.spacing)
        self.count = int(self.parts.max()) - 1
        assert self.count >= 2

    def table(self, pred):
        return am.evaluate_case(pred, self.mask, spacing=self.spacing).branches

    def test_removing_k_branches_loses_k(self, tree):
        order = np.random.default_rng(0).permutation(self.count)
        for k in range(self.count + 1):
            table = self.table(self.mask & ~np.isin(self.parts, order[:k] + 2))
            assert np.flatnonzero(~table.detected).tolist() == sorted(order[:k])
            assert table.connected.sum() == self.count - k

    def test_a_cut_at_the_origin_leaves_it_detected_but_not_connected(self, tree):
        origin = ndimage.maximum_filter(self.parts == 1, 3)
        for branch in range(self.count):
            table = self.table(self.mask & ~(origin & (self.parts == branch + 2)))
            assert table.detected.all()
            assert np.flatnonzero(~table.connected).tolist() == [branch]

    def test_a_shift_of_one_voxel_loses_no_thick_branch(self, tree):
        cores = ndimage.binary_opening(self.parts > 1, np.ones((3, 3, 3)))
        thick = [cores[self.parts == branch + 2].any() for branch in range(self.count)]
        assert any(thick)
        for axis in range(3):
            for step in (-1, 1):
                assert self.table(np.roll(self.mask, step, axis)).detected[thick].all()

    def test_all_foreground_detects_none(self, tree):
        assert self.table(np.ones_like(self.mask)).detected.tolist() == [False] * self.count
