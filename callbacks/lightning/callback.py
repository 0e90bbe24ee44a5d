"""The Lightning callback that scores and logs each validation and test pass."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer

from aortaseg_metrics.config import ConfigLike, config_for
from aortaseg_metrics.errors import InputError
from aortaseg_metrics.results import Results

from ..flat_values import FlatValues
from ..run_folder import RunFolder
from ..steps import Key, StepReader, describe
from ..validation import ValidationPass
from .bases import Callback
from .log import SharedLog


class AortaMetricsCallback(Callback):
    """Logs `val_dice`, `val_hd95`, `val_assd`, the branch rates and `val_score`, and `test_…` in `trainer.test`.

    The prediction is what `validation_step` returns, and the reference is `batch["label"]` or `batch[1]`. The spacing
    comes from the reference's affine.

    Args:
        config: an `EvalConfig`, a mapping, a YAML path or a preset's name.
        spacing: mm per voxel, where all cases have the same and the reference has no affine.
        pred_key: where the prediction is, in what the step returns or in the batch.
        label_key: where the reference is.
        id_key: where the batch has the names of its cases.
        spacing_key: where the batch has each case's spacing.
        predict: called as `predict(module, batch)`, in place of what the step returns.
        suffix: added to each logged key, to tell two callbacks apart.
        out: the folder for per-case rows; by default `aortaseg` beside the logs.
        write_files: False writes no rows.
        log_images: send a picture of the worst case to each logger that takes images.
        settings: single keys of `EvalConfig`, which override `config`.

    Attributes:
        results: the `Results` of the latest pass over the first data loader.
    """

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        spacing: float | Sequence[float] | None = None,
        pred_key: Key | None = None,
        label_key: Key | None = None,
        id_key: Key | None = None,
        spacing_key: Key | None = None,
        predict: Callable[[Any, Any], Any] | None = None,
        suffix: str = "",
        out: str | os.PathLike[str] | None = None,
        write_files: bool = True,
        log_images: bool = False,
        **settings: Any,
    ) -> None:
        # LightningCLI would follow `**settings` into EvalConfig, and pass its defaults over those of `config`.
        self.config = config_for(None, config, settings)
        self.predict, self.suffix, self.out = predict, suffix, out
        self.write_files, self.log_images = write_files, log_images
        self._reader = StepReader(pred_key, label_key, id_key, spacing_key, spacing)
        self._passes: list[ValidationPass] = []
        self._results: list[Results] = []
        self._values: dict[tuple[str, int], FlatValues] = {}
        self._folder: RunFolder | None = None
        self._log = SharedLog()

    @property
    def results(self) -> Results | None:
        """After an error or in mid-pass, this process's cases so far."""
        if self._passes:
            return self._passes[0].accumulator.gather(across_ranks=False).results
        return self._results[0] if self._results else None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        for other in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(other, AortaMetricsCallback) and other.suffix == self.suffix and other.config != self.config:
                raise InputError("two callbacks would log different numbers as val_dice. Give one a suffix='_name'.")
        self._folder = None
        if self.write_files and trainer.is_global_zero and not getattr(trainer, "fast_dev_run", False):
            folder = str(self.out or os.path.join(_log_folder(trainer), f"aortaseg{self.suffix}"))  # noqa: PTH118
            if "://" in folder:
                warnings.warn(
                    f"aortaseg-metrics: {folder} is not local, so no rows are written. Pass out=.", stacklevel=1
                )
            elif stage != "predict":
                self._folder = RunFolder(Path(folder).expanduser().absolute())
                self._folder.check_writable()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Resumed in mid-validation, Lightning skips that pass, or runs only as many batches as were left. The first
        # loses an epoch that may be the best, and the second scores some of the cases as if they were all.
        loop = trainer.fit_loop.epoch_loop.val_loop
        batches = loop.batch_progress.current
        if batches.ready > batches.completed or (batches.ready and not loop.batch_progress.is_last_batch):
            loop._restart_stage = "restarted_mid_evaluation"
        batches.reset()

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pictures = (self.log_images or self._folder is not None) and trainer.is_global_zero
        wording = _no_prediction_in_test if trainer.testing else _no_prediction
        self._passes = [
            ValidationPass(self.config, self._reader, wording, pictures=pictures) for _ in _loaders(trainer)
        ]

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self.predict is not None:
            with trainer.precision_plugin.val_step_context():
                outputs = self.predict(pl_module, batch)
        self._passes[dataloader_idx].add(outputs, batch, _loaders(trainer)[dataloader_idx])

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        gathered = [each.accumulator.gather().results for each in self._passes]
        if trainer.sanity_checking:
            self._passes = []
            return
        for results in gathered:
            results.check_labels()
        self._passes, self._results = [], gathered
        stage = "test" if trainer.testing else "val"
        for index, results in enumerate(gathered):
            values = self._values.setdefault((stage, index), FlatValues()).of(results)
            keyed = {self._key(stage, name, index): value for name, value in values.items()}
            self._log.send(trainer, keyed, in_progress_bar=self._key(stage, "score", index))
            self._write(trainer, results, stage, index)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log.note_others(trainer)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end
    on_test_end = on_validation_end

    def _key(self, stage: str, name: str, loader: int) -> str:
        return f"{stage}_{name}{self.suffix}{_loader_suffix(loader)}"

    def _write(self, trainer: Trainer, results: Results, stage: str, loader: int) -> None:
        name = stage + _loader_suffix(loader)
        if self._folder and trainer.state.fn == "fit":
            self._folder.write_rows(results, name, trainer.current_epoch, trainer.global_step)
        elif self._folder:
            self._folder.write_results(results, name if trainer.testing else f"validate{_loader_suffix(loader)}")
        if self.log_images and trainer.is_global_zero:
            from .images import log_worst_case  # Matplotlib is slow to import.

            log_worst_case(trainer.loggers, self._key(stage, "worst_case", loader), results, trainer.global_step)


def _loader_suffix(index: int) -> str:
    return f"_dataloader_{index}" if index else ""


def _loaders(trainer: Trainer) -> list[Any]:
    """As Lightning runs them: flattened, and with the distributed sampler put in."""
    loop: Any = trainer._evaluation_loop
    return list(loop._combined_loader.flattened)


def _log_folder(trainer: Trainer) -> str:
    """The folder in which Lightning puts `checkpoints`."""
    if not trainer.loggers:
        return trainer.default_root_dir
    logger = trainer.loggers[0]
    version = logger.version if isinstance(logger.version, str) else f"version_{logger.version}"
    return os.path.join(logger.save_dir or trainer.default_root_dir, str(logger.name), version)  # noqa: PTH118


def _no_prediction(output: Any, step: str = "validation_step") -> str:
    return (
        f"{step} returned {describe(output)}, and no prediction. End it with `return logits` or `return "
        "{'pred': logits, …}`, name the entry with pred_key=, or pass predict=lambda module, batch: …"
    )


def _no_prediction_in_test(output: Any) -> str:
    return _no_prediction(output, "test_step")
