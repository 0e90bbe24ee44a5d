"""One line of a table of results, for a structure, a segment or a group, and the table that such lines make."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...config.catalogue import metric_named
from ...config.metric_types import BranchMetric, DistanceMetric
from ...errors import format_some
from ...results import Results
from ...results.summary import FEWEST_FOR_INTERVAL, summarise
from ...scoring.record import Row
from ...wording import NO_VALUE, counted, heading, number
from .table import Table

Spread = Literal["std", "iqr", "ci"]
SPREADS: dict[Spread, str] = {"std": "Mean ± standard deviation", "iqr": "Median [IQR]", "ci": "Mean [95% interval]"}
PENALTY_MARK = "†"
PENALISED = ("missed", "spurious", "diverged")


class Line(NamedTuple):
    """What a table says of one structure, segment or group.

    Attributes:
        summaries: by metric, its row of `Results.summary_rows`.
        found: for each metric that holds a penalty, its mean and median over what both masks have.
        missed: how many the predictions lack, and how many the references have.
    """

    title: str
    summaries: dict[str, Row]
    found: dict[str, tuple[float, float]]
    missed: tuple[int, int]
    spurious: int = 0

    def cell(self, metric: str, spread: Spread = "std") -> str:
        """Empty for a metric that is not of this line, such as the score of one structure."""
        if (summary := self.summaries.get(metric)) is None:
            return ""
        centre, low, high = ("median", "q1", "q3") if spread == "iqr" else ("mean", "ci_low", "ci_high")
        text = number(summary[centre], metric)
        if spread == "std" and math.isfinite(summary["std"]):
            text += f" ± {number(summary['std'], metric)}"
        elif spread != "std" and summary["n"] >= FEWEST_FOR_INTERVAL and not math.isnan(summary[low] + summary[high]):
            text += f" [{number(summary[low], metric)}, {number(summary[high], metric)}]"
        return text + PENALTY_MARK * (metric in self.found)

    def found_cell(self, metric: str, spread: Spread = "std") -> str:
        """Without a penalty, it is the value itself."""
        if (summary := self.summaries.get(metric)) is None:
            return ""
        mean, median = self.found.get(metric, (summary["mean"], summary["median"]))
        return number(median if spread == "iqr" else mean, metric)

    @property
    def missed_cell(self) -> str:
        return "{} of {}".format(*self.missed) if self.missed[1] else NO_VALUE


def line_of(results: Results, structure: str | None = None, title: str = "") -> Line:
    """Of one structure, or with None, of the mean over structures."""
    summaries = {row["metric"]: row for row in summarise(results.records, results.config, structure)}
    names, columns = results.structures if structure is None else [structure], results.config.columns
    rows = [record.row(name) for record in results.records for name in names]
    present = [row["status"] for row in rows if row["tp"] + row["fn"]]
    found = {
        key: _found(results, key, structure)
        for key, row in summaries.items()
        if columns[key].metric.penalised and _holds_penalty(row)
    }
    missed = len(present) - present.count("scored"), len(present)
    return Line(title, summaries, found, missed, sum(row["status"] == "spurious" for row in rows))


def _holds_penalty(summary: Row) -> bool:
    """The tally alone does not tell: a label that no reference has enters no mean, and under `skip` no miss does."""
    changed = not math.isnan(summary["mean"]) and summary["mean"] != summary["mean_scored"]
    return changed and any(summary[status] for status in PENALISED)


def _found(results: Results, key: str, structure: str | None) -> tuple[float, float]:
    terms = results.terms(key, structure, found=True)
    if terms is None or not (known := terms.weights() > 0).any():
        return math.nan, math.nan
    return terms.mean(), float(np.median(terms.by_case()[known]))


def table_of(
    first: str, lines: Sequence[Line], metrics: Sequence[str], caption: str, results: Results, spread: Spread = "std"
) -> Table:
    """Beside each distance that holds a penalty stands the one without it. Metrics of a whole case come last."""
    shared = [name for name in metrics if all(name in line.summaries for line in lines)]

    def columns(names: Sequence[str]) -> list[list[str]]:
        listed = []
        for name in names:
            listed.append([heading(name), *(line.cell(name, spread) for line in lines)])
            if any(name in line.found for line in lines):
                listed.append([f"{metric_named(name).title} found", *(line.found_cell(name, spread) for line in lines)])
        return listed

    tallies = [["Missed", *(line.missed_cell for line in lines)]]
    if any(line.spurious for line in lines):
        tallies.append(["Spurious", *(str(line.spurious) for line in lines)])
    rest = columns([name for name in metrics if name not in shared])
    header, *rows = map(
        list, zip([first, *(line.title for line in lines)], *columns(shared), *tallies, *rest, strict=True)
    )
    sentences = [caption, f"{SPREADS[spread]}."]
    if spread != "std" and any(0 < row["n"] < FEWEST_FOR_INTERVAL for line in lines for row in line.summaries.values()):
        sentences.append(f"No interval is given from fewer than {FEWEST_FOR_INTERVAL} cases.")
    sentences.append("Missed: empty in the prediction." + " Spurious: empty in the reference." * (len(tallies) > 1))
    if any(name in line.found for line in lines for name in metrics):
        sentences.append(f"{PENALTY_MARK} {penalty_sentence(results)} Found: over what both have.")
    if results.unsplit and any(isinstance(metric_named(name), BranchMetric) for name in metrics):
        sentences.append(unsplit_sentence(results))
    return Table(header, rows, " ".join(sentences))


def unsplit_sentence(results: Results, *, named: bool = False) -> str:
    """Say how many cases the branch rates leave out, or nothing. A table for a paper does not name them."""
    if not results.unsplit:
        return ""
    cases = f"{len(results.unsplit)} of {counted(len(results.records), 'case')}"
    names = f": {format_some(results.unsplit)}" if named else ""
    return f"The branch rates leave out {cases}, whose reference could not be split{names}."


def penalty_sentence(results: Results) -> str:
    """What the mark beside a distance means."""
    return f"Includes the penalty for what only one mask has: {penalty_words(results)}."


def penalty_words(results: Results) -> str:
    """Such as `the image's diagonal, 412 to 530 mm`."""
    config = results.config
    if not isinstance(config.empty_distance, str):
        return "infinity" if config.empty_distance == math.inf else f"{config.empty_distance:g} mm"
    distances = [metric.name for metric in config.chosen_metrics if isinstance(metric, DistanceMetric)][:1]
    rows = [row for record in results.records for row in record.rows.values() if row["status"] in PENALISED]
    sizes = [row[name] for row in rows for name in distances]
    sizes = sizes or [each.masks.grid.diagonal_mm for each in results.records if each.masks and each.spacing]
    ends = dict.fromkeys(f"{end(sizes):.0f}" for end in (min, max) if sizes)
    return "the image's diagonal" + (f", {' to '.join(ends)} mm" if ends else "")
