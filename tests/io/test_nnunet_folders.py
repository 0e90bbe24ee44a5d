"""An nnU-Net model folder, laid out as version 2.8 writes it, and merged results. Nothing here needs nnU-Net."""

import json
import shutil
import statistics

import nibabel as nib
import numpy as np
import pytest

import aortaseg_metrics as am
from aortaseg_metrics import InputError, merge_results
from aortaseg_metrics.cli import main

from ..support.files import AFFINE, blocks, cohort, save, score

LABELS = {"background": 0, "aorta": 1, "renal": 2}
REGIONS = {"background": 0, "all": [1, 2], "renal": 2}
# Each case's shift. The aorta's Dice is 1 - shift / 4.
FOLDS = [{"a_1": 0, "a_2": 1}, {"a_3": 2, "a_4": 1}]
TURNED = nib.Nifti1Image(blocks(), AFFINE).as_reoriented([[1, -1], [2, 1], [0, -1]]).affine


def stored(labels):
    """In an axis order that is not RAS."""
    return np.asarray(nib.Nifti1Image(labels, AFFINE).as_reoriented([[1, -1], [2, 1], [0, -1]]).dataobj)


def model_folder(root, labels=LABELS, reader="SimpleITKIO"):
    model = root / "nnUNet_results" / "Dataset001_A" / "nnUNetTrainer__nnUNetPlans__3d_fullres"
    truth = root / "nnUNet_preprocessed" / "Dataset001_A" / "gt_segmentations"
    for number, shifts in enumerate(FOLDS):
        validation = model / f"fold_{number}" / "validation"
        for name, shift in shifts.items():
            save(truth / f"{name}.nii.gz", stored(blocks()), TURNED)
            save(validation / f"{name}.nii.gz", stored(blocks(shift)), TURNED)
            # The reference's own voxels have at least 0.3.
            aorta = np.maximum(0.8 * (blocks(shift) == 1), 0.3 * (blocks() == 1))
            renal = 0.9 * (blocks() == 2)
            channels = [aorta + renal, renal] if labels is REGIONS else [1 - aorta - renal, aorta, renal]
            arrays = [(each if "Reorient" in reader else stored(each)).T for each in channels]
            np.savez_compressed(validation / f"{name}.npz", probabilities=np.array(arrays, "f4"))
        cases = [{"reference_file": str(truth / f"{name}.nii.gz")} for name in shifts]
        (validation / "summary.json").write_text(json.dumps({"metric_per_case": cases}))
    (model / "dataset.json").write_text(json.dumps({"labels": labels}))
    (model / "plans.json").write_text(json.dumps({"dataset_name": "Dataset001_A", "image_reader_writer": reader}))
    return model, truth


def test_one_command_scores_all_folds(tmp_path):
    model, _ = model_folder(tmp_path)
    assert main(["evaluate", str(model), "--out", str(tmp_path / "out"), "--metrics", "dice", "--no-report"]) == 0
    results = am.load_results(tmp_path / "out")
    assert list(results.cases.query("structure == 'aorta'").dice) == [1, 0.75, 0.5, 0.75]
    assert list(results.cases.fold) == list("00001111")
    spread = json.loads((tmp_path / "out" / "summary.json").read_text())["group_spread"]["fold"]["dice"]
    assert spread == pytest.approx({"mean": 0.875, "std": statistics.stdev([0.9375, 0.8125]), "n": 2})


def test_the_references_are_found_after_a_move_or_asked_for(tmp_path, monkeypatch):
    monkeypatch.delenv("nnUNet_preprocessed", raising=False)
    model, _ = model_folder(tmp_path / "old")
    root = (tmp_path / "old").rename(tmp_path / "new")
    model = root / model.relative_to(tmp_path / "old")
    assert score(model, None).means["dice"] == 0.875
    elsewhere = (root / "nnUNet_preprocessed").rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="Give their folder too"):
        score(model, None)
    assert score(model, elsewhere / "Dataset001_A" / "gt_segmentations").means["dice"] == 0.875
    monkeypatch.setenv("nnUNet_preprocessed", str(elsewhere))
    assert score(model / "fold_1", None).means["dice"] == 0.8125


