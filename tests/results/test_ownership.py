"""No command replaces or removes a file that it did not write."""

import shutil
from pathlib import Path

import pytest
from aortaseg_callbacks.selection.run_folder import RunFolder

from aortaseg_metrics import InputError, load_results
from aortaseg_metrics.cli import main
from aortaseg_metrics.results.ownership import is_ours, record_as_ours
from aortaseg_metrics.results.writing import remove_if_ours, write_files, write_whole

from ..support.files import cohort


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def evaluate(*arguments):
    return main(["evaluate", *map(str, arguments), "--metrics", "dice"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.csv", "case,fold\na,0\n"),
        ("cases.csv", "case,structure,status,who\na,aorta,done,me\n"),
        ("branches.csv", "case,branch\n"),
        ("summary.json", '{"foreground_mean": {}, "metric_per_case": []}'),
        ("records.npz", "PK"),
        ("report.html", "<!doctype html><title>Segmentation report, mine</title>"),
    ],
)
def test_a_foreign_file_stops_evaluate_before_any_work(tmp_path, capsys, name, text):
    pred, ref = cohort(tmp_path)
    (pred / name).write_text(text)
    before = contents(tmp_path)
    assert evaluate(pred, ref, "--out", pred) == 2
    assert f"{name} would be replaced" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report gone --out paper.html", "paper.html"),
        ("report gone --table table.tex", "table.tex"),
        ("compare gone gone --out table.csv", "table.csv"),
        ("sweep gone gone --out .", "sweep.png"),
        ("branches ref/a.nii.gz", "a_branches.png"),
        ("branches ref --out pred", "pred/a.nii.gz"),
        ("branches ref --out .", "labels.json"),
    ],
)
def test_every_command_looks_before_it_works(tmp_path, monkeypatch, capsys, command, name):
    cohort(tmp_path)
    monkeypatch.chdir(tmp_path)
    Path(name).write_text("mine")
    before = contents(tmp_path)
    assert main(command.split()) == 2
    assert "would be replaced" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_foreign_files_that_are_not_in_the_way_stay(tmp_path):
    pred, ref = cohort(tmp_path)
    for name in ("report.html", ".download.partial"):
        (tmp_path / name).write_text("mine")
    assert evaluate(pred, ref, "--out", tmp_path, "--no-report") == 0
    assert [(tmp_path / name).read_text() for name in ("report.html", ".download.partial")] == ["mine", "mine"]


def test_a_folder_of_the_first_release_is_ours(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "stored" / "format_1", tmp_path / "out")
    assert evaluate(*cohort(tmp_path), "--out", out, "--no-report") == 0
    assert load_results(out).means["dice"] == 0.875


def test_a_run_of_the_first_release_goes_on_in_its_folder(tmp_path):
    """Of the report and the binary files, only the first 512 bytes are stored."""
    out = shutil.copytree(Path(__file__).parents[1] / "stored" / "other_files_1", tmp_path / "out")
    folder = RunFolder(out)
    folder.check_writable()
    folder.refuse_foreign_files()
    ours = {path.name for path in out.iterdir() if is_ours(path)}
    assert ours == {"report.html", "selection.json", "selection.png", "selection.txt"}


def test_a_file_is_ours_until_it_is_edited(tmp_path):
    table, other = tmp_path / "table é.tex", tmp_path / "other.tex"
    write_whole(table, "1")
    write_whole(table, "2")
    assert is_ours(table)
    table.write_text("2, with a remark")
    with pytest.raises(InputError, match="changed it since"):
        write_files({other: "3", table: "3"})
    remove_if_ours(table)
    assert (table.read_text(), other.exists()) == ("2, with a remark", False)
    record_as_ours(table)
    remove_if_ours(table)
    assert not table.exists()
