"""Which case a file is, and what a label means, come from names and declarations. Nothing goes unscored unsaid."""

import nibabel as nib
import numpy as np
import pytest

from aortaseg_metrics import InputError
from aortaseg_metrics.io.pairing import find_masks

from ..support.files import AFFINE, blocks, cohort, dice_of, failure_of, save, score, segments


def part(label, shift=0):
    return (blocks(shift) == label).astype(np.uint8)


def both_sides(folder, *names):
    for name in names:
        save(folder / "pred" / name, part(1, 1))
        save(folder / "ref" / name, part(1))
    return folder / "pred", folder / "ref"


@pytest.mark.parametrize("config", [None, "sega", {"structures": {"aorta": 1}}])
@pytest.mark.parametrize(
    "names", ["oslo/1 oslo/2 oslo/3 rome/1", "oslo/p1 oslo/p2", "oslo/anna oslo/bjorn rome/carla", "a b more/deep"]
)
def test_patients_are_never_scored_as_structures(tmp_path, names, config):
    pred, ref = both_sides(tmp_path, *(f"{name}.nii.gz" for name in names.split()))
    with pytest.raises(InputError, match=r"may be cases, or the structures .* manifest"):
        score(pred, ref, config=config)
    rows = [f"{name},pred/{name}.nii.gz,ref/{name}.nii.gz\n" for name in names.split()]
    (tmp_path / "list.csv").write_text("case,prediction,reference\n" + "".join(rows))
    assert list(score(None, None, manifest=tmp_path / "list.csv", config=config).cases.dice) == [0.75] * len(rows)


def test_structures_that_look_like_cases_can_be_declared(tmp_path):
    pred, ref = both_sides(tmp_path, "s1/stent_1.nii", "s1/stent_2.nii")
    right = {"stent_1": 0.75, "stent_2": 0.75}
    assert dice_of(score(pred, ref, structures={"stent_1": 1, "stent_2": 1})) == right
    (tmp_path / "list.csv").write_text("case,prediction,reference\ns1,pred/s1,ref/s1\n")
    assert dice_of(score(None, None, manifest=tmp_path / "list.csv")) == right


@pytest.mark.parametrize("deeper", ["batch/s2/s2_label.nii", "s2/s2/s2.nii", "s2/labels/mask.nii", "a/b/s2/seg.mha"])
def test_a_case_that_lies_deeper_is_scored(tmp_path, deeper):
    results = score(*both_sides(tmp_path, "s1/s1.nii", deeper))
    assert (list(results.cases.case), list(results.cases.dice), results.run["unused_files"]) == (
        ["s1", "s2"],
        [0.75] * 2,
        [],
    )


@pytest.mark.parametrize("extra", ["s1/aorta.nii", "s1/old/s1.nii", "backup/s1/s1.nii", "s2.hdr"])
def test_a_mask_that_belongs_to_no_case_is_named(tmp_path, caplog, extra):
    pred, ref = both_sides(tmp_path, "s1/s1.nii")
    (ref / extra).parent.mkdir(parents=True, exist_ok=True)
    (ref / extra).touch()
    results = score(pred, ref)
    assert (dice_of(results), results.run["unused_files"]) == ({"1": 0.75}, [str(ref / extra)])
    assert extra in caplog.text


def test_a_prediction_astray_is_not_scored_as_missed(tmp_path):
    pred, ref = cohort(tmp_path, ("s1", "s2"))
    (pred / "late").mkdir()
    moved = (pred / "s2.nii.gz").rename(pred / "late" / "s2.nii.gz")
    with pytest.raises(InputError, match=r"may be the prediction of case s2.*Move it"):
        score(pred, ref, missing="miss")
    moved.rename(pred / "s2.nii.gz")
    assert score(pred, ref).means["dice"] == 0.875


@pytest.mark.parametrize("options", [{}, {"output_postfix": "out"}, {"separate_folder": False}])
def test_what_monai_saves_is_scored(tmp_path, options):
    from monai.transforms import LoadImage, SaveImage

    for name in ("s1", "s2"):
        save(tmp_path / "ref" / f"{name}.nii.gz", blocks())
        loaded = LoadImage(ensure_channel_first=True)(save(tmp_path / "images" / f"{name}_0000.nii.gz", blocks(1)))
        SaveImage(tmp_path / "pred", print_log=False, **options)(loaded)
    assert list(score(tmp_path / "pred", tmp_path / "ref").cases.dice) == [0.75, 1] * 2


def test_structure_files_pair_however_they_are_spelt(tmp_path):
    for case, own, true in (("s1", "Aorta", "aorta"), ("s2", "s2_aorta_pred", "AORTA")):
        for side, name, renal in (("pred", own, "Left-Renal"), ("ref", true, "left renal")):
            save(tmp_path / side / case / f"{name}.nii", part(1))
            save(tmp_path / side / case / f"{renal}.nii", part(2))
    means = score(tmp_path / "pred", tmp_path / "ref").structure_means
    assert {name: each["dice"] for name, each in means.items()} == {"aorta": 1, "left renal": 1}


