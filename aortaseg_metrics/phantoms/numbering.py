"""The label numbers that phantoms carry: AortaSeg24's up to 23, and from 24 the vessels that it lacks."""

# Zones 0 to 9, from the root to the bifurcation.
TRUNK_LABELS = (1, 3, 5, 7, 8, 9, 10, 12, 14, 17)

ILIACS = ("right_common_iliac", "left_common_iliac")

# Each vessel that leaves the trunk, under the name that the split gives it. An iliac includes its two forks.
VESSEL_LABELS: dict[str, tuple[int, ...]] = {
    "innominate": (2,),
    "left_common_carotid": (4,),
    "left_subclavian": (6,),
    "coeliac": (11,),
    "sma": (13,),
    "right_renal": (15,),
    "left_renal": (16,),
    "right_common_iliac": (18, 20, 22),
    "left_common_iliac": (19, 21, 23),
    "left_vertebral": (24,),
    "ima": (25,),
    "right_accessory_renal": (26,),
    "left_accessory_renal": (27,),
}

SHORT_NAMES = {
    "left_common_carotid": "left_carotid",
    "right_common_iliac": "right_iliac",
    "left_common_iliac": "left_iliac",
}

# The nine vessels of the usual phantom, under their short names.
BRANCH_LABELS = {SHORT_NAMES.get(name, name): labels for name, labels in VESSEL_LABELS.items() if max(labels) <= 23}
