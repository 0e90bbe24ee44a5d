"""The tables of a report."""

import math
from collections.abc import Sequence
from typing import Any

from ..config.catalogue import metric_named
from ..config.metric_types import BranchMetric
from ..results import Results
from ..results.summary import RESAMPLES
from ..scoring.record import CaseRecord, Row
from .formats import NO_VALUE, Table, counted, number

MAIN_METRICS = ("dice", "hd95", "assd", "precision", "recall", "branch_detection_rate")
MACRO = "Macro mean"


def main_results(results: Results, extra: Sequence[str] = ()) -> Results:
    """With the metrics of the main table, less the branch rate where no reference has a branch."""
    has_branches = any(record.branches for record in results.records)
    names = [*MAIN_METRICS, *extra]
    return results.with_metrics(
        [name for name in names if has_branches or not isinstance(metric_named(name), BranchMetric)]
    )


def spacing_range(records: Sequence[CaseRecord]) -> str:
    """Such as `0.7–0.9 × 0.7–0.9 × 2.5 mm`; empty where no case has a spacing."""
    spacings = [record.spacing for record in records if record.spacing]
    axes = [[each[axis] for each in spacings if axis < len(each)] for axis in range(3)]
    ranges = ["–".join(dict.fromkeys(f"{end(sizes):.3g}" for end in (min, max))) for sizes in axes if sizes]
    return f"{' × '.join(ranges)} mm" if ranges else ""


def summaries(results: Results) -> list[tuple[str, dict[str, Row]]]:
    """Each structure's summary by metric, and the macro mean's last."""
    rows = results.summary_rows() if results.records else []
    groups: list[tuple[str, dict[str, Row]]] = []
    for row in rows:
        # A structure may itself be called "overall", so a metric that comes again also starts a group.
        if not groups or groups[-1][0] != row["structure"] or row["metric"] in groups[-1][1]:
            groups.append((row["structure"], {}))
        groups[-1][1][row["metric"]] = row
    return groups


def main_table(results: Results) -> Table:
    """Per structure and macro: mean ± std, interval and median of the main metrics, n and the empty masks."""
    shown = main_results(results)
    return table_of_summaries(shown, summaries(shown))


def table_of_summaries(shown: Results, groups: Sequence[tuple[str, dict[str, Row]]]) -> Table:
    metrics = [name for name in shown.config.metrics if name in MAIN_METRICS]
    rates = {row["branch"]: f"{row['detected']} of {row['present']}" for row in shown.branch_summary_rows()}
    rows = []
    for index, (name, summary) in enumerate(groups):
        cells = [_spread(summary[each]) if each in summary else rates.get(name, NO_VALUE) for each in metrics]
        tally = [str(summary["dice"][status]) for status in ("missed", "spurious", "absent")]
        rows.append([MACRO if index == len(groups) - 1 else name, str(summary["dice"]["n"]), *cells, *tally])
    if len(rows) == 2:  # One structure is its own macro mean.
        rows = [[rows[0][0], *rows[1][1:]]]
    header = ["Structure", "n", *map(heading, metrics), "Missed", "Spurious", "Absent"]
    return Table(header, rows, _main_caption(shown))


def group_table(results: Results, by: str) -> Table:
    shown = main_results(results)
    rows = []
    for group, part in shown.groups(by).items():
        summary = summaries(part)[-1][1]
        rows.append([group, str(len(part.records)), *(_spread(summary[name]) for name in shown.config.metrics)])
    return Table([by, "Cases", *map(heading, shown.config.metrics)], rows, f"Macro means by {by}.")


def beside_rater(results: Results) -> list[Results]:
    """The model's and the second rater's Dice and HD95, on the cases that both have. Empty without a rater."""
    if results.raters is None:
        return []
    sides = results, results.raters
    shared = set.intersection(*({record.name for record in side.records} for side in sides))
    names = ["dice", "hd95"] if all("hd95" in side.config.metrics for side in sides) else ["dice"]
    return [Results([r for r in side.records if r.name in shared], side.config).with_metrics(names) for side in sides]


def rater_table(results: Results) -> Table | None:
    if not (sides := beside_rater(results)):
        return None
    names, shared = sides[0].config.metrics, sides[0].records
    model, rater = map(summaries, sides)
    rated = dict(rater[:-1])
    pairs = [(name, summary, rated[name]) for name, summary in model[:-1] if name in rated]
    pairs += [(MACRO, model[-1][1], rater[-1][1])] if len(pairs) > 1 else []
    rows = [[name, *(_spread(side[metric]) for metric in names for side in both)] for name, *both in pairs]
    header = ["Structure", *(f"{heading(name)}, {who}" for name in names for who in ("model", "second rater"))]
    caption = (
        f"The model and a second set of references, each against the first set, on the {counted(len(shared), 'case')} "
        "that both have. The second rater's figures are the noise floor: a model that passes them is not shown to be "
        "more right."
    )
    return Table(header, rows, caption)


def means_table(results: Results) -> Table:
    """Every mean that the results hold, with its definition."""
    rows = []
    for key, column in results.config.columns.items():
        rows.append([column.label, number(results.means[key], column.metric.name), column.metric.definition])
    return Table(["Metric", "Mean", "Definition"], rows)


def values_by_case(results: Results) -> dict[str, list[float]]:
    """For each metric, each case's mean over the structures of the macro mean."""
    return {name: list(results.case_values(name).values()) for name in results.config.metrics}


def badness(values: Any, metric: str) -> Any:
    """Lower is better, whichever way the metric runs."""
    better = metric_named(metric).better
    return -values if better == "higher" else abs(values) if better == "zero" else values


def heading(metric: str) -> str:
    return "Branch rate" if metric == "branch_detection_rate" else metric_named(metric).label


def _spread(summary: Row) -> str:
    def text(key: str) -> str:
        return number(summary[key], summary["metric"])

    lines = [text("mean") if math.isnan(summary["std"]) else f"{text('mean')} ± {text('std')}"]
    if not math.isnan(summary["ci_low"]):
        lines.append(f"[{text('ci_low')}, {text('ci_high')}]")
    if summary["n"] > 1:
        lines.append(f"median {text('median')}")
    if summary["unit"] == "mm" and text("mean_scored") not in (text("mean"), NO_VALUE):
        lines.append(f"scored {text('mean_scored')}")
    return "\n".join(lines)


def _main_caption(results: Results) -> str:
    spacing = spacing_range(results.records)
    sentences = [
        f"{counted(len(results.records), 'case')}, {f'voxel spacing {spacing}' if spacing else 'spacing unknown'}.",
        f"Mean ± standard deviation, [95% bootstrap interval of the mean, {RESAMPLES} resamples of cases] and median.",
        "Missed, spurious and absent count structures that are empty in the prediction, the reference, or both.",
    ]
    if len(results.structures) > 1:
        sentences.append("In the macro row, deviation and median are those of each case's mean over its structures.")
    counts = results.counts
    if counts["missed"] + counts["spurious"] + counts["diverged"]:
        sentences.append("A scored mean leaves out the missed and the spurious.")
    if counts["diverged"]:
        sentences.append(f"Predictions that held NaN gave {counted(counts['diverged'], 'structure')} the worst values.")
    if results.failures:
        sentences.insert(0, f"Incomplete: {counted(len(results.failures), 'case')} could not be scored.")
    return " ".join(sentences)
