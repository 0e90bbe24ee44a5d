"""Every metric, once: its name, unit, direction, value for empty masks and formula.

An entry here appears in the config, the classes, the callbacks, the command line and the report.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

from ..errors import InputError

Pair = Any
"""What a formula reads: a `pair.Pair`, or for a metric of the whole case a `branches.matching.BranchMatch`."""
Basis = Literal["counts", "distances", "masks", "branches"]
Average = Literal["micro", "pooled", "slicewise"]
Ratio = tuple[float, float]


@dataclass(frozen=True)
class Metric:
    """One column of the results.

    Attributes:
        better: which way is good; `zero` for signed errors, None for plain measurements.
        basis: what the formula reads. `counts` and `distances` can be pooled. A `branches` metric belongs to the
            whole case: its formula returns a numerator and a denominator, which are summed over cases.
        worst_and_best: the values when one mask is empty and when both are, where the formula has none.
    """

    name: str
    title: str
    definition: str
    formula: Callable[[Pair], Any]
    basis: Basis
    unit: str = ""
    better: Literal["higher", "lower", "zero"] | None = "higher"
    worst_and_best: tuple[float, float] | None = None
    needs_spacing: bool = False

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def of(self, measured: Pair) -> float:
        """The value for one structure, under the rules for empty masks."""
        if self.worst_and_best and measured.status != "scored":
            return self.worst_and_best[measured.status == "absent"]
        return float(self.formula(measured))


_ZERO_TO_ONE = (0.0, 1.0)


def _counts(name: str, title: str, definition: str, formula: Callable[[Pair], float], **rest: Any) -> Metric:
    return Metric(name, title, definition, formula, "counts", **rest)


def _overlap(name: str, title: str, definition: str, formula: Callable[[Pair], float]) -> Metric:
    return _counts(name, title, definition, formula, worst_and_best=_ZERO_TO_ONE)


def _distance(name: str, title: str, definition: str, formula: Callable[[Pair], float]) -> Metric:
    return Metric(name, title, definition, formula, "distances", "mm", "lower", needs_spacing=True)


def _masks(name: str, title: str, definition: str, formula: Callable[[Pair], float], **rest: Any) -> Metric:
    return Metric(name, title, definition, formula, "masks", **{"needs_spacing": True, **rest})


def _branches(name: str, title: str, definition: str, formula: Callable[[Pair], Ratio], **rest: Any) -> Metric:
    return Metric(name, title, definition, formula, "branches", **rest)


def _hausdorff(percent: float) -> Metric:
    definition = f"percentile {percent:g} of the surface distances"
    return _distance(f"hd{percent:g}", f"HD{percent:g}", definition, lambda pair: pair.hausdorff(percent))


def ratio(numerator: float, denominator: float, undefined: float = math.nan) -> float:
    return numerator / denominator if denominator else undefined


def mean_of(values: Iterable[float]) -> float:
    """NaN is left out, and a mean over nothing is NaN. The sum is exact, so the order of cases changes nothing."""
    known = [value for value in values if not math.isnan(value)]
    return ratio(math.fsum(known), len(known))


def _kappa(p: Pair) -> float:
    chance = (p.tp + p.fp) * (p.fp + p.tn) + (p.tp + p.fn) * (p.fn + p.tn)
    return ratio(2 * (p.tp * p.tn - p.fn * p.fp), chance, 1.0)


def _mean_distance(*directions: Any) -> float:
    return float(sum(each.total_mm for each in directions) / sum(each.size for each in directions))


def _nsd(pair: Pair) -> float:
    directions = pair.distances[:2]
    within = sum(each.size_within(pair.tolerance_mm) for each in directions)
    return ratio(within, sum(each.size for each in directions))


def _cldice(pair: Pair) -> float:
    found, true = pair.reference_centreline_found, pair.predicted_centreline_true
    return ratio(2 * found * true, found + true, 0.0)


def _score(pair: Pair) -> float:
    config = pair.config
    closeness = 1 / (1 + HD95.of(pair) / config.score_tau_mm)
    score = config.score_dice_weight * DICE.of(pair) + (1 - config.score_dice_weight) * closeness
    if not math.isnan(pair.branch_rate):
        score += config.score_branch_weight * (pair.branch_rate - score)
    return float(score)


def _of_part(part: str, metric: Metric) -> Metric:
    return _branches(
        f"{part}_{metric.name}",
        f"{metric.title}, {part} only",
        f"{metric.title} of the {part} alone; a predicted voxel goes to the nearer of trunk and branches",
        lambda match: match.of_part(part, metric),
        unit=metric.unit,
        better=metric.better,
        needs_spacing=metric.needs_spacing,
    )


# fmt: off
DICE = _overlap("dice", "Dice", "2 TP / (2 TP + FP + FN)", lambda p: 2 * p.tp / (2 * p.tp + p.fp + p.fn))
IOU = _overlap("iou", "IoU", "TP / (TP + FP + FN)", lambda p: p.tp / (p.tp + p.fp + p.fn))
RECALL = _overlap("recall", "Recall", "TP / (TP + FN)", lambda p: p.tp / (p.tp + p.fn))
SPECIFICITY = _counts("specificity", "Specificity", "TN / (TN + FP)", lambda p: ratio(p.tn, p.tn + p.fp, 1.0))
RVD = _counts("rvd", "RVD", "(predicted volume − reference volume) / reference volume",
              lambda p: 0.0 if p.status == "absent" else ratio(p.fp - p.fn, p.tp + p.fn), better="zero")
HD95 = _hausdorff(95)
ASSD = _distance("assd", "ASSD", "the mean of the distances from both surfaces, pooled",
                 lambda p: _mean_distance(*p.distances[:2]))
BRANCH_DETECTION_RATE = _branches("branch_detection_rate", "Branch detection rate",
                                  "detected branches / branches in the reference",
                                  lambda match: match.share("detected"))

_METRICS = (
    DICE,
    HD95,
    ASSD,
    BRANCH_DETECTION_RATE,
    _branches("branch_connected_rate", "Branch connected rate",
              "branches both detected and joined to the predicted trunk / branches in the reference",
              lambda match: match.share("detected", "connected")),
    _masks("score", "Score", "w·Dice + (1 − w) / (1 + HD95/τ)", _score, worst_and_best=_ZERO_TO_ONE),
    IOU,
    _counts("voe", "VOE", "1 − IoU", lambda p: 1 - IOU.of(p), better="lower"),
    _overlap("precision", "Precision", "TP / (TP + FP)", lambda p: p.tp / (p.tp + p.fp)),
    RECALL,
    SPECIFICITY,
    _counts("false_positive_rate", "False-positive rate", "FP / (FP + TN)",
            lambda p: ratio(p.fp, p.fp + p.tn, 0.0), better="lower"),
    _counts("accuracy", "Accuracy", "(TP + TN) / all voxels",
            lambda p: ratio(p.tp + p.tn, p.tp + p.fp + p.fn + p.tn, 1.0)),
    _counts("balanced_accuracy", "Balanced accuracy", "the mean of recall and specificity",
            lambda p: (RECALL.of(p) + SPECIFICITY.of(p)) / 2),
    _counts("kappa", "Cohen's kappa", "the agreement of the voxels beyond chance", _kappa),
    RVD,
    _counts("ravd", "RAVD", "the absolute value of RVD", lambda p: abs(RVD.of(p)), better="lower"),
    _counts("tp", "TP", "voxels in both masks", lambda p: p.tp, unit="voxels", better=None),
    _counts("fp", "FP", "voxels in the prediction alone", lambda p: p.fp, unit="voxels", better="lower"),
    _counts("fn", "FN", "voxels in the reference alone", lambda p: p.fn, unit="voxels", better="lower"),
    _counts("tn", "TN", "voxels in neither mask", lambda p: p.tn, unit="voxels", better=None),
    _masks("reference_volume_ml", "Reference volume", "reference voxels × the volume of one",
           lambda p: (p.tp + p.fn) * p.grid.voxel_ml, unit="mL", better=None),
    _masks("prediction_volume_ml", "Predicted volume", "predicted voxels × the volume of one",
           lambda p: (p.tp + p.fp) * p.grid.voxel_ml, unit="mL", better=None),
    _masks("volume_error_ml", "Volume error", "the absolute difference between the two volumes",
           lambda p: abs(p.fp - p.fn) * p.grid.voxel_ml, unit="mL", better="lower"),
    _masks("soft_dice", "Soft Dice", "2 Σ p·g / (Σ p + Σ g) for probabilities p and reference g; Dice for a hard mask",
           lambda p: DICE.of(p) if p.soft is None else ratio(2 * p.soft(p.reference), p.soft(None) + p.tp + p.fn, 1.0),
           needs_spacing=False),
    _distance("hd", "HD", "the largest surface distance", lambda p: p.hausdorff(100)),
    _distance("asd", "ASD", "the mean distance from the predicted surface to the reference's",
              lambda p: _mean_distance(p.distances.to_reference)),
    _distance("masd", "MASD", "the mean of the two directed mean distances",
              lambda p: sum(map(_mean_distance, p.distances[:2])) / 2),
    Metric("nsd", "NSD", "the share of both surfaces that lies within the tolerance of the other", _nsd, "distances",
           worst_and_best=_ZERO_TO_ONE, needs_spacing=True),
    _masks("centreline_detected", "Centreline detected", "the share of the reference's centreline in the prediction",
           lambda p: p.reference_centreline_found, worst_and_best=_ZERO_TO_ONE),
    _masks("cldice", "clDice", "the harmonic mean of the share of each mask's centreline that lies in the other mask",
           _cldice, worst_and_best=_ZERO_TO_ONE),
    _masks("betti0_error", "Betti-0 error", "the absolute difference in the number of connected components",
           lambda p: abs(p.predicted_pieces.count - p.reference_pieces.count), better="lower", needs_spacing=False),
    _masks("false_positive_components", "False-positive components", "predicted components that miss the reference",
           lambda p: p.stray_pieces.sum(), better="lower", needs_spacing=False),
    _masks("far_islands", "Far islands", "predicted components wholly beyond the island distance from the reference",
           lambda p: p.far_pieces.sum(), better="lower"),
    _masks("hd95_without_islands", "HD95 without far islands", "HD95 after the far islands are removed",
           lambda p: HD95.of(p.without_far_pieces()), unit="mm", better="lower"),
    _masks("missing_slices", "Missing slices", "slices of the reference left empty between predicted ones",
           lambda p: p.missing_slices, better="lower", needs_spacing=False),
    *(_of_part(part, metric) for part in ("trunk", "branches") for metric in (DICE, HD95, ASSD)),
    _branches("extra_branches", "Extra branches", "predicted branches that match none in the reference, per case",
              lambda match: match.extra_count(), better="lower"),
)
# fmt: on

CATALOGUE = {metric.name: metric for metric in _METRICS}
DEFAULT_METRICS = ("dice", "hd95", "assd", "branch_detection_rate", "branch_connected_rate", "score")


@functools.cache
def metric_named(name: str) -> Metric:
    """A metric of the catalogue, or any Hausdorff percentile, such as `hd90` or `hd99.5`."""
    if name in CATALOGUE:
        return CATALOGUE[name]
    percentile = re.fullmatch(r"hd(\d+(\.\d+)?)", name)
    if percentile and float(percentile[1]) <= 100:
        return _hausdorff(float(percentile[1]))
    close = get_close_matches(name.removeprefix("val_"), CATALOGUE, n=1)
    fix = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(CATALOGUE)}, or hd0 to hd100."
    raise InputError(f"there is no metric {name!r}. {fix}")


def poolable(metrics: Iterable[Metric], average: Average) -> list[Metric]:
    bases = ("counts",) if average == "micro" else ("counts", "distances")
    return [metric for metric in metrics if metric.basis in bases and metric.unit != "voxels"]
