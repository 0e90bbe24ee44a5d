"""Phantoms in the form that MONAI's loading transforms give."""

from collections.abc import Iterable
from typing import Any

import pytorch_lightning as pl
import torch
from monai.data.dataloader import DataLoader
from monai.data.dataset import Dataset
from monai.data.meta_tensor import MetaTensor
from monai.transforms.croppad.dictionary import RandCropByPosNegLabeld
from monai.transforms.utility.dictionary import FgBgToIndicesd

from aortaseg_metrics.phantoms import make_phantom

SPACING_MM = (2.0, 2.0, 2.5)
PATCH = (32, 32, 32)
# A child's aorta keeps the volumes small.
_SIZE = 0.7


def phantom_cases(seeds: Iterable[int], *, binary: bool = True) -> list[dict[str, Any]]:
    """A normalised image and its label, with the affine from which the metrics take the spacing."""
    cases = []
    for seed in seeds:
        phantom = make_phantom(seed, spacing=SPACING_MM, size=_SIZE, aneurysm=seed % 3 == 0)
        volumes = {"image": (phantom.image(seed) - 150) / 150, "label": phantom.mask if binary else phantom.labels}
        affine = torch.from_numpy(phantom.affine)
        case = {key: MetaTensor(torch.from_numpy(each)[None].float(), affine=affine) for key, each in volumes.items()}
        cases.append(case | {"case_id": f"phantom_{seed:03}"})
    return cases


def patch_loader(cases: list[dict[Any, Any]], *, repeats: int = 1) -> DataLoader:
    """Four patches of one case per batch, most of them on the aorta."""
    indexed = [FgBgToIndicesd("label")(case) for case in cases]
    crop = RandCropByPosNegLabeld(
        ["image", "label"],
        "label",
        PATCH,
        pos=3,
        num_samples=4,
        fg_indices_key="label_fg_indices",
        bg_indices_key="label_bg_indices",
    )
    crop.set_random_state(int(torch.randint(1 << 31, ())))
    return DataLoader(Dataset(indexed * repeats, crop), shuffle=True)


class PhantomData(pl.LightningDataModule):
    """Training and validation phantoms, of which no two share a seed."""

    def __init__(
        self,
        cases: int = 12,
        val_cases: int = 4,
        repeats: int = 3,
        binary: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__()
        first = 1000 * seed
        self._train = phantom_cases(range(first, first + cases), binary=binary)
        self._val = phantom_cases(range(first + 500, first + 500 + val_cases), binary=binary)
        self._repeats = repeats

    def train_dataloader(self) -> DataLoader:
        return patch_loader(self._train, repeats=self._repeats)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(Dataset(self._val))
