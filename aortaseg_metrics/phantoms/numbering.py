"""The AortaSeg24 label numbers that phantoms carry."""

# Zones 0 to 9, from the root to the bifurcation.
TRUNK_LABELS = (1, 3, 5, 7, 8, 9, 10, 12, 14, 17)

# Each vessel that leaves the trunk. An iliac is its common, internal and external parts.
BRANCH_LABELS: dict[str, tuple[int, ...]] = {
    "innominate": (2,),
    "left_carotid": (4,),
    "left_subclavian": (6,),
    "coeliac": (11,),
    "sma": (13,),
    "right_renal": (15,),
    "left_renal": (16,),
    "right_iliac": (18, 20, 22),
    "left_iliac": (19, 21, 23),
}
