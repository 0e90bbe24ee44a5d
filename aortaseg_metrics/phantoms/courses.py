"""The course and width of every vessel, in mm, before any grid is chosen.

Coordinates are RAS, with the iliac bifurcation near zero. Lengths written here are an average adult's.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from aortaseg_metrics.phantoms.canvas import Floats
from aortaseg_metrics.phantoms.numbering import BRANCH_LABELS, TRUNK_LABELS
from aortaseg_metrics.phantoms.tubes import Flap, Tube, arc_lengths

FieldOfView: TypeAlias = Literal["whole", "chest", "abdomen"]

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
_STEP_MM = 4.0
# Below this size branches get no shorter, so that each still stands clear of the trunk.
_SHORTEST_SCALE = 0.45


@dataclass(frozen=True, eq=False)
class Courses:
    """A branch is its stem, which starts on the trunk's centreline, followed by the tubes that fork from its end."""

    trunk: Tube
    sinuses: tuple[Tube, ...]
    branches: dict[str, tuple[Tube, ...]]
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


def make_anatomy(
    seed: int, size: float, tortuosity: float, aneurysm: bool, dissection: bool, view: FieldOfView
) -> Courses:
    # One stream per part, so that a disease changes nothing else about the seed's aorta.
    trunk_rng, branch_rng, aneurysm_rng, flap_rng = np.random.default_rng(seed).spawn(4)
    trunk = _trunk(trunk_rng, size, tortuosity)
    body = Courses(trunk, _sinuses(trunk_rng, trunk), {}, None, size)
    if aneurysm:
        body = replace(body, trunk=_with_aneurysm(aneurysm_rng, body, view))
    branches = _arch_branches(branch_rng, body) | _visceral_branches(branch_rng, body)
    body = replace(body, branches=branches | _iliacs(branch_rng, body, tortuosity))
    return replace(body, trunk=_with_zones(body), flap=_flap(flap_rng, body) if dissection else None)


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))


def _trunk(rng: np.random.Generator, size: float, tortuosity: float) -> Tube:
    knots = _TRUNK[:, :3] * rng.uniform((0.85, 0.92, 0.96), (1.2, 1.15, 1.05))
    knots[:3] += rng.uniform(-4, 4, 3)
    knots[3:] += rng.uniform(-1.5, 1.5, knots[3:].shape)
    radii = _TRUNK[:, 3] * np.linspace(rng.uniform(0.95, 1.05), rng.uniform(0.93, 1.08), len(knots))
    tube = Tube.through(knots * size, radii * size, TRUNK_LABELS[0], _STEP_MM * size)
    # Bends build up below the arch and ease off towards the bifurcation.
    height = tube.points[:, 2] / size
    weight = np.interp(height, (0, 70, 240, 345), (0.3, 1, 1, 0)) * (np.arange(len(height)) > height.argmax())
    for axis, amplitude_mm in enumerate((11.0, 5.0)):
        wave = np.sin(2 * np.pi * (height / rng.uniform(190, 280) + rng.random()))
        tube.points[:, axis] += tortuosity * amplitude_mm * size * weight * wave
    return tube


def _sinuses(rng: np.random.Generator, trunk: Tube) -> tuple[Tube, ...]:
    centre, radius = trunk.points[2], trunk.radii[3]
    axis = _unit(trunk.points[4] - trunk.points[0])
    side = _unit(np.cross(axis, (0, 1, 0)))
    angles = rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3
    outward = np.outer(np.cos(angles), side) + np.outer(np.sin(angles), np.cross(axis, side))
    return tuple(
        Tube.ball(centre + 0.58 * radius * way, radius * rng.uniform(0.76, 0.86), TRUNK_LABELS[0]) for way in outward
    )


def _with_aneurysm(rng: np.random.Generator, body: Courses, view: FieldOfView) -> Tube:
    """The trunk with a bulge at a site that is in view."""
    trunk, size = body.trunk, body.size
    along = arc_lengths(trunk.points) / size
    infrarenal = (along[body.descending(45 * size)], 44.0)
    thoracic = (along[body.descending(rng.uniform(240, 290) * size)], rng.uniform(55, 75))
    ascending = (58.0, 44.0)
    sites = [infrarenal] * 2 * (view != "chest") + [thoracic, ascending] * (view != "abdomen")
    centre, half_length = sites[rng.integers(len(sites))]
    bulge = np.cos(np.pi / 2 * np.clip((along - centre) / half_length, -1, 1)) ** 2
    return replace(trunk, radii=trunk.radii + bulge * (rng.uniform(21, 27.5) * size - trunk.radii))


def _vessel(body: Courses, knots: ArrayLike, radius: float, label: int) -> Tube:
    """A branch that narrows by a tenth along its length."""
    radii = np.linspace(1, 0.9, len(np.asarray(knots))) * radius * body.size
    return Tube.through(knots, radii, label, _STEP_MM * body.branch_scale)


