"""The names that the split can give."""

from ...config.catalogue import SEGMENTS

__all__ = ["SEGMENTS", "VESSELS"]

# From the root down. A bovine arch's common trunk is the innominate, with both its limbs.
VESSELS = (
    "left_coronary",
    "right_coronary",
    "innominate",
    "right_common_carotid",
    "left_common_carotid",
    "left_vertebral",
    "left_subclavian",
    "aberrant_right_subclavian",
    "coeliac",
    "sma",
    "left_renal",
    "right_renal",
    "left_accessory_renal",
    "right_accessory_renal",
    "ima",
    "left_common_iliac",
    "right_common_iliac",
)
