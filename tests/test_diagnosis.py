"""Each finding fires on a phantom made with that error, and on no other."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aortaseg_metrics as am
from aortaseg_metrics import phantoms
from aortaseg_metrics.report.diagnosis import diagnose
from aortaseg_metrics.report.patterns import PATTERNS, Thresholds

SPACING = (1.5, 1.5, 1.5)
ARCH = ("innominate", "left_carotid", "left_subclavian")


@pytest.fixture(scope="module")
def phantom():
    return phantoms.make_phantom(0, spacing=SPACING)


def without(labels, *branches):
    for branch in branches:
        labels = phantoms.remove_branch(labels, branch)
    return labels


def shifted(mm):
    return lambda labels: phantoms.shift_wall(labels, mm, spacing=SPACING)


def lower_part(labels):
    return np.where(np.arange(labels.shape[2]) < 0.6 * labels.shape[2], labels, 0)


def with_lump(labels):
    lumpy, start = labels.copy(), int(0.6 * labels.shape[2])
    lumpy[..., start : start + 22] = shifted(7)(labels[..., start : start + 22])
    return lumpy


def with_leak(labels):
    return labels | phantoms.translate(labels, (0, 18, 0), spacing=SPACING)


def scored(phantom, prediction, name="a", **settings):
    return am.evaluate_case(prediction > 0, phantom.mask, affine=phantom.affine, case_id=name, **settings)


def evidence(results, thresholds=None):
    return {finding.kind: finding.evidence for finding in diagnose(results, thresholds).cases[0]}


ERRORS = {
    "slightly rough": (lambda x: phantoms.roughen_wall(x, 0.3, spacing=SPACING), set()),
    "upper part lost": (lower_part, {"under_segmentation"}),
    "leak": (with_leak, {"over_segmentation", "inflation"}),
    "rough": (lambda x: phantoms.roughen_wall(x, 2, spacing=SPACING), {"rough_or_broken"}),
    "broken": (lambda x: phantoms.break_branch(x, "sma", spacing=SPACING), {"rough_or_broken"}),
    "lump": (with_lump, {"local_outlier"}),
    "a little wide": (shifted(0.8), {"volume_too_large"}),
    "a little narrow": (lambda x: np.where(np.isin(x, phantoms.TRUNK_LABELS), shifted(-1)(x), x), {"volume_too_small"}),
    "wide": (shifted(2), {"inflation"}),
    "no renals": (lambda x: without(x, "left_renal", "right_renal"), {"small_vessels_ignored"}),
    "slices": (phantoms.drop_slices, {"slice_breaks"}),
    "islands": (lambda x: phantoms.add_islands(x, 12, radius_mm=7, spacing=SPACING), {"stray_islands"}),
    "moved": (lambda x: phantoms.translate(x, (8, 0, 0), spacing=SPACING), {"misplaced"}),
}


@pytest.mark.parametrize("error", ERRORS)
def test_each_error_gets_its_finding_alone(phantom, error):
    make, kinds = ERRORS[error]
    assert set(evidence(scored(phantom, make(phantom.labels)))) == kinds


def test_every_pattern_is_tested():
    assert set(PATTERNS) == {"self_comparison", "diverged"}.union(*(kinds for _, kinds in ERRORS.values()))


def test_rows_of_the_whole_catalogue_give_the_same_findings_as_masks(phantom):
    prediction = phantoms.add_islands(phantoms.drop_slices(without(phantom.labels, "sma")), 2, spacing=SPACING)
    from_rows = scored(phantom, prediction, metrics="all")
    from_rows.records[0].masks = None
    assert set(evidence(from_rows)) == {"small_vessels_ignored", "slice_breaks", "stray_islands"}
    assert evidence(from_rows) == evidence(scored(phantom, prediction))


def test_islands_come_with_the_hd95_after_removing_them(phantom):
    results = scored(phantom, ERRORS["islands"][0](phantom.labels))
    assert results.means["hd95"] > 30
    expected = f"12 islands, HD95 {results.means['hd95']:.2f} mm, HD95 without far islands 0.00 mm."
    assert evidence(results)["stray_islands"] == expected


def test_an_outlier_is_located_beside_the_second_raters_error(phantom):
    prediction = with_lump(phantom.labels)
    results = scored(phantom, prediction)
    results.raters = scored(phantom, np.roll(phantom.labels, 1, axis=0))
    text = evidence(results)["local_outlier"]
    point = [float(value) for value in text.split("(")[1].split(")")[0].split(",")]
    voxel = np.rint(np.linalg.solve(phantom.affine, [*point, 1])[:3])
    assert np.abs(np.argwhere((prediction > 0) & ~phantom.mask) - voxel).max(axis=1).min() <= 1
    assert "second rater's HD95 1.50 mm" in text


def test_only_vessels_of_the_arch_are_called_arch_vessels(phantom):
    assert "lacks 3 arch vessels" in evidence(scored(phantom, without(phantom.labels, *ARCH)))["small_vessels_ignored"]
    abdomen = phantoms.make_phantom(0, field_of_view="abdomen", dissection=True)
    text = evidence(scored(abdomen, without(abdomen.labels, "coeliac", "sma")))["small_vessels_ignored"]
    assert "arch" not in text


def test_a_flooded_branch_is_not_said_to_be_lacking(phantom):
    flood = shifted(7)(np.where(phantom.labels == 16, phantom.labels, 0))
    text = evidence(scored(phantom, without(phantom.labels, "sma") | flood))["small_vessels_ignored"]
    assert re.search(r"lacks branch_\d and gets the width of branch_\d wrong: 2 of its 9 branches", text)


def cubes(*shifts, **settings):
    reference = np.zeros((12, 12, 12), np.uint8)
    reference[2:8, 2:8, 2:8] = 1
    predictions = [np.roll(reference, shift, axis=0) if shift is not None else 0 * reference for shift in shifts]
    return am.evaluate_case(predictions, [reference] * len(shifts), spacing=(1, 1, 1), **settings)


def test_a_cohort_is_suspect_only_when_every_case_is_perfect():
    assert [finding.kind for finding in diagnose(cubes(0, 0)).cohort] == ["self_comparison"]
    assert not diagnose(cubes(0, 1)).cohort
    nothing = np.zeros((4, 4, 4), bool)
    assert not diagnose(am.evaluate_case(nothing, nothing, spacing=1)).cohort


def test_the_cohort_counts_cases_and_says_what_it_could_not_check():
    results = cubes(*[1] * 7, None, None)
    diagnosis = diagnose(results)
    (finding,) = diagnosis.cohort
    assert (finding.kind, finding.cases) == ("under_segmentation", ("7", "8"))
    assert finding.evidence == "In 2 of 9 cases. Missed altogether: 2 structures."
    assert diagnosis.unchecked == {"slice_breaks": 3, "stray_islands": 3}


def test_nan_is_divergence():
    logits, reference = np.full((6, 6, 6), np.nan), np.ones((6, 6, 6), bool)
    assert set(evidence(am.evaluate_case(logits, reference, spacing=1, prediction="logits"))) == {"diverged"}


def test_one_thick_slice_is_no_high_hd95():
    fine = cubes(4)
    assert set(evidence(fine)) == {"misplaced"}
    coarse = am.Results([replace(fine.records[0], spacing=[1, 1, 5], masks=None)], fine.config)
    assert not evidence(coarse)


def test_the_manual_lists_the_thresholds_that_are_used():
    manual = (Path(__file__).parents[1] / "docs/report.md").read_text(encoding="utf-8")
    assert [key for key, value in Thresholds() if f"| `{key}` | {value:g} |" not in manual] == []


def test_thresholds_are_adjustable_and_checked():
    assert not evidence(cubes(4), {"high_hd95_mm": 10})
    with pytest.raises(am.InputError, match=r"no threshold 'good_dise'.*good_dice"):
        diagnose(cubes(1), {"good_dise": 0.9})
    with pytest.raises(am.InputError, match="good_dice is 90"):
        diagnose(cubes(1), {"good_dice": 90})


@pytest.mark.parametrize("settings", [{}, {"metrics": "all"}, {"structures": {"tree": "any"}}])
def test_real_cases(data, settings):
    results = am.evaluate_folders(data / "pairs/pred", data / "pairs/ref", **settings)
    found = dict(zip((record.name for record in results.records), diagnose(results).cases, strict=True))
    assert found["s0328"] == []
    assert found["s0327"][0].kind == "small_vessels_ignored"
    assert "The aorta is good (trunk Dice 0.96" in found["s0327"][0].evidence
    assert "lacks 3 arch vessels" in found["s0327"][0].evidence
