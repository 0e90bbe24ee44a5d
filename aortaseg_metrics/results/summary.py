"""Spread and uncertainty of the means."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config import EvalConfig
from ..config.catalogue import mean_of, metric_named
from ..scoring.pair import STATUSES
from ..scoring.record import CaseRecord, Row
from .means import counted, macro_structures, overall_means, structure_means, structure_names

Floats = NDArray[np.float64]

OVERALL = "overall"
RESAMPLES = 2000
SEED = 0
SUMMARY_COLUMNS = (
    *("structure", "metric", "unit", "mean", "std", "median", "ci_low", "ci_high", "n", "mean_scored"),
    *STATUSES,
)


def bootstrap_counts(cases: int) -> Floats:
    """(resamples, cases): how often each case is drawn. The draws are those of `scipy.stats.bootstrap`."""
    draws = np.random.default_rng(SEED).integers(0, max(1, cases), (RESAMPLES, cases))
    draws += np.arange(RESAMPLES)[:, None] * cases
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


def resampled_means(numerators: Floats, denominators: Floats, counts: Floats) -> Floats:
    """The macro mean of each resample. A structure that a resample lacks is left out of it."""
    infinite = np.isinf(numerators)  # Times a count of 0, it would give NaN.
    sums = np.where(counts @ infinite > 0, np.inf, counts @ np.where(infinite, 0, numerators))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmean(sums / (counts @ denominators), axis=1))


def interval(numerators: Floats, denominators: Floats, counts: Floats) -> tuple[float, float]:
    """The 95% percentile interval of the mean over columns of Σ numerator / Σ denominator over cases (rows)."""
    if np.count_nonzero(denominators.any(axis=1)) < 2 or not np.isfinite(numerators).all():
        return math.nan, math.nan
    means = resampled_means(numerators, denominators, counts)
    low, high = np.percentile(means[~np.isnan(means)], (2.5, 97.5))
    return float(low), float(high)


def case_terms(
    records: Sequence[CaseRecord], config: EvalConfig, column: str, structures: Sequence[str]
) -> tuple[Floats, Floats]:
    """Numerators and denominators, cases × structures. A value that no mean counts is 0 over 0."""
    if records and column in records[0].ratios:
        ratios = np.array([record.ratios[column] for record in records], np.float64)
        return ratios[:, :1], ratios[:, 1:]
    rows = [record.row(name) for record in records for name in structures]
    values = np.array([row[column] if counted(row, config) else math.nan for row in rows], np.float64)
    values = values.reshape(len(records), len(structures))
    return np.where(np.isnan(values), 0.0, values), 1.0 - np.isnan(values)


def case_values(numerators: Floats, denominators: Floats) -> Floats:
    """One value per case, NaN where it has none."""
    with np.errstate(invalid="ignore"):
        return np.asarray(numerators.sum(axis=1) / denominators.sum(axis=1))


def summarise(records: Sequence[CaseRecord], config: EvalConfig) -> list[Row]:
    """One row per structure and metric, then one per metric for the macro mean."""
    names, counts = structure_names(records), bootstrap_counts(len(records))
    groups = [(name, [name], structure_means(records, config, name)) for name in names]
    groups.append((OVERALL, macro_structures(records, names), overall_means(records, config)))
    summary = []
    for title, structures, means in groups:
        statuses = [
            record.row(name)["status"] for record in records for name in (names if title == OVERALL else [title])
        ]
        tally = {status: statuses.count(status) for status in STATUSES}
        for column, mean in means.items():
            base, _, average = column.rpartition("_")
            metric = metric_named(column if column in config.metrics else base)
            row: dict[str, Any] = {"structure": title, "metric": column, "unit": metric.unit, "mean": mean}
            per_case = column in config.metrics or average == "slicewise"
            terms = case_terms(records, config, column if per_case else "tp", structures)
            values = case_values(*terms)
            values = values[~np.isnan(values)]
            if per_case and len(values):
                with np.errstate(invalid="ignore"):  # Infinite distances have no spread.
                    row["std"] = float(values.std(ddof=1)) if len(values) > 1 else math.nan
                row["median"] = float(np.median(values))
                row["ci_low"], row["ci_high"] = interval(*terms, counts)
                if metric.basis != "branches":
                    row["mean_scored"] = _mean_scored(records, column, structures)
            summary.append(dict.fromkeys(SUMMARY_COLUMNS, math.nan) | row | {"n": len(values)} | tally)
    return summary


def _mean_scored(records: Sequence[CaseRecord], column: str, structures: Sequence[str]) -> float:
    return mean_of(
        mean_of(row[column] for record in records if (row := record.row(name))["status"] == "scored")
        for name in structures
    )
