"""The selection monitor in a plain loop."""

import json
import math
import subprocess
import sys

import pytest
import torch
from aortaseg_callbacks import SelectionMonitor

import aortaseg_metrics as am
from aortaseg_metrics import InputError

from .cases import cube


def results(shift, **settings):
    return am.evaluate_case(cube(shift), cube(), spacing=(1, 1, 1), **settings)


def test_best_top_and_patience():
    monitor = SelectionMonitor(top_k=2, patience=3, min_delta=0.01)
    scores = [math.nan, 0.5, 0.9, 0.9, 0.905, 0.6]
    steps = [(monitor.update({"score": torch.tensor(score).double()}), monitor.should_stop) for score in scores]
    assert [best for best, _ in steps] == [True, True, True, False, True, False]
    assert [stop for _, stop in steps] == [False] * 5 + [True]
    assert ([entry.epoch for entry in monitor.top], monitor.best_score) == ([4, 2], pytest.approx(0.905))


@pytest.mark.parametrize(("metric", "best"), [("score", 2), ("hd95", 1), ("rvd", 1)])
def test_the_direction_comes_from_the_catalogue(metric, best):
    monitor = SelectionMonitor(metric)
    for value in (0.3, 0.1, 0.7):
        monitor.update(value)
    assert monitor.best_epoch == best


def test_a_repeated_epoch_keeps_the_better():
    monitor = SelectionMonitor()
    assert [monitor.update(score, epoch=4) for score in (0.5, 0.4, 0.6)] == [True, False, True]
    assert [entry.means for entry in monitor.history] == [{"score": 0.6}]


def test_state_survives_weights_only_and_json(tmp_path):
    monitor = SelectionMonitor()
    for shift in (2, 0, 1):
        monitor.update(results(shift))
    torch.save(monitor.state_dict(), tmp_path / "state.pt")
    monitor.save(tmp_path)
    for state in (
        torch.load(tmp_path / "state.pt", weights_only=True),
        json.loads((tmp_path / "selection.json").read_text()),
    ):
        again = SelectionMonitor()
        again.load_state_dict(state)
        assert (again.best_epoch, again.wait, again.explain()) == (1, 1, monitor.explain())
    assert (tmp_path / "selection.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="format version 3"):
        again.load_state_dict(state | {"format_version": 3})


def test_only_settings_behind_the_score_start_it_again():
    monitor = SelectionMonitor()
    monitor.update(results(0))
    assert not monitor.update(results(1, nsd_tolerance_mm=5, metrics="score"))
    with pytest.warns(UserWarning, match="convention was 'monai' and is 'medpy'"):
        assert monitor.update(results(1, convention="medpy"), epoch=2)
    assert "2 earlier validations had other settings" in monitor.explain()


def test_the_explanation_names_what_each_metric_would_choose():
    monitor = SelectionMonitor()
    for dice, hd95, score in ((0.93, 40, 0.82), (0.92, 3, 0.94), (0.8, 2, 0.89)):
        monitor.update({"dice": dice, "hd95": hd95, "score": score})
    assert [line.split() for line in monitor.explain().splitlines()[2:]] == [
        ["Score", "1", "0.9400", "0.9200", "3.00"],
        ["Dice", "alone", "0", "0.8200", "0.9300", "40.00"],
        ["HD95", "alone", "2", "0.8900", "0.8000", "2.00"],
    ]


def test_it_imports_no_framework():
    code = (
        "import sys, aortaseg_metrics as am; from aortaseg_callbacks import SelectionMonitor;"
        "SelectionMonitor().update(am.evaluate_case([[1]], [[1]], spacing=1));"
        "assert not {'torch', 'monai', 'ignite', 'pytorch_lightning'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
