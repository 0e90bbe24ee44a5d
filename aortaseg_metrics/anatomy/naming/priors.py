"""What is usual in an aorta: the one table from which the trunk's course and the vessels' names are judged.

Directions are (right, anterior, superior), and lengths an average adult's in mm. The widths and distances of the
arch vessels, the places of the visceral arteries and how common each variant is are this project's settings, taken
from the abstracts of anatomical studies. The other values, and the spreads, are set from the test masks.
"""

from __future__ import annotations

from typing import NamedTuple

Direction = tuple[float, float, float]


class Link(NamedTuple):
    """Where a vessel leaves, relative to one that stands earlier in the table.

    Attributes:
        distance_mm: downstream of the other.
        spread_mm: the standard deviation of that.
        width: its radius over the other's, where that tells them apart.
        apart: the direction in which it diverges from the other.
        length: its length over the other's, where that tells left from right.
    """

    other: str
    distance_mm: float
    spread_mm: float
    width: float | None = None
    apart: Direction | None = None
    length: float | None = None


class Prior(NamedTuple):
    """One vessel.

    Attributes:
        odds: the log odds that an arm which fits perfectly is this vessel, and not one without a name.
        width: its radius over the trunk's.
        flow: the trunk's direction where it leaves.
        side: the direction in which it leaves.
        aim: the direction from its origin to where it is 70 mm further on.
        aim_degrees: the spread of that.
        links: the first is to its usual companion.
        absence: the log odds against a mask that shows its companion and its place, and lacks it.
        needs: a vessel without which it has no name.
        excludes: a vessel that it takes the place of.
        least_mm: a shorter stub, or one in doubt, cannot be told from a lumbar artery, or from the end of the trunk.
    """

    odds: float
    width: float
    flow: Direction
    side: Direction
    aim: Direction
    aim_degrees: float
    links: tuple[Link, ...] = ()
    absence: float = 0.0
    needs: str | None = None
    excludes: str | None = None
    least_mm: float = 0.0


# Standard deviations: of a direction in degrees, and of the logarithm of a ratio of radii or of lengths.
FLOW_DEGREES = 28.0
SIDE_DEGREES = 28.0
APART_DEGREES = 18.0
WIDTH_SPREAD = 0.38
LINKED_WIDTH_SPREAD = 0.19
LENGTH_SPREAD = 0.16

# The log odds that a vessel gains from lying in its usual place relative to another.
LINK_ODDS = 2.5
# An arm without a name is usually up to this share of the trunk's radius, with this spread. A wider one costs once
# for each 70 mm of its length, up to this many times.
NAMELESS_WIDTH, NAMELESS_SPREAD = 0.3, 0.18
NAMELESS_LENGTHS = 3

_DOWN: Direction = (0.05, 0.2, -1.0)
_ROOT: Direction = (0.45, 0.1, 0.9)
ILIACS = ("left_common_iliac", "right_common_iliac")

