"""The flat names and floats that each validation logs."""

import math
import re
import warnings

from aortaseg_metrics.config.catalogue import metric_named
from aortaseg_metrics.results import Results
from aortaseg_metrics.training.accumulator import place_in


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
