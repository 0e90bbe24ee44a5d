"""Running nnU-Net's commands and trainers, and reading what they leave."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pandas as pd
import torch

BEST = "checkpoint_best_aorta.pth"


def run(command, **variables):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, env=os.environ | variables, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def kill_at(text, command, **variables):
    """Kill the command and its workers as soon as it prints the text, and return what it has printed."""
    environment = os.environ | variables | {"PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    printed = ""
    with subprocess.Popen(command, shell=True, env=environment, start_new_session=True, **pipes) as process:
        for line in process.stdout:
            printed += line
            if text in line:
                os.killpg(process.pid, signal.SIGKILL)
                return printed
    raise AssertionError(printed)


def trainer_for(name, dataset, configuration="3d_fullres", fold=0, *, resume=False, **attributes):
    """As `nnUNetv2_train` makes it. It runs one epoch of two steps, unless the attributes say otherwise."""
    from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint

    trainer = get_trainer_from_args(dataset, configuration, fold, name, "nnUNetPlans", resume, torch.device("cpu"))
    vars(trainer).update({"epochs": 1, "steps": 2} | attributes)
    maybe_load_checkpoint(trainer, resume, False)
    return trainer


def trained(*arguments, **options):
    trainer = trainer_for(*arguments, **options)
    trainer.run_training()
    return trainer


def history_of(fold):
    return json.loads((Path(fold) / "aorta" / "selection.json").read_text())["history"]


def log_of(fold):
    return "".join(path.read_text() for path in sorted(Path(fold).glob("training_log*")))


def checkpoint(path):
    return torch.load(path, weights_only=False)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def assert_same_rows(own, exported):
    assert {"coeliac", "sma", "left_renal", "right_renal"} <= set(own.vessel_rates)
    for ours, theirs in ((own.cases, exported.cases), (own.branches, exported.branches)):
        # A folder of masks has no fold.
        pd.testing.assert_frame_equal(ours.drop(columns="fold", errors="ignore"), theirs, check_exact=True)
