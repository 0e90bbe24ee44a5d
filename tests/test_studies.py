import numpy as np
import pandas as pd
import pytest
from aortaseg_callbacks.demo.data import patch_loader, phantom_cases, with_vessel_weights
from scipy import stats

from aortaseg_metrics.transforms import LabelVessels
from benchmarks.seeds import paired_difference
from benchmarks.selection_study import judge_rules


def test_an_epoch_is_judged_only_on_the_cases_that_did_not_choose_it():
    # Epoch 0 is perfect on one case, epoch 1 on the other, and the last is middling on both.
    dice = {(0, "a"): 1, (0, "b"): 0, (1, "a"): 0, (1, "b"): 1, (2, "a"): 0.5, (2, "b"): 0.5}
    rows = [(weights, *key, value) for weights in ("raw", "averaged") for key, value in dice.items()]
    scores = pd.DataFrame(rows, columns=["weights", "epoch", "case", "dice"]).assign(additive_score=0)
    judged = judge_rules(scores.assign(score=1 - scores.dice), validation_cases=1, seed=0).loc["dice"]
    assert judged[["Dice", "last epoch", "score"]].tolist() == [0, 50, 100]


def test_a_difference_has_the_paired_t_interval():
    values, baseline = [3, 5, 4, 9], [1, 4, 5, 2]
    low, high = stats.ttest_rel(values, baseline).confidence_interval()
    assert paired_difference(values, baseline, 2) == f"+2.25 ± {(high - low) / 2:.2f} (3/4)"


def test_the_demo_weighs_each_vessel_as_the_trunk_and_crops_the_weights_with_the_label():
    case = with_vessel_weights(phantom_cases([1])[0])
    totals = np.bincount(LabelVessels()(case["label"]).long().flatten(), case["weight"].flatten())
    vessels = totals[3:][totals[3:] > 0]
    assert vessels == pytest.approx([totals[1]] * 9, rel=1e-4)
    batch = next(iter(patch_loader([case])))
    assert (batch["weight"][batch["label"] == 0] == 1).all()
