"""Pictures show the right voxels, the right way round and in true proportions."""

import nibabel as nib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

import aortaseg_metrics as am
from aortaseg_metrics.engine.grid import Grid
from aortaseg_metrics.engine.scan import mask_of
from aortaseg_metrics.report.exhibit import Exhibit
from aortaseg_metrics.report.pictures import REGION_COLOURS, agreement_image, branches_figure, case_figure, figure_bytes
from aortaseg_metrics.report.slices import slices_of

AFFINE = np.diag([1.0, 2.0, 3.0, 1.0])
ORIENTATIONS = ["RAS", "LPS", "SAR", "PIL"]


def pair():
    """In RAS. The model misses a block at the right, front and top, and adds one at the left, back and bottom."""
    reference = np.zeros((20, 12, 10), np.uint8)
    reference[7:11, 4:8, 3:7] = 1
    prediction = reference.copy()
    reference[17:, 10:, 9:] = 1
    prediction[:2, :2, :1] = 1
    return prediction, reference


def stored_as(array, codes):
    turn = nib.orientations.ornt_transform(nib.io_orientation(AFFINE), nib.orientations.axcodes2ornt(codes))
    return nib.Nifti1Image(array, AFFINE).as_reoriented(turn)


def exhibit_of(results):
    return Exhibit(results.records[0], results.config)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("codes", ORIENTATIONS)
def test_views_are_anatomical_however_the_voxels_are_stored(codes, order):
    images = [stored_as(array, codes) for array in pair()]
    arrays = [np.array(image.dataobj, order=order) for image in images]
    exhibit = exhibit_of(am.evaluate_case(*arrays, affine=images[0].affine))
    assert [(view.title, view.ends, view.size_mm) for view in exhibit.views] == [
        ("Coronal", "RLSI", (20, 30)),
        ("Sagittal", "APSI", (24, 30)),
        ("Axial", "RLAP", (20, 24)),
    ]
    for view in exhibit.views:
        image = agreement_image(exhibit, view)  # Row 0 is drawn lowest.
        assert image[-1, 0] == pytest.approx(to_rgb(REGION_COLOURS["missed"]))
        assert image[0, -1] == pytest.approx(to_rgb(REGION_COLOURS["extra"]))
        assert (image[0, 0] == 1).all()
    coronal = exhibit.views[0]
    assert np.array_equal(coronal.thickness(exhibit.reference), pair()[1].sum(axis=1).T[:, ::-1])
    assert coronal.place(exhibit.worst_point[0]) == (0.5, 28.5)
    assert coronal.largest(*exhibit.surface_points)[-1, 0] == pytest.approx(np.linalg.norm([9, 8, 9]))


def test_a_swapped_label_is_neither_missed_nor_extra():
    reference = pair()[1]
    exhibit = exhibit_of(am.evaluate_case(2 * reference, reference, affine=AFFINE))
    assert {name for name, mask in exhibit.regions.items() if mask} == {"wrong label"}


@pytest.mark.parametrize("convention", ["monai", "medpy", "deepmind"])
def test_the_marked_distances_are_those_of_the_table(convention):
    results = am.evaluate_case(*pair(), affine=AFFINE, convention=convention, metrics=["hd95", "hd"], case_id=r"$\x$")
    figure = case_figure(results.records[0], results.config)
    assert f"HD95 {results.means['hd95']:.1f} mm" in texts(figure)
    assert f"worst point, {results.means['hd']:.1f} mm" in texts(figure)
    assert all(axes.get_aspect() == 1 for axes in figure.axes if axes.images)
    assert figure_bytes(figure).startswith(b"\x89PNG")


def test_without_an_affine_no_side_is_named():
    results = am.evaluate_case(*pair(), spacing=(1, 2, 3))
    assert not set("RLAPSI") & set(texts(case_figure(results.records[0], results.config)))


@pytest.mark.parametrize("codes", ORIENTATIONS)
def test_slices_lie_under_their_masks_however_the_image_is_stored(tmp_path, codes):
    prediction, reference = pair()
    stored_as(prediction, "RAS").to_filename(tmp_path / "pred.nii")
    stored_as(reference, "RAS").to_filename(tmp_path / "ref.nii")
    stored_as(300 * reference.astype(np.int16) - 50, codes).to_filename(tmp_path / "ct.nii")
    results = am.evaluate_folders(tmp_path / "pred.nii", tmp_path / "ref.nii", images=tmp_path / "ct.nii")
    exhibit = exhibit_of(results)
    slices = slices_of(exhibit, exhibit.focus()[1])
    assert len(slices) == 3
    for each in slices:
        assert each.reference[-1, 0]
        assert np.array_equal(each.image, 300 * each.reference - 50)
    assert "Slices through the worst point" in texts(case_figure(results.records[0], results.config))


def test_a_record_without_masks_says_why():
    results = am.evaluate_case(*pair(), affine=AFFINE, case_id="a")
    results.records[0].masks = None
    with pytest.raises(am.InputError, match="case a: its masks were not kept"):
        case_figure(results.records[0], results.config)


def test_the_branches_figure_names_each_branch():
    prediction, reference = pair()
    trunk = mask_of(prediction & reference)
    branches = [mask_of(prediction) - trunk, mask_of(reference) - trunk]
    figure = branches_figure(trunk, branches, Grid.from_affine(reference.shape, AFFINE))
    assert {"Trunk and 2 branches", "branch_1", "branch_2"} <= set(texts(figure))
    assert figure_bytes(figure).startswith(b"\x89PNG")
