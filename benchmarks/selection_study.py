"""Which epoch should be kept? Each seed trains once, and its validation set is redrawn from a pool many times."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aortaseg_metrics import evaluate_case

from .seeds import JUDGED, paired_difference
from .study_training import TASKS, Task, train
from .timing import heading, row

DRAWS = 2000
# A rule is the weights that it chooses among, and the value that it maximises. None keeps the last epoch.
RULES = {
    "last epoch": ("raw", None),
    "Dice": ("raw", "dice"),
    "score": ("raw", "score"),
    "additive score": ("raw", "additive_score"),
    "averaged, last epoch": ("averaged", None),
    "averaged, Dice": ("averaged", "dice"),
    "averaged, score": ("averaged", "score"),
}
COMPARISONS = [
    ("Dice", "last epoch"),
    ("score", "last epoch"),
    ("score", "Dice"),
    ("additive score", "Dice"),
    ("averaged, last epoch", "last epoch"),
    ("averaged, last epoch", "score"),
    ("averaged, score", "score"),
    ("averaged, score", "averaged, last epoch"),
]


def score_pool(task: Task, predictions: Path) -> pd.DataFrame:
    """One row for each kind of weights, epoch and case."""
    metrics = ["score", *(name for name in JUDGED if task.has_branches or "branch" not in name)]
    branches = "auto" if task.has_branches else "none"
    settings, tables = {"affine": np.diag([*task.spacing, 1.0]), "metrics": metrics, "branches": branches}, []
    with np.load(predictions) as volumes:
        references = list(volumes["reference"])
        for name in sorted(set(volumes) - {"reference"}):
            results = evaluate_case(list(volumes[name][:, None]), references, **settings)
            table = pd.DataFrame({metric: results.case_values(metric) for metric in metrics})
            rows = results.cases
            table["additive_score"] = (0.5 * rows.dice + 0.5 / (1 + rows.hd95 / 100)).groupby(rows.case).mean()
            weights, epoch = name.split("_")
            tables.append(table.reset_index(names="case").assign(weights=weights, epoch=int(epoch)))
    return pd.concat(tables)


def judge_rules(scores: pd.DataFrame, validation_cases: int, seed: int) -> pd.DataFrame:
    """For each rule, what its epoch gives on the cases that did not choose it, as the mean over the draws."""

    def by_epoch_and_case(weights: str, metric: str) -> NDArray[np.float64]:
        return scores[scores.weights == weights].pivot(index="epoch", columns="case", values=metric).to_numpy()

    pool = np.tile(np.arange(scores.case.nunique()), (DRAWS, 1))
    validation, held_out = np.hsplit(np.random.default_rng(seed).permuted(pool, axis=1), [validation_cases])
    judged = {}
    for rule, (weights, criterion) in RULES.items():
        if criterion is None:
            epochs = np.full(DRAWS, scores.epoch.max())
        else:
            epochs = by_epoch_and_case(weights, criterion)[:, validation].mean(axis=2).argmax(axis=0)
        judged[rule] = {
            metric: factor * by_epoch_and_case(weights, metric)[epochs[:, None], held_out].mean()
            for metric, (_, factor) in JUDGED.items()
            if metric in scores
        }
    return pd.DataFrame(judged)


def print_tables(name: str, by_seed: list[pd.DataFrame]) -> None:
    titles = [JUDGED[metric][0] for metric in by_seed[0].index]
    values = {rule: np.array([each[rule] for each in by_seed]) for rule in RULES}
    heading(f"{name}, kept by", *titles)
    for rule in RULES:
        row(rule, *(f"{mean:.2f}" for mean in values[rule].mean(axis=0)))
    heading("difference", *titles)
    for rule, baseline in COMPARISONS:
        columns = zip(values[rule].T, values[baseline].T, strict=True)
        row(f"{rule} − {baseline}", *(paired_difference(*pair, digits=2) for pair in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/study"), help="predictions found here are reused")
    parser.add_argument("--task", choices=TASKS, action="append", help="by default, both")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.task or TASKS:
        task, by_seed = TASKS[name], []
        for seed in range(1, task.seeds + 1):
            predictions = options.out / f"{name}_{seed}.npz"
            if not predictions.exists():
                train(task, seed, predictions)
            scores = score_pool(task, predictions)
            scores.to_csv(predictions.with_suffix(".csv"), index=False)
            by_seed.append(judge_rules(scores, task.validation_cases, seed))
        print_tables(name, by_seed)


if __name__ == "__main__":
    main()
