"""Saved results load back whole. `python -m tests.test_io_store` writes the stored folder of a new format version."""

import csv
import json
import math
import os
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from aortaseg_metrics import InputError, Results, evaluate_case, load_results, save_results
from aortaseg_metrics.phantoms import make_phantom, remove_branch
from aortaseg_metrics.results import store

from ..support.files import QUICK, blocks

STORED = Path(__file__).parents[1] / "stored"


def phantom_results(**settings):
    phantom = make_phantom(1, spacing=(3.0, 3.0, 3.0), size=0.6, field_of_view="abdomen")
    true = phantom.mask
    predictions = [remove_branch(phantom.labels, "left_renal") > 0, np.zeros_like(true)]
    scored = evaluate_case(predictions, [true, true], affine=phantom.affine, case_id=["001", "=病例"], **settings)
    raters = evaluate_case(true, true, affine=phantom.affine, case_id="001", **settings)
    scored.records[0].groups = {"fold": "0"}
    return Results(scored.records, scored.config, failures={"003": "truncated"}, run={"missing": "miss"}, raters=raters)


@pytest.fixture(scope="module")
def results():
    return phantom_results(metrics="all", averages=["pooled", "micro"], empty_distance=math.inf)


def test_results_load_back_exactly(tmp_path, results):
    save_results(results, tmp_path)
    loaded = load_results(tmp_path)
    assert (loaded.config, loaded.failures, loaded.run) == (results.config, results.failures, results.run)
    for found, saved in ((loaded, results), (loaded.raters, results.raters)):
        np.testing.assert_equal([each.to_dict() for each in found.records], [each.to_dict() for each in saved.records])
        pd.testing.assert_frame_equal(found.summary(), saved.summary(), check_exact=True)
        for one, other in zip(found.records, saved.records, strict=True):
            np.testing.assert_equal(one.masks.grid.affine, other.masks.grid.affine)
            assert (one.masks.grid.shape, one.masks.grid.spacing) == (other.masks.grid.shape, other.masks.grid.spacing)
            for side in ("prediction", "reference"):
                digests = [
                    {key: mask.digest() for key, mask in getattr(each.masks, side).items()} for each in (one, other)
                ]
                assert digests[0] == digests[1]


def test_a_later_release_knows_which_one_scored(monkeypatch):
    monkeypatch.setattr(store, "__version__", "9.0")
    assert load_results(STORED / "format_1").run["version"] == "0.1.0"


def test_the_files_are_plain_and_strict(tmp_path, results):
    save_results(results, tmp_path)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [
        "branches.csv",
        "cases.csv",
        "records.npz",
        "summary.json",
    ]
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert (summary["format_version"], summary["complete"], summary["means"]["hd95"]) == (2, False, "inf")
    assert date.fromisoformat(summary["run"]["date"]) <= date.today()
    assert summary["settings"] == results.config.to_dict()
    assert summary["versions"]["numpy"] == np.__version__
    assert summary["groups"]["fold"]["0"]["means"]["dice"] == results.cases.dice[0]
    rows = list(csv.DictReader((tmp_path / "cases.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["case"], row["status"]) for row in rows] == [
        ("001", "scored"),
        ("'=病例", "missed"),
        ("003", "failed"),
    ]
    assert float(rows[0]["assd"]) == results.cases.assd[0]


def test_a_failed_save_leaves_the_earlier_results(tmp_path, results, monkeypatch):
    earlier = evaluate_case(blocks(1), blocks(), spacing=(1, 1, 1), **QUICK)
    save_results(earlier, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    synced = iter([None, None, None])
    monkeypatch.setattr(os, "fsync", lambda _: next(synced, "full") and Path("/dev/full").write_text("x"))
    with pytest.raises(OSError, match=tmp_path.name):
        save_results(results, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("summary.json", '{"format_version": 99}', "format version 99.*Upgrade"),
        ("summary.json", '{"metric_per_case": []}', "another tool's"),
        ("summary.json", None, "no finished results"),
        ("records.npz", "PK\x03\x04", "damaged"),
    ],
)
def test_what_cannot_be_loaded_says_why(tmp_path, name, content, message):
    save_results(evaluate_case(blocks(1), blocks(), spacing=(1, 1, 1), **QUICK), tmp_path)
    (tmp_path / name).unlink() if content is None else (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_results(tmp_path)


@pytest.mark.parametrize("version", range(1, store.FORMAT_VERSION + 1))
def test_the_results_of_earlier_releases_open(version):
    folder = STORED / f"format_{version}"
    loaded, summary = load_results(folder), json.loads((folder / "summary.json").read_text())
    assert loaded.means == pytest.approx(summary["means"])
    assert list(loaded.cases.case) == ["001", "=病例"]
    assert list(loaded.branches.detected) == list(pd.read_csv(folder / "branches.csv").detected)
    assert (loaded.failures, loaded.raters.means["dice"]) == ({"003": "truncated"}, 1.0)
    masks = loaded.records[0].masks
    assert (masks.reference[1] - masks.prediction[1]).count == loaded.cases.fn[0] > 0


if __name__ == "__main__":
    save_results(phantom_results(), STORED / f"format_{store.FORMAT_VERSION}")
