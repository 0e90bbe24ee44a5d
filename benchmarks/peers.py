"""Dice, HD95 and ASSD, as means over cases and labels, from this library and from each peer."""

from collections.abc import Callable
from typing import Any

import mikan
import numpy as np
import surface_distance
import torch
from exacta.functional import evaluate
from monai import metrics as monai

import aortaseg_metrics as am

from .workloads import Pair

NAMES = ["dice", "hd95", "assd"]
Values = list[float]


def ours(pair: Pair, **settings: Any) -> Values:
    results = am.evaluate_case(list(pair.pred), list(pair.ref), spacing=pair.spacing, metrics=NAMES, **settings)
    return list(results.means.values())


def by_exacta(pair: Pair, **options: Any) -> Values:
    chosen = {"dice": {}, "hd95": options, "assd": options}
    classes = pair.labels[-1] + 1
    found = evaluate(
        pair.pred, pair.ref, num_classes=classes, include_background=False, spacing=pair.spacing, metrics=chosen
    )
    return [float(found[name][:, [label - 1 for label in pair.labels]].mean()) for name in NAMES]


def by_mikan(pair: Pair) -> Values:
    """It takes volumes alone, with the spacing reversed as in SimpleITK."""
    rows = []
    for pred, ref in zip(pair.pred, pair.ref, strict=True):
        found = mikan.ArrayEvaluator(ref, pred, pair.spacing[::-1]).labels(pair.labels).metrics(NAMES)
        rows += [found] if isinstance(found, list) else [[each[name] for name in NAMES] for each in found.values()]
    return list(np.mean(rows, axis=0))


def by_monai(pair: Pair) -> Values:
    """Label by label, since one-hot volumes of a whole CT do not fit in memory."""
    rows, options = [], {"include_background": True, "spacing": pair.spacing}
    for label in pair.labels:
        pred, ref = (torch.as_tensor(each == label)[:, None] for each in (pair.pred, pair.ref))
        values = (
            monai.compute_dice(pred, ref),
            monai.compute_hausdorff_distance(pred, ref, percentile=95, **options),
            monai.compute_average_surface_distance(pred, ref, symmetric=True, **options),
        )
        rows.append([each.mean().item() for each in values])
    return list(np.mean(rows, axis=0))


def by_surface_distance(pair: Pair) -> Values:
    """Of one binary case."""
    pred, ref = pair.pred[0] > 0, pair.ref[0] > 0
    found = surface_distance.compute_surface_distances(ref, pred, pair.spacing)
    distances = np.concatenate([found["distances_gt_to_pred"], found["distances_pred_to_gt"]])
    areas = np.concatenate([found["surfel_areas_gt"], found["surfel_areas_pred"]])
    dice = surface_distance.compute_dice_coefficient(ref, pred)
    return [dice, surface_distance.compute_robust_hausdorff(found, 95), float(np.average(distances, weights=areas))]


PEERS: dict[str, Callable[[Pair], Values]] = {"exacta": by_exacta, "mikan-rs": by_mikan, "MONAI": by_monai}


def check(own: Values, other: Values, name: str) -> None:
    """mikan-rs gives another ASSD than the other tools, so only its Dice is compared."""
    compared = 1 if name == "mikan-rs" else len(NAMES)
    if not np.allclose(own[:compared], other[:compared], rtol=1e-4):
        raise SystemExit(f"{name} gives {other} for {NAMES}, and we give {own}.")
