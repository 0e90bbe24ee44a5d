"""The report's tables, text and page, from any results."""

import html
import re
import shutil
import subprocess
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import stats

import aortaseg_metrics as am
from aortaseg_metrics import phantoms
from aortaseg_metrics.cli import analysis
from aortaseg_metrics.report import page
from aortaseg_metrics.report.formats import latex_text
from aortaseg_metrics.report.methods import methods_text
from aortaseg_metrics.report.tables import main_table, rater_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

AWKWARD = ("a_b&c", "<script>", r"[1]*50% #{x}~^\$|")


def block(length=6, shape=(10, 10, 24)):
    mask = np.zeros(shape, np.uint8)
    mask[..., 2:8, 2 : 2 + length] = 1
    return mask


def cohort(lengths=(6, 7, 9, 12, 5, 15, 8), masks=False, **settings):
    settings = {"spacing": (1, 1, 2), **settings}
    results = am.evaluate_case([block(n) for n in lengths], [block(8)] * len(lengths), **settings)
    for record in results.records if not masks else ():
        record.masks = None
    return results


def awkward_cohort():
    return cohort(structures=dict.fromkeys(AWKWARD, 1), metrics=["dice", "hd95", "assd", "score"])


def written(results, tmp_path):
    return html.unescape(am.write_report(results, tmp_path / "report.html").read_text())


def test_the_main_table_agrees_with_scipy():
    results = cohort(metrics=["dice", "hd95", "precision"])
    table = main_table(results)
    (row,) = (dict(zip(table.header, cells, strict=True)) for cells in table.rows)
    for title, digits in (("Dice", 3), ("HD95 (mm)", 2), ("Precision", 3)):
        values = results.cases[title.split()[0].lower()].to_numpy()
        draws = {"n_resamples": 2000, "method": "percentile", "random_state": np.random.default_rng(0)}
        interval = stats.bootstrap((values,), np.mean, **draws).confidence_interval
        figures = (f"{each:.{digits}f}" for each in (values.mean(), stats.tstd(values), *interval, np.median(values)))
        assert row[title] == "{} ± {}\n[{}, {}]\nmedian {}".format(*figures)
    assert row["n"] == "7"
    assert "1 × 1 × 2 mm" in table.caption


def test_precision_and_recall_follow_from_the_counts():
    lengths = (6, 0, 12)
    assert main_table(cohort(lengths)) == main_table(cohort(lengths, metrics="all"))


def test_empty_masks_are_counted_and_the_scored_mean_stands_beside_the_penalty():
    predictions, references = [block(7), block(0), block(3), block(0)], [block(8), block(8), block(0), block(0)]
    results = am.evaluate_case(predictions, references, spacing=[(1, 1, 2)] * 3 + [(0.5, 1, 3)])
    table = main_table(results)
    assert [table.rows[0][1], *table.rows[0][-3:]] == ["3", "1", "1", "1"]
    assert table.rows[0][3].endswith("scored 2.00")
    assert "0.5–1 × 1 × 2–3 mm" in table.caption


def test_a_structure_may_be_called_overall():
    table = main_table(cohort(structures={"a": 1, "overall": 1}))
    assert [row[0] for row in table.rows] == ["a", "overall", "Macro mean"]


def test_the_rater_stands_beside_the_model_on_shared_cases(tmp_path):
    results = cohort((4, 4, 16))
    results.raters = cohort((7, 7))
    assert [cell.split(" ")[0] for cell in rater_table(results).rows[0]] == ["1", "0.667", "0.933", "8.00", "2.00"]
    assert "second rater 0.933" in written(results, tmp_path)


