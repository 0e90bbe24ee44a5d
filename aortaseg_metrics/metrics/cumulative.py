"""One class for both torchmetrics and MONAI."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
import torchmetrics
from monai.metrics.metric import CumulativeIterationMetric

from ..config import ConfigLike, config_for
from ..errors import InputError
from ..results import Results
from ..results.means import overall_means
from ..training.accumulator import Accumulator, Gathered, place_in
from ..training.padding import is_padding
from .sharing import latest_batch

Reduction = Literal["mean", "mean_batch", "mean_channel", "none"]


class AortaMetrics(torchmetrics.Metric):
    """All of a config's metrics in one pass. It keeps one row per case, and `compute()` gives a dict of means.

    A call adds a batch and returns that batch's mean, as in torchmetrics. `get_buffer()` has the per-case values.

    Args:
        config: an `EvalConfig`, a mapping, a YAML path or a preset's name.
        spacing: mm per voxel, where all cases have the same and the reference has no affine.
        reduction: what `aggregate()` gives: the `mean`, one mean per structure (`mean_batch`), one per case
            (`mean_channel`), or the buffer (`none`).
        dataset_size: the number of cases over all ranks, which tells the stock sampler's padding without ids.
        sync_on_compute: join the cases of all ranks. Every rank must then make the same calls.
        settings: single keys of `EvalConfig`, which override `config`.

    >>> ref = torch.zeros(1, 1, 8, 8, 8)
    >>> ref[..., 2:6, 2:6, 2:6] = 1
    >>> metric = AortaMetrics(spacing=(0.7, 0.7, 2.5))
    >>> metric.update(ref.roll(1, -1), ref)
    >>> metric.compute()["hd95"].item()
    2.5
    """

    # The rows are no torchmetrics state: those must be tensors, are cast with the module, and make a
    # MetricCollection merge metrics that happen to agree on the first batch.
    is_differentiable = False
    full_state_update = False

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        spacing: Any = None,
        reduction: Reduction = "mean",
        dataset_size: int | None = None,
        sync_on_compute: bool = True,
        process_group: Any = None,
        **settings: Any,
    ) -> None:
        # With a cached result, a rank without new cases would stay out of the gather.
        super().__init__(sync_on_compute=sync_on_compute, process_group=process_group, compute_with_cache=False)
        self.config = config_for(None, config, settings)
        self.spacing, self.reduction, self.dataset_size = spacing, reduction, dataset_size
        self._accumulator = Accumulator(self.config, group=process_group)
        self._batch_size = 0

    def update(
        self,
        preds: Any = None,
        target: Any = None,
        *,
        y_pred: Any = None,
        y: Any = None,
        spacing: Any = None,
        affine: Any = None,
        case_ids: Any = None,
    ) -> None:
        """Add a batch (B, C, …) or (B, …), or a list of cases (C, …). After an error, earlier batches are kept."""
        accumulator = self._accumulator
        entries = accumulator.add(
            y_pred if preds is None else preds,
            y if target is None else target,
            latest_batch.for_user(accumulator),
            spacing=self.spacing if spacing is None and affine is None else spacing,
            affine=affine,
            case_ids=case_ids,
        )
        self._batch_size = len(entries)
        rank, ranks = place_in(accumulator.group)
        if self.dataset_size is not None and ranks > 1:
            if (len(accumulator.entries) - 1) * ranks >= self.dataset_size:
                del accumulator.entries[-len(entries) :]
                raise InputError(
                    f"case {entries[-1].record.name}: rank {rank} has more cases than its share of dataset_size="
                    f"{self.dataset_size}. Call reset() between epochs; where an item is several cases, pass case_ids."
                )
            for index, entry in enumerate(entries, len(accumulator.entries) - len(entries)):
                entry.padding = is_padding(index, rank, ranks, self.dataset_size)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        self.update(*args, **kwargs)
        batch = [entry.record for entry in self._accumulator.entries[-self._batch_size :]]
        self._forward_cache = self._as_output(overall_means(batch, self.config))
        return self._forward_cache

    def compute(self) -> Any:
        return self._as_output(self.results().means)

    def results(self) -> Results:
        """The per-case tables of all cases since `reset()`, each case once."""
        return self._gather().results.check_labels()

    def reset(self) -> None:
        super().reset()
        self._accumulator = Accumulator(self.config, group=self.process_group)
        latest_batch.clear()

    def merge_state(self, incoming_state: Any) -> None:
        if not isinstance(incoming_state, AortaMetrics) or incoming_state.config != self.config:
            raise InputError("merge_state takes a metric of this library with the same config.")
        self._accumulator.entries += incoming_state._accumulator.entries
        self._update_count += incoming_state._update_count

    def aggregate(self, reduction: Reduction | None = None) -> Any:
        """MONAI's name for `compute()`, with its reductions."""
        reduction = reduction or self.reduction
        if reduction == "mean":
            return self.compute()
        if reduction not in ("mean_batch", "mean_channel", "none"):
            raise InputError(f"reduction is {reduction!r}. Choose from mean, mean_batch, mean_channel and none.")
        gathered = self._gather()
        results = gathered.results.check_labels()
        once = Gathered(results, list(results.records))

        def reduced(name: str) -> Any:
            if reduction == "mean_batch":
                per_structure = [means[name] for means in results.structure_means.values() if name in means]
                return per_structure or [results.means[name]]
            return gathered.table(name) if reduction == "none" else once.table(name).nanmean(dim=1)

        return self._as_output({name: reduced(name) for name in self.config.metrics})

    def get_buffer(self, target: str | None = None) -> torch.Tensor:
        """Cases × structures of the metric `target`: by default the score, or else the config's first.

        The columns are `results().structures`, and an absent structure is NaN. Under several processes the rows are
        in rank order with the sampler's repeats, because MONAI pairs them with file names by position.
        """
        names = self.config.metrics
        return self._gather().table(target or ("score" if "score" in names else names[0]))

    def _gather(self) -> Gathered:
        latest_batch.clear()
        return self._accumulator.gather(across_ranks=self.sync_on_compute)

    def _as_output(self, values: Mapping[str, Any]) -> Any:
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        return {name: torch.as_tensor(value, dtype=dtype, device=self.device) for name, value in values.items()}


# Deriving from both fails, since `nn.Module.get_buffer` hides MONAI's.
CumulativeIterationMetric.register(AortaMetrics)
