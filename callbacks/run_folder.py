"""The files that a training run leaves beside its logs. Only rank 0 has a `RunFolder`."""

import itertools
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aortaseg_metrics.errors import InputError
from aortaseg_metrics.results import Results
from aortaseg_metrics.results.store import load_results, save_results
from aortaseg_metrics.results.writing import write_csv

from .selection import SelectionMonitor

_OUTCOME = ("best", "report.html", "selection.json", "selection.txt", "selection.png")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report: Path | None = None
        """The page that `finish` wrote."""

    def check_writable(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(f"{self.path} cannot be written ({error.strerror}). Pass another out=.") from None

    def claim(self) -> bool:
        """Take the folder for a new run, unless it holds the files of another. Of two runs at once, one gets it."""
        if any((self.path / name).exists() for name in _OUTCOME):
            return False
        try:
            (self.path / "val").mkdir(parents=True)
        except FileExistsError:
            return False
        return True

    def write_rows(self, results: Results, folder: str, epoch: int, step: int) -> None:
        """The per-case and per-branch rows of one validation during training."""
        stem = f"epoch={epoch}-step={step}"
        with _training_goes_on():
            write_csv(self.path / folder / f"{stem}-cases.csv", results.case_rows(), ("case", "structure", "status"))
            if branches := results.branch_rows():
                write_csv(self.path / folder / f"{stem}-branches.csv", branches)

    def write_results(self, results: Results, name: str) -> None:
        """A results folder like the command line's. It never replaces an earlier one."""
        names = (f"{name}-v{number}" if number else name for number in itertools.count())
        with _training_goes_on():
            save_results(results, next(self.path / each for each in names if not (self.path / each).exists()))

    def write_outcome(self, selection: SelectionMonitor, results: Results, epoch: int, step: int) -> None:
        """The selection so far, and the results of this validation if it is the best."""
        best, metric = selection.best, selection.metric
        self.write_selection(selection)
        with _training_goes_on():
            if best and (best.epoch, best.step, best.means[metric]) == (epoch, step, results.means[metric]):
                run = {"epoch": epoch, "step": step}
                save_results(Results(results.records, results.config, run=run), self.path / "best")

    def write_selection(self, selection: SelectionMonitor) -> None:
        with _training_goes_on():
            selection.save(self.path, plot=False)

    def _write_report(self, selection: SelectionMonitor, folders: list[str]) -> Path | None:
        """Of the best epoch, whose results lie in one of the `folders` that this run has had."""
        from aortaseg_metrics.report.page import write_report  # Matplotlib is slow to import.

        best = selection.best
        for folder in reversed(folders):
            if best and (Path(folder) / "best" / "summary.json").exists():
                with _training_goes_on():
                    results = load_results(Path(folder) / "best")
                    if (results.run.get("epoch"), results.run.get("step")) == (best.epoch, best.step):
                        write_report(results, self.path / "report.html")
                        return self.path / "report.html"
        return None

    def finish(self, selection: SelectionMonitor, folders: list[str], *, report: bool) -> str:
        """Write the curves and the report, and return what to print."""
        with _training_goes_on():
            selection.save(self.path)
        page = self.report = self._write_report(selection, folders) if report else None
        return selection.explain() + (f"\nReport: {page}" if page else "")


@contextmanager
def _training_goes_on() -> Iterator[None]:
    """These files can be made again from a checkpoint, so failing to write them must not cost the run."""
    try:
        yield
    except (OSError, InputError) as error:
        warnings.warn(f"aortaseg-metrics: a file of results was not written: {error}", stacklevel=3)
