"""Best and last checkpoints for an Ignite or MONAI trainer, which stay right through a kill at any point."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch.nn.parallel import DataParallel, DistributedDataParallel

from aortaseg_metrics.errors import InputError
from aortaseg_metrics.results import Results
from aortaseg_metrics.results.writing import write_whole
from aortaseg_metrics.training.accumulator import place_in

from ..keeping import add_and_rank, relocate
from ..run_folder import RunFolder
from ..selection import SelectionMonitor

_OWN_KEYS = ("trainer", "selection")


class TrainingCheckpoints:
    """A file holds the `state_dict` of each object under its name, as MONAI's `CheckpointLoader` expects."""

    def __init__(
        self,
        trainer: Engine,
        objects: Mapping[str, Any],
        selection: SelectionMonitor,
        folder: Path,
        *,
        resume: bool,
        report: bool,
    ) -> None:
        self._trainer, self._selection, self._folder, self._report = trainer, selection, RunFolder(folder), report
        self._last = folder / "last.pt"
        if self._last.exists() and not resume:
            raise InputError(f"{self._last} is from an earlier run. Pass resume=True to go on, or another out=.")
        if taken := [key for key in _OWN_KEYS if objects.get(key, trainer) is not trainer]:
            raise InputError(f"the checkpoint has its own entry {taken[0]!r}. Give that object another name.")
        wrappers = (DataParallel, DistributedDataParallel)
        self._objects = {name: each.module if isinstance(each, wrappers) else each for name, each in objects.items()}
        self._objects |= {"trainer": trainer, "selection": selection}
        self._dropped: list[str] = []
        self.training = False
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.COMPLETED, self._finish)

    @property
    def position(self) -> tuple[int, int]:
        return self._trainer.state.epoch, self._trainer.state.iteration

    def add(self, results: Results) -> None:
        """After a validation. The files that drop out go once last.pt no longer names them."""
        selection, (epoch, step) = self._selection, self.position
        entry, dropped = add_and_rank(selection, results, epoch, step)
        self._dropped += dropped
        if entry is not None:
            name = f"epoch={epoch}-step={step}-{selection.metric}={entry.means[selection.metric]:.4f}.pt"
            entry.path = str(self._folder.path / name)
            self._write(Path(entry.path))
        if selection.should_stop:
            self._trainer.terminate()

    def _start(self) -> None:
        trainer, self.training = self._trainer, True
        if place_in()[0] == 0:
            self._folder.check_writable()
        # Added now, it runs after every other handler, so a scheduler has stepped and the validation is in.
        if not trainer.has_event_handler(self._write_last):
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._write_last)
        if self._last.exists():
            saved, max_epochs = torch.load(self._last, map_location="cpu", weights_only=True), trainer.state.max_epochs
            if lacking := [name for name in self._objects if name not in saved]:
                raise InputError(f"{self._last} holds {', '.join(saved)}, but not {lacking[0]!r}. Keep the same names.")
            for name, each in self._objects.items():
                each.load_state_dict(saved[name])
            trainer.state.max_epochs = max_epochs
            relocate(self._selection, str(self._last), trainer.state.iteration, [str(self._folder.path)])

    def _write_last(self) -> None:
        self._write(self._last)
        kept = {entry.path for entry in self._selection.history}
        for path in self._dropped if place_in()[0] == 0 else ():
            if path not in kept and Path(path).parent == self._folder.path:
                Path(path).unlink(missing_ok=True)
        self._dropped = []

    def _write(self, path: Path) -> None:
        if place_in()[0] == 0:
            content = io.BytesIO()
            torch.save({name: each.state_dict() for name, each in self._objects.items()}, content)
            write_whole(path, content.getvalue())

    def _finish(self) -> None:
        self.training = False
        if self._dropped:  # The trainer was stopped within an epoch.
            self._write_last()
        if place_in()[0] == 0 and self._selection.history:
            print(self._folder.finish(self._selection, [str(self._folder.path)], report=self._report))
