"""A run over folders: the same numbers as arrays give, and nothing lost when something goes wrong."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from aortaseg_metrics import InputError, evaluate_case, evaluate_folders, load_results
from aortaseg_metrics.io import folders, progress
from aortaseg_metrics.phantoms import make_phantom, remove_branch, roughen_wall

from ..support.files import AFFINE, blocks, cohort, dice_of, save, score


@pytest.fixture
def scored(monkeypatch):
    """The names of the cases that were really scored."""
    names, score_case = [], folders.score_case

    def counting(case, *arguments, **options):
        names.append(case.name)
        return score_case(case, *arguments, **options)

    monkeypatch.setattr(folders, "score_case", counting)
    return names


@pytest.mark.parametrize("config", [None, "aortaseg24"])
def test_files_give_the_numbers_of_arrays(tmp_path, config):
    phantom = make_phantom(2, spacing=(2.0, 2.5, 3.0), size=0.6, field_of_view="abdomen")
    predicted = roughen_wall(remove_branch(phantom.labels, "left_renal"), spacing=phantom.spacing)
    pred, ref = (
        save(tmp_path / "p.mha", predicted, phantom.affine),
        save(tmp_path / "r.mha", phantom.labels, phantom.affine),
    )
    settings = {"config": config, "metrics": "all", "averages": ["slicewise"]}
    files = evaluate_folders(pred, ref, **settings)
    arrays = evaluate_case(predicted, phantom.labels, affine=phantom.affine, case_id="r", **settings)
    assert 0 < files.means["branch_detection_rate"] < 1
    pd.testing.assert_frame_equal(files.cases, arrays.cases, rtol=1e-9)
    pd.testing.assert_frame_equal(files.branches, arrays.branches, rtol=1e-9)


def test_the_worst_point_is_in_world_coordinates(tmp_path):
    predicted = blocks()
    predicted[11, 0, 8] = 1
    row = score(save(tmp_path / "p.mha", predicted), save(tmp_path / "r.nii", blocks())).cases.iloc[0]
    assert [row.worst_x_mm, row.worst_y_mm, row.worst_z_mm] == pytest.approx(
        nib.affines.apply_affine(AFFINE, (11, 0, 8))
    )
    assert [row.spacing_0_mm, row.spacing_1_mm, row.spacing_2_mm] == pytest.approx([0.7, 0.9, 2.5])


def test_an_nnunet_dataset_gives_regions_and_ignores_voxels(tmp_path):
    true = blocks()
    true[:, :, 6:] = 3
    labels = {"background": 0, "whole": [1, 2], "renal": 2, "ignore": 3}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    results = score(
        save(tmp_path / "p.nii", blocks(1)), save(tmp_path / "r.nii", true), config=tmp_path / "dataset.json"
    )
    assert dice_of(results) == {"whole": 2 * 72 / (72 + 88), "renal": 1.0}


def test_bad_cases_cost_only_their_own_rows(tmp_path, monkeypatch):
    pred, ref = cohort(tmp_path, "abcdef")
    save(pred / "b.nii.gz", blocks()[1:])
    (ref / "c.nii.gz").write_bytes((ref / "c.nii.gz").read_bytes()[:-30])
    (ref / "d.nii.gz").unlink()
    (ref / "d.nii.gz").symlink_to(tmp_path / "gone")
    score_case = folders.score_case
    monkeypatch.setattr(
        folders, "score_case", lambda case, *a, **k: 1 / 0 if case.name == "e" else score_case(case, *a, **k)
    )
    results = score(pred, ref, out=tmp_path / "out")
    assert [record.name for record in results.records] == ["a", "f"]
    assert [message[:6] for message in results.failures.values()] == [f"case {name}" for name in "bcde"]
    assert load_results(tmp_path / "out").failures == results.failures
    assert not results.summary().complete.any()


def test_only_what_changed_is_scored_again(tmp_path, scored):
    pred, ref = cohort(tmp_path)

    def rescored(**options):
        scored.clear()
        results = score(pred, ref, out=tmp_path / "out", **options)
        names = sorted(scored)
        pd.testing.assert_frame_equal(results.cases, score(pred, ref, **options).cases, check_exact=True)
        return names

    assert rescored() == ["a", "b", "c"]
    assert rescored() == []
    save(ref / "b.nii.gz", blocks(2))
    assert rescored() == ["b"]
    next((tmp_path / "out" / ".progress").glob("*.npz")).write_text('{"key": ')
    assert len(rescored()) == 1
    assert rescored(convention="medpy") == ["a", "b", "c"]


def test_a_changed_data_file_of_the_same_size_and_date_is_noticed(tmp_path):
    pred, ref = save(tmp_path / "p.mhd", blocks(1), compress=False), save(tmp_path / "r.nii", blocks())
    assert score(pred, ref, out=tmp_path / "out").means["dice"] == 0.875
    before = (raw := tmp_path / "p.raw").stat()
    raw.write_bytes(blocks().tobytes("F"))
    os.utime(raw, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert score(pred, ref, out=tmp_path / "out").means["dice"] == 1


def test_a_continued_run_has_the_same_pictures_without_reading_again(tmp_path, monkeypatch):
    pred, ref = cohort(tmp_path, "abcd")
    save(pred / "a.nii.gz", blocks())
    monkeypatch.setattr(folders, "PICTURED_CASES", 2)
    read, names = folders.OpenCase.read, []
    monkeypatch.setattr(folders.OpenCase, "read", lambda case: (names.append(case.files.name), read(case))[1])

    def pictured():
        names.clear()
        score(pred, ref, out=tmp_path / "out", workers=1)
        return {
            each.name: each.masks.prediction[1].digest()
            for each in load_results(tmp_path / "out").records
            if each.masks
        }

    first = pictured()
    assert (list(first), names) == (["b", "c"], list("abcd"))
    assert (pictured(), names) == (first, [])
    save(pred / "b.nii.gz", blocks())
    assert (list(pictured()), names) == (["c", "d"], ["b", "d"])


@pytest.mark.parametrize("method", ["split", "score"])
def test_progress_of_another_method_is_not_taken(tmp_path, scored, monkeypatch, method):
    pred, ref = cohort(tmp_path, "a")
    score(pred, ref, out=tmp_path / "out")
    monkeypatch.setitem(progress.METHODS, method, 0)
    score(pred, ref, out=tmp_path / "out")
    assert scored == ["a", "a"]


def test_any_case_can_be_read_again(tmp_path):
    results = score(*cohort(tmp_path))
    digest = results.records[1].masks.prediction[1].digest()
    assert folders.reread_case(results, "b").prediction[1].digest() == digest
    del results.run["files"]  # As the first release saved it.
    assert folders.reread_case(results, "b").prediction[1].digest() == digest
    with pytest.raises(InputError, match="not scored from files"):
        folders.reread_case(results, "z")


def test_images_and_a_second_rater(tmp_path):
    pred, ref = cohort(tmp_path, ("s1", "s2"))
    image = save(tmp_path / "images" / "s1_0000.nii.gz", blocks())
    rater = save(tmp_path / "second" / "s2_label.mha", blocks(2))
    results = score(pred, ref, images=image.parent, raters=rater.parent, prediction_labels={1: 2, 2: 1})
    assert [record.masks.image for record in results.records] == [str(image), None]
    assert (results.means["dice"], dice_of(results.raters)) == (0, {"1": 0.5, "2": 1})


def test_an_unwritable_folder_is_found_before_the_work(tmp_path, scored):
    pred, ref = cohort(tmp_path)
    with pytest.raises(InputError, match="cannot be written"):
        score(pred, ref, out=pred / "a.nii.gz" / "out")
    assert scored == []


def test_a_second_run_into_one_folder_is_refused(tmp_path):
    pred, ref = cohort(tmp_path)
    started, refused = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(
            score, pred, ref, out=tmp_path / "out", progress=lambda *_: (started.set(), refused.wait(60))
        )
        assert started.wait(60)
        try:
            with pytest.raises(InputError, match="another run is writing"):
                score(pred, ref, out=tmp_path / "out", convention="medpy")
        finally:
            refused.set()
        assert first.result().means == load_results(tmp_path / "out").means


STOPPED_RUN = """
import os, signal, sys
from aortaseg_metrics.cli import main
from aortaseg_metrics.io.progress import SavedCase

