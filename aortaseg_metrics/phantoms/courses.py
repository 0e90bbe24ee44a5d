"""The course and width of every vessel of a usual aorta, in mm, before any grid is chosen.

Coordinates are RAS, with the iliac bifurcation near zero. Lengths written here are an average adult's.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from aortaseg_metrics.phantoms.canvas import Floats
from aortaseg_metrics.phantoms.numbering import ILIACS, TRUNK_LABELS, VESSEL_LABELS

from ..engine.grid import arc_lengths
from .tubes import Flap, Tube

FieldOfView: TypeAlias = Literal["whole", "chest", "abdomen"]
Branches: TypeAlias = dict[str, tuple[Tube, ...]]

# x, y, z and radius, from the root to the bifurcation.
_TRUNK = np.array(
    [
        (4, 46, 268, 11.5),
        (10, 49, 279, 13.5),
        (17, 52, 294, 14.5),
        (24, 51, 320, 16.0),
        (19, 43, 349, 15.5),
        (5, 25, 369, 14.2),
        (-11, 2, 374, 13.3),
        (-23, -22, 362, 12.8),
        (-28, -36, 332, 12.5),
        (-25, -38, 280, 12.2),
        (-16, -28, 220, 11.7),
        (-9, -13, 160, 11.0),
        (-5, 0, 100, 9.7),
        (-3, 8, 50, 9.0),
        (0, 9, 0, 8.7),
    ]
)
STEP_MM = 4.0
# Below this size branches get no shorter, so that each still stands clear of the trunk.
_SHORTEST_SCALE = 0.45
# The right common iliac crosses in front of the veins. It ends this much further forward, and the left further back.
_CROSSING_MM = 5.0


@dataclass(frozen=True, eq=False)
class Courses:
    """A branch is its stem, which starts on the trunk's centreline, followed by the tubes that fork from it."""

    trunk: Tube
    sinuses: tuple[Tube, ...]
    branches: Branches
    flap: Flap | None
    size: float

    @property
    def tubes(self) -> list[Tube]:
        return [self.trunk, *self.sinuses, *(tube for branch in self.branches.values() for tube in branch)]

    @property
    def branch_scale(self) -> float:
        return max(self.size, _SHORTEST_SCALE)

    @property
    def apex(self) -> int:
        """The index of the trunk's highest point."""
        return int(self.trunk.points[:, 2].argmax())

    def descending(self, height_mm: float) -> int:
        """The index of the descending trunk's point nearest to a height."""
        return self.apex + int(np.abs(self.trunk.points[self.apex :, 2] - height_mm).argmin())


def unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))


def make_trunk(rng: np.random.Generator, size: float, tortuosity: float) -> Tube:
    knots = _TRUNK[:, :3] * rng.uniform((0.85, 0.92, 0.96), (1.2, 1.15, 1.05))
    knots[:3] += rng.uniform(-4, 4, 3)
    knots[3:] += rng.uniform(-1.5, 1.5, knots[3:].shape)
    radii = _TRUNK[:, 3] * np.linspace(rng.uniform(0.95, 1.05), rng.uniform(0.93, 1.08), len(knots))
    tube = Tube.through(knots * size, radii * size, TRUNK_LABELS[0], STEP_MM * size)
    # Bends build up below the arch and ease off towards the bifurcation.
    height = tube.points[:, 2] / size
    weight = np.interp(height, (0, 70, 240, 345), (0.3, 1, 1, 0)) * (np.arange(len(height)) > height.argmax())
    for axis, amplitude_mm in enumerate((11.0, 5.0)):
        wave = np.sin(2 * np.pi * (height / rng.uniform(190, 280) + rng.random()))
        tube.points[:, axis] += tortuosity * amplitude_mm * size * weight * wave
    return tube


def make_sinuses(rng: np.random.Generator, trunk: Tube) -> tuple[Tube, ...]:
    centre, radius = trunk.points[2], trunk.radii[3]
    axis = unit(trunk.points[4] - trunk.points[0])
    side = unit(np.cross(axis, (0, 1, 0)))
    angles = rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3
    outward = np.outer(np.cos(angles), side) + np.outer(np.sin(angles), np.cross(axis, side))
    return tuple(
        Tube.ball(centre + 0.58 * radius * side, radius * rng.uniform(0.76, 0.86), TRUNK_LABELS[0]) for side in outward
    )


def make_vessel(body: Courses, knots: ArrayLike, radius: float, label: int) -> Tube:
    """A branch that narrows by a tenth along its length."""
    radii = np.linspace(1, 0.9, len(np.asarray(knots))) * radius * body.size
    return Tube.through(knots, radii, label, STEP_MM * body.branch_scale)


