"""Common departures from the usual branching. Lengths are an average adult's, in mm."""

from dataclasses import replace

import numpy as np

from aortaseg_metrics.phantoms.canvas import Floats
from aortaseg_metrics.phantoms.courses import Branches, Courses, IliacPlan, make_vessel, unit
from aortaseg_metrics.phantoms.numbering import VESSEL_LABELS

from ..engine.grid import arc_lengths
from .tubes import THINNEST_RADIUS_MM, Tube

# An accessory renal artery has at most this share of the main one's radius.
_WIDEST_ACCESSORY_SHARE = 0.72


def _at(tube: Tube, shares: Floats) -> Floats:
    """The centreline's points at shares of its length."""
    along = arc_lengths(tube.points)
    return np.stack([np.interp(shares * along[-1], along, axis) for axis in tube.points.T], axis=1)


def with_vertebral(rng: np.random.Generator, body: Courses) -> Branches:
    """A left vertebral artery between the left carotid and the left subclavian, which moves on to make room."""
    (carotid,), (subclavian,) = body.branches["left_common_carotid"], body.branches["left_subclavian"]
    radius = rng.uniform(1.7, 2.4)
    onward = unit(subclavian.points[0] - carotid.points[0])
    subclavian = replace(subclavian, points=subclavian.points + onward * (2 * radius + rng.uniform(2, 5)) * body.size)
    shares = np.array([0, 0.45, 1])
    before, after = _at(carotid, shares), _at(subclavian, shares)
    middle_of_gap = (before + after + onward * (carotid.radii[0] - subclavian.radii[0])) / 2
    # It heads back and inwards, for the cervical spine.
    knots = middle_of_gap + np.outer(shares**2, rng.uniform((2, -12, 0), (8, -6, 10))) * body.branch_scale
    vertebral = make_vessel(body, knots, radius, VESSEL_LABELS["left_vertebral"][0])
    return body.branches | {"left_vertebral": (vertebral,), "left_subclavian": (subclavian,)}


def with_bovine_arch(rng: np.random.Generator, body: Courses) -> Branches:
    """One wide trunk, from which the left carotid forks a centimetre or two above the aorta."""
    branches = dict(body.branches)
    (innominate,), (carotid,) = branches["innominate"], branches.pop("left_common_carotid")
    along = arc_lengths(innominate.points)
    wall = body.trunk.radii[body.apex]
    fork = wall + rng.uniform(3, 14) * body.branch_scale
    shared = np.interp(along, (fork, fork + 20 * body.branch_scale), (1, 0))
    towards_carotid = 0.3 * (carotid.points[0] - innominate.points[0])
    stem = replace(
        innominate,
        points=innominate.points + np.outer(1 - along / along[-1], towards_carotid),
        radii=innominate.radii + shared * rng.uniform(0.4, 0.6) * carotid.radii[0],
    )
    # The carotid leans left across the trachea before it rises on its usual course.
    knots = [_at(stem, np.array([fork / along[-1]]))[0], *_at(carotid, np.array([fork / along[-1] + 0.3, 1]))]
    limb = make_vessel(body, knots, carotid.radii[0] / body.size, VESSEL_LABELS["innominate"][0])
    return branches | {"innominate": (stem, limb)}


