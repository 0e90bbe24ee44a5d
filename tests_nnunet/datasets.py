"""Phantoms as nnU-Net data sets, and plans small enough for a CPU."""

import json
from copy import deepcopy

import nibabel as nib
import numpy as np

from aortaseg_metrics.phantoms import make_phantom

LABELS, REGIONS = "Dataset001_Labels", "Dataset002_Regions"
CASES = [f"case_{number}" for number in range(6)]
FOLDS = [CASES[:3], CASES[3:]]
IGNORE = 3
# The first axis is the coarsest, so nnU-Net transposes. Most cases are resampled, and the last two slice by slice.
_SPACINGS = [(2.6, 2, 2.1), (2.4, 1.8, 2.3), (2.8, 2.2, 1.9), (2.6, 2, 2.1), (6.5, 1.9, 2), (7.8, 2.1, 2.2)]
_EXTENT_MM = (64, 90, 130)
_DESCRIPTIONS = {
    LABELS: {"labels": {"background": 0, "trunk": 1, "branches": 2}},
    REGIONS: {
        "labels": {"background": 0, "aorta": [1, 2], "trunk": 1, "ignore": IGNORE},
        "regions_class_order": [2, 1],
        "overwrite_image_reader_writer": "NibabelIOWithReorient",
    },
}


def write_raw(raw):
    for number, (case, spacing) in enumerate(zip(CASES, _SPACINGS, strict=True)):
        shape = np.rint(np.divide(_EXTENT_MM, spacing)).astype(int).tolist()
        phantom = make_phantom(number, spacing=spacing, shape=shape, size=0.8, field_of_view="abdomen")
        # nnU-Net crops away a margin of zeros.
        margin = ((1, 2), (3, 0), (2, 5))
        image = np.pad(phantom.image(number), margin)
        labels = np.pad(2 * phantom.mask.astype(np.uint8) - phantom.trunk, margin)
        sparse = labels.copy()
        sparse[:, :, -16:-10] = IGNORE
        flips = [[0, -1], [1, -1], [2, 1 if number % 2 else -1]]
        for dataset, reference in ((LABELS, labels), (REGIONS, sparse)):
            for name, voxels in ((f"imagesTr/{case}_0000", image), (f"labelsTr/{case}", reference)):
                path = raw / dataset / f"{name}.nii.gz"
                path.parent.mkdir(parents=True, exist_ok=True)
                nib.save(nib.Nifti1Image(voxels, phantom.affine).as_reoriented(flips), path)
    for dataset, description in _DESCRIPTIONS.items():
        common = {"channel_names": {"0": "CT"}, "numTraining": len(CASES), "file_ending": ".nii.gz"}
        (raw / dataset / "dataset.json").write_text(json.dumps(common | description))


def shrink_plans(folder):
    """Small patches, a small network, two folds, and a cascade on top of `3d_fullres`."""
    plans = json.loads((folder / "nnUNetPlans.json").read_text())
    configurations = plans["configurations"]
    for name, axes in (("2d", 2), ("3d_fullres", 3)):
        configurations[name] |= {"patch_size": [16, 32, 40][-axes:], "batch_size": 2}
        configurations[name]["architecture"]["arch_kwargs"] |= {
            "n_stages": 3,
            "features_per_stage": [4, 8, 8],
            "kernel_sizes": [[3] * axes] * 3,
            "strides": [[1] * axes, [2] * axes, [2] * axes],
            "n_conv_per_stage": [1, 1, 1],
            "n_conv_per_stage_decoder": [1, 1],
        }
    configurations["cascade"] = deepcopy(configurations["3d_fullres"]) | {"previous_stage": "3d_fullres"}
    configurations["3d_fullres"]["next_stage"] = "cascade"
    (folder / "nnUNetPlans.json").write_text(json.dumps(plans))
    splits = [{"train": FOLDS[1 - fold], "val": FOLDS[fold]} for fold in (0, 1)]
    (folder / "splits_final.json").write_text(json.dumps(splits))
