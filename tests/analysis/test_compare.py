"""Paired comparisons, against SciPy and against values worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aortaseg_metrics as am
from aortaseg_metrics.analysis.comparison import holm
from aortaseg_metrics.cli import analysis

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def bar(length):
    return np.pad(np.ones((3, 3, length), np.uint8), ((1, 1), (1, 1), (0, 80 - length)))


def run(lengths, reference=40, **settings):
    settings = {"spacing": (1, 1, 1), "branches": "none", **settings}
    return am.evaluate_case([bar(n) for n in lengths], [bar(reference)] * len(lengths), **settings)


@pytest.fixture(scope="module")
def runs():
    rng = np.random.default_rng(1)
    return {name: run(40 + rng.integers(-spread, spread, 18)) for name, spread in {"a": 25, "b": 8, "c": 15}.items()}


def test_differences_intervals_and_tests_agree_with_scipy(runs):
    rows = am.compare(runs).differences.to_dict("records")
    assert len(rows) == 4 * 3
    for row in rows:
        a, b = (runs[row[side]].cases[row["metric"]].to_numpy() for side in "ab")
        draws = {"n_resamples": 2000, "method": "percentile", "random_state": np.random.default_rng(0)}
        interval = stats.bootstrap((b - a,), np.mean, **draws).confidence_interval
        assert row["difference"] == pytest.approx((b - a).mean())
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(interval))
        assert row["p"] == pytest.approx(stats.wilcoxon(b, a).pvalue)
    smallest = min(rows, key=lambda row: row["p"])
    assert smallest["p_holm"] == pytest.approx(12 * smallest["p"])


def test_holm():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9])) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm(np.array([0.6, 0.7])).tolist() == [1, 1]


def test_ranks_follow_each_metrics_direction_and_share_ties():
    comparison = am.compare(run([40, 30]), run([45, 30]), run([20, 39]), metrics="dice,hd95,rvd")
    assert comparison.ranks.to_dict("list") == {name: [1.75, 2.25, 2] for name in ("dice", "hd95", "rvd")}


@pytest.mark.parametrize("lengths", [[30], [30, 35, 0]])
def test_identical_results_are_a_valid_comparison(lengths):
    comparison = am.compare(run(lengths), run(lengths))
    assert (comparison.differences["difference"] == 0).all()
    assert (comparison.differences[["p", "p_holm"]] == 1).all(axis=None)
    assert (comparison.ranks == 1.5).all(axis=None)
    assert "nan" not in str(comparison)


def test_means_are_those_that_each_run_reports():
    def labelled(first, second):
        return np.concatenate([bar(first), 2 * bar(second)])

    references = [labelled(40, 40), labelled(40, 0), labelled(40, 0)]
    a, b = (
        am.evaluate_case([labelled(n, m), labelled(n, 0), labelled(38, 0)], references, spacing=(1, 1, 1))
        for n, m in ((30, 0), (35, 20))
    )
    row = am.compare(a, b, metrics="dice").differences.iloc[0]
    assert (row["mean_a"], row["mean_b"]) == pytest.approx((a.means["dice"], b.means["dice"]))
    alone = am.compare(a, b, metrics="dice", structure=2).differences.iloc[0]
    assert (alone["n"], alone["difference"]) == (1, pytest.approx(2 / 3))


def test_infinite_and_skipped_distances():
    infinite = am.compare(*(run(x, empty_distance=np.inf) for x in ([0, 30, 0], [0, 35, 40])), metrics="hd95")
    assert infinite.differences.loc[0, "mean_a"] == np.inf
    assert infinite.differences.loc[0, "p"] == 0.5
    skipped = am.compare(*(run(x, empty_distance="skip") for x in ([0, 30, 31], [40, 35, 36])), metrics="dice,hd95")
    assert skipped.differences["n"].tolist() == [3, 2]


def test_cases_are_paired_by_name_and_the_others_are_named():
    a, b = run([10, 20, 30]), run([10, 20])
    b = am.Results(b.records[::-1], b.config, failures={"x": "truncated"})
    comparison = am.compare({"a": a, "b": b})
    assert comparison.left_out == {"2": ["b"], "x": ["a", "b"]}
    assert comparison.differences["p"].tolist() == [1] * 4
    assert "Left out: 2 (not in b), x (not in a, b)." in str(comparison)


def test_refusals():
    a = run([30, 35])
    for other, options, message in [
        (run([30, 35], convention="medpy"), {}, "convention is 'monai' against 'medpy'"),
        (run([30, 35], reference=41), {}, "case 0: .* different references"),
        (am.Results([], a.config), {}, "no case is in all the runs"),
        (am.Results(a.records * 2, a.config), {}, "holds case 0 more than once"),
        (run([30, 35], metrics="dice"), {"metrics": "hd95"}, "run 2 did not measure it"),
        (a, {"metrics": "dise"}, "Did you mean 'dice'"),
        (a, {"structure": "arch"}, "no structure 'arch'"),
        (3, {}, "two or more"),
    ]:
        with pytest.raises(am.InputError, match=message):
            am.compare(a, other, **options)
    with pytest.raises(am.InputError, match="two or more"):
        am.compare(a)


def test_the_command_prints_and_saves(runs, tmp_path, capsys):
    folders = [tmp_path / "u_net", tmp_path / "swin"]
    for folder, results in zip(folders, runs.values(), strict=False):
        am.save_results(results, folder)
    analysis.compare(folders, out=tmp_path / "table.csv")
    assert "Dice       u_net  swin  18" in capsys.readouterr().out
    saved, expected = pd.read_csv(tmp_path / "table.csv"), am.compare(runs["a"], runs["b"])
    assert saved["p_holm"].tolist() == pytest.approx(expected.differences["p_holm"].tolist())
    assert saved["rank_b"].tolist() == pytest.approx(expected.ranks.loc["run 2"].tolist())
    analysis.compare(folders, out=tmp_path / "table.tex")
    assert r"u\_net & swin" in (tmp_path / "table.tex").read_text()
    with pytest.raises(am.InputError, match=r"\.csv, \.md, \.tex"):
        analysis.compare(folders, out=tmp_path / "table.xlsx")
    assert am.compare(folders[0], folders[0]).ranks.shape == (2, 4)
