"""The metric classes: one for all of a config's metrics, and those that give one number."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from ..config import ConfigLike, config_for
from ..config.catalogue import metric_named
from .cumulative import CumulativeMetric, Reduction, Spacing


class AortaMetrics(CumulativeMetric[dict[str, torch.Tensor]]):
    """All of a config's metrics in one pass. It keeps one row per case, and `compute()` gives a dict of means.

    A call adds a batch and returns that batch's means, as in torchmetrics. `get_buffer()` has the per-case values.

    Args:
        config: an `EvalConfig`, a mapping, a YAML path or a preset's name.
        spacing: mm per voxel for all cases, in place of the references' affines.
        reduction: what `aggregate()` gives: the `mean`, one mean per structure (`mean_batch`), one per case
            (`mean_channel`), or the buffer (`none`).
        dataset_size: the number of cases over all ranks, which tells the stock sampler's padding without ids.
        sync_on_compute: join the cases of all ranks. Every rank must then make the same calls.
        process_group: the ranks to join; by default all.
        **settings: single keys of `EvalConfig`, which override `config`.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> metric = AortaMetrics(spacing=(0.7, 0.7, 2.5))
    >>> metric.update(target.roll(1, -1), target)
    >>> metric.compute()["hd95"].item()
    2.5
    """

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        spacing: Spacing | None = None,
        reduction: Reduction = "mean",
        dataset_size: int | None = None,
        sync_on_compute: bool = True,
        process_group: Any = None,
        **settings: Any,
    ) -> None:
        chosen = config_for(None, config, settings)
        super().__init__(chosen, spacing, reduction, dataset_size, sync_on_compute, process_group)

    def _as_output(self, values: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        return {name: self._as_tensor(value) for name, value in values.items()}


class SingleMetric(CumulativeMetric[torch.Tensor]):
    """Any one metric of the catalogue. A call and `compute()` give one number.

    Args:
        metric: its name, such as `"cldice"` or `"hd90"`.
        config: as in `AortaMetrics`, like the other arguments.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> SingleMetric("iou")(target.roll(1, -1), target).item()
    0.6
    """

    def __init__(
        self,
        metric: str,
        config: ConfigLike = None,
        *,
        spacing: Spacing | None = None,
        reduction: Reduction = "mean",
        dataset_size: int | None = None,
        sync_on_compute: bool = True,
        process_group: Any = None,
        **settings: Any,
    ) -> None:
        chosen = config_for(metric, config, settings)
        super().__init__(chosen, spacing, reduction, dataset_size, sync_on_compute, process_group)
        # torchmetrics treats this as a constant of the class and refuses plain assignment.
        better = metric_named(chosen.metrics[0]).better
        vars(self)["higher_is_better"] = None if better in (None, "zero") else better == "higher"

    def _as_output(self, values: Mapping[str, Any]) -> torch.Tensor:
        return self._as_tensor(values[self.config.metrics[0]])


class _Named(SingleMetric):
    metric: ClassVar[str]

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        spacing: Spacing | None = None,
        reduction: Reduction = "mean",
        dataset_size: int | None = None,
        sync_on_compute: bool = True,
        process_group: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(
            self.metric,
            config,
            spacing=spacing,
            reduction=reduction,
            dataset_size=dataset_size,
            sync_on_compute=sync_on_compute,
            process_group=process_group,
            **settings,
        )


class DiceMetric(_Named):
    """2 TP / (2 TP + FP + FN). It needs no spacing.

    Args:
        config: as in `AortaMetrics`, like the other arguments.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> DiceMetric()(target.roll(1, -1), target).item()
    0.75
    """

    metric = "dice"


class HD95Metric(_Named):
    """The 95th percentile of the surface distances, in mm. A missed structure counts as the image's diagonal.

    Args:
        config: as in `AortaMetrics`, like the other arguments.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> HD95Metric(spacing=(0.7, 0.7, 2.5))(target.roll(1, -1), target).item()
    2.5
    """

    metric = "hd95"


class ASSDMetric(_Named):
    """The mean of the distances from both surfaces, in mm.

    Args:
        config: as in `AortaMetrics`, like the other arguments.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> round(ASSDMetric(spacing=1)(target.roll(1, -1), target).item(), 3)
    0.357
    """

    metric = "assd"


class NSDMetric(_Named):
    """The share of both surfaces that lies within a tolerance of the other.

    Args:
        config: as in `AortaMetrics`, like the other arguments.
        **settings: also `tolerance_mm`, short for `nsd_tolerance_mm`.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> NSDMetric(spacing=(0.7, 0.7, 2.5), tolerance_mm=3)(target.roll(1, -1), target).item()
    1.0
    """

    metric = "nsd"


class BranchDetectionRate(_Named):
    """Detected branches over the references' branches, pooled over cases.

    Args:
        config: as in `AortaMetrics`, like the other arguments.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> target[..., 6:, 3:5, 3:5] = 2
    >>> metric = BranchDetectionRate(spacing=1, structures={"aorta": 1, "sma": 2}, branches=["sma"])
    >>> metric(target * (target == 1), target).item(), metric(target, target).item(), metric.compute().item()
    (0.0, 1.0, 0.5)
    """

    metric = "branch_detection_rate"


class DiceHD95Score(_Named):
    """The score that chooses checkpoints: Dice, HD95, the trunk and the branches in one number from 0 to 1.

    Args:
        config: as in `AortaMetrics`, like the other arguments.
        **settings: also `dice_weight` and `tau_mm`, short for `score_dice_weight` and `score_tau_mm`.

    >>> target = torch.zeros(1, 1, 8, 8, 8)
    >>> target[..., 2:6, 2:6, 2:6] = 1
    >>> DiceHD95Score(spacing=1)(target, target).item()
    1.0
    """

    metric = "score"
