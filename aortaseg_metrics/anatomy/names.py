"""The names that the split can give."""

# From the root down. A bovine arch's common trunk is the innominate, with both its limbs.
VESSELS = (
    "left_coronary",
    "right_coronary",
    "innominate",
    "left_common_carotid",
    "left_vertebral",
    "left_subclavian",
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
SEGMENTS = ("ascending", "arch", "descending", "visceral", "infrarenal")