def test_names_stay_text_in_markdown_and_latex():
    table = main_table(awkward_cohort())
    assert r"a\_b\&c & 7" in table.latex()
    assert r"\textless{}script\textgreater{} & 7" in table.latex()
    rows = [line for line in table.markdown().splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {len(table.header) + 1}
    assert rows[3].startswith(r"| \<script\> |")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_and_fits_a_page(tmp_path):
    results = awkward_cohort()
    preamble = r"\documentclass{article}\usepackage{booktabs}\setlength{\textwidth}{17cm}\begin{document}"
    body = main_table(results).latex() + latex_text(methods_text(results))
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n")
    run = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


@pytest.mark.parametrize(
    ("settings", "said", "unsaid"),
    [
        (
            {},
            "larger of the two directed 95th percentiles of these distances, with linear interpolation, as in MONAI",
            "",
        ),
        ({}, "in 3D, over the whole image, with aortaseg-metrics " + am.__version__, "Branches"),
        ({}, "1 × 1 × 2 mm (source: given by the caller). Predictions were not cleaned up", ""),
        ({"convention": "medpy"}, "both directions pooled, with linear interpolation, as in MedPy", "MONAI"),
        ({"convention": "deepmind"}, "weighted by its area", "surface voxels"),
        ({"percentile_method": "higher"}, "taking the higher value", "MONAI"),
        ({"neighbourhood": 26}, "26-neighbourhood", "MONAI"),
        ({"empty_distance": 50}, "50 mm for its distances", "diagonal"),
        ({"empty_distance": "skip"}, "left out of the mean distances", "diagonal"),
        ({"count_absent": True}, "counted as perfect", "left out"),
        ({"min_component_ml": 0.1}, "components under 0.1 mL were removed", "not cleaned"),
        ({"averages": "slicewise"}, "Slice-wise means", ""),
        ({"score_tau_mm": 20}, "τ = 20 mm", ""),
        ({"metrics": "nsd", "nsd_tolerance_mm": 1.5}, "(1.5 mm)", "score is"),
        ({"metrics": "dice", "spacing": None}, "No voxel spacing was known", "HD95"),
        ({"branches": ["1"], "branch_iou": 0.4}, "same label in the prediction was at least 0.4", "automatically"),
    ],
)
def test_the_methods_follow_the_settings(settings, said, unsaid):
    text = methods_text(cohort((6,), **settings))
    assert said in text
    assert not unsaid or unsaid not in text


FLAT = block(6, (10, 24)), block(8, (10, 24))
UNUSUAL = {
    "2D": (lambda: am.evaluate_case(*FLAT, spacing=(1, 2)), "in 2D", 3),
    "2D with an affine": (lambda: am.evaluate_case(*FLAT, affine=np.diag([-1, 2, 1, 1])), "in 2D", 3),
    "no spacing": (lambda: cohort((6,), True, metrics="dice", spacing=None), "spacing unknown", 1),
    "one odd metric": (lambda: cohort(metrics="hd90", averages=["pooled", "slicewise"]), "HD90 (mm), pooled", 0),
    "infinite penalty": (lambda: cohort((0, 6), empty_distance=np.inf), "∞", 0),
    "skipped distances": (lambda: cohort((0,), True, empty_distance="skip"), "Missed altogether", 1),
    "perfect": (lambda: cohort((8,), True), "scored against itself", 1),
    "nothing in either": (lambda: am.evaluate_case(block(0), block(0), spacing=1), "No case shows any", 1),
    "diverged": (lambda: am.evaluate_case(block() * np.nan, block(), spacing=1), "The model diverged", 1),
    "no cases": (lambda: am.Results([], am.EvalConfig(), failures={"a": "cut short"}), "case a: cut short", 0),
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_any_results_make_a_page(tmp_path, kind):
    make, said, figures = UNUSUAL[kind]
    text = written(make(), tmp_path)
    assert said in text
    assert text.count("<figure>") == figures
    assert not re.search(r"\b(nan|None|inf)\b(?!\")", re.sub(r'src="data:[^"]*"', "", text))


def test_failures_mark_the_page_the_table_and_the_methods(tmp_path):
    results = cohort()
    results.failures["lost"] = "case lost: it is truncated"
    assert "case lost: it is truncated" in written(results, tmp_path)
    assert main_table(results).caption.startswith("Incomplete: 1 case")
    assert "incomplete" in methods_text(results)


def test_the_page_goes_into_a_folder_and_never_over_another_kind_of_file(tmp_path):
    assert am.write_report(cohort(), tmp_path / "new") == tmp_path / "new/report.html"
    with pytest.raises(am.InputError, match=r"End the name in \.html"):
        am.write_report(cohort(), tmp_path / "summary.json")


def test_groups_get_their_own_table(tmp_path):
    results = cohort((4, 8, 8))
    for record, centre in zip(results.records, "ABB", strict=True):
        record.groups["centre"] = centre
    assert "| A | 1 | 0.667 |" in written(results, tmp_path)


def test_saved_results_give_the_same_page_and_outlive_their_images(tmp_path):
    for name, array in {"pred": block(6), "ref": block(8), "ct": 100 * block(8)}.items():
        nib.Nifti1Image(array, np.eye(4)).to_filename(tmp_path / f"{name}.nii")
    out = tmp_path / "out"
    results = am.evaluate_folders(tmp_path / "pred.nii", tmp_path / "ref.nii", images=tmp_path / "ct.nii", out=out)
    analysis.report(out, table=tmp_path / "table.tex")
    assert html.unescape((out / "report.html").read_text()) == written(results, tmp_path)
    assert "Slices through" in (out / "report.html").read_text()
    assert (tmp_path / "table.tex").read_text() == main_table(results).latex()

    (tmp_path / "ct.nii").unlink()
    analysis.report(out, limit=["high_ravd=0.4"])
    assert "No slices: " in (out / "report.html").read_text()
    assert "<code>high_ravd</code><td>0.4<" in (out / "report.html").read_text()


def test_500_cases_stay_small_and_only_a_few_are_drawn(tmp_path, monkeypatch):
    phantom = phantoms.make_phantom(0, spacing=(2.5, 2.5, 2.5))
    prediction = phantoms.add_islands(
        phantoms.drop_slices(phantoms.roughen_wall(phantom.labels, 2, spacing=phantom.spacing)), spacing=phantom.spacing
    )
    one = am.evaluate_case(prediction, phantom.labels, affine=phantom.affine, config="aortaseg24", metrics="all")
    records = [replace(one.records[0], name=f"subject{number:03d}") for number in range(500)]
    drawn, panels_of = [], page.panels_of
    monkeypatch.setattr(page, "panels_of", lambda exhibit: drawn.append(exhibit) or panels_of(exhibit))
    path = am.write_report(am.Results(records, one.config), tmp_path)
    assert len(drawn) == 6
    assert path.stat().st_size < 10e6
    assert "subject499" in path.read_text()
