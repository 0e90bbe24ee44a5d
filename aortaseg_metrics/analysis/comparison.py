"""Several models on the same cases: paired differences, tests and ranks."""

import itertools
import math
import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from ..config import EvalConfig
from ..config.catalogue import metric_named
from ..config.metric_types import BranchMetric
from ..engine.grid import Floats
from ..errors import InputError, format_some
from ..report.tables.table import Table, table_path, write_tables
from ..results import Results
from ..results.means import Terms, badness, is_of_structure
from ..results.merging import Run, named_results
from ..results.summary import FEWEST_FOR_INTERVAL, interval, resampled_means
from ..results.writing import write_csv
from ..scoring.record import CaseRecord, Row
from ..wording import NO_VALUE, counted, heading, number

_DEFAULT_METRICS = ("dice", "hd95", "assd", "branch_detection_rate", "score")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Print it, or `save` it.

    Attributes:
        differences: per metric and pair of runs a and b: n, both means, b − a with its 95% interval, p and p_holm.
        ranks: runs × metrics: the mean over cases of each run's rank, where 1 is the best.
        left_out: the cases that are not in all runs, each with the runs that lack it.
        unsplit: the cases that the branch rates leave out, since their reference could not be split.
    """

    differences: pd.DataFrame
    ranks: pd.DataFrame
    left_out: dict[str, list[str]]
    unsplit: Sequence[str] = ()

    def tables(self) -> list[Table]:
        rows = []
        for row in self.differences.to_dict("records"):
            means = (number(row[key], row["metric"]) for key in ("mean_a", "mean_b"))
            change, low, high = (
                number(row[k], row["metric"], signed=True) for k in ("difference", "ci_low", "ci_high")
            )
            tests = (NO_VALUE if math.isnan(row[key]) else f"{row[key]:.2g}" for key in ("p", "p_holm"))
            ends = NO_VALUE if low == NO_VALUE else f"[{low}, {high}]"
            rows.append([heading(row["metric"]), row["a"], row["b"], str(row["n"]), *means, change, ends, *tests])
        caption = (
            "Paired by case. Intervals: percentile bootstrap over cases. p: two-sided Wilcoxon signed-rank test, "
            f"corrected by Holm's method for {counted(int(self.differences['p'].count()), 'test')}."
        )
        if self.left_out:
            lacking = [f"{case} (not in {format_some(runs)})" for case, runs in self.left_out.items()]
            caption += f" Left out: {format_some(lacking, 20)}."
        if self.unsplit:
            caption += f" The branch rates leave out {counted(len(self.unsplit), 'unsplit case')}."
        header = ["Metric", "A", "B", "n", "Mean A", "Mean B", "B − A", "95% interval", "p", "p, Holm"]
        ranks = [[str(run), *(f"{rank:.2f}" for rank in own)] for run, own in self.ranks.iterrows()]
        return [
            Table(header, rows, caption),
            Table(["Run", *map(heading, self.ranks.columns)], ranks, "Mean rank over cases: 1 is best, ties share."),
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As .csv, .md, .tex or .txt."""
        target = table_path(path, ".csv")
        if target.suffix.lower() != ".csv":
            write_tables(target, self.tables())
            return
        ranks = self.ranks.to_dict()
        rows = [
            {str(key): value for key, value in row.items()}
            | {f"rank_{side}": ranks.get(row["metric"], {}).get(row[side], math.nan) for side in "ab"}
            for row in self.differences.to_dict("records")
        ]
        write_csv(target, rows)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.tables()))


def compare(
    *runs: Run | Sequence[Run] | Mapping[str, Run],
    metrics: str | Sequence[str] | None = None,
    structure: str | int | None = None,
) -> Comparison:
    """Compare results that were made under the same settings, on the cases that all of them have.

    Args:
        runs: two or more `Results` or folders of saved results, or one mapping from names to those.
        metrics: by default Dice, HD95, ASSD, the branch rate and the score, as far as all runs hold them.
        structure: compare this one alone, in place of each case's mean over its structures.

    Returns:
        The paired differences with their intervals and tests, and the mean ranks.

    >>> import numpy as np
    >>> from aortaseg_metrics import evaluate_case
    >>> ref = np.pad(np.ones((4, 4, 4)), 2)
    >>> runs = {f"shift {by}": evaluate_case(np.roll(ref, by, axis=0), ref, metrics="dice") for by in (1, 2)}
    >>> compare(runs, metrics="dice").differences.difference.tolist()
    [-0.25]
    """
    named = named_results(runs, "compare")
    _refuse_unlike_settings(named)
    records, left_out = _paired(named)
    names = EvalConfig(metrics=metrics).metrics if metrics else _DEFAULT_METRICS
    # The order of the means is a choice of summary, which the rows do not depend on.
    orders = {each.config.mean_order for each in named.values()}
    order = {"mean_order": "per_case"} if len(orders) > 1 else {}
    filled = {
        run: Results(records[run], each.config.model_copy(update=order)).with_metrics(names)
        for run, each in named.items()
    }
    first = next(iter(filled.values()))
    if structure is not None and str(structure) not in first.structures:
        raise InputError(f"the results have no structure {structure!r}. Choose from {format_some(first.structures)}.")

    rows, ranks = [], {}
    for name in names:
        problem = _why_not(name, filled, structure)
        if not problem:
            one = None if structure is None else str(structure)
            terms = {run: own for run, each in filled.items() if (own := each.terms(name, one))}
            values = np.array([each.by_case() for each in terms.values()])
            known = ~np.isnan(values).any(axis=0)
            problem = "" if known.any() else "no case has a value in all runs. Choose another metric"
        if problem and metrics:
            raise InputError(f"{name} cannot be compared: {problem}.")
        if problem:
            continue
        rows += _differences(name, {run: Terms(above[known], below[known]) for run, (above, below) in terms.items()})
        if (metric := metric_named(name)).better:
            ranks[name] = stats.rankdata(badness(values[:, known], metric), axis=0).mean(axis=1)
    if not rows:
        raise InputError("there is nothing to compare: both masks are empty in every case that the runs share.")
    differences = pd.DataFrame(rows)
    differences["p_holm"] = holm(differences["p"].to_numpy())
    return Comparison(differences, pd.DataFrame(ranks, index=list(named)), left_out, first.unsplit)