def test_unfinished_folds_are_named(tmp_path, caplog):
    model, truth = model_folder(tmp_path)
    (truth.parent / "splits_final.json").write_text(json.dumps([{}] * 4))
    shutil.copytree(model / "fold_0", model / "fold_all")
    (model / "fold_2").mkdir()
    for name in ("summary.json", "a_4.nii.gz"):
        (model / "fold_1" / "validation" / name).unlink()
    results = score(model, None)
    assert list(results.run["unfinished_folds"]) == ["fold_1", "fold_2", "fold_3", "fold_all"]
    assert (results.counts["cases"], results.run["missing_predictions"]) == (3, ["a_4"])
    assert "fold_2: left out, since its training has not finished" in caplog.text


def test_a_lost_mask_or_a_case_in_two_folds_is_refused(tmp_path):
    model, _ = model_folder(tmp_path)
    (model / "fold_0" / "validation" / "a_1.nii.gz").unlink()
    with pytest.raises(InputError, match="no prediction for the reference a_1"):
        score(model, None)
    assert score(model, None, missing="miss").groups("fold")["0"].means["dice"] == 0.4375
    shutil.copytree(model / "fold_1", model / "fold_2")
    with pytest.raises(InputError, match="fold_1 and fold_2 both validated a_3"):
        score(model, None)
    assert score(model / "fold_2", None).means["dice"] == 0.8125


def test_settings_and_a_manifest_go_with_the_models_own(tmp_path):
    model, _ = model_folder(tmp_path, REGIONS)
    (tmp_path / "list.csv").write_text("case,centre\na_1,Oslo\na_3,Rome\n")
    results = score(model, None, manifest=tmp_path / "list.csv", convention="medpy")
    assert (results.structures, results.config.convention) == (["all", "renal"], "medpy")
    assert [each.groups for each in results.records] == [
        {"fold": "0", "centre": "Oslo"},
        {"fold": "1", "centre": "Rome"},
    ]
    assert score(model, None, structures={"mine": 1}).means["dice"] == 0.75


@pytest.mark.parametrize("reader", ["SimpleITKIO", "NibabelIOWithReorient"])
@pytest.mark.parametrize("labels", [LABELS, REGIONS])
def test_sweep_reads_the_probabilities_in_their_axis_order(tmp_path, labels, reader):
    model, truth = model_folder(tmp_path, labels, reader)
    swept = am.sweep_thresholds(model, thresholds=[0.2, 0.5, 0.85])
    assert swept.results[0.5].means["dice"] == pytest.approx(score(model, None).means["dice"])
    assert list(swept.table.recall) == pytest.approx([1, *([0.875, 0.5] if labels is LABELS else [10 / 11, 7 / 11])])
    validation = model / "fold_0" / "validation"
    for mask in validation.glob("*.nii.gz"):
        mask.unlink()
    alone = am.sweep_thresholds(validation, truth, thresholds=[0.2, 0.5], missing="skip")
    assert alone.results[0.5].means == swept.results[0.5].groups("fold")["0"].means


def test_probabilities_are_read_by_many_threads(tmp_path, request):
    model, truth = model_folder(tmp_path)
    for mask in model.glob("*/validation/*.nii.gz"):
        mask.unlink()
    paths = model / "fold_0" / "validation", truth
    options = {"prediction": "multilabel_probabilities", "missing": "skip"}
    alone = score(*paths, workers=1, **options)
    request.getfixturevalue("threads_switch_while_parsing")
    together = score(*paths, workers=2, **options)
    assert together.failures == {}
    assert together.cases.equals(alone.cases)


