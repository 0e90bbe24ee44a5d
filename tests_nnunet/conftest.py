"""One nnU-Net project for all tests, planned and preprocessed by nnU-Net's own commands."""

import os
import sys
from pathlib import Path

import pytest

from .datasets import LABELS, REGIONS, shrink_plans, write_raw
from .running import run

# nnU-Net reads some of these when it is imported.
for name in [name for name in os.environ if name.lower().startswith(("nnunet_", "aortaseg_"))]:
    del os.environ[name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each of nnU-Net's processes would compile torch's sources.
os.environ |= {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "OMP_NUM_THREADS": "1",
    "nnUNet_def_n_proc": "1",
    "nnUNet_extTrainer": str(Path(__file__).with_name("trainers")),
}


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("nnunet")
    os.environ |= {f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")}
    write_raw(root / "raw")
    run("nnUNetv2_plan_and_preprocess -d 1 2 -c 3d_fullres -npfp 1 -np 1")
    for dataset in (LABELS, REGIONS):
        shrink_plans(root / "preprocessed" / dataset)
    os.environ["nnUNet_extTrainer"] = run("python -m aortaseg_callbacks.nnunet").strip()  # noqa: SIM112
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    return root


@pytest.fixture
def results_folder(project, tmp_path, monkeypatch):
    """For a training in this process, without nnU-Net's progress.png, which takes as long as an epoch."""
    monkeypatch.setenv("nnUNet_results", str(tmp_path / "results"))
    monkeypatch.setattr("nnunetv2.training.logging.nnunet_logger.LocalLogger.plot_progress_png", lambda *_: None)
    return tmp_path / "results"
