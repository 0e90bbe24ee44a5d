"""Spread and uncertainty of the means."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..config import EvalConfig
from ..config.metric_types import BranchMetric
from ..engine.grid import Floats
from ..scoring.pair import STATUSES
from ..scoring.record import CaseRecord, Row
from .means import Averager, Terms, is_of_structure, structure_names

RESAMPLES = 2000
SEED = 0
# With fewer, a bootstrap interval is little more than the range of the values, and far too narrow.
FEWEST_FOR_INTERVAL = 5
SUMMARY_COLUMNS = (
    *("structure", "metric", "unit", "mean", "std", "median", "q1", "q3", "ci_low", "ci_high", "n", "mean_scored"),
    *STATUSES,
)
# All the draws for 100,000 slices would take gigabytes.
_DRAWS_AT_ONCE = 1 << 19


def resampled_means(terms: Sequence[Terms]) -> list[Floats]:
    """For each of the terms, the mean of each resample. A structure that a resample lacks is left out of it.

    All terms are of the same cases, and get the same resamples: those of `scipy.stats.bootstrap`.
    """
    if not terms:
        return []
    numerators, denominators = (np.hstack(side) for side in zip(*terms, strict=True))
    infinite = np.isinf(numerators)  # Times a count of 0, it would give NaN.
    table = np.hstack([np.where(infinite, 0, numerators), denominators, infinite])
    sums, weights, infinities = np.hsplit(np.vstack([counts @ table for counts in _draws(len(table))]), 3)
    ends = np.cumsum([each.numerators.shape[1] for each in terms])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        means = np.where(infinities > 0, np.inf, sums) / weights
        return [np.nanmean(own, axis=1) for own in np.hsplit(means, ends[:-1])]


def _draws(cases: int) -> Iterator[Floats]:
    """(resamples, cases), a block of resamples at a time: how often each case is drawn."""
    generator, block = np.random.default_rng(SEED), max(1, _DRAWS_AT_ONCE // cases)
    for first in range(0, RESAMPLES, block):
        draws = generator.integers(0, cases, (min(block, RESAMPLES - first), cases))
        draws += np.arange(len(draws))[:, None] * cases
        yield np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


def overall_name(structures: Sequence[str]) -> str:
    """What the summary calls the mean over structures: `overall`, unless a structure has that name."""
    name = "overall"
    while name in structures:
        name += " (mean)"
    return name


def summarise(records: Sequence[CaseRecord], config: EvalConfig, structure: str | None) -> list[Row]:
    """One row per metric: of one structure, or with None, of the mean over structures."""
    names = structure_names(records) if structure is None else [structure]
    title = overall_name(names) if structure is None else structure
    averager = Averager(records, config, structure)
    statuses = tally(record.row(name)["status"] for record in records for name in names)
    rows: dict[str, Row] = {}
    to_resample: dict[str, Terms] = {}
    for key, column in averager.columns().items():
        metric, terms = column.metric, averager.terms(column)
        row = rows[key] = dict.fromkeys(SUMMARY_COLUMNS, math.nan) | statuses
        row |= {"structure": title, "metric": key, "unit": metric.unit}
        if terms is None:
            row |= {"mean": averager.mean(column), "n": averager.counted_cases()}
            continue
        row |= {"mean": terms.mean()} | _spread(terms)
        if isinstance(metric, BranchMetric) and metric.part and any(record.parts for record in records):
            row |= tally(record.parts.get(metric.part, "absent") for record in records)
        if (is_of_structure(records, column) or metric.penalised) and (found := averager.terms(column, found=True)):
            row["mean_scored"] = found.mean()
        if row["n"] >= FEWEST_FOR_INTERVAL and np.isfinite(terms.numerators).all():
            to_resample[key] = terms
    for key, means in zip(to_resample, resampled_means(list(to_resample.values())), strict=True):
        rows[key]["ci_low"], rows[key]["ci_high"] = interval(means[~np.isnan(means)])
    return list(rows.values())


def interval(resampled: Floats) -> list[float]:
    """The ends of the 95% percentile interval."""
    return list(map(float, np.percentile(resampled, (2.5, 97.5))))


def tally(statuses: Iterable[str]) -> dict[str, int]:
    listed = list(statuses)
    return {status: listed.count(status) for status in STATUSES}


def _spread(terms: Terms) -> Row:
    """Of the values that the mean is taken over. In a rate, a case weighs as much as its branches."""
    known = terms.weights() > 0
    values, weights = terms.by_case()[known], terms.weights()[known]
    row: Row = {"n": len(values)}
    if len(values):
        repeated = np.repeat(values, weights.astype(np.int64))
        with np.errstate(invalid="ignore"):  # Infinite distances have no spread.
            row["std"] = math.sqrt(np.cov(values, aweights=weights)) if len(values) > 1 else math.nan
            row["q1"], row["q3"] = np.percentile(repeated, (25, 75)).tolist()
        row["median"] = float(np.median(repeated))
    return row
