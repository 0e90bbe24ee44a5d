"""The commands, their exit statuses and what they print."""

import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from aortaseg_metrics import CATALOGUE, split_branches
from aortaseg_metrics.anatomy.naming.names import NAMED_LABELS
from aortaseg_metrics.cli import main
from aortaseg_metrics.config.presets import PRESETS
from aortaseg_metrics.io import progress
from aortaseg_metrics.phantoms import make_phantom

from ..support.files import blocks, cohort, save


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([str(each) for each in arguments])
        printed = capsys.readouterr()
        return status, " ".join((printed.out + printed.err).split())

    return run


def cases_in(folder):
    return pd.read_csv(folder / "cases.csv", dtype={"case": str, "structure": str}).set_index(["case", "structure"])


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "aortaseg_metrics", "evaluate", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "--resample" in ended.stdout
    assert "typer" in imported
    assert not imported & {"numba", "numpy", "pandas", "torch"}


def test_evaluate_gives_every_metric_a_table_and_a_report(tmp_path, run):
    pred, ref = cohort(tmp_path, ("001", "=SUM(A1)", "病例[red]"))
    out = tmp_path / "结果"
    status, printed = run("evaluate", pred, ref, "--out", out)
    assert status == 0
    assert "3/3" in printed
    assert "3 cases mean ± std median Dice 0.875 ± 0.000 0.875 HD95 (mm) 1.25 ± 0.00 1.25" in printed
    cases = cases_in(out)
    assert set(CATALOGUE) <= set(cases)
    assert list(cases.index.unique("case")) == ["001", "'=SUM(A1)", "病例[red]"]
    assert "病例[red]" in (out / "report.html").read_text(encoding="utf-8")

    status, printed = run("evaluate", pred, ref, "--out", out, "--no-report")
    assert (status, "3 of 3 cases were already scored" in printed) == (0, True)
    assert not (out / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "metrics"),
    [([], ["iou"]), (["--metrics", "dice, hd90"], ["dice", "hd90"]), (["--set", "metrics=[assd]"], ["assd"])],
)
def test_metrics_come_from_the_options_or_the_config(tmp_path, run, options, metrics):
    (config := tmp_path / "config.yaml").write_bytes("\ufeffmetrics: [iou]\r\naverages: micro\r\n".encode())
    assert run("evaluate", *cohort(tmp_path, "a"), "-o", tmp_path, "--config", config, "--no-report", *options)[0] == 0
    assert json.loads((tmp_path / "summary.json").read_text())["settings"]["metrics"] == metrics