@pytest.mark.parametrize("structures", [None, {"aorta": 1, "CT": 2, "thrombus_volume": 3}])
def test_a_mask_with_an_images_name_is_a_structure(tmp_path, structures):
    pred, ref = both_sides(tmp_path, "s1/aorta.nii", "s1/CT.nii", "s1/thrombus_volume.nii")
    save(ref / "s1" / "image.mha", blocks().astype("i2") - 1000)
    assert dice_of(score(pred, ref, structures=structures)) == dict.fromkeys(["aorta", "CT", "thrombus_volume"], 0.75)


def test_a_region_joins_structure_files_and_unread_files_are_named(tmp_path):
    pred, ref = both_sides(tmp_path, "s1/aorta.nii", "s1/coeliak.nii")
    for side in (pred, ref):
        save(side / "s1" / "sma.nii", part(2))
    results = score(pred, ref, structures={"aorta": 1, "sma": 2, "coeliac": 3, "all": [1, 2]})
    assert dice_of(results)["all"] == 72 / 88
    assert "no file for coeliac, taken as empty. These files" in results.records[0].notes[0]
    assert "coeliak.nii" in results.records[0].notes[0]


def with_table(path, labels, table):
    """As TotalSegmentator names its labels."""
    rows = "".join(
        f'<Label Key="{key}" Red="1.0" Alpha="1"><![CDATA[{name}]]></Label>\n' for key, name in table.items()
    )
    image = nib.Nifti1Image(labels, AFFINE)
    xml = f'<?xml version="1.0"?> <CaretExtension><LabelTable>\n{rows}</LabelTable></CaretExtension>'
    image.header.extensions.append(nib.nifti1.Nifti1Extension(0, xml.encode()))
    image.to_filename(path)
    return path


@pytest.mark.parametrize("config", ["totalsegmentator", {"structures": {"aorta": 52}}])
@pytest.mark.parametrize("table", [{7: "aorta", 52: "iliac_artery_right"}, {52: "iliac_artery_right"}])
def test_a_label_table_names_the_labels(tmp_path, config, table):
    ref = save(tmp_path / "r.nii", part(1) * 52)
    row = score(with_table(tmp_path / "p.nii.gz", part(1) * 52, table), ref, config=config).records[0].rows["aorta"]
    assert (row["status"], row["dice"]) == ("missed", 0)
    found = score(with_table(tmp_path / "p.nii.gz", part(1, 1) * 7, {7: "aorta"}), ref, config=config)
    assert dice_of(found)["aorta"] == 0.75


def test_two_label_tables_match_by_name(tmp_path):
    ref = with_table(tmp_path / "r.nii", part(1) * 52, {52: "aorta"})
    assert dice_of(score(with_table(tmp_path / "p.nii", part(1, 1) * 7, {7: "aorta"}), ref)) == {"52": 0.75}
    other = with_table(tmp_path / "p.nii", part(1, 3) * 52, {52: "liver"})
    assert dice_of(score(other, ref)) == {"52": 0, "liver": 0}
    assert dice_of(score(save(tmp_path / "p.nii", part(1, 1) * 52), ref)) == {"52": 0.75}


def test_a_table_that_contradicts_the_config_shows_both(tmp_path):
    ref = save(tmp_path / "r.nii", part(1) * 54)
    pred = with_table(tmp_path / "p.nii", part(1, 1) * 54, {54: "brachiocephalic_trunk"})
    failure = failure_of(score(pred, ref, structures={"innominate": 54}))
    assert "54 is 'brachiocephalic_trunk', but the config says 'innominate'" in failure
    assert dice_of(score(pred, ref, structures={"innominate": [54, "brachiocephalic_trunk"]})) == {"innominate": 0.75}
    apart = score(pred, ref, structures={"innominate": 54}, prediction_labels={"innominate": "innominate"})
    assert dice_of(apart) == {"innominate": 0}


def test_shared_names_show_whether_a_table_has_the_configs_numbering(tmp_path):
    ref, labels = save(tmp_path / "r.nii", np.array([0, 52, 54], "u1")[blocks()]), {"aorta": 52, "innominate": 54}
    same = with_table(tmp_path / "p.nii", np.array([0, 52, 54], "u1")[blocks(1)], {52: "aorta", 54: "brachiocephalic"})
    assert dice_of(score(same, ref, structures=labels)) == {"aorta": 0.75, "innominate": 1}
    older = part(1, 1) * 7
    older[0] = 54
    older = with_table(tmp_path / "p.nii", older, {7: "aorta", 54: "iliac_vena_right"})
    rows = score(older, ref, structures=labels).records[0].rows
    assert (rows["aorta"]["dice"], rows["innominate"]["status"]) == (0.75, "missed")


