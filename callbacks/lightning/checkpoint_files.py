"""How Lightning's checkpoints are named, written and removed."""

import itertools
import os
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins import CheckpointIO

from aortaseg_metrics.results.writing import PARTIAL_FILES, partial_path

from ..selection.epoch import Epoch
from ..selection.monitor import SelectionMonitor
from .scored_weights import ScoredWeights, restore_training_weights

Edit = Callable[[dict[str, Any]], None]
# No run takes this long to write a file, so a partial one of this age is from a run that was killed.
_ABANDONED_SECONDS = 3600


class LightningFiles:
    """The `CheckpointFiles` of one callback. `open` and `close` enclose a call of `fit`.

    Attributes:
        scored: the weights of the latest validation, until they are saved; on the first rank alone.
    """

    _trainer: Trainer

    def __init__(self, callback: ModelCheckpoint, selection: SelectionMonitor, *, numbered: bool) -> None:
        self._callback, self._selection, self._numbered = callback, selection, numbered
        self._io: EditingIO | None = None
        self.scored: ScoredWeights | None = None
        self._unwritten: set[str] = set()  # Names that were free when they were chosen. Another run may take them.

    def open(self, trainer: Trainer) -> None:
        self._trainer, strategy = trainer, trainer.strategy
        # The other strategies shard the weights, or write them in their own way.
        if (
            type(strategy).save_checkpoint.__qualname__ == "Strategy.save_checkpoint"
            and strategy.root_device.type != "xla"
        ):
            plugin = strategy.checkpoint_io
            strategy.checkpoint_io = self._io = plugin if isinstance(plugin, EditingIO) else EditingIO(plugin)
        for partial in Path(str(self._callback.dirpath)).glob(PARTIAL_FILES):
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()

    def close(self) -> None:
        """`scored` stays, since another callback may still save a checkpoint on an exception."""
        if self.scored:
            self.scored.step_ended()
        if self._io:
            self._trainer.strategy.checkpoint_io = self._io.plugin
        self._io = None
        vars(self).pop("_trainer", None)

    @property
    def writes_at_once(self) -> bool:
        """Whether a checkpoint is one file, which is finished when Lightning returns."""
        return self._io is not None and type(self._io.plugin).__name__ == "TorchCheckpointIO"

    def watch_weights(self) -> None:
        """As a validation starts."""
        if self._io and self._trainer.is_global_zero:
            self.scored = ScoredWeights(self._trainer.lightning_module)

    def path_for(self, entry: Epoch, replaceable: list[str]) -> str:
        own = self._trainer.strategy.broadcast(replaceable)
        return self._free_path(str(self._callback.filename), own)

    def name_last(self) -> None:
        """last.ckpt, unless another run's is there. Every checkpoint's state holds the name."""
        callback = self._callback
        if callback.save_last:
            own = [resolved(path) for path in (callback.last_model_path, self._trainer.ckpt_path) if path]
            callback.last_model_path = self._free_path(callback.CHECKPOINT_NAME_LAST, own)

    def save_best(self, entry: Epoch) -> None:
        self.publish()
        while not self._write(entry.path, self.scored.put_into if self.scored else restore_training_weights):
            entry.path = self.path_for(entry, [])
            self.publish()

    def save_last(self) -> None:
        self.publish()
        is_due = self._callback.save_last
        while is_due:
            self.name_last()
            is_due = not self._write(self._callback.last_model_path, restore_training_weights)

    def remove(self, path: str) -> None:
        """Files in an earlier run's folder stay, and so does the one that this run resumed from."""
        folder = os.path.join(str(self._callback.dirpath), "")  # noqa: PTH118
        if path.startswith(folder) and path != resolved(self._trainer.ckpt_path or ""):
            self._trainer.strategy.remove_checkpoint(path)

    def publish(self) -> None:
        """Set the attributes that Lightning and its loggers read, such as `best_model_path`, from the selection."""
        callback, metric = self._callback, self._selection.metric
        kept = [entry for entry in self._selection.top if entry.path]
        scores = {entry.path: torch.tensor(entry.means[metric], dtype=torch.float64) for entry in kept}
        callback.best_model_path, callback.kth_best_model_path = (kept[0].path, kept[-1].path) if kept else ("", "")
        callback.best_k_models, callback.best_model_score = scores, scores.get(callback.best_model_path)
        callback.kth_value = scores.get(callback.kth_best_model_path, callback.kth_value)

    def _free_path(self, template: str, own: Collection[str]) -> str:
        """The template filled in, and numbered until it names no file, or one of `own`."""
        callback, trainer = self._callback, self._trainer
        # Lightning writes a key's name before its value, where the slash of `val/score` would make a folder.
        template = re.sub(r"\{[^{}:]*", lambda key: key[0].replace("/", "_"), template)
        own_values = {
            "epoch": trainer.current_epoch,
            "step": trainer.global_step,
            callback.monitor: callback.current_score,
        }
        values: dict[Any, Any] = trainer.callback_metrics | own_values
        flat = {key.replace("/", "_"): value for key, value in values.items()}
        kept = {entry.path for entry in self._selection.validations}
        versions = itertools.chain([None], itertools.count(callback.STARTING_VERSION))
        paths = (callback.format_checkpoint_name(flat, template, ver=version) for version in versions)
        for path in (each for each in paths if each not in kept):
            if not self._numbered or (path in own and path not in self._unwritten):
                break
            if not callback.file_exists(path, trainer):
                self._unwritten.add(path)
                break
        return path

    def _write(self, path: str, edit: Edit) -> bool:
        """Write beside `path` and rename, or return False if another run has taken that name meanwhile.

        Lightning itself goes through the temporary folder, and may then copy the file.
        """
        trainer, renamed, is_done = self._trainer, self.writes_at_once and "://" not in path, True
        written = str(partial_path(Path(path))) if renamed else path
        if self._io and trainer.is_global_zero:
            self._io.edits[written] = edit
        try:
            trainer.save_checkpoint(written, self._callback.save_weights_only)
            if renamed and trainer.is_global_zero:
                is_done = _renamed(Path(written), Path(path), replaces=path not in self._unwritten)
        finally:
            if renamed and trainer.is_global_zero:
                Path(written).unlink(missing_ok=True)
        if is_done := trainer.strategy.broadcast(is_done):
            self._unwritten.discard(path)
        return is_done


