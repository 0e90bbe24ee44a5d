"""The methods paragraph, written from the settings that made the results."""

import math

from .. import __version__
from ..config import EvalConfig
from ..config.catalogue import metric_named
from ..config.metric_types import CountMetric, DistanceMetric
from ..errors import format_some
from ..results import Results
from ..results.summary import RESAMPLES, SEED
from .formats import counted
from .tables import main_results, spacing_range

_TOOLS = {"monai": "MONAI", "medpy": "MedPy", "deepmind": "DeepMind's surface-distance"}
_DIRECTIONS = {
    "max": "the larger of the two directed 95th percentiles of these distances",
    "pooled": "the 95th percentile of the distances of both directions pooled",
    "to_reference": "the 95th percentile of the distances from the prediction to the reference",
    "to_prediction": "the 95th percentile of the distances from the reference to the prediction",
}
_AVERAGES = {
    "micro": "Micro means pool each case's voxel counts over its structures.",
    "pooled": "Pooled means pool voxel counts and surface distances over cases.",
    "slicewise": "Slice-wise means score each slice across array axis {axis} that holds either mask as a 2D image.",
}
_MISSING = {"miss": "were scored as missed", "skip": "were left out"}


def methods_text(results: Results) -> str:
    """One paragraph for a paper. It says only what applies to these results."""
    config = results.config
    shown = main_results(results, ("score", "nsd", "branch_connected_rate")).config.metrics
    measures_distances = any(
        isinstance(metric_named(name), DistanceMetric) or name in ("nsd", "score") for name in config.metrics
    )
    sentences = [*_cohort(results), *_preparation(config)]
    overlaps = [metric for metric in map(metric_named, shown) if isinstance(metric, CountMetric)]
    definitions = "; ".join(f"{metric.title} = {metric.definition}" for metric in overlaps)
    sentences.append(f"From the counts of true-positive, false-positive and false-negative voxels: {definitions}.")
    if measures_distances:
        sentences += _distances(config, shown)
    if any(record.branches for record in results.records):
        sentences += _branches(config, shown)
    if "score" in shown:
        mixed = f", mixed with the branch rate at a weight of {config.score_branch_weight:g}"
        sentences.append(
            f"The score is {metric_named('score').definition} with w = {config.score_dice_weight:g} and "
            f"τ = {config.score_tau_mm:g} mm{mixed if config.score_branch_weight else ''}."
        )
    sentences += [*_empty_masks(config, measures_distances), *_means(results)]
    if results.raters is not None:
        sentences.append("A second set of references was scored against the first in the same way, with no clean-up.")
    return " ".join(sentences)


def _cohort(results: Results) -> list[str]:
    records = results.records
    sizes = {len(record.spacing) for record in records if record.spacing}
    sizes |= {record.masks.grid.ndim for record in records if record.masks}
    space = f" in {' and '.join(f'{size}D' for size in sorted(sizes))}" if sizes else ""
    sentences = [
        f"Segmentations of {counted(len(records), 'case')} were compared with their references{space}, over the "
        f"whole image, with aortaseg-metrics {results.run.get('version', __version__)}."
    ]
    if spacing := spacing_range(records):
        sources = sorted({record.spacing_source for record in records if record.spacing_source})
        sentences.append(f"Voxel spacing was {spacing}{f' (source: {format_some(sources)})' if sources else ''}.")
    elif records:
        sentences.append("No voxel spacing was known, so nothing was measured in mm.")
    if results.failures:
        sentences.append(f"The results are incomplete: {counted(len(results.failures), 'case')} could not be scored.")
    if lacking := results.run.get("missing_predictions"):
        sentences.append(f"References without a prediction ({len(lacking)}) {_MISSING[results.run['missing']]}.")
    if results.run.get("resample"):
        sentences.append("Predictions on another grid were resampled to the reference's by nearest neighbour.")
    return sentences


