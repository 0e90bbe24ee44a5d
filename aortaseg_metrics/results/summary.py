"""Spread and uncertainty of the means."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from ..config import EvalConfig
from ..config.metric_types import BranchMetric, Column
from ..scoring.pair import STATUSES
from ..scoring.record import CaseRecord, Row
from .means import (
    Floats,
    Terms,
    counted,
    is_of_structure,
    macro_structures,
    overall_means,
    structure_means,
    structure_names,
    terms_of,
)

RESAMPLES = 2000
SEED = 0
# With fewer, a bootstrap interval is little more than the range of the values, and far too narrow.
FEWEST_FOR_INTERVAL = 5
SUMMARY_COLUMNS = (
    *("structure", "metric", "unit", "mean", "std", "median", "q1", "q3", "ci_low", "ci_high", "n", "mean_scored"),
    *STATUSES,
)


def bootstrap_counts(cases: int) -> Floats:
    """(resamples, cases): how often each case is drawn. The draws are those of `scipy.stats.bootstrap`."""
    draws = np.random.default_rng(SEED).integers(0, max(1, cases), (RESAMPLES, cases))
    draws += np.arange(RESAMPLES)[:, None] * cases
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


def resampled_means(terms: Terms, counts: Floats) -> Floats:
    """The mean of each resample. A structure that a resample lacks is left out of it."""
    infinite = np.isinf(terms.numerators)  # Times a count of 0, it would give NaN.
    sums = np.where(counts @ infinite > 0, np.inf, counts @ np.where(infinite, 0, terms.numerators))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmean(sums / (counts @ terms.denominators), axis=1))


def interval(terms: Terms, counts: Floats) -> tuple[float, float]:
    """The 95% percentile interval of the mean."""
    if np.count_nonzero(terms.weights()) < FEWEST_FOR_INTERVAL or not np.isfinite(terms.numerators).all():
        return math.nan, math.nan
    means = resampled_means(terms, counts)
    low, high = np.percentile(means[~np.isnan(means)], (2.5, 97.5))
    return float(low), float(high)


def overall_name(structures: Sequence[str]) -> str:
    """What the summary calls the mean over structures: `overall`, unless a structure has that name."""
    name = "overall"
    while name in structures:
        name += " (mean)"
    return name


def summarise(records: Sequence[CaseRecord], config: EvalConfig) -> list[Row]:
    """One row per structure and metric, then one per metric for the mean over structures."""
    names, counts, columns = structure_names(records), bootstrap_counts(len(records)), config.columns
    groups = [(name, [name], [name], structure_means(records, config, name)) for name in names]
    groups.append((overall_name(names), macro_structures(records), names, overall_means(records, config)))
    summary = []
    for title, averaged, tallied, means in groups:
        of_rows = _tally([record.row(name)["status"] for record in records for name in tallied])
        for key, mean in means.items():
            metric = columns[key].metric
            row = {"structure": title, "metric": key, "unit": metric.unit, "mean": mean} | of_rows
            if isinstance(metric, BranchMetric) and metric.part and any(record.parts for record in records):
                row |= _tally([record.parts.get(metric.part, "absent") for record in records])
            row |= _spread(records, config, columns[key], averaged, counts)
            summary.append(dict.fromkeys(SUMMARY_COLUMNS, math.nan) | row)
    return summary


def _tally(statuses: list[str]) -> dict[str, int]:
    return {status: statuses.count(status) for status in STATUSES}


def _spread(
    records: Sequence[CaseRecord], config: EvalConfig, column: Column, structures: Sequence[str], counts: Floats
) -> Row:
    """Of the values that the mean is taken over. In a rate, a case weighs as much as its branches."""
    terms = terms_of(records, config, column, structures)
    if terms is None:
        return {"n": sum(any(counted(record.row(name), config) for name in structures) for record in records)}
    known = terms.weights() > 0
    values, weights = terms.by_case()[known], terms.weights()[known]
    row: Row = {"n": len(values)}
    if len(values):
        repeated = np.repeat(values, weights.astype(np.int64))
        with np.errstate(invalid="ignore"):  # Infinite distances have no spread.
            row["std"] = math.sqrt(np.cov(values, aweights=weights)) if len(values) > 1 else math.nan
            row["q1"], row["q3"] = np.percentile(repeated, (25, 75)).tolist()
        row["median"] = float(np.median(repeated))
        row["ci_low"], row["ci_high"] = interval(terms, counts)
    if is_of_structure(records, column) or column.metric.penalised:
        found = terms_of(records, config, column, structures, found=True)
        row["mean_scored"] = found.mean() if found else math.nan
    return row
