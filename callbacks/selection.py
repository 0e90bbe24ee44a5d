"""The one place that decides which epoch is best. It knows no framework."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from aortaseg_metrics.config import ConfigLike, EvalConfig, load_config
from aortaseg_metrics.config.catalogue import metric_named
from aortaseg_metrics.errors import InputError
from aortaseg_metrics.results.writing import write_json, write_whole

from .selection_summary import curves_png, explanation

FORMAT_VERSION = 1


@dataclass
class Epoch:
    """One validation.

    Attributes:
        path: the checkpoint of its weights, while one is kept.
        lost: its checkpoint is gone, so it can no longer be chosen.
    """

    epoch: int
    step: int | None
    means: dict[str, float]
    path: str = ""
    lost: bool = field(default=False, repr=False)
    fingerprint: str = field(default="", repr=False)


class SelectionMonitor:
    """Keeps the history of validations, the best ones, and how long ago the last improvement was.

    Args:
        metric: what to select on; its direction comes from the catalogue. Of equal epochs the first wins.
        top_k: how many epochs `top` holds; -1 for all.
        patience: `should_stop` turns true after this many validations without improvement.
        min_delta: a gain of this much or less does not reset the patience.
        config: the settings behind the numbers. `update` learns them from a `Results`.

    >>> monitor = SelectionMonitor()
    >>> [monitor.update({"score": score}) for score in (0.5, 0.9, 0.6)], monitor.best_epoch
    ([True, True, False], 1)
    """

    def __init__(
        self,
        metric: str = "score",
        *,
        top_k: int = 1,
        patience: int | None = None,
        min_delta: float = 0.0,
        config: ConfigLike = None,
    ) -> None:
        if metric_named(metric).better is None:
            raise InputError(f"{metric!r} is a plain measurement, with no better or worse. Select on another metric.")
        self.metric, self.top_k, self.patience, self.min_delta = metric, top_k, patience, min_delta
        self.config = None if config is None else load_config(config)
        self.history: list[Epoch] = []
        self.set_aside: list[Epoch] = []
        """Validations under other settings, which are kept but not compared."""

    def update(self, values: Any, epoch: int | None = None, step: int | None = None) -> bool:
        """Add a validation, and return whether it is the best so far.

        `values` is a `Results`, a dict of means or the one number. NaN ranks last. Where an epoch and step come again,
        as after a resume, the better of the two stays.
        """
        if isinstance(config := getattr(values, "config", None), EvalConfig):
            self._use(config)
        means = getattr(values, "means", values)
        means = means if isinstance(means, Mapping) else {self.metric: means}
        if self.metric not in means:
            raise InputError(f"the values hold {', '.join(means)}, but not {self.metric!r}. Add it to the metrics.")
        if epoch is None:
            epoch = self.history[-1].epoch + 1 if self.history else 0
        step = None if step is None else int(step)
        try:
            entry = Epoch(int(epoch), step, {name: float(value) for name, value in means.items()})
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"the values are {values!r}. Pass a Results, a dict of numbers, or one number.") from None
        for index, earlier in enumerate(self.history):
            if (earlier.epoch, earlier.step) == (entry.epoch, entry.step):
                if not earlier.lost and self._merit(earlier) >= self._merit(entry):
                    return False
                del self.history[index]
                break
        self.history.append(entry)
        return self.best is entry

    @property
    def mode(self) -> Literal["min", "max"]:
        return "max" if metric_named(self.metric).better == "higher" else "min"

    def _merit(self, entry: Epoch, metric: str | None = None) -> float:
        metric = metric or self.metric
        value, better = entry.means.get(metric, math.nan), metric_named(metric).better
        return -math.inf if math.isnan(value) else value if better == "higher" else -abs(value)

    def best_by(self, metric: str) -> Epoch | None:
        """The epoch that another metric alone would have chosen."""
        known = [entry for entry in self.history if metric in entry.means]
        return max(known, key=lambda entry: self._merit(entry, metric), default=None)

    def _ranked(self) -> list[Epoch]:
        return sorted((entry for entry in self.history if not entry.lost), key=self._merit, reverse=True)

    @property
    def top(self) -> list[Epoch]:
        """Best first."""
        return self._ranked()[: None if self.top_k < 0 else self.top_k]

    @property
    def best(self) -> Epoch | None:
        return next(iter(self._ranked()), None)

    @property
    def best_epoch(self) -> int | None:
        return self.best.epoch if self.best else None

    @property
    def best_score(self) -> float | None:
        return self.best.means[self.metric] if self.best else None

    @property
    def wait(self) -> int:
        """The number of validations since the last gain of more than `min_delta`."""
        record, wait = -math.inf, 0
        for merit in map(self._merit, self.history):
            record, wait = (merit, 0) if merit > record + self.min_delta else (record, wait + 1)
        return wait

    @property
    def should_stop(self) -> bool:
        return self.patience is not None and self.wait >= max(1, self.patience)

    def state_dict(self) -> dict[str, Any]:
        """Builtins only, so that a checkpoint loads under `weights_only`."""
        return {
            "format_version": FORMAT_VERSION,
            "metric": self.metric,
            "config": self.config and self.config.to_dict(),
            "history": [asdict(entry) for entry in self.history],
            "set_aside": [asdict(entry) for entry in self.set_aside],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Also reads the content of selection.json."""
        if state.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"the selection's state has the format version {state.get('format_version')}, and this release reads "
                f"version {FORMAT_VERSION}. Upgrade aortaseg-metrics."
            )
        self.history, self.set_aside = ([_read(entry) for entry in state[key]] for key in ("history", "set_aside"))
        own, self.config = self.config, state["config"] and load_config(state["config"])
        if state["metric"] != self.metric:
            self._start_again(f"the metric was {state['metric']!r} and is {self.metric!r}")
        if own:
            self._use(own)

    def _use(self, config: EvalConfig) -> None:
        before, self.config = self.config, config
        if before is None or before == config:
            return
        unrelated = {"nsd_tolerance_mm": "nsd", "island_distance_mm": "island", "slice_axis": "slicewise"}
        if metric_named(self.metric).basis != "branches" and not config.score_branch_weight:
            unrelated |= dict.fromkeys(("branches", "trunk", "branch_iou"), "branch")
        changes = [
            f"{key} was {old!r} and is {new!r}"
            for key, (old, new) in before.differences(config).items()
            if unrelated.get(key, "") in self.metric
        ]
        if changes:
            self._start_again("; ".join(changes))

    def _start_again(self, reason: str) -> None:
        if self.history:
            warnings.warn(
                f"aortaseg-metrics: the score's settings have changed ({reason}), so the {len(self.history)} earlier "
                "validations are not compared with new ones. Their checkpoints are left in place.",
                stacklevel=2,
            )
        self.set_aside, self.history = self.set_aside + self.history, []

    def explain(self) -> str:
        """The chosen epoch beside those that Dice alone and HD95 alone would have chosen."""
        return explanation(self.metric, self._choices(), len(self.history), len(self.set_aside))

    def _choices(self) -> dict[str, Epoch]:
        choices = {name: self.best_by(name) for name in (self.metric, "dice", "hd95")} | {self.metric: self.best}
        return {name: entry for name, entry in choices.items() if entry}

    def save(self, folder: str | os.PathLike[str], *, plot: bool = True) -> None:
        """Write selection.json, selection.txt and the curves in selection.png."""
        folder = Path(folder).expanduser()
        write_json(folder / "selection.json", self.state_dict())
        write_whole(folder / "selection.txt", self.explain() + "\n")
        if plot and self.best:
            write_whole(folder / "selection.png", curves_png(self.history, self._choices()))


def _read(entry: Mapping[str, Any]) -> Epoch:
    means = {name: math.nan if value is None else float(value) for name, value in entry["means"].items()}
    return Epoch(**{**entry, "means": means})
