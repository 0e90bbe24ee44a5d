"""A user's script, for mypy alone. Under --strict, an ignore comment fails unless its mistake is caught."""

from typing import assert_type

import numpy as np
from aortaseg_callbacks import AortaCheckpoint, SelectionMonitor
from pandas import DataFrame

import aortaseg_metrics as am
from aortaseg_metrics.metrics import HD95Metric

mask = np.ones((4, 4, 4))
assert_type(am.dice(mask, mask), float)
assert_type(am.hd95(mask, mask, spacing=(1, 1, 1), label=1, convention="medpy"), float)
results = am.evaluate_case(mask, mask, config=am.load_config("sega"))
assert_type(results.means, dict[str, float])
assert_type(results.cases, DataFrame)
assert_type(am.evaluate_folders("pred", "ref"), am.Results)
assert_type(am.load_results("results").config.threshold, float)
assert_type(am.compare(results, results).differences, DataFrame)
assert_type(HD95Metric(spacing=(1, 1, 1)).results(), am.Results)
assert_type(AortaCheckpoint().selection, SelectionMonitor)
assert_type(SelectionMonitor().best_epoch, int | None)

am.dcie(1, 2)  # type: ignore[attr-defined]
am.dice(mask)  # type: ignore[call-arg]
am.dice(mask, mask, label=1.5)  # type: ignore[arg-type]
print(results.maens)  # type: ignore[attr-defined]
from aortaseg_callbacks import AortaCheckpiont  # type: ignore[attr-defined]  # noqa: E402, F401