def arch_branches(rng: np.random.Generator, body: Courses) -> Branches:
    trunk, scale = body.trunk, body.branch_scale
    along = arc_lengths(trunk.points) / body.size
    radii = rng.uniform((5.8, 3.3, 4.3), (8.0, 4.2, 5.5))
    gaps = radii[:-1] + radii[1:] + rng.uniform(3, 7, 2)
    places = along[body.apex] + rng.uniform(-14, -8) + np.array([-gaps[0], 0, gaps[1]])
    top = trunk.points[body.apex, 2] + trunk.radii[body.apex]
    # How far each drifts to the right and forwards on its way up.
    drifts = np.array([(28, 6), (-8, 4), (-32, -10)]) + rng.uniform(-4, 4, (3, 2))
    branches: Branches = {}
    names = ("innominate", "left_common_carotid", "left_subclavian")
    for name, place, radius, drift in zip(names, places, radii, drifts, strict=True):
        start = np.array([np.interp(place, along, axis) for axis in trunk.points.T])
        rise = top - start[2] + rng.uniform(52, 66) * scale
        knots = [start + np.append(drift * scale * out, rise * up) for out, up in ((0, 0), (0.3, 0.45), (1, 1))]
        branches[name] = (make_vessel(body, knots, radius, VESSEL_LABELS[name][0]),)
    return branches


def visceral_branches(rng: np.random.Generator, body: Courses) -> Branches:
    trunk, size, scale = body.trunk, body.size, body.branch_scale
    renal = rng.uniform(98, 106)
    sma = renal + rng.uniform(17, 22)
    # Height of the origin, radius, direction through the wall, and two points beyond it.
    courses = {
        "coeliac": (sma + rng.uniform(17, 22), (3.0, 4.0), (0, 1, 0), [(-2, 16, 2), (-10, 34, 9)]),
        "right_renal": (renal + rng.uniform(-2, 4), (2.25, 3.0), (1, 0.2, 0), [(22, -3, -3), (48, -16, -10)]),
        "left_renal": (renal + rng.uniform(-5, 1), (2.25, 3.0), (-1, 0, 0), [(-18, -4, -1), (-40, -15, -6)]),
    }
    knots, radii = {}, {}
    for name, (height, radius, direction, beyond) in courses.items():
        index = body.descending(height * size)
        start = trunk.points[index]
        wall = start + unit(np.array(direction) + rng.uniform(-0.15, 0.15, 3)) * trunk.radii[index]
        course = np.array(beyond) * rng.uniform(0.95, 1.2) + rng.uniform(-1, 1, (2, 3)) * [[2], [5]]
        knots[name], radii[name] = [start, wall, *(wall + course * scale)], rng.uniform(*radius)
    # The SMA turns down and runs in front of the trunk, clear of any aneurysm.
    knots["sma"], radii["sma"] = [trunk.points[body.descending(sma * size)]], rng.uniform(3.0, 3.9)
    length, lean = rng.uniform(60, 80), rng.uniform(-4, 12)
    for share, clearance in ((0.08, 10), (0.33, 23), (0.66, 29), (1, 32)):
        index = body.descending((sma - share * length) * size)
        knots["sma"].append(trunk.points[index] + (lean * share * scale, trunk.radii[index] + clearance * scale, 0))
    return {name: (make_vessel(body, knots[name], radii[name], VESSEL_LABELS[name][0]),) for name in knots}


@dataclass(frozen=True)
class IliacPlan:
    """A right iliac, or the mirror image of a left one: where its common and external parts end, and their radii."""

    common_end: tuple[float, float, float] = (27, -5, -48)
    external_end: tuple[float, float, float] = (28, 22, -70)
    radius_range: tuple[float, float] = (5.0, 6.2)
    external_share: float = 0.8


def iliac_branches(
    rng: np.random.Generator, body: Courses, tortuosity: float, plans: tuple[IliacPlan, IliacPlan]
) -> Branches:
    """The right iliac and the left, each with its external and internal fork."""

    def limb(start: Floats, course: Floats, radius: float, label: int) -> Tube:
        end = (course * rng.uniform(0.9, 1.12) + rng.uniform(-4, 4, 3) * (1, 1, 0)) * body.branch_scale
        bend = rng.uniform(-1, 1, 3) * (1.5, 3, 0) * tortuosity * body.branch_scale
        return make_vessel(body, [start, start + end / 2 + bend, start + end], radius, label)

    branches: Branches = {}
    for name, side, plan in zip(ILIACS, (1, -1), plans, strict=True):
        common, internal, external = VESSEL_LABELS[name]
        mirror = np.array([side, 1, 1])
        radius = rng.uniform(*plan.radius_range)
        stem = limb(body.trunk.points[-1], mirror * plan.common_end + (0, side * _CROSSING_MM, 0), radius, common)
        branches[name] = (
            stem,
            limb(stem.points[-1], mirror * plan.external_end, plan.external_share * radius, external),
            limb(stem.points[-1], mirror * (7, -32, -36), 0.6 * radius, internal),
        )
    return branches
