"""Small cases with answers that can be worked out by hand, the real pairs, and a brute-force oracle."""

import csv
import functools

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.distance import cdist

REAL_CASES = ("ct3mm", "s0327", "s0328")


def cube(shift=0, size=8):
    """A cube of 4³ voxels, moved along the last axis."""
    mask = np.zeros((8, 8, size), np.uint8)
    mask[2:6, 2:6, 2 + shift : 6 + shift] = 1
    return mask


def voxels(shape, *indices):
    mask = np.zeros(shape, np.uint8)
    for index in indices:
        mask[index] = 1
    return mask


def batch_of(*masks):
    return torch.from_numpy(np.stack(masks))[:, None]


def loaded(mask, spacing=(1.0, 1.0, 1.0), path="case.nii.gz"):
    """What `LoadImage` and `EnsureChannelFirst` make of a file."""
    affine = np.diag([*spacing, 1.0])
    meta = {"original_affine": affine, "spatial_shape": np.array(mask.shape), "filename_or_obj": path}
    return MetaTensor(torch.from_numpy(mask)[None].float(), affine=torch.from_numpy(affine), meta=meta)


def logits_of(labels, channels, seed=0):
    """Noisy channels-first logits whose largest channel is the label."""
    noise = np.random.default_rng(seed).uniform(-2, 2, (channels, *labels.shape))
    return (noise + 6 * np.moveaxis(np.eye(channels)[labels], -1, 0)).astype(np.float32)


@functools.cache
def real_mask(path):
    image = nibabel.load(path)
    labels = np.asarray(image.dataobj).astype(np.uint8)
    labels.flags.writeable = False
    return labels, image.affine


def real_pair(data, case):
    (pred, _), (ref, affine) = (real_mask(data / "pairs" / side / f"{case}.nii.gz") for side in ("pred", "ref"))
    return pred, ref, affine


def expected_rows(data):
    """By case and label: what MONAI, MedPy and surface-distance give."""
    with (data / "pairs" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {(row.pop("case"), row.pop("label")): {key: float(value) for key, value in row.items()} for row in rows}


def brute_force_distances(pred, ref, spacing, connectivity=1):
    """From each surface to the other, over all pairs of points."""
    element = ndimage.generate_binary_structure(pred.ndim, min(connectivity, pred.ndim))
    points = [np.argwhere(mask & ~ndimage.binary_erosion(mask, element)) * spacing for mask in (pred, ref)]
    apart = cdist(*points)
    return apart.min(axis=1), apart.min(axis=0)


def brute_force(pred, ref, spacing):
    forward, back = brute_force_distances(pred, ref, spacing)
    pooled, both = np.concatenate([forward, back]), (pred & ref).sum()
    return {
        "dice": 2 * both / (pred.sum() + ref.sum()),
        "iou": both / (pred | ref).sum(),
        "precision": both / pred.sum(),
        "recall": both / ref.sum(),
        "hd": pooled.max(),
        "hd95": max(np.percentile(forward, 95), np.percentile(back, 95)),
        "hd50": max(np.median(forward), np.median(back)),
        "asd": forward.mean(),
        "assd": pooled.mean(),
        "masd": (forward.mean() + back.mean()) / 2,
        "nsd": (pooled <= 2 + 1e-9).mean(),
    }
