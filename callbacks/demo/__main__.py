"""Train on phantoms, keep the best checkpoint, load it again and check its score."""

import argparse
import logging
import math
import warnings
from pathlib import Path

import pytorch_lightning as pl
from pytorch_lightning.loggers import CSVLogger

from aortaseg_metrics.config.catalogue import DEFAULT_METRICS, metric_named

from ..lightning.checkpoint import AortaCheckpoint
from . import PhantomData, PhantomModel


class EpochTable(pl.Callback):
    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        print("epoch", *(f"{metric_named(name).label:>9}" for name in DEFAULT_METRICS), sep="  ")

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        widths = {name: max(9, len(metric_named(name).label)) for name in DEFAULT_METRICS}
        values = [f"{trainer.callback_metrics[f'val_{name}']:{width}.3f}" for name, width in widths.items()]
        print(f"{trainer.current_epoch:5}", *values, sep="  ", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m aortaseg_callbacks.demo", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("demo_output"), help="folder for logs and checkpoints")
    parser.add_argument("--epochs", type=int, default=16)
    options = parser.parse_args(argv)
    # Lightning's tips and advice on data loaders would bury the table.
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pytorch_lightning")

    pl.seed_everything(0, verbose=False)
    data, checkpoint = PhantomData(), AortaCheckpoint()
    trainer = pl.Trainer(
        max_epochs=options.epochs,
        callbacks=[checkpoint, EpochTable()],
        logger=CSVLogger(options.out, name=None),
        devices=1,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(PhantomModel(), data)

    kept = checkpoint.selection.best_score or 0.0
    again = trainer.validate(PhantomModel(), data, ckpt_path="best", verbose=False)[0]["val_score"]
    print(f"\nThe best checkpoint scored {kept:.6f} in training, and {again:.6f} when loaded again.")
    if not math.isclose(kept, again, abs_tol=1e-4):
        raise SystemExit("These should be the same.")
    print(f"Open {Path(trainer.log_dir or '').absolute() / 'aortaseg' / 'report.html'}")


if __name__ == "__main__":
    main()