def test_a_softmax_at_one_half_gives_nnunets_own_masks(tmp_path):
    model, _ = model_folder(tmp_path)
    rng = np.random.default_rng(0)
    for path in model.glob("*/validation/*.npz"):
        softmax = np.moveaxis(rng.dirichlet([1, 1, 1], stored(blocks()).T.shape), -1, 0).astype("f4")
        np.savez(path, probabilities=softmax)
        save(path.with_suffix(".nii.gz"), softmax.argmax(0).T.astype("u1"), TURNED)
    swept, masks = am.sweep_thresholds(model, thresholds=[0.3, 0.5]).results[0.5], score(model, None)
    assert swept.cases[["tp", "fp", "fn"]].equals(masks.cases[["tp", "fp", "fn"]])


def test_probabilities_without_nnunets_own_files_are_not_guessed(tmp_path):
    model, truth = model_folder(tmp_path, REGIONS, "NibabelIOWithReorient")
    copied = shutil.copytree(model / "fold_0" / "validation", tmp_path / "copied")
    options = {"thresholds": [0.2, 0.5], "missing": "skip"}
    for needed in ("plans.json", "dataset.json"):
        with pytest.raises(InputError, match=needed):
            am.sweep_thresholds(copied, truth, **options)
        shutil.copy(model / needed, copied)
    assert am.sweep_thresholds(copied, truth, **options).table.recall[0] == 1


def jobs(folder, *names, **settings):
    """Each job scores some of the cases a to d against all the references."""
    _, ref = cohort(folder, "abcd")
    for job in names:
        for name in job:
            save(folder / job / "pred" / f"{name}.nii", blocks("abcd".index(name)))
        score(folder / job / "pred", ref, missing="skip", out=folder / job / "results", **settings)
    return [folder / job / "results" for job in names]


def test_merged_jobs_are_one_run(tmp_path):
    *parts, whole = jobs(tmp_path, "ab", "cd", "abcd")
    merged, whole = merge_results(parts), am.load_results(whole)
    assert merged.summary().equals(whole.summary())
    assert {name: each.means["dice"] for name, each in merged.groups("source").items()} == {
        "ab/results": 0.9375,
        "cd/results": 0.6875,
    }
    assert (merged.run["missing_predictions"], list(merged.run["files"])) == ([], list("abcd"))
    assert all(record.masks for record in merged.records)


def test_the_merge_command(tmp_path):
    parts = list(map(str, jobs(tmp_path, "ab", "cd")))
    assert main(["merge", *parts, "--out", parts[0]]) == 2
    assert main(["merge", *parts, "--out", str(tmp_path / "all")]) == 0
    assert am.load_results(tmp_path / "all").means["dice"] == 0.8125
    assert "cd/results" in (tmp_path / "all" / "report.html").read_text(encoding="utf-8")


def test_a_case_that_a_later_job_scored_is_no_failure(tmp_path):
    first, second = map(am.load_results, jobs(tmp_path, "a", "b"))
    first.failures |= {"b": "truncated", "c": "truncated"}
    merged = merge_results({"first": first, "again": second})
    assert (list(merged.failures), list(merged.groups("source"))) == (["c"], ["again", "first"])
    assert first.group_names == []


@pytest.mark.parametrize(
    ("job", "settings", "message"),
    [
        ("bc", {}, "both hold the case b"),
        ("cd", {"convention": "medpy"}, "convention is 'monai' against 'medpy'"),
        ("cd", {"metrics": "dice"}, "metrics is"),
    ],
)
def test_what_cannot_be_merged(tmp_path, job, settings, message):
    with pytest.raises(InputError, match=message):
        merge_results(*jobs(tmp_path, "ab"), *jobs(tmp_path, job, **settings))


def test_misses_that_count_are_not_merged_with_misses_that_were_left_out(tmp_path):
    first, second = map(am.load_results, jobs(tmp_path, "a", "b"))
    first.run |= {"missing": "miss", "missing_predictions": ["a"]}
    with pytest.raises(InputError, match="a counted as missed, but c, d did not"):
        merge_results(first, second)


def test_results_of_another_method_are_not_merged(tmp_path):
    first, second = map(am.load_results, jobs(tmp_path, "a", "b"))
    second.records[0].methods = {"score": 1, "split": 1}
    with pytest.raises(InputError, match="different versions"):
        merge_results(first, second)
