"""Which files make a case: by name, by folder, and from a manifest."""

import numpy as np
import pytest

from aortaseg_metrics import EvalConfig, InputError
from aortaseg_metrics.io import manifest as manifests
from aortaseg_metrics.io.case_list import find_case_list

from ..support.files import blocks, cohort, dice_of, failure_of, save, score, segments


def paired(folder, predictions, references, missing=None, **others):
    for side, names in (("pred", predictions), ("ref", references)):
        for name in names.split():
            (path := folder / side / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return find_case_list({"prediction": folder / "pred", "reference": folder / "ref", **others}, missing, EvalConfig())


@pytest.mark.parametrize(
    ("prediction", "reference", "name"),
    [
        ("001.nii.gz", "001.mha", "001"),
        ("subject001_pred.nii.gz", "subject001_label.mha", "subject001"),
        ("D1-Seg.NII", "D1.seg.nrrd", "D1"),
        ("aorta_7_0000_seg.nii.gz", "aorta_7.nii.gz", "aorta_7"),
        ("case_0000.nii.gz", "case_0000_gt.nii.gz", "case_0000"),
        ("img0003_seg.nii.gz", "label0003.nii.gz", "label0003"),
        ("1.2.840.5.nii.gz", "1.2.840.5_mask.nrrd", "1.2.840.5"),
        ("e\u0301.nii", "\u00e9.nii", "\u00e9"),
        ("k1/k1_seg.nii.gz", "k1/segmentation.nii.gz", "k1"),
    ],
)
def test_names_match_across_suffixes(tmp_path, prediction, reference, name):
    case, other = paired(tmp_path, f"{prediction} 龘.nii", f"{reference} 龘.nii").cases
    assert (case.name, other.name) == (name, "龘")
    assert (case.prediction, case.reference) == (tmp_path / "pred" / prediction, tmp_path / "ref" / reference)


@pytest.mark.parametrize(
    ("mask", "image"),
    [
        ("s1_label.mha", "s1_CTA.mha"),
        ("s1/s1_label.mha", "s1/s1_CTA.mha"),
        ("s1.seg.nrrd", "s1.nrrd"),
        ("s1/s1.seg.nrrd", "s1/s1.nrrd"),
        ("s1/segmentation.nii.gz", "s1/imaging.nii.gz"),
        ("s1/segmentations/aorta.nii.gz", "s1/ct.nii.gz"),
    ],
)
def test_data_sets_keep_the_ct_beside_the_mask(tmp_path, mask, image):
    (case,) = paired(tmp_path, "s1.nii.gz", f"{mask} {image}", image=tmp_path / "ref").cases
    assert case.reference == tmp_path / "ref" / mask.removesuffix("/aorta.nii.gz")
    assert case.image == tmp_path / "ref" / image


def test_other_files_are_passed_over_and_home_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    clutter = "dataset.json .DS_Store ._a.nii.gz a.npz a.pkl results/cases.csv __MACOSX/b.nii"
    found = paired(tmp_path, f"a.nii.gz {clutter}", f"a.nii.gz {clutter}", prediction="~/pred")
    assert [case.name for case in found.cases] == ["a"]
    assert found.record["unmatched_predictions"] == []


@pytest.mark.parametrize("candidates", ["a.nii.gz a_pred.nii.gz", "a.mha a.nii", "pred_a.nii seg_a.nii"])
def test_an_ambiguous_pairing_shows_the_candidates(tmp_path, candidates):
    with pytest.raises(InputError, match="ambiguous.*case a.*" + ".*".join(candidates.split())):
        paired(tmp_path, candidates, "a.nii.gz")


def test_a_manifest_settles_an_ambiguous_pairing_and_a_map_in_a_cases_folder(tmp_path):
    pred, ref = cohort(tmp_path, "a")
    save(pred / "a_pred.mha", blocks())
    save(pred / "s1" / "output.nii", blocks(2))
    assert "list it in a manifest" in failure_of(score(pred / "s1", ref / "a.nii.gz", structures={"output": 1}))
    (tmp_path / "list.csv").write_text("case,prediction,reference\na,a.nii.gz,a.nii.gz\nb,s1/output.nii,a.nii.gz\n")
    assert list(score(pred, ref, manifest=tmp_path / "list.csv").cases.dice) == [0.75, 1, 0.5, 1]


def test_missing_predictions_need_a_choice(tmp_path, caplog):
    pred, ref = cohort(tmp_path)
    (pred / "b.nii.gz").rename(pred / "z.nii.gz")
    with pytest.raises(InputError, match=r"reference b, .* prediction z\. .*--missing miss.*--missing skip"):
        score(pred, ref)
    skipped, missed = score(pred, ref, missing="skip"), score(pred, ref, missing="miss")
    assert (skipped.counts["cases"], skipped.means["dice"]) == (2, 0.875)
    assert (missed.counts["missed"], missed.means["dice"]) == (2, pytest.approx(0.875 * 2 / 3))
    assert [skipped.run[key] for key in ("missing", "missing_predictions", "unmatched_predictions")] == [
        "skip",
        ["b"],
        ["z"],
    ]
    assert "predictions z" in caplog.text


def test_folders_with_nothing_in_common_are_refused_whatever_the_choice(tmp_path):
    with pytest.raises(InputError, match=r"reference b, .* prediction a\. Check the paths"):
        paired(tmp_path, "a.nii", "b.nii", "miss")
    with pytest.raises(InputError, match=r"holds a\.npy, and no file ending in"):
        paired(tmp_path / "arrays", "a.npy", "a.nii")


def test_one_file_against_all_the_labels(tmp_path):
    pred, ref = cohort(tmp_path)
    assert list(score(pred / "b.nii.gz", ref, missing="skip").cases.case) == ["b", "b"]


def per_structure(folder, labels):
    for name, label in (("aorta", 1), ("Left renal", 2)):
        save(folder / f"{name}.nii.gz", (labels == label).astype(np.uint8))
    return folder


def test_a_folder_per_case_with_a_file_per_structure(tmp_path):
    pred, ref = per_structure(tmp_path / "pred" / "s1", blocks(1)), per_structure(tmp_path / "ref" / "s1", blocks())
    label_map = save(tmp_path / "map.mha", blocks(1))
    named = save(tmp_path / "p.seg.nrrd", blocks(1), **segments(("Aorta", 1, 0), ("left_renal", 2, 0)))
    assert dice_of(score(pred.parent, ref.parent)) == dice_of(score(named, ref)) == {"aorta": 0.75, "Left renal": 1}
    assert "names cannot be matched with numbers" in failure_of(score(label_map, ref))
    (ref / "liver.nii.gz").write_text("not needed, so never opened")
    for prediction in (label_map, pred):
        results = score(prediction, ref, structures={"aorta": 1, "Left renal": 2, "sma": 3})
        assert dice_of(results) == {"aorta": 0.75, "Left renal": 1, "sma": 1}
        assert "no file for sma" in results.records[0].notes[0]


def test_a_missing_folder_misses_the_same_structures_as_the_others_name(tmp_path):
    per_structure(tmp_path / "pred" / "s1", blocks())
    for name in ("s1", "s2"):
        save(tmp_path / "ref" / f"{name}.seg.nrrd", blocks(), **segments(("Aorta", 1, 0), ("left_renal", 2, 0)))
    means = score(tmp_path / "pred", tmp_path / "ref", missing="miss").structure_means
    assert {name: each["dice"] for name, each in means.items()} == {"aorta": 0.5, "Left renal": 0.5}


def test_structure_files_must_be_binary_and_on_one_grid(tmp_path):
    folder = per_structure(tmp_path / "ref" / "s1", blocks()).parent
    save(folder / "s1" / "sma.nii.gz", blocks())
    assert "sma.nii.gz holds the labels 1, 2" in failure_of(score(folder, folder))
    save(folder / "s1" / "sma.nii.gz", blocks()[1:] // 2)
    assert "sma.nii.gz is 11×10×9" in failure_of(score(folder, folder))


def test_another_numbering_is_pointed_out(tmp_path):
    pred, ref = save(tmp_path / "p.nii", blocks(1) * 10), save(tmp_path / "r.nii", blocks())
    with pytest.raises(InputError, match="set prediction_labels"):
        score(pred, ref)
    assert dice_of(score(pred, ref, prediction_labels={1: 10, 2: 20})) == {"1": 0.75, "2": 1}
    with pytest.raises(InputError, match="references hold only 1, 2"):
        score(pred, ref, config="totalsegmentator")


CLEAN = "case,prediction,reference,centre\n001,pred/a.nii.gz,ref/a.nii.gz,北京\n=2,pred/b.nii.gz,ref/b.nii.gz,07\n"


def listed(folder, text, **folders):
    (folder / "cases.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return find_case_list({"manifest": folder / "cases.csv", **folders}, None, EvalConfig()).cases


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "Test set, 2024,,\n,,,\n" + CLEAN.replace("\n", ",,\n") + ",,,\n\n",
        CLEAN.replace(",", " , ").replace("case", "Case ID").replace("prediction", '"Pred"'),
    ],
)
def test_a_manifest_as_spreadsheets_save_it(tmp_path, text):
    pred, ref = cohort(tmp_path, "ab")
    assert [(case.name, case.prediction, case.reference, case.groups) for case in listed(tmp_path, text)] == [
        ("001", pred / "a.nii.gz", ref / "a.nii.gz", {"centre": "北京"}),
        ("=2", pred / "b.nii.gz", ref / "b.nii.gz", {"centre": "07"}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("gbk"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("=2", "001"), "line 3 repeats the case '001' of line 2"),
        (CLEAN.replace("北京", "Paris, Nord"), "line 2 has more cells"),
        (CLEAN.replace("北京", '"open'), "open quote"),
        (CLEAN.partition("\n")[2], "no column 'case' or 'reference'"),
        (CLEAN.replace("centre", "Case"), "stands twice"),
        (CLEAN.replace("pred/b", "pred/x"), r"no prediction for the reference =2 \(no file .*x.nii.gz"),
        ("case,fold\n", "no case"),
    ],
)
def test_a_bad_manifest_names_the_cause(tmp_path, text, message):
    cohort(tmp_path, "ab")
    with pytest.raises(InputError, match=message):
        listed(tmp_path, text)


@pytest.mark.parametrize(("stored", "typed"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_an_accent_in_a_path_may_be_spelt_either_way(tmp_path, stored, typed):
    pred, ref = cohort(tmp_path, [stored])
    (case,) = listed(tmp_path, f"prediction,reference\npred/{typed}.nii.gz,ref/{typed}.nii.gz")
    assert case.prediction.samefile(pred / f"{stored}.nii.gz")
    assert case.reference.samefile(ref / f"{stored}.nii.gz")


def test_groups_are_one_however_they_are_capitalised(tmp_path):
    cohort(tmp_path, "ab")
    cases = listed(tmp_path, CLEAN.replace("北京", "Oslo").replace("07", "OSLO"))
    assert [case.groups for case in cases] == [{"centre": "Oslo"}] * 2


def test_a_fold_that_pandas_made_a_float_is_the_same_fold(tmp_path):
    cohort(tmp_path, "ab")
    cases = listed(tmp_path, CLEAN.replace("北京", "1.0").replace("07", "1"))
    assert [case.groups for case in cases] == [{"centre": "1"}] * 2


def test_a_manifest_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "MAX_MANIFEST_BYTES", 50)
    with pytest.raises(InputError, match="over the limit"):
        listed(tmp_path, CLEAN)


def test_a_manifest_of_names_chooses_cases_and_gives_groups(tmp_path):
    pred, ref = cohort(tmp_path, ("001", "002", "003"))
    save(pred / "002.nii.gz", blocks())
    with pytest.raises(InputError, match=r"no reference for '1' \(line 2\).*leading zeros"):
        listed(tmp_path, "case,fold\n1,0\n", prediction=pred, reference=ref)
    (tmp_path / "cases.csv").write_text("case,fold\n001,0\n002,1\n")
    results = score(pred, ref, manifest=tmp_path / "cases.csv")
    assert {fold: part.means["dice"] for fold, part in results.groups("fold").items()} == {"0": 0.875, "1": 1.0}
    assert results.run["unmatched_predictions"] == ["003"]
