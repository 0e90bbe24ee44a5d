"""The one place that decides which epoch is best. It knows no framework."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, SupportsFloat

from aortaseg_metrics.config import ConfigLike, EvalConfig, load_config
from aortaseg_metrics.errors import InputError
from aortaseg_metrics.paths import user_path
from aortaseg_metrics.results import Results
from aortaseg_metrics.results.archive import upgraded_settings
from aortaseg_metrics.results.writing import json_text, write_files
from aortaseg_metrics.scoring.recording import METHODS

from .comparability import CaseSet, CaseSets, changed_methods, changed_settings
from .epoch import Epoch
from .monitored import mean_and_cases, merit, metric_of
from .selection_summary import curves_png, explanation

FORMAT_VERSION = 2
# Per-case values are only kept for the epochs that `explain` may name, so that a long run's state stays small.
_RUNNERS_UP = 5


class SelectionMonitor:
    """Keeps the history of validations, the best ones, and how long ago the last improvement was.

    Scores are only compared under the same settings, on the same cases at the same spacing.

    Args:
        metric: what to select on, such as `score`, `hd95`, `dice_left_renal` or `branch_detection_rate_sma`. Its
            direction comes from the catalogue. Of equal epochs the first wins.
        top_k: how many epochs `top` holds; -1 for all.
        patience: `should_stop` turns true after this many validations without improvement.
        min_delta: a gain of this much or less does not reset the patience.
        config: the settings behind the numbers. `update` learns them from a `Results`.

    Attributes:
        history: the validations that compete for the choice, in order.
        set_aside: validations under other settings or on other cases.

    Examples:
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
        if metric_of(metric).better is None:
            raise InputError(f"{metric!r} is a plain measurement, with no better or worse. Select on another metric.")
        self.metric, self.top_k, self.patience, self.min_delta = metric, top_k, patience, min_delta
        self._declared = None if config is None else load_config(config)
        self.reset()

    def reset(self) -> None:
        """Forget every validation, to begin another run."""
        self.config, self._methods = self._declared, dict(METHODS)
        self.history: list[Epoch] = []
        self.set_aside: list[Epoch] = []
        self._case_sets = CaseSets()

    def update(
        self,
        values: Results | Mapping[str, SupportsFloat] | SupportsFloat,
        epoch: int | None = None,
        step: int | None = None,
    ) -> bool:
        """Add a validation.

        Args:
            values: a `Results`, a dict of means or the one number. NaN ranks last.
            epoch: by default the one after the latest.
            step: tells apart the validations of one epoch. Where an epoch and step come again, as after a resume, the
                better of the two stays.

        Returns:
            Whether it is the best so far.
        """
        if epoch is None:
            epoch = max((entry.epoch for entry in self.validations), default=-1) + 1
        entry = Epoch(int(epoch), None if step is None else int(step), {})
        if isinstance(values, Results):
            mean, by_case = mean_and_cases(self.metric, values)
            cases, order = CaseSet.of(values.records)
            entry.means, entry.vessels = self._floats(values.means | {self.metric: mean}), dict(values.vessel_rates)
            entry.by_case = [float(by_case[index]) for index in order]
            self._use(values.config, values.methods or METHODS)
            entry.case_set = self._number_of(cases)
        else:
            entry.means = self._floats(values)
            self._use(self._declared or self.config, METHODS)
            entry.case_set = self.history[-1].case_set if self.history else self._number_of(CaseSet([], ""))
        if not self._insert(entry):
            return False
        self._choose_history(entry)
        return self.best is entry

    def _floats(self, values: Any) -> dict[str, float]:
        means = values if isinstance(values, Mapping) else {self.metric: values}
        if self.metric not in means:
            raise InputError(f"the values hold {', '.join(means)}, but not {self.metric!r}. Add it to the metrics.")
        try:
            return {name: float(value) for name, value in means.items()}
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"the values are {values!r}. Pass a Results, a dict of numbers, or one number.") from None

    def _use(self, config: EvalConfig | None, methods: Mapping[str, int]) -> None:
        changes = changed_methods(self.metric, self._methods, methods)
        if self.config and config and self._methods:
            changes += changed_settings(self.metric, self.config, config)
        self.config, self._methods = config, dict(methods)
        if changes:
            self._start_again("; ".join(changes))

    def _start_again(self, reason: str) -> None:
        if self.history:
            _warn(
                f"the score's settings have changed ({reason}), so the {len(self.history)} earlier validations are not "
                "compared with new ones. Their checkpoints are left in place."
            )
        self.set_aside, self.history, self._case_sets = self.validations, [], CaseSets()
        for entry in self.set_aside:
            entry.case_set, entry.by_case = None, []

    def _number_of(self, cases: CaseSet) -> int:
        """The number of the known set that these cases are, or else of a new one."""
        sets, best = self._case_sets, self.best
        if (number := sets.find(cases)) is not None:
            return number
        if (transient := sets.drop_transient(cases)) is not None:
            # Otherwise every epoch would be the best of its own cases, and their files would fill the disk.
            for entry in self._of_set(transient):
                entry.case_set, entry.by_case, entry.lost = None, [], True
            _warn(
                "each validation has other cases or another spacing, so none can be compared, and the latest counts "
                "as the best. Validate on fixed cases: turn off shuffling and random resampling."
            )
        elif best and best.case_set is not None:
            earlier = sets.known[best.case_set]
            stays = "stays the best" if cases.is_part_of(earlier) else "keeps its checkpoint"
            _warn(
                f"this validation has {cases.difference_from(earlier)}, so its score is not compared with the earlier "
                f"ones. Epoch {best.epoch} {stays}, and the best on these cases is kept beside it."
            )
        return sets.add(cases)

    def _insert(self, entry: Epoch) -> bool:
        """False where the same validation already stands with a score that is no worse."""
        for entries in (self.history, self.set_aside):
            for index, earlier in enumerate(entries):
                if (earlier.epoch, earlier.step, earlier.case_set) == (entry.epoch, entry.step, entry.case_set):
                    if better := earlier.lost or self._merit(entry) > self._merit(earlier):
                        entries[index] = entry
                    return better
        competes = self.history and self.history[-1].case_set == entry.case_set
        (self.history if competes else self.set_aside).append(entry)
        return True

    def _choose_history(self, entry: Epoch) -> None:
        """The latest cases decide, unless they are only some of those that chose the best."""
        peers, best = self._of_set(entry.case_set), self.best
        if best is None or (best.case_set != entry.case_set and self._case_sets.may_displace(self.metric, entry, best)):
            self.set_aside = [each for each in self.validations if each.case_set != entry.case_set]
            self.history = peers
        named = [*self._ranked(peers)[:_RUNNERS_UP], peers[-1], _best_by("dice", peers)]
        for each in peers:
            if each not in named:
                each.by_case = []

    @property
    def mode(self) -> Literal["min", "max"]:
        """Which way the metric is better, in Lightning's words."""
        return "max" if metric_of(self.metric).better == "higher" else "min"

    @property
    def validations(self) -> list[Epoch]:
        """`set_aside` and `history` together."""
        return self.set_aside + self.history

    def _of_set(self, number: int | None) -> list[Epoch]:
        return [entry for entry in self.validations if entry.case_set == number]

    def _merit(self, entry: Epoch) -> float:
        return merit(self.metric, entry.means.get(self.metric, math.nan))

    def _ranked(self, entries: list[Epoch]) -> list[Epoch]:
        return sorted((entry for entry in entries if not entry.lost), key=self._merit, reverse=True)

    def _top_of(self, entries: list[Epoch]) -> list[Epoch]:
        return self._ranked(entries)[: None if self.top_k < 0 else self.top_k]

    def best_by(self, metric: str) -> Epoch | None:
        """The epoch that another metric alone would have chosen."""
        return _best_by(metric, self.history)

    @property
    def top(self) -> list[Epoch]:
        """The `top_k` best epochs, best first."""
        return self._top_of(self.history)

    @property
    def kept(self) -> list[Epoch]:
        """The epochs whose checkpoints stay: the top of each set of cases, and those from under other settings."""
        tops = [entry for number in range(len(self._case_sets.known)) for entry in self._top_of(self._of_set(number))]
        return tops + [entry for entry in self._of_set(None) if entry.path and not entry.lost]

    @property
    def best(self) -> Epoch | None:
        """The chosen validation, with its `epoch`, `step`, `means` and `path`."""
        return next(iter(self._ranked(self.history)), None)

    @property
    def best_epoch(self) -> int | None:
        """The chosen epoch's number."""
        return self.best.epoch if self.best else None

    @property
    def best_score(self) -> float | None:
        """Its value of the metric."""
        return self.best.means[self.metric] if self.best else None

    @property
    def wait(self) -> int:
        """The number of validations since the last gain of more than `min_delta`."""
        record, wait = -math.inf, 0
        for value in map(self._merit, self.history):
            record, wait = (value, 0) if value > record + self.min_delta else (record, wait + 1)
        return wait

    @property
    def should_stop(self) -> bool:
        """Whether the patience has run out."""
        return self.patience is not None and self.wait >= max(1, self.patience)

    def state_dict(self) -> dict[str, Any]:
        """Builtins only, so that a checkpoint loads under `weights_only`."""
        return {
            "format_version": FORMAT_VERSION,
            "metric": self.metric,
            "config": self.config and self.config.to_dict(),
            "methods": dict(self._methods),
            "case_sets": [asdict(each) for each in self._case_sets.known],
            "history": [entry.to_dict() for entry in self.history],
            "set_aside": [entry.to_dict() for entry in self.set_aside],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore `state_dict()` or the content of selection.json, from this release or an earlier one.

        The next `update` sets the restored epochs aside if their scores were made in another way.
        """
        if state.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"the selection's state has the format version {state.get('format_version')}, and this release reads "
                f"up to version {FORMAT_VERSION}. Upgrade aortaseg-metrics."
            )
        self.history, self.set_aside = (list(map(Epoch.from_dict, state[key])) for key in ("history", "set_aside"))
        self.config, self._methods = state["config"] and upgraded_settings(state["config"]), state.get("methods", {})
        self._case_sets = CaseSets(CaseSet(**each) for each in state.get("case_sets", ()))
        if state["metric"] != self.metric:
            self._start_again(f"the metric was {state['metric']!r} and is {self.metric!r}")

    def explain(self) -> str:
        """The chosen epoch beside the last, and beside those that Dice alone and HD95 alone would have chosen.

        From `Results` it also says whether its lead exceeds the noise between cases, and which vessels each finds.
        """
        return explanation(self.metric, self._choices(), self.history, self.set_aside)

    def _choices(self) -> dict[str, Epoch]:
        choices = {name: self.best_by(name) for name in (self.metric, "dice", "hd95")} | {self.metric: self.best}
        return {name: entry for name, entry in choices.items() if entry}

    def save(self, folder: str | os.PathLike[str], *, plot: bool = True) -> None:
        """Write the state to selection.json, `explain()` to selection.txt and, with `plot`, curves to selection.png."""
        files: dict[str, str | bytes] = {"json": json_text(self.state_dict()), "txt": self.explain() + "\n"}
        if plot and self.best:
            files["png"] = curves_png(self.metric, self._choices(), self.history)
        write_files({user_path(folder) / f"selection.{kind}": content for kind, content in files.items()})


def _best_by(metric: str, entries: list[Epoch]) -> Epoch | None:
    known = [entry for entry in entries if metric in entry.means]
    return max(known, key=lambda entry: merit(metric, entry.means[metric]), default=None)


def _warn(message: str) -> None:
    warnings.warn(f"aortaseg-metrics: {message}", stacklevel=2)