# fmt: off
PRIORS: dict[str, Prior] = {
    "left_common_iliac": Prior(5.5, 0.65, (0, 0.05, -1), (-0.45, -0.05, -0.9), (-0.42, -0.3, -0.85), 23,
        least_mm=15),
    "right_common_iliac": Prior(5.5, 0.65, (0, 0.05, -1), (0.45, 0, -0.9), (0.42, -0.25, -0.85), 23,
        (Link("left_common_iliac", 0, 20, apart=(1, 0, 0)),), needs="left_common_iliac", least_mm=15),
    "innominate": Prior(5.0, 0.52, (-0.45, -0.6, 0.65), (0.3, 0.2, 0.9), (0.35, 0, 0.95), 25,
        (Link("left_common_iliac", -430, 110),), absence=3.0),
    "right_common_carotid": Prior(0.5, 0.28, (-0.45, -0.6, 0.65), (0.3, 0.2, 0.9), (0.3, 0, 0.95), 25,
        excludes="innominate"),
    "left_subclavian": Prior(5.0, 0.4, (-0.4, -0.9, 0.15), (-0.15, -0.05, 1), (-0.35, -0.05, 0.95), 25,
        (Link("innominate", 28, 10, width=0.73), Link("right_common_carotid", 22, 12)), absence=3.5),
    "left_common_carotid": Prior(4.5, 0.31, (-0.5, -0.75, 0.45), (-0.05, 0.2, 1), (-0.15, 0.05, 1), 25,
        (Link("innominate", 12, 7, width=0.6), Link("left_subclavian", -16, 6, width=0.81),
         Link("right_common_carotid", 8, 8, width=1.0)), absence=1.0),
    "left_vertebral": Prior(3.5, 0.16, (-0.45, -0.85, 0.3), (-0.1, 0, 1), (-0.15, -0.05, 1), 25,
        (Link("left_subclavian", -7, 5, width=0.45), Link("left_common_carotid", 10, 6),
         Link("innominate", 21, 8, width=0.31)),
        needs="left_subclavian"),
    "aberrant_right_subclavian": Prior(3.5, 0.42, (-0.3, -0.9, -0.2), (0.5, -0.5, 0.6), (0.7, 0, 0.7), 25,
        (Link("left_subclavian", 12, 10),), needs="right_common_carotid"),
    "left_coronary": Prior(2.0, 0.14, _ROOT, (-0.8, -0.5, 0.2), (-0.9, 0.1, -0.3), 35,
        (Link("innominate", -70, 20),)),
    "right_coronary": Prior(2.0, 0.13, _ROOT, (0.3, 0.95, 0), (0.55, 0.5, -0.65), 35,
        (Link("left_coronary", 0, 12), Link("innominate", -70, 20))),
    "sma": Prior(4.5, 0.33, _DOWN, (0, 0.95, -0.15), (0.05, 0.6, -0.8), 25,
        (Link("left_common_iliac", -120, 35), Link("left_subclavian", 280, 65)), absence=2.5),
    "coeliac": Prior(4.5, 0.31, _DOWN, (-0.2, 0.95, 0.05), (-0.1, 1, 0.05), 45,
        (Link("sma", -20, 9), Link("left_common_iliac", -137, 38), Link("left_subclavian", 260, 65)), absence=2.0),
    "left_renal": Prior(4.5, 0.26, _DOWN, (-1, 0.05, -0.05), (-0.9, -0.3, -0.2), 25,
        (Link("sma", 14, 13), Link("coeliac", 35, 14), Link("left_common_iliac", -105, 32),
         Link("left_subclavian", 295, 70)), absence=1.0),
    "right_renal": Prior(4.5, 0.26, _DOWN, (0.92, 0.35, -0.1), (0.9, -0.2, -0.3), 25,
        (Link("left_renal", -1, 9, length=1.25), Link("sma", 12, 13), Link("coeliac", 34, 14),
         Link("left_common_iliac", -107, 32), Link("left_subclavian", 295, 70)), absence=1.0),
    "left_accessory_renal": Prior(4.3, 0.17, _DOWN, (-1, 0.1, -0.05), (-0.9, -0.25, -0.15), 25,
        (Link("left_renal", 12, 26, width=0.65),), needs="left_renal", least_mm=20),
    "right_accessory_renal": Prior(4.3, 0.17, _DOWN, (0.92, 0.35, -0.1), (0.9, -0.15, -0.15), 25,
        (Link("right_renal", 12, 26, width=0.65),), needs="right_renal", least_mm=20),
    "ima": Prior(3.5, 0.24, _DOWN, (-0.4, 0.8, -0.35), (-0.25, 0.15, -0.95), 25,
        (Link("left_common_iliac", -42, 16), Link("sma", 80, 25), Link("left_renal", 65, 25))),
}
# fmt: on

# The left carotid leaves the arch, or else forks early from the innominate, as in a bovine arch. These are the log odds
# against a reading that has it twice, or a common iliac that forks early, and against one that has it nowhere.
FORK_ODDS = 2.5
NO_CAROTID_ODDS = 3.5

# The arch, from the ascending aorta to the descending at the same height, and how high the ascending aorta rises
# at most, with its spread as a share of that.
ARCH_DIRECTION: Direction = (-0.5, -0.85, 0.0)
ARCH_DEGREES = 22.0
ARCH_ODDS = 4.0
ASCENDING_MM, ASCENDING_SPREAD = 100.0, 0.2
# The aorta below the arch. That it narrows downstream is worth these log odds at most, since an aneurysm can hide it.
TAPER_ODDS = 1.5
DESCENT_DIRECTION = _DOWN
# Little tells an abdomen from its mirror image, but that the aorta lies left of the midline and nears it downwards.
# Its end lies this far right of the middle between the groins, where iliacs of this length end. Up to this far above
# its end, it leans to the right by this share of the way. Each has its spread.
END_OFFSET_MM, END_OFFSET_SPREAD_MM = -6.5, 5.0
GROIN_MM = 140.0
LEAN_MM = 200.0
LEAN, LEAN_SPREAD = -0.04, 0.03
# This far along, the right iliac crosses the veins, and so lies in front of the left one by this angle.
CROSSING_MM = 25.0
CROSSING_DEGREES, CROSSING_SPREAD_DEGREES = 13.0, 7.0
# A tortuous aorta or a patient askew gives any value, this share as often as the usual one.
STRAY_DENSITY = 0.15

# A trunk narrows for good to this share of its radius at most, with this spread. A branch is thinner still.
TAPER, TAPER_SPREAD = 0.75, 0.08
# The log odds of a trunk that takes in all of the tree's bulkiest path, against one that takes in none.
BULK_ODDS = 3.0
# No branch keeps this share of the trunk's radius for long. Each radius of such length costs these log odds.
TRUNK_LIKE_SHARE, WIDE_ARM_COST = 0.9, 0.7
# The log odds against a branch that is wider than this from its start, as if the aorta went on.
ECTASIA_ODDS, WIDEST_BRANCH_MM = 7.0, 19.0