def _renamed(partial: Path, path: Path, *, replaces: bool) -> bool:
    if not replaces:
        try:
            path.hardlink_to(partial)  # Unlike a rename, it fails where there is a file.
        except OSError:  # So it does on a file system without links.
            if path.exists():
                return False
    partial.replace(path)
    return True


class EditingIO(CheckpointIO):
    """Wraps the strategy's plugin, which alone sees a checkpoint after all hooks on saving and before all on loading.

    A checkpoint that is loaded gets back the weights that training goes on from.

    Attributes:
        edits: by path, what to do to a checkpoint before it is written.
    """

    def __init__(self, plugin: CheckpointIO) -> None:
        self.plugin = plugin
        self.edits: dict[str, Edit] = {}

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if edit := self.edits.pop(str(path), None):
            edit(checkpoint)
        self.plugin.save_checkpoint(checkpoint, path, storage_options=storage_options)

    def load_checkpoint(self, path: Any, *given: Any, **named: Any) -> dict[str, Any]:
        checkpoint = self.plugin.load_checkpoint(path, *given, **named)
        restore_training_weights(checkpoint)
        return checkpoint

    def remove_checkpoint(self, path: Any) -> None:
        self.plugin.remove_checkpoint(path)

    def teardown(self) -> None:
        self.plugin.teardown()


def resolved(path: str | Path) -> str:
    """A resume may start in another working folder."""
    return str(path) if "://" in str(path) else os.path.realpath(path)
