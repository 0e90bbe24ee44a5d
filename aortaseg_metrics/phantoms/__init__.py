"""Synthetic aortas with known branches, and the errors that segmentation models make on them.

>>> phantom = make_phantom(seed=1)
>>> prediction = roughen_wall(remove_branch(phantom.labels, "left_renal"), spacing=phantom.spacing)
>>> bool((prediction == 16).any())
False
"""

from aortaseg_metrics.phantoms.mistakes import (
    add_blobs,
    add_islands,
    add_noise,
    break_branch,
    drop_slices,
    remove_branch,
    translate,
)
from aortaseg_metrics.phantoms.numbering import BRANCH_LABELS, TRUNK_LABELS, VESSEL_LABELS
from aortaseg_metrics.phantoms.phantom import Phantom, make_phantom
from aortaseg_metrics.phantoms.walls import roughen_wall, shift_wall

__all__ = [
    "BRANCH_LABELS",
    "TRUNK_LABELS",
    "VESSEL_LABELS",
    "Phantom",
    "add_blobs",
    "add_islands",
    "add_noise",
    "break_branch",
    "drop_slices",
    "make_phantom",
    "remove_branch",
    "roughen_wall",
    "shift_wall",
    "translate",
]
