"""Classes that give one number."""

from collections.abc import Mapping
from typing import Any

from ..config import ConfigLike, config_for
from ..config.catalogue import metric_named
from .cumulative import AortaMetrics

_OPTIONS = ("spacing", "reduction", "dataset_size", "sync_on_compute", "process_group")


class SingleMetric(AortaMetrics):
    """Any one metric of the catalogue, such as `SingleMetric("cldice")`. The rest is as in `AortaMetrics`."""

    def __init__(self, metric: str, config: ConfigLike = None, **settings: Any) -> None:
        options = {key: settings.pop(key) for key in _OPTIONS if key in settings}
        super().__init__(config_for(metric, config, settings), **options)
        # torchmetrics treats this as a constant of the class and refuses plain assignment.
        better = metric_named(self.config.metrics[0]).better
        vars(self)["higher_is_better"] = None if better in (None, "zero") else better == "higher"

    def _as_output(self, values: Mapping[str, Any]) -> Any:
        name = self.config.metrics[0]
        return super()._as_output({name: values[name]})[name]


class _Named(SingleMetric):
    metric: str

    def __init__(self, config: ConfigLike = None, **settings: Any) -> None:
        super().__init__(self.metric, config, **settings)


class DiceMetric(_Named):
    """2 TP / (2 TP + FP + FN), over cases and then structures. It needs no spacing."""

    metric = "dice"


class HD95Metric(_Named):
    """The 95th percentile of the surface distances, in mm. A missed structure counts as the image's diagonal."""

    metric = "hd95"


class ASSDMetric(_Named):
    """The mean of the distances from both surfaces, in mm."""

    metric = "assd"


class NSDMetric(_Named):
    """The share of both surfaces within `tolerance_mm` of the other."""

    metric = "nsd"


class BranchDetectionRate(_Named):
    """Detected branches over the references' branches, pooled over cases."""

    metric = "branch_detection_rate"


class DiceHD95Score(_Named):
    """w·Dice + (1 − w) / (1 + HD95/τ), with `dice_weight` for w and `tau_mm` for τ."""

    metric = "score"
