"""Real aorta masks on one coarse grid, each with a simulated CT angiogram."""

import os
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SPACING_MM = (1.8, 1.8, 2.0)
AFFINE = np.diag([*SPACING_MM, 1])
# No patient is in both sets. The loss was chosen on the first, and its figures come from the second.
MASKS = {
    "tuning": (
        "anatomy/abdominal_aneurysm",
        "anatomy/arch_coronary",
        "anatomy/atlas_abdomen",
        "anatomy/atlas_female",
        "anatomy/coarctation",
        "anatomy/s0001",
        "anatomy/s0004",
        "more-aortas/evarsim_tubes",
        "more-aortas/sph_arch",
        "trees/dissection",
    ),
    "reported": (
        "anatomy/aorta_and_neck",
        "anatomy/arch_vertebral",
        "anatomy/ascending_aneurysm",
        "anatomy/atlas_bodyparts",
        "anatomy/atlas_male",
        "anatomy/dissection_outer",
        "anatomy/s0009",
        "more-aortas/diffdrr_chest",
        "more-aortas/guidewire_aorta",
        "more-aortas/pants035",
        "more-aortas/pescio_aaa",
        "more-aortas/s0006",
        "more-aortas/seqseg_tree",
        "more-aortas/snappy_patient1",
        "more-aortas/tucpd_mr",
        "pairs/ref/s0327",
    ),
}
_MARGIN, _SMALLEST_SIDE = 4, 32


@cache
def coarse_mask(name: str) -> NDArray[np.bool_]:
    """The mask in RAS order at `SPACING_MM`, with a margin, and with sides that the network can halve twice."""
    path = Path(os.environ.get("AORTASEG_TEST_DATA", ""), f"{name}.nii.gz")
    if not path.exists():
        raise SystemExit(f"{path} is missing. Set AORTASEG_TEST_DATA to the folder of the real masks.")
    image = nib.as_closest_canonical(nib.load(path))
    mask = _cropped(np.asarray(image.dataobj) > 0)
    factors = np.divide(nib.affines.voxel_sizes(image.affine), SPACING_MM)
    mask = _cropped(ndimage.zoom(mask.astype(np.float32), factors, order=1) > 0.5)
    extra = np.maximum(-(-(np.array(mask.shape) + 2 * _MARGIN) // 4) * 4, _SMALLEST_SIDE) - mask.shape
    return np.pad(mask, [(each // 2, each - each // 2) for each in extra])


def _cropped(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return mask[ndimage.find_objects(mask.view(np.uint8))[0]]


def simulated_scan(mask: NDArray[np.bool_], random: np.random.Generator) -> NDArray[np.float32]:
    """In HU: the blurred mask at 220 to 340, its mirror image at 110 as veins, smooth tissue, and 35 of noise."""
    knots = random.normal(30, 90, np.array(mask.shape) // 4).astype(np.float32)
    tissue = ndimage.gaussian_filter(knots, 0.7).repeat(4, 0).repeat(4, 1).repeat(4, 2)
    sharp = np.where(mask, np.float32(random.uniform(220, 340)), np.where(mask[::-1, ::-1], np.float32(110), tissue))
    return ndimage.gaussian_filter(sharp, 1.2) + 35 * random.standard_normal(mask.shape, np.float32)
