"""From a case to its record. Every interface comes through here, so all give the same numbers."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from ..config import EvalConfig, Label
from ..config.catalogue import BRANCH_DETECTION_RATE, Metric, mean_of, metric_named, poolable, ratio
from ..engine.masks import Mask
from ..engine.surfaces import THREADED_EDGES
from ..engine.threads import parallel_map
from ..errors import InputError, naming_case
from .branch_match import BranchMatch
from .case import Case, SoftSum, Structure, structures_of
from .pair import Pair, Scene, SharedDistances
from .record import WORST_POINT_COLUMNS, CaseRecord, Row


def score_case(
    case: Case, config: EvalConfig, *, keep_masks: bool = False, shared: SharedDistances | None = None
) -> CaseRecord:
    with naming_case(case.name):
        metrics = [metric_named(name) for name in config.metrics]
        of_case = [metric for metric in metrics if metric.basis == "branches"]
        of_structure = [metric for metric in metrics if metric.basis != "branches"]
        mixes_branches = "score" in config.metrics and config.score_branch_weight > 0
        if case.grid.array_spacing is None:
            _refuse_without_spacing(metrics, config)

        structures = structures_of(case, config)
        scene = Scene(case.grid, config, structures.ignored, case.diverged, shared)
        match = None
        if config.branches != "none" and (of_case or mixes_branches):
            match = BranchMatch(structures, case.grid, config, functools.partial(Pair, scene=scene))
        rate = ratio(*BRANCH_DETECTION_RATE.formula(match)) if match and mixes_branches else math.nan
        pools = "pooled" in config.averages and any(metric.basis == "distances" for metric in metrics)
        distances: dict[str, list[list[float]]] = {}

        def score_structure(item: tuple[str, Structure]) -> Row:
            name, structure = item
            pair = Pair(structure.prediction, structure.reference, scene, name)
            pair.branch_rate = rate
            if case.soft:
                pair.soft = functools.partial(_soft_sum, case.soft, structure.prediction_labels, scene.ignored)
            if pools:
                distances[name] = [array.tolist() for side in pair.distances[:2] for array in side]
            return _row(pair, of_structure)

        edges = sum(len(each.prediction.edges) + len(each.reference.edges) for each in structures.scored.values())
        rows = parallel_map(score_structure, list(structures.scored.items()), worthwhile=edges > THREADED_EDGES)
        nothing = Mask.empty(case.grid.shape)
        return CaseRecord(
            name=case.name,
            rows=dict(zip(structures.scored, rows, strict=True)),
            blank_row=_row(Pair(nothing, nothing, scene), of_structure),
            spacing=case.grid.array_spacing and list(case.grid.array_spacing),
            spacing_source=case.spacing_source,
            ratios={metric.name: list(metric.formula(match)) if match else [0, 0] for metric in of_case},
            branches=match.rows if match else [],
            extra_labels=match.extra_labels if match else [],
            distances=distances,
            reference_labels=[label for label, mask in case.reference.items() if mask],
            prediction_labels=[label for label, mask in case.prediction.items() if mask],
            groups=dict(case.groups),
            notes=list(case.notes),
            masks=(replace(case, soft=None) if case.soft else case) if keep_masks else None,
        )


def _row(pair: Pair, metrics: Sequence[Metric]) -> Row:
    row: Row = {"status": pair.status}
    for metric in metrics:
        row[metric.name] = metric.of(pair)
    if "slicewise" in pair.config.averages:
        slices = pair.slices() or [pair]
        for metric in poolable(metrics, "slicewise"):
            row[f"{metric.name}_slicewise"] = mean_of([metric.of(each) for each in slices])
    row.update(tp=pair.tp, fp=pair.fp, fn=pair.fn, tn=pair.tn)
    if "distances" in vars(pair) and pair.distances.worst_voxel:
        row.update(zip(WORST_POINT_COLUMNS, pair.grid.world_mm(pair.distances.worst_voxel), strict=True))
    return row


def _soft_sum(soft: SoftSum, labels: Sequence[Label], ignored: Mask | None, within: Mask | None) -> float:
    return soft(labels, within) - (soft(labels, ignored) if ignored and within is None else 0.0)


def _refuse_without_spacing(metrics: Sequence[Metric], config: EvalConfig) -> None:
    needing = [
        metric.name
        for metric in metrics
        if (metric.needs_spacing and (metric.basis != "branches" or config.branches != "none"))
        or (metric.basis == "branches" and config.branches == "auto")
    ]
    if needing:
        raise InputError(
            f"no voxel spacing was found, and {', '.join(needing[:4])} cannot be measured in mm without it. Pass "
            "spacing=(…) in mm along the array's axes, or give the reference as a MetaTensor loaded from a file with "
            "a header: a plain tensor, a bare MetaTensor and a .npy file have none."
        )
