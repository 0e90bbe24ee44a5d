"""Train on phantoms, keep the best checkpoint, load it again and check its score."""

import argparse
import logging
import math
import warnings
from pathlib import Path

import pytorch_lightning as pl
from pytorch_lightning.loggers import CSVLogger

from aortaseg_metrics.errors import format_some

from ..lightning.checkpoint import AortaCheckpoint
from . import PhantomData, PhantomModel

_COLUMNS = {
    "dice": "Dice",
    "hd95": "HD95, mm",
    "branch_detection_rate": "detected",
    "branch_connected_rate": "connected",
    "score": "score",
}


class EpochTable(pl.Callback):
    """Prints each epoch's means, and the vessels that it missed."""

    def __init__(self, checkpoint: AortaCheckpoint) -> None:
        self._checkpoint = checkpoint

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        print("epoch", *(f"{title:>9}" for title in _COLUMNS.values()), " missed in a case or more")

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if results := self._checkpoint.results:
            missed = [vessel for vessel, rate in results.vessel_rates.items() if rate < 1]
            values = (f"{results.means[name]:9.3f}" for name in _COLUMNS)
            print(f"{trainer.current_epoch:5}", *values, "", format_some(missed, 2) or "none", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m aortaseg_callbacks.demo", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("demo_output"), help="folder for logs and checkpoints")
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--plain", action="store_true", help="train with DiceCELoss in place of VesselLoss")
    options = parser.parse_args(argv)
    # Lightning's tips and advice on data loaders would bury the table.
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pytorch_lightning")

    pl.seed_everything(0, verbose=False)
    data, checkpoint = PhantomData(), AortaCheckpoint()
    trainer = pl.Trainer(
        max_epochs=options.epochs,
        callbacks=[checkpoint, EpochTable(checkpoint)],
        logger=CSVLogger(options.out, name=None),
        devices=1,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(PhantomModel(vessel_loss=not options.plain), data)

    kept = checkpoint.selection.best_score or 0.0
    again = trainer.validate(PhantomModel(), data, ckpt_path="best", verbose=False)[0]["val_score"]
    if checkpoint.results:
        vessels = checkpoint.results.branch_summary().set_index("branch")[["present", "detected", "connected"]]
        print("\nThe best checkpoint's vessels, counted in cases:", vessels.to_string(index_names=False), sep="\n")
    print(f"\nThe best checkpoint scored {kept:.6f} in training, and {again:.6f} when loaded again.")
    if not math.isclose(kept, again, abs_tol=1e-4):
        raise SystemExit("These should be the same.")
    print(f"Open {Path(trainer.log_dir or '').absolute() / 'aortaseg' / 'report.html'}")


if __name__ == "__main__":
    main()
