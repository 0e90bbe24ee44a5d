"""The kinds of mean over cases and structures."""

import math
from collections.abc import Sequence

import numpy as np

from ..config import EvalConfig
from ..config.catalogue import mean_of, metric_named, poolable, ratio
from ..engine.distances import Distances, SurfaceDistances
from ..scoring.pair import Measures
from ..scoring.record import COUNT_COLUMNS, CaseRecord, Row


def counted(row: Row, config: EvalConfig) -> bool:
    return config.count_absent or row["status"] != "absent"


def structure_names(records: Sequence[CaseRecord]) -> list[str]:
    """In the config's order, or by label where the labels are the names."""
    names = list(dict.fromkeys(name for record in records for name in record.rows)) or ["1"]
    if all(name.isdecimal() for name in names):
        return sorted(names, key=int)
    return names if all(len(record.rows) == len(names) for record in records) else sorted(names)


def macro_structures(records: Sequence[CaseRecord], names: Sequence[str]) -> list[str]:
    """Those in at least one reference, so that a stray label cannot move the mean; all, if references are empty."""
    present = {name for record in records for name, row in record.rows.items() if row["tp"] + row["fn"]}
    return [name for name in names if name in present] or list(names)


def structure_means(records: Sequence[CaseRecord], config: EvalConfig, structure: str) -> dict[str, float]:
    """Over cases: each metric of one structure, and its slice-wise and pooled forms."""
    metrics = [metric for metric in map(metric_named, config.metrics) if metric.basis != "branches"]
    columns = [metric.name for metric in metrics]
    if "slicewise" in config.averages:
        columns += [f"{metric.name}_slicewise" for metric in poolable(metrics, "slicewise")]
    rows = [row for record in records if counted(row := record.row(structure), config)]
    means = {column: mean_of([row[column] for row in rows]) for column in columns}
    if "pooled" in config.averages:
        pooled = _pooled(rows, config, structure)
        pooled.measure_distances = lambda: _pooled_distances(records, structure)
        means |= {f"{each.name}_pooled": each.of(pooled) if rows else math.nan for each in poolable(metrics, "pooled")}
    return means


def overall_means(records: Sequence[CaseRecord], config: EvalConfig) -> dict[str, float]:
    """The macro mean of each metric, the rates pooled over cases, and the other averages that the config asks for."""
    names = macro_structures(records, structure_names(records))
    by_structure = [structure_means(records, config, name) for name in names]
    macro = {column: mean_of([means[column] for means in by_structure]) for column in by_structure[0]}
    means = {name: macro[name] if name in macro else _pooled_ratio(records, name) for name in config.metrics} | macro
    if "micro" in config.averages:
        cases = [_pooled([record.row(name) for name in names], config, "") for record in records]
        cases = [case for case in cases if config.count_absent or case.status != "absent"]
        for metric in poolable(map(metric_named, config.metrics), "micro"):
            means[f"{metric.name}_micro"] = mean_of([metric.of(case) for case in cases])
    return means


def _pooled_ratio(records: Sequence[CaseRecord], name: str) -> float:
    return ratio(*(math.fsum(record.ratios[name][part] for record in records) for part in (0, 1)))


def _pooled(rows: Sequence[Row], config: EvalConfig, structure: str) -> Measures:
    tp, fp, fn, tn = (sum(row[column] for row in rows) for column in COUNT_COLUMNS)
    return Measures(config, structure, tp, fp, fn, tn, diverged=all(row["status"] == "diverged" for row in rows))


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
