"""The Lightning checkpoint that keeps the epoch with the best score."""

import os
import re
import warnings
from pathlib import Path
from typing import Any, Literal
from weakref import proxy

import torch
from pytorch_lightning import LightningModule, Trainer

from aortaseg_metrics.config import ConfigLike
from aortaseg_metrics.errors import InputError
from aortaseg_metrics.results import Results

from ..keeping import add_and_rank, relocate
from ..selection import SelectionMonitor
from .bases import ModelCheckpoint
from .callback import AortaMetricsCallback

_OTHER_TRIGGERS = ("every_n_epochs", "train_time_interval", "save_on_train_epoch_end", "save_on_exception")


class AortaCheckpoint(AortaMetricsCallback, ModelCheckpoint):
    """A `ModelCheckpoint` that logs what `AortaMetricsCallback` does and keeps the best `val_score`.

    Args:
        config: an `EvalConfig`, a mapping, a YAML path or a preset's name.
        monitor: the logged mean to select on, such as `val_hd95` or `val_score_dataloader_1`.
        mode: follows from `monitor`.
        save_last: keep last.ckpt, rewritten after every epoch and validation, to resume from.
        every_n_train_steps: rewrite last.ckpt this often too. The best is only ever saved with fresh scores.
        report: write report.html for the best epoch when training ends.
        options: those of `AortaMetricsCallback`. The remaining arguments are those of `ModelCheckpoint`.

    Attributes:
        selection: the `SelectionMonitor`, with the history.
    """

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        dirpath: str | Path | None = None,
        filename: str | None = None,
        monitor: str | None = None,
        mode: Literal["min", "max"] | None = None,
        save_top_k: int = 1,
        save_last: bool = True,
        save_weights_only: bool = False,
        every_n_train_steps: int | None = None,
        auto_insert_metric_name: bool = True,
        enable_version_counter: bool = True,
        verbose: bool = False,
        report: bool = True,
        **options: Any,
    ) -> None:
        if triggers := [key for key in _OTHER_TRIGGERS if key in options]:
            raise InputError(
                f"AortaCheckpoint saves after each validation, and has no {triggers[0]}. Set how often the Trainer "
                "validates, or add a ModelCheckpoint after it."
            )
        super().__init__(config, **options)
        monitor = monitor or self._key("val", "score", 0)
        parts = re.fullmatch(rf"val_(.+?){re.escape(self.suffix)}(?:_dataloader_(\d+))?", monitor)
        if not parts or parts[1] not in self.config.metrics:
            keys = ", ".join(self._key("val", name, 0) for name in self.config.metrics)
            raise InputError(f"monitor is {monitor!r}. Choose from {keys}, or add the metric to the config's metrics.")
        self.selection = SelectionMonitor(parts[1], top_k=save_top_k, config=self.config)
        if mode not in (None, self.selection.mode):
            raise InputError(f"mode={mode!r} would keep the worst {monitor}. Leave mode out.")
        ModelCheckpoint.__init__(
            self,
            dirpath=dirpath,
            filename=filename or f"{{epoch}}-{{step}}-{{{monitor}:.4f}}",
            monitor=monitor,
            mode=self.selection.mode,
            save_top_k=save_top_k,
            save_last=bool(save_last),
            save_weights_only=save_weights_only,
            auto_insert_metric_name=auto_insert_metric_name,
            enable_version_counter=enable_version_counter,
            verbose=verbose,
        )
        self.report, self._steps_between_last = report, every_n_train_steps
        self._monitored_loader = int(parts[2] or 0)
        self._unsaved: Results | None = None
        self._folders: list[str] = []
        self._fitting = self._resumed = False

    @property
    def state_key(self) -> str:
        return f"AortaCheckpoint({self.monitor})"

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        first = trainer.checkpoint_callbacks[0]
        if not isinstance(first, AortaCheckpoint):
            raise InputError(
                f"{type(first).__name__} comes before AortaCheckpoint, so ckpt_path='best' would load its choice. Put "
                "AortaCheckpoint first in callbacks=[…], or use AortaMetricsCallback to log alone."
            )
        ModelCheckpoint.setup(self, trainer, pl_module, stage)
        if "://" not in str(self.dirpath):
            self.dirpath = os.path.realpath(str(self.dirpath))  # A resume may start in another working folder.
        super().setup(trainer, pl_module, stage)
        self._fitting, self._unsaved = stage == "fit", None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"selection": self.selection.state_dict(), "folders": self._folders}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Testing the best checkpoint must not rewind a finished run to that epoch."""
        if self._fitting or not self.selection.history:
            self.selection.load_state_dict(state_dict["selection"])
            self._folders, self.last_model_path = list(state_dict["folders"]), state_dict["last_model_path"]
            self._resumed = True
            self._publish()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_start(trainer, pl_module)
        if not trainer.enable_validation:
            warnings.warn("aortaseg-metrics: there is no validation, so no best checkpoint is kept.", stacklevel=1)
        if self._resumed and trainer.ckpt_path:
            if trainer.is_global_zero:
                relocate(self.selection, str(trainer.ckpt_path), trainer.global_step, self._folders)
            self.selection.load_state_dict(trainer.strategy.broadcast(self.selection.state_dict()))
            self._publish()
        elif trainer.global_step == 0:
            # The same callback in a new run, as for the next fold: the earlier run's files are not this one's.
            self.selection.history, self.selection.set_aside, self._folders, self.last_model_path = [], [], [], ""
            self._publish()
        self._resumed = False
        if self._folder and str(self._folder.path) not in self._folders:
            self._folders.append(str(self._folder.path))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        due = self._steps_between_last and trainer.global_step % self._steps_between_last == 0
        if due and trainer.global_step != self._last_global_step_saved and not trainer.is_last_batch:
            self._save(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_validation_end(trainer, pl_module)
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if self._monitored_loader >= len(self._results):
            raise InputError(f"monitor is {self.monitor!r}, but there are {len(self._results)} validation loaders.")
        self._unsaved = self._results[self._monitored_loader]
        # A checkpoint from the end of an epoch resumes more cleanly than one from its last batch.
        if not trainer.is_last_batch:
            self._save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._unsaved is not None or trainer.is_last_batch or trainer.global_step != self._last_global_step_saved:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and self.selection.history:
            folder, selection = self._folder, self.selection
            pl_module.print(
                folder.finish(selection, self._folders, report=self.report) if folder else selection.explain()
            )

    def _save(self, trainer: Trainer) -> None:
        """The new best, then last.ckpt, then the removal of the old: a kill leaves no state without its files."""
        results, self._unsaved = self._unsaved, None
        if getattr(trainer, "fast_dev_run", False):
            return
        candidates = self._monitor_candidates(trainer)
        if self.save_last:
            self.last_model_path = self._last_path(trainer, candidates)
        dropped: list[str] = []
        if results is not None:
            entry, dropped = add_and_rank(self.selection, results, trainer.current_epoch, trainer.global_step)
            self.current_score = torch.tensor(results.means[self.selection.metric], dtype=torch.float64)
            if entry is not None:
                replaced = dropped[0] if dropped else None
                entry.path = self._get_metric_interpolated_filepath_name(candidates, trainer, replaced)
            self._publish()
            if entry is not None:
                self._save_checkpoint(trainer, entry.path)
                if self.verbose:
                    trainer.print(
                        f"Epoch {entry.epoch}: {self.monitor} is {self.current_score:.5f}, saved {entry.path}"
                    )
        if self.save_last:
            self._save_checkpoint(trainer, self.last_model_path)
        if results is not None and self._folder:
            self._folder.write_outcome(self.selection, results, trainer.current_epoch, trainer.global_step)
        for path in dropped:
            if path not in self.best_k_models and self._should_remove_checkpoint(trainer, path, self.best_model_path):
                self._remove_checkpoint(trainer, path)

    def _last_path(self, trainer: Trainer, candidates: dict[str, torch.Tensor]) -> str:
        """last.ckpt, unless another run's is there."""
        own = {os.path.realpath(path) for path in (self.last_model_path, trainer.ckpt_path) if path}
        path, version = self.format_checkpoint_name(candidates, self.CHECKPOINT_NAME_LAST), self.STARTING_VERSION
        while self._enable_version_counter and os.path.realpath(path) not in own and self.file_exists(path, trainer):
            path = self.format_checkpoint_name(candidates, self.CHECKPOINT_NAME_LAST, ver=version)
            version += 1
        return path

    def _save_checkpoint(self, trainer: Trainer, filepath: str) -> None:
        """Lightning's own write goes through the system's temporary folder, and is a plain copy across file systems."""
        strategy = trainer.strategy
        one_file = type(strategy).save_checkpoint.__qualname__ == "Strategy.save_checkpoint"
        if "://" in filepath or not one_file or type(strategy.checkpoint_io).__name__ != "TorchCheckpointIO":
            super()._save_checkpoint(trainer, filepath)
            return
        partial = Path(filepath).with_name(f".{Path(filepath).name}.partial")
        try:
            trainer.save_checkpoint(partial, self.save_weights_only)
            if trainer.is_global_zero:
                partial.replace(filepath)
        finally:
            if trainer.is_global_zero:
                partial.unlink(missing_ok=True)
        strategy.barrier()
        self._last_global_step_saved, self._last_checkpoint_saved = trainer.global_step, filepath
        for logger in trainer.loggers if trainer.is_global_zero else ():
            logger.after_save_checkpoint(proxy(self))

    def _publish(self) -> None:
        """Set the attributes that Lightning and its loggers read."""
        metric = self.selection.metric
        kept = [entry for entry in self.selection.top if entry.path]
        self.best_k_models = {entry.path: torch.tensor(entry.means[metric], dtype=torch.float64) for entry in kept}
        self.best_model_path, self.kth_best_model_path = (kept[0].path, kept[-1].path) if kept else ("", "")
        self.best_model_score = self.best_k_models.get(self.best_model_path)
        self.kth_value = self.best_k_models.get(self.kth_best_model_path, self.kth_value)