def _why_not(name: str, runs: Mapping[str, Results], structure: str | int | None) -> str:
    """Empty where the metric means the same in all runs."""
    if lacking := [run for run, each in runs.items() if name not in each.config.metrics]:
        return f"{format_some(lacking)} did not measure it. Score again with it among the metrics"
    first = next(iter(runs.values()))
    found_branches = isinstance(metric_named(name), BranchMetric) and first.config.branch_source == "found"
    for method in ("score", "split") if name.startswith("score") else ("split",) if found_branches else ():
        if len({each.methods.get(method) for each in runs.values()}) > 1:
            return f"the runs were made with different versions of the {method}. Score the older one again"
    if structure is not None and not is_of_structure(first.records, first.config.columns[name]):
        return "it belongs to a whole case. Leave out the structure"
    return ""


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction, which holds the family-wise error rate whatever the tests' dependence."""
    order, corrected = p_values.argsort(), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _differences(metric: str, terms: Mapping[str, Terms]) -> list[Row]:
    """Means are those that each run reports, and the same draws of cases serve all runs."""
    cases = len(next(iter(terms.values()))[0])
    # Each run's own mean comes first, and then those of the resamples.
    resamples = zip(terms.items(), resampled_means(list(terms.values())), strict=True)
    means = {run: np.insert(resampled, 0, each.mean()) for (run, each), resampled in resamples}
    rows = []
    for a, b in itertools.combinations(terms, 2):
        changes = _change(means[a], means[b])
        has_interval = cases >= FEWEST_FOR_INTERVAL and np.isfinite(changes[1:]).all()
        low, high = interval(changes[1:]) if has_interval else (math.nan, math.nan)
        # A rate is pooled, so its test is on the number of branches gained in each case.
        by_case = np.nan_to_num(_change(terms[a].by_case(), terms[b].by_case()) * terms[a].weights())
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Older SciPy warns of ties.
            p = float(stats.wilcoxon(by_case).pvalue) if by_case.any() else 1.0
        row: Row = {"metric": metric, "a": a, "b": b, "n": cases, "mean_a": means[a][0], "mean_b": means[b][0]}
        rows.append(row | {"difference": changes[0], "ci_low": low, "ci_high": high, "p": p})
    return rows


def _change(before: Floats, after: Floats) -> Floats:
    """Two infinite distances are a tie."""
    return np.asarray(np.subtract(after, before, out=np.zeros(len(before)), where=before != after))


def _refuse_unlike_settings(named: Mapping[str, Results]) -> None:
    (first, base), *others = named.items()
    for name, results in others:
        # Scores of two versions are left out, so their settings may differ.
        free = ("mean_order", *["score_"] * (base.methods.get("score") != results.methods.get("score")))
        changed = base.config.differences(results.config)
        if changed := {key: values for key, values in changed.items() if not key.startswith(free)}:
            listed = "; ".join(f"{key} is {own!r} against {other!r}" for key, (own, other) in changed.items())
            raise InputError(
                f"{first} and {name} were scored under different settings: {listed}. Score both with one config."
            )


def _paired(named: Mapping[str, Results]) -> tuple[dict[str, list[CaseRecord]], dict[str, list[str]]]:
    """Each run's records of the shared cases, in one order; and the other cases."""
    for run, results in named.items():
        if repeated := [name for name, n in Counter(record.name for record in results.records).items() if n > 1]:
            raise InputError(f"{run} holds case {repeated[0]} more than once, so it cannot be paired. Give unique ids.")
    by_name = {run: {record.name: record for record in results.records} for run, results in named.items()}
    everywhere = dict.fromkeys(case for run, results in named.items() for case in [*by_name[run], *results.failures])
    lacking = {case: [run for run in named if case not in by_name[run]] for case in everywhere}
    shared = [case for case, runs in lacking.items() if not runs]
    if not shared:
        held = "; ".join(f"{run} has {format_some(list(own), 3) or 'none'}" for run, own in by_name.items())
        raise InputError(
            f"no case is in all the runs: {held}. Compare results of the same cases, under the same names."
        )
    first, *others = named
    for run, case in itertools.product(others, shared):
        if _reference_sizes(by_name[first][case]) != _reference_sizes(by_name[run][case]):
            raise InputError(
                f"case {case}: {first} and {run} were scored against different references, whose voxel counts differ. "
                "Score both against the same references."
            )
    paired = {run: [own[case] for case in shared] for run, own in by_name.items()}
    return paired, {case: runs for case, runs in lacking.items() if runs}


def _reference_sizes(record: CaseRecord) -> dict[str, int]:
    return {name: size for name, row in record.rows.items() if (size := row["tp"] + row["fn"])}