def _preparation(config: EvalConfig) -> list[str]:
    sentences = []
    if config.prediction.endswith(("logits", "probabilities")):
        rule = f"a probability above {config.threshold:g}"
        if not config.prediction.startswith("multilabel"):
            rule = f"the largest channel or, for a single channel, {rule}"
        sentences.append(f"Model outputs became labels by {rule}.")
    if config.prediction_labels == "binary":
        sentences.append("The prediction was taken as one foreground, against the union of the reference's structures.")
    if config.ignore_label is not None:
        sentences.append(f"Voxels with the reference label {config.ignore_label} were ignored.")
    steps = [f"components under {config.min_component_ml:g} mL were removed"] if config.min_component_ml else []
    steps += ["only the largest 26-connected component was kept"] if config.keep_largest_component else []
    clean_up = f"In each predicted structure, {' and '.join(steps)}." if steps else "Predictions were not cleaned up."
    return [*sentences, clean_up]


def _distances(config: EvalConfig, shown: tuple[str, ...]) -> list[str]:
    own_direction = "pooled" if config.convention == "medpy" else "max"
    direction = config.hd_direction or own_direction
    if config.convention == "deepmind":
        surface, method = "between surface elements, each weighted by its area", "weighted by area"
    else:
        surface = (
            "between the centres of surface voxels, which are those with a neighbour outside the mask "
            f"({config.neighbourhood}-neighbourhood; beyond the image is background)"
        )
        method = "with linear interpolation" if config.percentile_method == "linear" else "taking the higher value"
    unchanged = (direction, config.percentile_method, config.neighbourhood) == (own_direction, "linear", 6)
    tool = f", as in {_TOOLS[config.convention]}" if unchanged else ""
    sentences = [
        f"Surface distances are exact Euclidean distances in mm {surface}.",
        f"HD95 is {_DIRECTIONS[direction]}, {method}{tool}.",
    ]
    if "assd" in shown:
        sentences.append(f"ASSD is {metric_named('assd').definition}.")
    if "nsd" in shown:
        tolerance = config.nsd_tolerance_mm
        sizes = tolerance if isinstance(tolerance, dict) else {"": tolerance}
        listed = ", ".join(f"{name} {mm:g} mm".strip() for name, mm in sizes.items())
        sentences.append(f"NSD is {metric_named('nsd').definition} ({listed}).")
    return sentences


def _branches(config: EvalConfig, shown: tuple[str, ...]) -> list[str]:
    names, by_label = ", ".join(config.branch_structures), isinstance(config.branches, tuple)
    source = "found automatically in each reference, as the vessels that leave its trunk"
    if names:
        source = f"the {'' if by_label else 'connected components of the '}reference's {names}"
    rule = f"the same label in the prediction was at least {config.branch_iou:g}"
    if not by_label or config.prediction_labels == "binary":
        rule = (
            f"the predicted foreground in its neighbourhood was at least {config.branch_iou:g} and the prediction did "
            "not flood that neighbourhood"
        )
    sentences = [
        f"Branches were {source}.",
        f"A branch counted as detected when its intersection over union with {rule}.",
        "The branch rate is detected branches over branches present, pooled over cases.",
    ]
    if "branch_connected_rate" in shown:
        sentences.append("The connected rate counts those that were also joined to the predicted trunk.")
    return sentences


def _empty_masks(config: EvalConfig, measures_distances: bool) -> list[str]:
    choice, distances = config.empty_distance, ""
    if measures_distances and choice == "skip":
        distances = " and was left out of the mean distances"
    elif measures_distances:
        size = "the image's diagonal" if isinstance(choice, str) else f"{choice:g} mm"
        distances = f", with {'infinity' if choice == math.inf else size} for its distances"
    absent = "counted as perfect" if config.count_absent else "was left out of the means"
    return [f"A structure that was empty in only one mask scored 0 for overlap{distances}; one empty in both {absent}."]


def _means(results: Results) -> list[str]:
    config = results.config
    macro = ", then over the structures that occur in at least one reference (macro mean)"
    return [
        f"Means were taken over cases{f' for each structure{macro}' if len(results.structures) > 1 else ''}.",
        *(_AVERAGES[average].format(axis=config.slice_axis) for average in config.averages),
        f"Intervals are 95% percentile bootstrap intervals over cases ({RESAMPLES} resamples, seed {SEED}).",
    ]
