"""What the user chose, from the environment or the trainer's attributes, and the default interval."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aortaseg_metrics.config import EvalConfig, load_config
from aortaseg_metrics.errors import InputError
from aortaseg_metrics.io.nnunet import with_dataset

from ..selection.monitored import can_be_monitored

# The patches of whole volumes, as a share of those that nnU-Net itself passes through the network.
ADDED_SHARE = 0.05


@dataclass(frozen=True)
class TrainerOptions:
    """`every` and `cases` are None where the default applies."""

    config: EvalConfig
    monitor: str
    every: int | None
    cases: int | None

    @classmethod
    def of(cls, trainer: Any) -> "TrainerOptions":
        """`nnUNetv2_train` takes no further flags, so `AORTASEG_EVERY` overrides `aorta_every`, and so on."""

        def given(name: str) -> tuple[str, Any]:
            variable, attribute = f"AORTASEG_{name.upper()}", f"aorta_{name}"
            value = os.environ.get(variable, "").strip()
            return (variable, value) if value else (attribute, getattr(trainer, attribute))

        dataset = Path(trainer.preprocessed_dataset_folder_base) / "dataset.json"
        config = with_dataset(load_config(given("config")[1]), dataset)
        source, monitor = given("monitor")
        if not can_be_monitored(monitor, config):
            raise InputError(
                f"{source} is {monitor!r}. Choose from {', '.join(config.columns)}, or one of them for a structure or "
                "vessel, or add the metric to the config."
            )
        return cls(config, monitor, _count(*given("every")), _count(*given("cases")))

    def chosen_cases(self, cases: list[str]) -> list[str]:
        """Spread evenly over the sorted names, which often begin with the centre."""
        count = min(self.cases or len(cases), len(cases))
        ordered = sorted(cases)
        return [ordered[index * len(cases) // count] for index in range(count)]

    def interval(self, validation_patches: int, epoch_patches: int) -> int:
        """The epochs from one validation to the next."""
        return self.every or math.ceil(validation_patches / (ADDED_SHARE * epoch_patches))


def _count(source: str, value: object) -> int | None:
    if value is None:
        return None
    if not str(value).isdecimal() or int(str(value)) < 1:
        raise InputError(f"{source} is {value!r}. Give a whole number from 1 up, or leave it unset for the default.")
    return int(str(value))
