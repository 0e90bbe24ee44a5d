"""Which checkpoint files a selection keeps, and where they are after a resume."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path

from aortaseg_metrics.results import Results

from .selection import Epoch, SelectionMonitor


def add_and_rank(
    selection: SelectionMonitor, results: Results, epoch: int, step: int
) -> tuple[Epoch | None, list[str]]:
    """Returns the new entry if its weights are to be saved, and the files that fall out of the top."""
    before = {id(entry): entry for entry in selection.history}
    selection.update(results, epoch, step)
    top = selection.top
    dropped = [entry for entry in before.values() if entry.path and not any(entry is kept for kept in top)]
    paths = [entry.path for entry in dropped]
    for entry in dropped:
        entry.path = ""
    return next((entry for entry in top if id(entry) not in before), None), paths


def relocate(selection: SelectionMonitor, resumed_from: str, step: int, folders: Sequence[str]) -> None:
    """Find the kept files again. The run may have been moved, or have gone on past the resumed checkpoint."""
    if "://" in resumed_from:
        return
    resumed = Path(resumed_from).absolute()

    def missing() -> list[Epoch]:
        for entry in filter(_is_gone, selection.history):
            if (beside := resumed.with_name(Path(entry.path).name)).exists():
                entry.path = str(beside)
        return list(filter(_is_gone, selection.history))

    record = Path(folders[-1]) / "selection.json" if folders else None
    if missing() and record and record.exists():
        later = SelectionMonitor(selection.metric)
        later.load_state_dict(json.loads(record.read_bytes()))
        if _scores(later)[: len(selection.history)] == _scores(selection):
            selection.history = later.history
    for entry in missing():
        if entry.step == step and not resumed.name.startswith("last"):
            entry.path = str(resumed)
            continue
        warnings.warn(
            f"aortaseg-metrics: {entry.path} is gone, so epoch {entry.epoch} can no longer be chosen. To keep it in "
            "the running, put it beside the checkpoint that you resume from.",
            stacklevel=2,
        )
        entry.path, entry.lost = "", True
    # An epoch that was pushed out earlier has no file either, and must not move up.
    if any(entry.lost for entry in selection.history):
        for entry in selection.history:
            entry.lost = not entry.path


def _is_gone(entry: Epoch) -> bool:
    return bool(entry.path) and "://" not in entry.path and not Path(entry.path).exists()


def _scores(selection: SelectionMonitor) -> list[tuple[int, int | None, str]]:
    return [(entry.epoch, entry.step, repr(entry.means[selection.metric])) for entry in selection.history]
