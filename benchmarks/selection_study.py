"""Does the score choose a better checkpoint than Dice alone? The demo's network, judged on held-out phantoms."""

import argparse
import logging
import statistics
import warnings
from typing import Any

import pytorch_lightning as pl
from aortaseg_callbacks import AortaMetricsCallback, SelectionMonitor
from aortaseg_callbacks.demo import PhantomData, PhantomModel, phantom_cases
from monai.data.dataloader import DataLoader
from monai.data.dataset import Dataset

from aortaseg_metrics import Results, evaluate_case, load_config
from aortaseg_metrics.scoring import score_case

from .timing import heading, row

HELD_OUT = 8
JUDGED = ("dice", "hd95", "branch_detection_rate")
RULES: dict[str, dict[str, float]] = {
    "Dice alone": {"score_dice_weight": 1},
    "**the default score**": {},
    **{f"w = {w}": {"score_dice_weight": w} for w in (0.9, 0.75, 0.25, 0)},
    **{f"τ = {tau} mm": {"score_tau_mm": tau} for tau in (3, 10, 30, 300)},
    "branch weight 0.2": {"score_branch_weight": 0.2},
}


class _Model(PhantomModel):
    def validation_step(self, batch: dict[str, Any], batch_idx: int, dataloader_idx: int = 0) -> Any:
        return super().validation_step(batch, batch_idx)


class _Choices(pl.Callback):
    """Each rule's monitor sees the validation cases. Every epoch's weights are also scored on the held-out ones."""

    def __init__(self) -> None:
        self.monitors = {rule: SelectionMonitor() for rule in RULES}
        self.held_out: list[dict[str, float]] = []
        self._cases: list[Any] = []

    def on_validation_batch_end(
        self, trainer: pl.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx == 0:
            self._cases += [record.masks for record in evaluate_case(outputs, batch["label"], metrics="dice").records]

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        for rule, settings in RULES.items():
            config = load_config(settings, metrics="score")
            self.monitors[rule].update(Results([score_case(case, config) for case in self._cases], config))
        self.held_out.append({name: trainer.callback_metrics[f"val_{name}_dataloader_1"].item() for name in JUDGED})
        self._cases = []


def run(seed: int, epochs: int) -> _Choices:
    pl.seed_everything(seed, verbose=False)
    data, choices = PhantomData(seed=seed), _Choices()
    held_out = DataLoader(Dataset(phantom_cases(range(1000 * seed + 900, 1000 * seed + 900 + HELD_OUT))))
    trainer = pl.Trainer(
        max_epochs=epochs,
        callbacks=[AortaMetricsCallback(write_files=False), choices],
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    trainer.fit(_Model(), data.train_dataloader(), [data.val_dataloader(), held_out])
    return choices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=16)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    runs = []
    heading("seed", "rule", "epoch", "Dice", "HD95, mm", "branch rate")
    for seed in range(1, options.seeds + 1):
        runs.append(choices := run(seed, options.epochs))
        for rule in list(RULES)[:2]:
            epoch = choices.monitors[rule].best_epoch or 0
            row(str(seed), rule, str(epoch), *(f"{value:.3f}" for value in choices.held_out[epoch].values()))
    heading("chosen by", "Dice", "HD95, mm", "branch rate", "seeds with another epoch than Dice's")
    for rule in RULES:
        epochs = [each.monitors[rule].best_epoch or 0 for each in runs]
        columns = [[each.held_out[epoch][name] for each, epoch in zip(runs, epochs, strict=True)] for name in JUDGED]
        cells = [
            f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}"
            for values, digits in zip(columns, (3, 1, 3), strict=True)
        ]
        others = sum(epoch != each.monitors["Dice alone"].best_epoch for each, epoch in zip(runs, epochs, strict=True))
        row(rule, *cells, f"{others} of {len(runs)}")


if __name__ == "__main__":
    main()