def with_accessory_renals(rng: np.random.Generator, body: Courses) -> Branches:
    """A thinner second renal artery on one side or both: mostly to the lower pole, sometimes to the upper."""
    branches = dict(body.branches)
    sides = (["left"], ["right"], ["left", "right"])[rng.integers(3)]
    for side in sides:
        (main,), name = branches[f"{side}_renal"], f"{side}_accessory_renal"
        lower_pole = rng.random() < 0.75
        rise = -rng.uniform(13, 45) if lower_pole else rng.uniform(11, 14)
        index = body.descending(main.points[0, 2] + rise * body.size)
        start = body.trunk.points[index]
        outward = unit(np.array([1 if side == "right" else -1, rng.uniform(-0.1, 0.45 if lower_pole else 0.1), 0]))
        wall = start + outward * body.trunk.radii[index]
        pole = main.points[-1] + np.array([0, 0, -1 if lower_pole else 1]) * rng.uniform(20, 32) * body.branch_scale
        # Beside an aneurysm it must first get clear of the sac.
        pole[0] += outward[0] * max(body.trunk.radii[index] - 10 * body.size, 0)
        knots = [start, wall, (wall + pole) / 2 + outward * 3 * body.branch_scale, pole]
        radius = main.radii[0] / body.size * rng.uniform(0.55, _WIDEST_ACCESSORY_SHARE)
        # A child's would else be as wide as each other, since no vessel is drawn thinner than the least radius.
        branches[f"{side}_renal"] = (
            replace(main, radii=np.maximum(main.radii, THINNEST_RADIUS_MM / _WIDEST_ACCESSORY_SHARE)),
        )
        branches[name] = (make_vessel(body, knots, radius, VESSEL_LABELS[name][0]),)
    return branches


def with_ima(rng: np.random.Generator, body: Courses) -> Branches:
    """The inferior mesenteric artery: from the left front of the aorta, 3 to 4.5 cm above its end, and down."""
    trunk, scale = body.trunk, body.branch_scale
    height, angle = rng.uniform(30, 45), np.radians(rng.uniform(15, 45))
    outward = np.array([-np.sin(angle), np.cos(angle), 0])
    origin = body.descending(height * body.size)
    knots = [trunk.points[origin]]
    for share, clearance in ((0.9, 2), (0.55, rng.uniform(8, 11)), (0, rng.uniform(13, 17))):
        index = body.descending(share * height * body.size)
        knots.append(trunk.points[index] + outward * (trunk.radii[index] + clearance * scale))
    # It ends in front of the left common iliac.
    knots.append(knots[-1] + rng.uniform((-12, 1, -45), (-2, 6, -25)) * scale)
    return body.branches | {"ima": (make_vessel(body, knots, rng.uniform(1.6, 2.3), VESSEL_LABELS["ima"][0]),)}


def _iliac_end(length: float, degrees: float) -> tuple[float, float, float]:
    return length * np.sin(np.radians(degrees)), -5, -length * np.cos(np.radians(degrees))


def unequal_iliacs(rng: np.random.Generator) -> tuple[IliacPlan, IliacPlan]:
    """A wide iliac and a narrow one, on either side, each of its own length and angle."""
    wide, narrow = (
        IliacPlan(_iliac_end(rng.uniform(40, 75), rng.uniform(18, 42)), radius_range=radii)
        for radii in ((6.2, 7.4), (3.4, 4.6))
    )
    return (wide, narrow) if rng.integers(2) else (narrow, wide)


def with_narrow_end(rng: np.random.Generator, body: Courses) -> Tube:
    """The trunk, tapering from the renal arteries to 12 to 14.5 mm wide at its end."""
    trunk = body.trunk
    taper = np.interp(trunk.points[:, 2] / body.size, (10, 95), (1, 0))
    return replace(trunk, radii=trunk.radii + taper * (rng.uniform(6, 7.25) * body.size - trunk.radii))


def straight_iliac(rng: np.random.Generator, body: Courses) -> tuple[IliacPlan, IliacPlan]:
    """One iliac that looks like more aorta, and a narrower one that leaves it like a side branch."""
    aorta = body.trunk.radii[-1] / body.size
    straight = IliacPlan(
        _iliac_end(rng.uniform(55, 75), rng.uniform(3, 9)),
        external_end=(rng.uniform(18, 30), 16, -95),
        radius_range=(0.88 * aorta, 0.98 * aorta),
        external_share=0.88,
    )
    other = IliacPlan(_iliac_end(rng.uniform(45, 65), rng.uniform(35, 55)), radius_range=(0.6 * aorta, 0.8 * aorta))
    return (straight, other) if rng.integers(2) else (other, straight)
