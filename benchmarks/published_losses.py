"""Two published terms for thin structures, written from their definitions, for a binary foreground."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import skeletonize

_SMOOTH = 1e-5
# Three erosions thin every branch at the study's spacing. More would only reach the trunk's axis.
_EROSIONS = 3


def tubed_skeleton(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The skeleton, widened by two voxels within the mask."""
    return ndimage.binary_dilation(skeletonize(mask), iterations=2) & mask


def skeleton_recall_loss(probability: torch.Tensor, tubes: torch.Tensor) -> torch.Tensor:
    """Kirchhoff et al., ECCV 2024, arXiv 2404.03010: one minus the soft recall of the tubed skeleton."""
    return 1 - _covered_share(tubes, probability)


def soft_cldice_loss(probability: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Shit, Paetzold et al., CVPR 2021, arXiv 2003.07311. Both arguments are (B, D, H, W)."""
    precision = _covered_share(soft_skeleton(probability), mask)
    sensitivity = _covered_share(soft_skeleton(mask), probability)
    return 1 - 2 * precision * sensitivity / (precision + sensitivity)


def soft_skeleton(volume: torch.Tensor) -> torch.Tensor:
    """The soft union of what an opening removes from the volume, and from each of its erosions."""
    skeleton = torch.zeros_like(volume)
    for _ in range(_EROSIONS + 1):
        eroded = _eroded(volume)
        skeleton = skeleton + (1 - skeleton) * (volume - _maximum(eroded, (3, 3, 3))).relu()
        volume = eroded
    return skeleton


def _eroded(volume: torch.Tensor) -> torch.Tensor:
    first, second, third = (_maximum(-volume, size) for size in ((3, 1, 1), (1, 3, 1), (1, 1, 3)))
    return -first.maximum(second).maximum(third)


def _maximum(volume: torch.Tensor, size: tuple[int, int, int]) -> torch.Tensor:
    # With the batch as the last axis in memory, the CPU pools all its patches at once.
    channels = volume[None].contiguous(memory_format=torch.channels_last_3d)
    return torch.nn.functional.max_pool3d(channels, size, 1, [each // 2 for each in size])[0]


def _covered_share(skeleton: torch.Tensor, volume: torch.Tensor) -> torch.Tensor:
    return ((skeleton * volume).sum() + _SMOOTH) / (skeleton.sum() + _SMOOTH)
