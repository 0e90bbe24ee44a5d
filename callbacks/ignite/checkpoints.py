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
from aortaseg_metrics.results.ownership import record_as_ours
from aortaseg_metrics.results.writing import write_whole
from aortaseg_metrics.training.processes import gathered_by_all, place_in

from ..selection.epoch import Epoch
from ..selection.keeper import CheckpointKeeper
from ..selection.monitor import SelectionMonitor
from ..selection.run_folder import RunFolder, versions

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
        self._keeper = CheckpointKeeper(selection, self)
        self._last_is_current = True
        self.training = False
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.COMPLETED, self._finish)

    @property
    def position(self) -> tuple[int, int]:
        return self._trainer.state.epoch, self._trainer.state.iteration

    def add(self, results: Results) -> None:
        """After a validation."""
        self._keeper.add(results, *self.position)
        self._last_is_current = False
        if self._selection.should_stop:
            self._trainer.terminate()

    def path_for(self, entry: Epoch, replaceable: list[str]) -> str:
        metric = self._selection.metric
        stem = f"epoch={entry.epoch}-step={entry.step}-{metric}={entry.means[metric]:.4f}"
        paths = versions(self._folder.path / stem, ".pt")
        free = next(str(path) for path in paths if str(path) in replaceable or not path.exists())
        # Every rank takes the first one's choice, since they need not see the same files.
        return gathered_by_all(free)[0] if place_in()[1] > 1 else free

    def save_best(self, entry: Epoch) -> None:
        self._write(Path(entry.path))

    def save_last(self) -> None:
        self._write(self._last)
        self._last_is_current = True

    def remove(self, path: str) -> None:
        if place_in()[0] == 0 and Path(path).parent == self._folder.path:
            Path(path).unlink(missing_ok=True)

    def _start(self) -> None:
        trainer, self.training = self._trainer, True
        if place_in()[0] == 0:
            self._folder.check_writable()
            self._folder.refuse_foreign_files()
        networks = [type(each).__name__ for each in self._objects.values() if isinstance(each, torch.nn.Module)]
        self._keeper.start(self._folder if place_in()[0] == 0 else None, next(iter(networks), ""))
        # Added now, it runs after every other handler, so a scheduler has stepped and the validation is in.
        if not trainer.has_event_handler(self._keeper.write_last):
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._keeper.write_last)
        if self._last.exists():
            saved, max_epochs = torch.load(self._last, map_location="cpu", weights_only=True), trainer.state.max_epochs
            if lacking := [name for name in self._objects if name not in saved]:
                raise InputError(f"{self._last} holds {', '.join(saved)}, but not {lacking[0]!r}. Keep the same names.")
            for name, each in self._objects.items():
                each.load_state_dict(saved[name])
            trainer.state.max_epochs = max_epochs
            if place_in()[0] == 0:
                record_as_ours(self._last)  # It may have been copied here, or be from version 0.1.
            self._keeper.find_files(str(self._last), trainer.state.iteration)

    def _write(self, path: Path) -> None:
        for each in self._objects.values():
            # ZeroRedundancyOptimizer spreads its state over the ranks, which must all send theirs.
            if hasattr(each, "consolidate_state_dict"):
                each.consolidate_state_dict(to=0)
        if place_in()[0] == 0:
            content = io.BytesIO()
            torch.save({name: each.state_dict() for name, each in self._objects.items()}, content)
            write_whole(path, content.getvalue())

    def _finish(self) -> None:
        self.training = False
        if not self._last_is_current:  # The trainer was stopped within an epoch.
            self._keeper.write_last()
        if place_in()[0] == 0 and self._selection.history:
            print(self._keeper.finish(report=self._report))
