"""Probability maps scored at a range of thresholds."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..config import ConfigLike, EvalConfig, load_config
from ..config.catalogue import metric_named
from ..errors import InputError, format_some, naming_case
from ..inputs.alignment import Geometry, placement
from ..inputs.batches import samples_of
from ..inputs.channels import Reference, read_prediction
from ..io.case_files import CaseFiles, OpenCase
from ..io.case_list import find_case_list
from ..io.volumes import read_channels
from ..report.formats import Table, counted, number
from ..report.pictures import BLUE, GREEN, VERMILION, figure_bytes, style_chart
from ..report.tables import badness, heading
from ..report.views import TEXT_SIZE
from ..results import Results
from ..results.writing import write_csv, write_whole
from ..scoring import score_case
from ..scoring.case import Case, with_plain_labels
from ..scoring.record import COUNT_COLUMNS, CaseRecord

DEFAULT_THRESHOLDS = tuple(step / 20 for step in range(1, 20))
_METRICS = ("precision", "recall", "dice", "hd95", "score")


@dataclass(frozen=True, eq=False)
class Sweep:
    """Print it, draw it with `figure`, or `save` it.

    Attributes:
        results: by threshold, rising.
        best_threshold: by the metric `best_by`; of equals, the nearest to 0.5.
    """

    results: dict[float, Results]
    best_by: str
    best_threshold: float

    @property
    def table(self) -> pd.DataFrame:
        """One row of means per threshold."""
        return pd.DataFrame(self._rows())

    @property
    def failures(self) -> dict[str, str]:
        """The cases that are in no threshold's means, and why."""
        return self.results[self.best_threshold].failures

    def figure(self) -> Figure:
        """The precision-recall curve; Dice and score by threshold; HD95 by threshold."""
        table, best = self.table, self.results[self.best_threshold].means
        figure = Figure((11, 3.5), layout="constrained")
        curve, overlap, distance = figure.subplots(1, 3)
        curve.plot(table["recall"], table["precision"], ".-", color=BLUE)
        label = f"best threshold, {self.best_threshold:g}"
        curve.plot(best["recall"], best["precision"], "o", color=VERMILION, label=label)
        style_chart(curve, "Recall", "Precision")
        overlap.plot(table["threshold"], table["dice"], ".-", color=BLUE, label="Dice")
        overlap.plot(table["threshold"], table["score"], ".--", color=GREEN, label="Score")
        style_chart(overlap, "Threshold", "Mean")
        distance.plot(table["threshold"], table["hd95"], ".-", color=BLUE)
        style_chart(distance, "Threshold", "HD95 (mm)")
        for axes in (curve, overlap):
            axes.legend(frameon=False, fontsize=TEXT_SIZE)
        for axes in (overlap, distance):
            axes.axvline(self.best_threshold, color=VERMILION, linewidth=1)
        return figure

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write sweep.csv and sweep.png."""
        target = Path(folder).expanduser()
        write_csv(target / "sweep.csv", self._rows())
        write_whole(target / "sweep.png", figure_bytes(self.figure()))

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"threshold": threshold, **results.means}
            | {"cases": len(results.records), "complete": results.complete, "best": threshold == self.best_threshold}
            for threshold, results in self.results.items()
        ]

    def __str__(self) -> str:
        best = self.results[self.best_threshold]
        metrics = best.config.metrics
        rows = [
            [f"{row['threshold']:g}", *(number(row[name], name) for name in metrics), "best" * row["best"]]
            for row in self._rows()
        ]
        lines = [
            f"Best threshold by {self.best_by}, over {counted(len(best.records), 'case')}: {self.best_threshold:g}"
        ]
        if len(self.results) > 1 and self.best_threshold in (min(self.results), max(self.results)):
            lines.append("That is the end of the range, so a better one may lie beyond it.")
        if left_out := best.run.get("missing") == "skip" and best.run["missing_predictions"]:
            lines.append(f"Left out, for want of a prediction: {format_some(left_out)}.")
        if unmatched := best.run.get("unmatched_predictions"):
            lines.append(f"Not scored, for want of a reference: {format_some(unmatched)}.")
        lines += [f"Incomplete: {reason}" for reason in self.failures.values()]
        return str(Table(["Threshold", *map(heading, metrics), ""], rows, "\n".join(lines)))


def sweep_thresholds(
    pred: Any,
    ref: Any,
    *,
    thresholds: Sequence[float] | None = None,
    best_by: str = "score",
    spacing: Any = None,
    affine: Any = None,
    config: ConfigLike = None,
    missing: Any = None,
    **settings: Any,
) -> Sweep:
    """Score probability maps at each threshold, exactly as `evaluate_case` would with that `threshold`.

    Args:
        pred, ref: arrays or lists of them, as for `evaluate_case`; or paths, as for `evaluate_folders`. `pred` holds
            the foreground's probability, unless the config declares logits or several independent channels.
        thresholds: probabilities between 0 and 1; by default 0.05 to 0.95 in steps of 0.05.
        best_by: the metric whose mean picks the best threshold.
        spacing, affine: for arrays.
        missing: for folders: "miss" or "skip", as for `evaluate_folders`.
    """
    base = load_config(config, **settings)
    base = load_config(
        base,
        metrics=[*_METRICS, best_by],
        averages=(),
        prediction="probabilities" if base.prediction in ("auto", "labels") else base.prediction,
    )
    best_by = best_by.strip().lower()
    if best_by not in base.metrics or metric_named(best_by).better is None:
        raise InputError(f"best_by is {best_by!r}, which has no best value. Choose one metric, such as score or dice.")
    levels = DEFAULT_THRESHOLDS if thresholds is None else thresholds
    configs = sorted({each.threshold: each for each in (load_config(base, threshold=t) for t in levels)}.items())
    if not configs:
        raise InputError("there are no thresholds to sweep. Give some between 0 and 1, or leave them out.")
    at_each = [each for _, each in configs]

    cases, failures, run = [], {}, {}
    if isinstance(pred, str | os.PathLike) and isinstance(ref, str | os.PathLike):
        if spacing is not None or affine is not None:
            raise InputError("files take their spacing from their headers. Leave out spacing and affine.")
        cohort = find_case_list({"prediction": pred, "reference": ref}, missing, base.structures or ())
        run = cohort.record
        for files in cohort.cases:
            try:
                cases.append(_scored(_read_files(files, at_each), at_each))
            except InputError as error:
                failures[files.name] = str(error)
        if not cases:
            raise InputError(next(iter(failures.values())))
    else:
        for sample in samples_of(pred, ref, base, batched=False, spacing=spacing, affine=affine):
            cases.append(_scored(map(sample.read, at_each), at_each))

    if len(configs) > 1 and all(_counts(records[0]) == _counts(records[-1]) for records in cases):
        raise InputError(
            f"every threshold from {configs[0][0]:g} to {configs[-1][0]:g} gives the same masks, so the predictions "
            "seem to be labels. Pass the probabilities, as floats from 0 to 1, from before they are thresholded."
        )
    results = {
        threshold: Results([records[at] for records in cases], each, failures=failures, run=run).check_labels()
        for at, (threshold, each) in enumerate(configs)
    }
    return Sweep(results, best_by, _best(results, best_by))


def _read_files(files: CaseFiles, configs: Sequence[EvalConfig]) -> Iterator[Case]:
    """The case under each config. Inflating a file costs far more than a threshold, so its voxels are kept."""
    opened = OpenCase(files, configs[0])
    yield (first := opened.read())
    *references, header = opened.headers
    affine = first.grid.affine
    if first.soft is None or affine is None or any(each.channels > 1 for each in references):
        # Labels, a folder of one file per structure, or a reference in channels.
        yield from (OpenCase(files, config).read() for config in configs[1:])
        return
    first = replace(first, soft=None)
    place = placement(header, Geometry(first.grid.array_shape, affine))
    assert place
    channels = place.of_channels(read_channels(header))
    for config in configs[1:]:
        with naming_case(files.name):
            masks = read_prediction(channels, Reference(first.reference), config).masks
        yield replace(first, prediction=masks)


def _scored(cases: Iterator[Case], configs: Sequence[EvalConfig]) -> list[CaseRecord]:
    records = []
    for case, config in zip(cases, configs, strict=True):
        labels = [label for label in with_plain_labels(case.reference, config) if label != config.ignore_label]
        unplanned = config.structures is None and config.prediction_labels is None
        if unplanned and list(case.prediction) == [1] and any(isinstance(each, int) and each > 1 for each in labels):
            raise InputError(
                f"case {case.name}: the prediction is one probability map, but the reference has the labels "
                f"{format_some(labels)}. Set prediction_labels='binary' in the config to score it against their union."
            )
        records.append(score_case(case, config))
    return records


def _counts(record: CaseRecord) -> list[list[int]]:
    return [[row[column] for column in COUNT_COLUMNS] for row in record.rows.values()]


def _best(results: dict[float, Results], metric: str) -> float:
    means = {threshold: mean for threshold, each in results.items() if not math.isnan(mean := each.means[metric])}
    if not means:
        raise InputError(f"{metric} has no value in these cases at any threshold. Choose another metric as best_by.")
    return min(means, key=lambda threshold: (badness(means[threshold], metric), abs(threshold - 0.5)))
