"""One pass over one data loader."""

from collections.abc import Callable
from typing import Any

from aortaseg_metrics.config import EvalConfig
from aortaseg_metrics.errors import InputError, format_some, naming_case
from aortaseg_metrics.inputs.batches import case_names
from aortaseg_metrics.training.accumulator import Accumulator
from aortaseg_metrics.training.padding import padding_in_batch
from aortaseg_metrics.training.processes import place_in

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