def test_a_table_that_outlived_a_renumbering_is_no_silent_miss(tmp_path):
    stale = with_table(tmp_path / "stale.nii", part(1, 1), {1: "spleen", 52: "aorta"})
    plain = save(tmp_path / "plain.nii", part(1))
    for pair, advice in (
        ((stale, plain), "prediction_labels={'aorta': 'spleen'}"),
        ((plain, stale), "hold only spleen"),
    ):
        with pytest.raises(InputError, match=advice):
            score(*pair, structures={"aorta": 1})
    assert dice_of(score(stale, plain, structures={"aorta": 1}, prediction_labels={"aorta": "spleen"})) == {
        "aorta": 0.75
    }
    assert dice_of(score(plain, stale, structures={"aorta": [1, "spleen"]})) == {"aorta": 0.75}


def test_a_real_label_table(data):
    path = data / "trees" / "dissection_lumens.nii.gz"
    by_number = score(path, path, metrics="dice", config="imagetbad").records[0].rows
    by_name = score(path, path, metrics="dice", structures={"false": "aorta_false_lumen"}).records[0].rows
    assert by_name["false"]["tp"] == by_number["false_lumen"]["tp"] > 0


def test_references_drawn_in_different_orders_are_not_mixed(tmp_path):
    swap = np.array([0, 2, 1], np.uint8)
    save(tmp_path / "ref" / "a.seg.nrrd", blocks(), **segments(("lumen", 1, 0), ("stent", 2, 0)))
    save(tmp_path / "ref" / "b.seg.nrrd", swap[blocks()], **segments(("stent", 1, 0), ("lumen", 2, 0)))
    for name in "ab":
        save(tmp_path / "maps" / f"{name}.nii", blocks(1))
        save(tmp_path / "named" / f"{name}.seg.nrrd", blocks(1), **segments(("Lumen", 1, 0), ("stent", 2, 0)))

    def dice(pred, **settings):
        results = score(tmp_path / pred, tmp_path / "ref", **settings)
        return " ".join(results.failures.values()) or {
            name: each["dice"] for name, each in results.structure_means.items()
        }

    right = {"lumen": 0.75, "stent": 1}
    assert "Give each name its label under structures" in dice("maps")
    assert dice("named") == dice("maps", structures={"lumen": 1, "stent": 2}) == right
    assert "write each segment's name in place of its number" in dice("named", structures={"inner": 1})
    assert dice("named", structures={"inner": "lumen"}) == {"inner": 0.75}
    assert dice("maps", structures={"inner": "lumen"}, prediction_labels={"inner": 1}) == {"inner": 0.75}


@pytest.mark.parametrize(
    "names", ["oslo/anna oslo/bjorn", "site1/anna site1/bjorn", "oslo/anna oslo/bjorn rome/anna rome/carla"]
)
def test_patients_without_numbers_are_not_scored_as_structures(tmp_path, names):
    pred, ref = both_sides(tmp_path, *(f"{name}.nii" for name in names.split()))
    with pytest.raises(InputError, match="may be cases"):
        score(pred, ref)
    rows = [f"{name},pred/{name}.nii,ref/{name}.nii" for name in names.split()]
    (tmp_path / "list.csv").write_text("\n".join(["case,prediction,reference", *rows]))
    assert list(score(None, None, manifest=tmp_path / "list.csv").cases.dice) == [0.75] * len(rows)


@pytest.mark.parametrize("names", ["s1/lumen s1/wall", "anna/lumen anna/wall bjorn/lumen bjorn/wall"])
def test_structures_of_any_name_need_no_config(tmp_path, names):
    results = score(*both_sides(tmp_path, *(f"{name}.nii" for name in names.split())))
    assert (results.structures, results.means["dice"]) == (["lumen", "wall"], 0.75)


def test_a_folder_that_is_skipped_need_not_be_a_case(tmp_path):
    pred, ref = both_sides(tmp_path, "s1.nii", "s2.nii")
    for name in ("s1", "s2"):
        save(ref / "old" / f"{name}.nii", part(2))
    results = score(pred, ref, missing="skip")
    assert (list(results.cases.dice), results.run["missing_predictions"]) == ([0.75, 0.75], ["old"])


@pytest.mark.parametrize("folder", ["oslo", "site1"])
def test_patients_on_one_grid_are_not_joined_into_one_mask(tmp_path, folder):
    for name in ("anna", "bjorn"):
        save(tmp_path / folder / f"{name}.nii", part(1))
    assert list(find_masks(tmp_path / folder, ())) == ["anna", "bjorn"]
    with pytest.raises(InputError, match="may be cases"):
        score(save(tmp_path / "carla.nii", part(1)), tmp_path / folder, config="sega")
    save(tmp_path / folder / "Left iliac.nii", part(2))
    assert list(find_masks(tmp_path / folder, ())) == [folder]


def test_a_reference_may_be_one_hot(tmp_path):
    ref = save(tmp_path / "r.nii", np.eye(3, dtype="u1")[blocks()])
    assert dice_of(score(save(tmp_path / "p.nii", blocks(1)), ref)) == {"1": 0.75, "2": 1}
