"""The kinds of mean over cases and structures."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import EvalConfig
from ..config.metric_types import BranchMetric, Column, PoolableMetric, StructureMetric, mean_of, ratio
from ..engine.distances import Distances, SurfaceDistances
from ..scoring.pair import Measures
from ..scoring.record import COUNT_COLUMNS, CaseRecord, Row

Floats = NDArray[np.float64]


class Terms(NamedTuple):
    """What a mean is made of: the mean over columns of Σ numerator / Σ denominator over cases, which are the rows.

    A value that no mean counts is 0 over 0. A rate's denominator is its number of branches.
    """

    numerators: Floats
    denominators: Floats

    @staticmethod
    def of(values: Floats) -> "Terms":
        """NaN is left out."""
        return Terms(np.where(np.isnan(values), 0.0, values), 1.0 - np.isnan(values))

    def mean(self) -> float:
        columns = zip(self.numerators.T.tolist(), self.denominators.T.tolist(), strict=True)
        return mean_of(ratio(math.fsum(above), math.fsum(below)) for above, below in columns)

    def by_case(self) -> Floats:
        """One value per case, NaN where it has none."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.numerators.sum(axis=1) / self.denominators.sum(axis=1))

    def weights(self) -> Floats:
        """What each case counts for: 1, or its number of branches in a rate."""
        return np.asarray(self.denominators.max(axis=1, initial=0))


def counted(row: Row, config: EvalConfig) -> bool:
    return config.count_absent or row["status"] != "absent"


def structure_names(records: Sequence[CaseRecord]) -> list[str]:
    """In the config's order, or by label where the labels are the names."""
    names = list(dict.fromkeys(name for record in records for name in record.rows)) or ["1"]
    if all(name.isdecimal() for name in names):
        return sorted(names, key=int)
    return names if all(len(record.rows) == len(names) for record in records) else sorted(names)


def macro_structures(records: Sequence[CaseRecord]) -> list[str]:
    """Those in at least one reference, so that a stray label cannot move the mean; all, if references are empty."""
    names = structure_names(records)
    present = {name for record in records for name, row in record.rows.items() if row["tp"] + row["fn"]}
    return [name for name in names if name in present] or names


def is_of_structure(records: Sequence[CaseRecord], column: Column) -> bool:
    """The stored rows decide, since format 1 holds a score for each structure."""
    return column.metric.name in records[0].blank_row if records else isinstance(column.metric, StructureMetric)


def terms_of(
    records: Sequence[CaseRecord], config: EvalConfig, column: Column, structures: Sequence[str], *, found: bool = False
) -> Terms | None:
    """None for a pooled mean, which has no value per case. `found` leaves out what has an empty mask."""
    metric, key = column.metric, column.key
    if not is_of_structure(records, column):
        part = metric.part if found and isinstance(metric, BranchMetric) else None
        ratios = [each.ratios[key] if each.parts.get(part or "", "scored") == "scored" else (0, 0) for each in records]
        table = np.array(ratios, np.float64).reshape(-1, 2)
        return Terms(table[:, :1], table[:, 1:])
    if column.average == "pooled":
        return None
    rows = [[record.row(name) for name in structures] for record in records]
    if column.average == "micro" and isinstance(metric, PoolableMetric):
        summed = [pooled(own, config, "") for own in rows]
        rows = [[{"status": each.status, key: metric.of(each)}] for each in summed]
    values = [
        [row[key] if (row["status"] == "scored" if found else counted(row, config)) else math.nan for row in own]
        for own in rows
    ]
    if config.mean_order == "per_case":
        values = [[mean_of(own)] for own in values]
    return Terms.of(np.array(values, np.float64).reshape(len(records), -1 if records else 1))


def structure_means(records: Sequence[CaseRecord], config: EvalConfig, structure: str) -> dict[str, float]:
    """Over cases: each metric of one structure, and its slice-wise and pooled forms."""
    columns = [each for each in config.columns.values() if is_of_structure(records, each) and each.average != "micro"]
    return _means(records, config, columns, [structure])


def overall_means(records: Sequence[CaseRecord], config: EvalConfig) -> dict[str, float]:
    """The mean of each of the config's columns, in the config's `mean_order`. Rates are pooled over cases."""
    return _means(records, config, list(config.columns.values()), macro_structures(records))


def _means(
    records: Sequence[CaseRecord], config: EvalConfig, columns: Sequence[Column], structures: Sequence[str]
) -> dict[str, float]:
    totals = [_over_cases(records, config, name) for name in structures] if "pooled" in config.averages else []
    means = {}
    for column in columns:
        if terms := terms_of(records, config, column, structures):
            means[column.key] = terms.mean()
        elif isinstance(metric := column.metric, PoolableMetric):
            means[column.key] = mean_of(metric.of(each) for each in totals if each)
    return means


def _over_cases(records: Sequence[CaseRecord], config: EvalConfig, structure: str) -> Measures | None:
    if not (rows := [row for record in records if counted(row := record.row(structure), config)]):
        return None
    return pooled(rows, config, structure, lambda: _pooled_distances(records, structure))


def pooled(
    rows: Sequence[Row], config: EvalConfig, structure: str, distances: Callable[[], SurfaceDistances] | None = None
) -> Measures:
    """The sum of the rows' voxel counts, for a formula to read."""
    tp, fp, fn, tn = (sum(row[column] for row in rows) for column in COUNT_COLUMNS)
    return Measures(config, structure, tp, fp, fn, tn, distances, all(row["status"] == "diverged" for row in rows))


def _pooled_distances(records: Sequence[CaseRecord], structure: str) -> SurfaceDistances:
    stored = [record.distances.get(structure) for record in records if record.row(structure)["status"] != "absent"]
    if not stored:
        return SurfaceDistances(Distances.constant(0, 1), Distances.constant(0, 1))
    known = [arrays for arrays in stored if arrays and not math.isnan(arrays[0][0])] or [[[math.nan], [1.0]] * 2]
    to_reference, to_prediction = (
        Distances.pooled([Distances(np.array(arrays[at]), np.array(arrays[at + 1])) for arrays in known])
        for at in (0, 2)
    )
    return SurfaceDistances(to_reference, to_prediction)
