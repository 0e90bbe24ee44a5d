"""The demo and every file in example_configs, for one short epoch."""

import json
import logging
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import nibabel
import pandas as pd
import pytest
import torch
from aortaseg_callbacks.demo import PhantomData, PhantomModel
from aortaseg_callbacks.demo.__main__ import main as demo
from pytorch_lightning.cli import LightningCLI

import aortaseg_metrics as am
from aortaseg_metrics import phantoms
from aortaseg_metrics.cli import main

from .support.ranks import loopback

EXAMPLES = Path(__file__).parents[1] / "example_configs"
SHORT = shlex.split("--trainer.max_epochs=1 --data.cases=2 --data.repeats=1 --trainer.num_sanity_val_steps=0")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def on_one_thread(monkeypatch):
    """Torch's threads spin while they wait for each other, which is slow when another test holds a core."""
    threads = torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_the_demo_learns_and_reloads(capsys, request):
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    demo(["--epochs", "2"])
    logs = pd.read_csv("demo_output/version_0/metrics.csv").dropna(subset="val_score")
    assert logs.val_dice.iloc[1] > 0.5
    assert logs.val_score.iloc[-1] == logs.val_score.iloc[:-1].max()
    assert Path(capsys.readouterr().out.split("Open ")[-1].strip()).is_file()


@pytest.mark.filterwarnings("ignore:LightningCLI's args")
@pytest.mark.parametrize(("name", "key"), [("binary", "val_dice"), ("aortaseg24", "val_hd95_left_renal")])
def test_lightning_cli(name, key):
    arguments = ["fit", f"--config={EXAMPLES}/lightning_{name}.yaml", *SHORT, "--data.val_cases=1"]
    trainer = LightningCLI(PhantomModel, PhantomData, args=arguments).trainer
    assert trainer.callback_metrics[key].isfinite()
    assert Path(trainer.checkpoint_callback.best_model_path).is_file()
    # The config that LightningCLI saves must serve to run it again.
    again = LightningCLI(PhantomModel, PhantomData, args=["validate", f"--config={trainer.log_dir}/config.yaml"])
    assert again.trainer.checkpoint_callback.config == trainer.checkpoint_callback.config


def test_lightning_cli_on_two_processes():
    command = [sys.executable, "-m", "aortaseg_callbacks.demo.cli", "fit", f"--config={EXAMPLES}/lightning_ddp.yaml"]
    subprocess.run([*command, *SHORT], env=os.environ | loopback(), check=True, timeout=400)
    assert len(am.load_results("lightning_logs/version_0/aortaseg/best").records) == 5


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_the_monai_bundle(monkeypatch):
    configs = EXAMPLES / "monai_bundle/configs"
    files = {"config_file": str(configs / "train.yaml"), "meta_file": str(configs / "metadata.json")}
    arguments = [f"--{key}={value}" for key, value in files.items()]
    for epochs in (1, 2):
        # As `python -m monai.bundle run`, without the seconds that another import of torch takes.
        monkeypatch.setattr(sys, "argv", ["bundle", "run", *arguments, f"--epochs={epochs}", "--cases=1"])
        runpy.run_module("monai.bundle", run_name="__main__")
    history = json.loads(Path("bundle_output/selection.json").read_text())["history"]
    assert [entry["epoch"] for entry in history] == [1, 2]


@pytest.mark.parametrize(("name", "structures"), [("paper", 1), ("regions", 5)])
def test_evaluation_configs(name, structures):
    phantom = phantoms.make_phantom(0, spacing=(2.0, 2.0, 2.0))
    for file, labels in (("ref.nii", phantom.labels), ("pred.nii", phantoms.remove_branch(phantom.labels, "sma"))):
        nibabel.save(nibabel.Nifti1Image(labels, phantom.affine), file)
    assert not main(
        ["evaluate", "pred.nii", "ref.nii", "--out=out", f"--config={EXAMPLES}/evaluate_{name}.yaml", "--no-report"]
    )
    results = am.load_results("out")
    assert (len(results.structures), results.means["branch_detection_rate"]) == (structures, 8 / 9)