def _arch_branches(rng: np.random.Generator, body: Courses) -> dict[str, tuple[Tube, ...]]:
    trunk, scale = body.trunk, body.branch_scale
    along = arc_lengths(trunk.points) / body.size
    radii = rng.uniform((5.8, 3.3, 4.3), (8.0, 4.2, 5.5))
    gaps = radii[:-1] + radii[1:] + rng.uniform(3, 7, 2)
    places = along[body.apex] + rng.uniform(-14, -8) + np.array([-gaps[0], 0, gaps[1]])
    top = trunk.points[body.apex, 2] + trunk.radii[body.apex]
    # How far each drifts to the right and forwards on its way up.
    drifts = np.array([(28, 6), (-8, 4), (-32, -10)]) + rng.uniform(-4, 4, (3, 2))
    branches: dict[str, tuple[Tube, ...]] = {}
    names = ("innominate", "left_carotid", "left_subclavian")
    for name, place, radius, drift in zip(names, places, radii, drifts, strict=True):
        start = np.array([np.interp(place, along, axis) for axis in trunk.points.T])
        rise = top - start[2] + rng.uniform(52, 66) * scale
        knots = [start + np.append(drift * scale * out, rise * up) for out, up in ((0, 0), (0.3, 0.45), (1, 1))]
        branches[name] = (_vessel(body, knots, radius, BRANCH_LABELS[name][0]),)
    return branches


def _visceral_branches(rng: np.random.Generator, body: Courses) -> dict[str, tuple[Tube, ...]]:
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
    for name, (height, radius, way, beyond) in courses.items():
        index = body.descending(height * size)
        start = trunk.points[index]
        wall = start + _unit(np.array(way) + rng.uniform(-0.15, 0.15, 3)) * trunk.radii[index]
        course = np.array(beyond) * rng.uniform(0.95, 1.2) + rng.uniform(-1, 1, (2, 3)) * [[2], [5]]
        knots[name], radii[name] = [start, wall, *(wall + course * scale)], rng.uniform(*radius)
    # The SMA turns down and runs in front of the trunk, clear of any aneurysm.
    knots["sma"], radii["sma"] = [trunk.points[body.descending(sma * size)]], rng.uniform(3.0, 3.9)
    length, lean = rng.uniform(60, 80), rng.uniform(-4, 12)
    for share, clearance in ((0.08, 10), (0.33, 23), (0.66, 29), (1, 32)):
        index = body.descending((sma - share * length) * size)
        knots["sma"].append(trunk.points[index] + (lean * share * scale, trunk.radii[index] + clearance * scale, 0))
    return {name: (_vessel(body, knots[name], radii[name], BRANCH_LABELS[name][0]),) for name in knots}


def _iliacs(rng: np.random.Generator, body: Courses, tortuosity: float) -> dict[str, tuple[Tube, ...]]:
    def limb(start: Floats, course: Floats, radius: float, label: int) -> Tube:
        end = (course * rng.uniform(0.9, 1.12) + rng.uniform(-4, 4, 3) * (1, 1, 0)) * body.branch_scale
        bend = rng.uniform(-1, 1, 3) * (1.5, 3, 0) * tortuosity * body.branch_scale
        return _vessel(body, [start, start + end / 2 + bend, start + end], radius, label)

    branches: dict[str, tuple[Tube, ...]] = {}
    for name, side in (("right_iliac", 1), ("left_iliac", -1)):
        common, internal, external = BRANCH_LABELS[name]
        radius = rng.uniform(5.0, 6.2)
        stem = limb(body.trunk.points[-1], np.array([27 * side, -5, -48]), radius, common)
        branches[name] = (
            stem,
            limb(stem.points[-1], np.array([28 * side, 22, -70]), 0.8 * radius, external),
            limb(stem.points[-1], np.array([7 * side, -32, -36]), 0.6 * radius, internal),
        )
    return branches


def _with_zones(body: Courses) -> Tube:
    """The trunk with its ten zones, which are bounded by the origins of the branches."""
    trunk = body.trunk
    along = arc_lengths(trunk.points)

    def edge(name: str, side: int) -> float:
        stem = body.branches[name][0]
        return float(along[np.linalg.norm(trunk.points - stem.points[0], axis=1).argmin()] + side * stem.radii[0])

    subclavian, coeliac = edge("left_subclavian", 1), edge("coeliac", -1)
    renals = [edge(name, side) for name in ("right_renal", "left_renal") for side in (-1, 1)]
    arch = [edge("innominate", 1), edge("left_carotid", 1), subclavian, subclavian + 20 * body.size]
    ends = [*arch, (subclavian + coeliac) / 2, coeliac, edge("sma", -1), min(renals), max(renals) + 4 * body.size]
    zones = np.searchsorted(ends, along + _STEP_MM * body.size / 2)
    return replace(trunk, labels=np.array(TRUNK_LABELS, np.uint8)[zones])


def _flap(rng: np.random.Generator, body: Courses) -> Flap:
    """A flap from just below the arch into the abdomen, so that every field of view sees one of its ends."""
    first, last = (body.descending(height * body.size) for height in rng.uniform((300, 30), (340, 150)))
    points = body.trunk.points[first:last]
    tangents = np.gradient(points, axis=0)
    twist = rng.uniform(-np.pi, np.pi) * rng.integers(2)
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, twist, len(points))
    normals = np.cross(tangents, np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=1))
    return Flap(
        points=points,
        radii=body.trunk.radii[first:last],
        normals=normals / np.linalg.norm(normals, axis=1, keepdims=True),
        offset=rng.uniform(0.15, 0.35),
        thickness_mm=rng.uniform(1.5, 2.0) if body.size >= 0.75 else rng.uniform(1.0, 1.5),
        tears=tuple(rng.integers(5, len(points) - 5, rng.integers(3)).tolist()),
    )
