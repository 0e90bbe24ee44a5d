"""The progress bar and the tables of `evaluate`."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Column, Table

from ..config.catalogue import metric_named
from ..config.metric_types import StructureMetric
from ..results import Results
from ..scoring.record import Row

_STRUCTURE_METRICS = 3
_DECIMALS = {"": 4, "voxels": 0}


class _Printer(logging.Handler):
    """Prints above the progress bar."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(record.getMessage(), soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[Callable[[int, int], None]]:
    """Yields the `progress` function of `evaluate_folders`, and shows what that logs."""
    console = _console(stderr=True)
    logger, printer = logging.getLogger("aortaseg_metrics"), _Printer(console)
    level = logger.level
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    bar = Progress(
        "Scoring", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True), console=console
    )
    task = bar.add_task("")

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
        logger.removeHandler(printer)
        logger.setLevel(level)


def print_results(results: Results) -> None:
    """Every metric over all structures; then the first few per structure."""
    console, rows = _console(), results.summary_rows()
    overall = [row for row in rows if row["structure"] == results.overall and row["n"]]
    console.print(_table(["metric"], [([results.config.columns[row["metric"]].label], row) for row in overall]))
    leading = [name for name in results.config.metrics if isinstance(metric_named(name), StructureMetric)][
        :_STRUCTURE_METRICS
    ]
    by_structure = [
        row for row in rows if row["structure"] != results.overall and row["metric"] in leading and row["n"]
    ]
    if len(results.structures) > 1 and by_structure:
        console.print("Means are over cases, then structures. The std and median are of each case's own mean.")
        lines = [([row["structure"], results.config.columns[row["metric"]].label], row) for row in by_structure]
        console.print(_table(["structure", "metric"], lines))
    counts = results.counts
    statuses = ", ".join(f"{count} {status}" for status, count in counts.items() if count and status != "cases")
    console.print(f"{counts['cases']} case{'s' * (counts['cases'] != 1)}; structures: {statuses}.")
    if undefined := [row["metric"] for row in rows if row["structure"] == results.overall and not row["n"]]:
        console.print(f"No case has a value for {', '.join(undefined)}.")


def _console(*, stderr: bool = False) -> Console:
    """Names are users' text, so nothing in them is markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _table(titles: Sequence[str], lines: Sequence[tuple[Sequence[str], Row]]) -> Table:
    penalised = any(row["missed"] + row["spurious"] + row["diverged"] for _, row in lines)
    headings = ["mean ± std", "median", "n", *["scored only"] * penalised]
    numbers = [Column(title, justify="right", no_wrap=True) for title in headings]
    table = Table(
        *(Column(title, overflow="fold") for title in titles),
        *numbers,
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for names, row in lines:
        mean, std, median, scored = (_number(row[key], row["unit"]) for key in ("mean", "std", "median", "mean_scored"))
        table.add_row(*names, f"{mean} ± {std}" if std else mean, median, str(row["n"]), *[scored] * penalised)
    return table


def _number(value: float, unit: str) -> str:
    if 0 < abs(value) < 5e-4 and not unit:
        return f"{value:.1e}"
    return "" if math.isnan(value) else f"{value:.{_DECIMALS.get(unit, 2)}f}"