@pytest.mark.parametrize(("names", "statuses"), [("ab", {"scored", "failed"}), ("b", {"failed"})])
def test_a_failed_case_is_named_and_sets_the_status(tmp_path, run, names, statuses):
    pred, ref = cohort(tmp_path, names)
    save(pred / "b.nii.gz", blocks()[1:])
    status, printed = run("evaluate", pred, ref, "--out", tmp_path / "out", "--no-report")
    assert status == 1
    assert "case b: the prediction is 11×10×9 but the reference is 12×10×9" in printed
    assert set(cases_in(tmp_path / "out").status) == statuses
    assert run("evaluate", pred, ref, "--out", tmp_path / "out", "--no-report", "--resample")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "no prediction for the reference b"),
        (["--missing", "drop"], "'drop' is not one of"),
        (["--config", "aortaseg"], "Did you mean 'aortaseg24'"),
        (["--set", "convention"], "KEY=VALUE"),
        (["--metrics", "dise"], "Did you mean 'dice'"),
        (["--workers", "0"], "workers is 0"),
        (["--images", "nowhere"], "nowhere does not exist"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_nothing(tmp_path, run, options, message):
    pred, ref = cohort(tmp_path)
    (pred / "b.nii.gz").unlink()
    status, printed = run("evaluate", pred, ref, "--out", tmp_path / "out", *options)
    assert (status, message in printed) == (2, True)
    assert not (tmp_path / "out" / "cases.csv").exists()


def test_a_disk_that_fills_stops_the_run_and_keeps_the_finished_cases(tmp_path, run, monkeypatch):
    command = ("evaluate", *cohort(tmp_path), "--out", tmp_path / "out", "--no-report")
    write = progress.staged

    def write_one_case(path, content):
        if list(path.parent.glob("*.npz")):
            raise OSError(28, "No space left on device", str(path))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(progress, "staged", write_one_case)
        status, printed = run(*command)
    assert (status, "No space left on device" in printed) == (2, True)
    status, printed = run(*command)
    assert (status, "1 of 3 cases were already scored" in printed) == (0, True)


def test_branches_writes_a_label_map_on_the_masks_grid_and_a_picture(tmp_path, run):
    phantom = make_phantom(1, spacing=(2.0, 2.0, 2.5), field_of_view="abdomen")
    mask = save(tmp_path / "s1_label.mha", phantom.labels, phantom.affine)
    assert run("branches", mask, "--out", tmp_path / "split")[0] == 0
    written = nib.load(tmp_path / "split" / "s1_branches.nii.gz")
    np.testing.assert_array_equal(written.dataobj, split_branches(phantom.labels, affine=phantom.affine))
    np.testing.assert_allclose(written.affine, phantom.affine, atol=1e-4)
    assert written.get_fdata().max() == 1 + len(phantom.branches)
    assert (tmp_path / "split" / "s1_branches.png").read_bytes().startswith(b"\x89PNG")


def test_branches_converts_a_folder_in_one_numbering(tmp_path, run):
    masks, out = {}, tmp_path / "named"
    for seed in (1, 2):
        phantom = make_phantom(seed, spacing=(2.0, 2.0, 2.5), field_of_view="abdomen")
        mask = phantom.mask.astype(np.uint8)
        masks[f"s{seed}"] = mask, phantom.labels
        mask[0, 0, 0] = mask[-1, 0, 0] = 1
        save(tmp_path / "masks" / f"s{seed}_label.mha", mask, phantom.affine)
    save(tmp_path / "masks" / "s3.nii", blocks() * 0)
    status, printed = run("branches", tmp_path / "masks", "--out", out)
    assert (status, "1 of 3 have no label map: s3" in printed) == (1, True)
    assert "2 parts belong to neither the trunk nor a branch" in printed
    numbers = json.loads((out / "labels.json").read_text())["labels"]
    table = pd.read_csv(out / "vessels.csv")
    assert numbers == dict(NAMED_LABELS)
    for name, (mask, labels) in masks.items():
        written, rows = np.asarray(nib.load(out / f"{name}.nii.gz").dataobj), table[table.case == name]
        np.testing.assert_array_equal(written > 0, mask)
        assert list(rows.label) == [numbers.get(vessel, numbers["unnamed"]) for vessel in rows.vessel]
        volumes = rows.groupby("label").volume_ml.sum()
        np.testing.assert_allclose(volumes, np.bincount(written.ravel())[volumes.index] / 100)
        for vessel in ("sma", "left_renal", "right_renal"):
            assert (
                np.bincount(written[labels == PRESETS["aortaseg24"]["structures"][vessel]]).argmax() == numbers[vessel]
            )
        assert (out / "pictures" / f"{name}.png").exists()
    assert run("branches", tmp_path / "masks" / "s2_label.mha", "--named", "--out", tmp_path)[0] == 0
    assert (tmp_path / "s2_branches.nii.gz").read_bytes() == (out / "s2.nii.gz").read_bytes()
    assert run("branches", tmp_path / "masks", "--out", tmp_path / "masks")[0] == 2


def test_branches_refuses_an_empty_mask_and_never_overwrites_it(tmp_path, run):
    mask = save(tmp_path / "empty.nii.gz", blocks() * 0)
    assert "no tubular trunk" in run("branches", mask, "--out", tmp_path)[1]
    assert "not the mask's" in run("branches", mask, "--out", mask)[1]


@pytest.mark.parametrize("convention", ["monai", "medpy", "deepmind"])
def test_real_pairs_give_what_the_other_tools_give(tmp_path, run, data, convention):
    pairs = data / "pairs"
    options = ["--set", f"convention={convention}", "--set", "structures={1: 1, 7: 7, 8: 8, any: any}"]
    options += ["--metrics", "dice,hd,hd95,assd,asd,nsd", "--no-report"]
    assert run("evaluate", pairs / "pred", pairs / "ref", "--out", tmp_path, *options)[0] == 0
    expected = pd.read_csv(pairs / "expected.csv", dtype={"label": str}).set_index(["case", "label"])
    expected = expected.filter(like=convention).rename(columns=lambda name: name.split("_")[1])
    assert len(expected.columns) >= 2
    np.testing.assert_allclose(cases_in(tmp_path).loc[expected.index, expected.columns], expected, rtol=0, atol=1e-4)


def test_a_real_pair_as_the_tools_saved_it(tmp_path, run, data):
    pair = (data / "as-saved" / "s0328_pred.seg.nrrd", data / "as-saved" / "s0328_ref")
    assert run("evaluate", *pair, "--out", tmp_path, "--config", "totalsegmentator", "--no-report")[0] == 0
    found = cases_in(tmp_path).loc["s0328"].query("status != 'absent'").dice.to_dict()
    expected = {"aorta": 0.98183, "iliac_artery_left": 0.96493, "iliac_artery_right": 0.96918}
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_tilde_that_names_no_user_is_part_of_the_path(tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pred, ref = cohort(tmp_path, "a")
    typo = "~no_such_user/x"
    for arguments in (
        ["evaluate", typo, ref, "-o", "out"],
        ["evaluate", pred, ref, "--config", typo, "-o", "out"],
        ["report", typo],
        ["show", typo, "a", "-o", "out"],
        ["measure", typo, "-o", "out"],
        ["branches", typo, "-o", "out"],
    ):
        status, printed = run(*arguments)
        assert (status, typo in printed) == (2, True), printed
    pred.rename("~no_such_user")
    assert run("evaluate", "~no_such_user", ref, "-o", "~nor_this_one", "--metrics", "dice", "--no-report")[0] == 0
    assert list(cases_in(tmp_path / "~nor_this_one").index.unique("case")) == ["a"]
