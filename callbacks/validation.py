"""One pass over one data loader, and the flat values that it logs."""

import math
import re
import warnings
from collections.abc import Callable
from typing import Any

from aortaseg_metrics.config import EvalConfig
from aortaseg_metrics.config.catalogue import metric_named
from aortaseg_metrics.errors import InputError, format_some, naming_case
from aortaseg_metrics.inputs.batches import case_names
from aortaseg_metrics.results import Results
from aortaseg_metrics.training.accumulator import Accumulator, place_in
from aortaseg_metrics.training.padding import padding_in_batch

from .steps import StepReader


class ValidationPass:
    """`no_prediction` words the error for a step that returned none, in the framework's terms."""

    def __init__(
        self, config: EvalConfig, reader: StepReader, no_prediction: Callable[[Any], str], *, pictures: bool
    ) -> None:
        self.accumulator = Accumulator(config, pictures=pictures)
        self._reader, self._no_prediction, self._batches = reader, no_prediction, 0

    def add(self, output: Any, batch: Any, loader: Any) -> None:
        """Under several processes bad input waits for the gather, which raises it on every rank."""
        if self.accumulator.error:
            return
        try:
            self._add(output, batch, loader)
        except InputError as error:
            if place_in()[1] == 1:
                raise
            self.accumulator.error = str(error)

    def _add(self, output: Any, batch: Any, loader: Any) -> None:
        reader, number = self._reader, str(len(self.accumulator.entries))
        with naming_case(number):
            reference = reader.reference(output, batch)
            details = reader.details(reference, batch)
        with naming_case(format_some(case_names(reference, details["case_ids"]), 4) or number):
            prediction = reader.prediction(output, batch)
            if prediction is None:
                raise InputError(self._no_prediction(output))
        entries = self.accumulator.add(prediction, reference, **details)
        padding = padding_in_batch(loader, self._batches, len(entries))
        if padding is not None:
            for index, entry in enumerate(entries):
                entry.padding = index >= len(entries) - padding
        self._batches += 1


class FlatValues:
    """Turns each epoch's results into names and floats, and says once why one is not a number."""

    def __init__(self) -> None:
        self._names: dict[str, float] = {}
        self._said: set[str] = set()

    def of(self, results: Results) -> dict[str, float]:
        values = dict(results.means)
        if math.isnan(values.get("score", 0)):
            # NaN would stop EarlyStopping, and stay the best of MONAI's CheckpointSaver for good.
            values["score"] = 0.0
            self._say("no validation case holds a structure, so the score is logged as 0. Check the references.")
        rates = [name for name in results.config.metrics if metric_named(name).basis == "branches"]
        if rates and results.config.branches != "none" and not any(each.branches for each in results.records):
            self._say("no reference has a branch, so the branch rates are NaN. branches='none' turns them off.")
        values |= {name: float(results.counts[name]) for name in ("cases", "missed", "spurious", "diverged")}
        for structure, means in results.structure_means.items():
            # A slash in a key would make a folder of a checkpoint's name.
            plain = re.sub(r"[^\w.-]", "_", structure)
            values |= {f"{name}_{plain}": mean for name, mean in means.items()}
        # A key that is left out keeps its old value in force.
        self._names |= dict.fromkeys(values, math.nan)
        return self._names | values

    def _say(self, message: str) -> None:
        if message not in self._said and place_in()[0] == 0:
            self._said.add(message)
            warnings.warn(f"aortaseg-metrics: {message}", stacklevel=2)
