import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.loss_study import at_dice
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


@pytest.mark.parametrize(("dice", "expected"), [(85, [85, 80]), (70, [80, 90]), (95, [90, 70])])
def test_equal_dice_takes_the_lowest_threshold_that_reaches_it_or_else_the_best(dice, expected):
    assert at_dice(np.array([[80, 90], [90, 70], [84, 50]]), dice).tolist() == expected
