"""Small masks as files, for the tests of reading, folders and the command line."""

import nibabel as nib
import numpy as np
import SimpleITK as sitk

from aortaseg_metrics import evaluate_folders

AFFINE = np.array([[0.7, 0, 0, -12.0], [0, 0.9, 0, 30.0], [0, 0, 2.5, 4.0], [0, 0, 0, 1]])
QUICK = {"metrics": ["dice", "hd95", "assd"]}


def blocks(shift=0):
    """Two labels with no symmetry. A shift of 1 gives label 1 a Dice of 0.75 and an HD95 of 2.5 mm."""
    labels = np.zeros((12, 10, 9), np.uint8)
    labels[1:5, 2:6, 2 + shift : 6 + shift] = 1
    labels[7:11, 6:9, 1:3] = 2
    return labels


def save(path, labels, affine=AFFINE, *, compress=True, **fields):
    """NIfTI through nibabel; the rest through SimpleITK, with `fields` as further lines of the header."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name:
        nib.Nifti1Image(labels, affine, dtype=labels.dtype).to_filename(path)
        return path
    image = sitk.GetImageFromArray(np.swapaxes(labels, 0, 2), isVector=labels.ndim == 4)
    lps = affine[:3] * [[-1], [-1], [1]]
    spacing = np.linalg.norm(lps[:, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps[:, 3].tolist())
    for key, value in fields.items():
        image.SetMetaData(key, str(value))
    sitk.WriteImage(image, str(path), useCompression=compress)
    return path


def segments(*named):
    """The header lines of a Slicer file, from (name, value, layer)."""
    return {
        f"Segment{number}_{key}": value
        for number, segment in enumerate(named)
        for key, value in zip(("Name", "LabelValue", "Layer"), segment, strict=True)
    }


def cohort(folder, names=("a", "b", "c")):
    for name in names:
        save(folder / "pred" / f"{name}.nii.gz", blocks(1))
        save(folder / "ref" / f"{name}.nii.gz", blocks())
    return folder / "pred", folder / "ref"


def score(pred, ref, **options):
    return evaluate_folders(pred, ref, **QUICK | options)


def dice_of(results):
    """By structure, of one case that did not fail."""
    assert not results.failures, results.failures
    (record,) = results.records
    return {name: row["dice"] for name, row in record.rows.items()}


def failure_of(results):
    assert not results.records
    (message,) = results.failures.values()
    return message