save, saved = SavedCase.save, []

def save_and_stop(self, record):
    save(self, record)
    saved.append(record)
    if len(saved) == 2:
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))

SavedCase.save = save_and_stop
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_continues(tmp_path, scored, stop, status):
    pred, ref = cohort(tmp_path, "abcde")
    out = tmp_path / "out"
    command = [sys.executable, "-c", STOPPED_RUN, "evaluate", pred, ref, "--out", out, "--metrics", "dice,hd95,assd"]
    ended = subprocess.run(command, env=os.environ | {"SIGNAL": str(int(stop))}, capture_output=True, text=True)
    assert (ended.returncode, "Traceback" in ended.stderr) == (status, False)
    with pytest.raises(InputError, match="no finished results"):
        load_results(out)
    (out / ".aortaseg-left.partial").write_text("half")
    results = score(pred, ref, out=out)
    assert (len(scored), results.counts["cases"]) == (3, 5)
    np.testing.assert_array_equal(results.cases.dice, [0.75, 1] * 5)
    assert not (out / ".aortaseg-left.partial").exists()


def test_saved_cases_are_read_by_many_threads(tmp_path, request):
    pred, ref = cohort(tmp_path, "abcdefgh")
    first = score(pred, ref, out=tmp_path / "out")
    request.getfixturevalue("threads_switch_while_parsing")
    again = score(pred, ref, out=tmp_path / "out", workers=8)
    assert again.failures == {}
    pd.testing.assert_frame_equal(again.cases, first.cases)
