"""Threshold sweeps, on a ball whose best threshold is known."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import typer
from scipy.special import expit

import aortaseg_metrics as am
from aortaseg_metrics.cli import analysis

RADIUS = np.linalg.norm(np.indices((22, 24, 26)) - np.array([10, 11, 14]).reshape(3, 1, 1, 1), axis=0)
REFERENCE = (RADIUS < 6.1).astype(np.uint8)
# A timid model: at the wall its probability is 0.3.
LOGITS = ((6.1 - RADIUS) + np.log(0.3 / 0.7)).astype(np.float32)
PROBABILITIES = expit(LOGITS)
SPACING = (1, 1, 2)
AFFINE = np.diag([*SPACING, 1.0])


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(array, AFFINE).to_filename(path)
    return path


def test_each_row_is_that_of_the_thresholded_map_and_the_best_is_found():
    sweep = am.sweep_thresholds(PROBABILITIES, REFERENCE, spacing=SPACING)
    assert sweep.best_threshold == 0.3
    assert len(sweep.table) == 19
    for row in sweep.table.to_dict("records"):
        mask = row["threshold"] < PROBABILITIES
        both = (mask & (REFERENCE > 0)).sum()
        assert (row["precision"], row["recall"]) == (both / mask.sum(), both / REFERENCE.sum())
        assert row["hd95"] == am.hd95(mask, REFERENCE, spacing=SPACING)
    curve = sweep.figure().axes[0].lines[0]
    assert np.array_equal(curve.get_xydata(), sweep.table[["recall", "precision"]])


def test_logits_and_another_metric():
    options = {"spacing": SPACING, "thresholds": [0.7, 0.1, 0.3]}
    from_logits = am.sweep_thresholds(LOGITS, REFERENCE, prediction="logits", best_by="hd95", **options)
    pd.testing.assert_frame_equal(from_logits.table, am.sweep_thresholds(PROBABILITIES, REFERENCE, **options).table)
    by_precision = am.sweep_thresholds(
        PROBABILITIES, REFERENCE, spacing=1, thresholds=[0.1, 0.4, 0.8], best_by="precision"
    )
    assert by_precision.best_threshold == 0.4  # All from 0.3 up are equal, and it is the nearest to 0.5.
    assert "end of the range" in str(am.sweep_thresholds(PROBABILITIES, REFERENCE, spacing=1, thresholds=[0.5, 0.6]))


@pytest.mark.parametrize(
    ("prediction", "reference", "options", "message"),
    [
        (REFERENCE, REFERENCE, {}, "seem to be labels"),
        (REFERENCE.astype(float), REFERENCE, {}, "seem to be labels"),
        (LOGITS, REFERENCE, {}, "Declare prediction='logits'"),
        (np.stack([1 - PROBABILITIES, PROBABILITIES]), REFERENCE, {}, "foreground's probability alone"),
        (PROBABILITIES, REFERENCE + (RADIUS < 3), {}, "prediction_labels='binary'"),
        (PROBABILITIES, REFERENCE, {"thresholds": [50]}, "threshold is 50"),
        (PROBABILITIES, REFERENCE, {"thresholds": []}, "no thresholds"),
        (PROBABILITIES, REFERENCE, {"best_by": "tp"}, "no best value"),
    ],
)
def test_refusals(prediction, reference, options, message):
    with pytest.raises(am.InputError, match=message):
        am.sweep_thresholds(prediction, reference, spacing=SPACING, **options)


def test_files_give_the_same_as_arrays_however_they_are_stored(tmp_path):
    expected = am.sweep_thresholds(PROBABILITIES, REFERENCE, spacing=SPACING).table
    turned = nib.Nifti1Image(PROBABILITIES, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]])
    turned.to_filename(tmp_path / "turned.nii.gz")
    from_file = am.sweep_thresholds(tmp_path / "turned.nii.gz", save(tmp_path / "ref.nii.gz", REFERENCE))
    pd.testing.assert_frame_equal(from_file.table, expected)
    save(tmp_path / "pred/a/aorta.nii", PROBABILITIES)
    save(tmp_path / "ref/a/aorta.nii", REFERENCE)
    pd.testing.assert_frame_equal(am.sweep_thresholds(tmp_path / "pred", tmp_path / "ref").table, expected)


def test_the_advice_to_resample_can_be_followed(tmp_path):
    pred, ref = save(tmp_path / "p.nii", PROBABILITIES[:20]), save(tmp_path / "r.nii", REFERENCE)
    with pytest.raises(am.InputError, match="pass --resample"):
        am.sweep_thresholds(pred, ref, thresholds=[0.3, 0.5])
    assert am.sweep_thresholds(pred, ref, thresholds=[0.3, 0.5], resample=True).results[0.3].means["dice"] == 1


def test_the_command_saves_and_a_bad_case_costs_only_itself(tmp_path, capsys):
    for name, prediction in {"a": PROBABILITIES, "b": PROBABILITIES[1:]}.items():
        save(tmp_path / f"pred/{name}.nii", prediction)
        save(tmp_path / f"ref/{name}.nii", REFERENCE)
    with pytest.raises(typer.Exit):
        analysis.sweep(tmp_path / "pred", tmp_path / "ref", out=tmp_path / "out", thresholds="0.1, 0.3,0.5")
    printed = capsys.readouterr().out
    assert "Best threshold by score, over 1 case: 0.3" in printed
    assert "Incomplete: case b:" in printed
    saved = pd.read_csv(tmp_path / "out/sweep.csv")
    assert saved["best"].tolist() == [False, True, False]
    assert not saved["complete"].any()
    assert (tmp_path / "out/sweep.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(am.InputError, match="numbers with commas"):
        analysis.sweep(tmp_path / "pred", tmp_path / "ref", thresholds="0.1-0.9")
