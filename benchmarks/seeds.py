"""What the training studies share: quiet runs on one thread, and figures with their uncertainty over seeds."""

import logging
import warnings
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from numpy.typing import ArrayLike
from scipy import stats

# Each metric's heading, and the factor that it is printed with.
JUDGED = {
    "dice": ("Dice, %", 100),
    "hd95": ("HD95, mm", 1),
    "branch_detection_rate": ("detected, %", 100),
    "branch_connected_rate": ("connected, %", 100),
}


def quiet_trainer(epochs: int, **options: Any) -> pl.Trainer:
    """On one CPU thread, so that a seed gives the same weights whatever the number of cores."""
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    return pl.Trainer(
        max_epochs=epochs,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        **options,
    )


def paired_difference(values: ArrayLike, baseline: ArrayLike, digits: int) -> str:
    """The mean over seeds ± half its 95% t interval, and the number of seeds in which `values` is the higher."""
    differences = np.asarray(values) - np.asarray(baseline)
    half_width = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    higher = f"{(differences > 0).sum()}/{len(differences)}"
    return f"{differences.mean():+.{digits}f} ± {half_width:.{digits}f} ({higher})".replace("-", "−")
