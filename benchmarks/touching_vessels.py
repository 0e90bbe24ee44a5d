"""Trunks with a vessel that leaves by its own origin, fuses with a neighbour in passing, and goes on."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from aortaseg_metrics.engine.grid import Grid
from aortaseg_metrics.engine.masks import Mask
from aortaseg_metrics.phantoms.canvas import Canvas
from aortaseg_metrics.phantoms.ripple import Ripple
from aortaseg_metrics.phantoms.tubes import Tube, paint_tube

from .split_cases import as_mask

SPACINGS = [(0.7, 0.7, 0.7), (0.8, 0.8, 1.5), (1.0, 1.0, 1.0), (0.8, 0.8, 2.5), (1.5, 1.5, 1.5)]
_TRUNK, _HOST, _PASSER = 1, 2, 3


def touching_case(seed: int) -> tuple[Mask, Grid, dict[str, Mask]]:
    """The mask, its grid, and the two true vessels. Most of the passer lies beyond the contact."""
    rng = np.random.default_rng([seed, 2])
    spacing = np.array(SPACINGS[seed % len(SPACINGS)])
    while not (tubes := _scene(rng, thinnest=max(1.6, 1.2 * np.sqrt(spacing.min() * spacing.max())))):
        pass
    points = np.concatenate([tube.points for tube in tubes])
    low, high = points.min(axis=0) - 15 - rng.random(3), points.max(axis=0) + 15
    canvas = Canvas(tuple(((high - low) / spacing).astype(int)), spacing, low)
    labels, ripple = np.zeros(canvas.shape, np.uint8), Ripple(rng, 8.0)
    for tube in tubes:
        paint_tube(labels, canvas, tube, ripple, roughness_mm=0.2)
    vessels = {"host": as_mask(labels == _HOST), "passer": as_mask(labels == _PASSER)}
    return as_mask(labels), Grid(canvas.shape, tuple(spacing)), vessels


def _scene(rng: np.random.Generator, thinnest: float) -> list[Tube]:
    """Empty where the tubes that were drawn at random meet anywhere else."""
    width, host_radius = rng.uniform(8, 12), rng.uniform(3, 5.5)
    trunk = Tube.through([(0, 0, -110), (0, 0, 110)], [width, width], _TRUNK, 2)
    way = _turned(np.array([1.0, 0, 0]), np.array([0, 1.0, 0]), rng.uniform(-10, 55))
    host = Tube.through([0 * way, 110 * way], [host_radius, 0.8 * host_radius], _HOST, 2)
    fork, aside = rng.uniform(40, 70) * way, _across(way, rng)
    limb = Tube.through([fork, fork + 45 * _turned(way, aside, 45)], [0.65 * host_radius] * 2, _HOST, 2)

    radius, normal = max(rng.uniform(0.4, 0.9) * host_radius, thinnest), _across(way, rng)
    if is_on_trunk := rng.random() < 0.25:
        way = np.array([0, 0, -1.0])
        normal = _across(way, rng)
        wall = width * normal + rng.uniform(-10, 30) * way
    else:
        wall = (width / way[0] + rng.uniform(8, 35)) * way + 0.93 * host_radius * normal
    contact = wall + radius * rng.uniform(0.2, 0.85) * normal
    heading = _turned(way, normal, rng.choice([-1, 1]) * rng.uniform(0, 35 if is_on_trunk else 80))
    before = contact - 20 * heading + 5 * normal
    outwards = before * [1, 1, 0] / np.hypot(*before[:2])
    origin = np.array([0, 0, before[2] - 22 * heading[2]])
    knots = [origin, origin + (width + 3) * outwards + (0, 0, 5 * heading[2]), before]
    knots += [contact + step * heading + step**2 / 100 * normal for step in (-7, 0, 7, 25)]
    knots.append(knots[-1] + 70 * (heading + 0.5 * normal))
    passer = Tube.through(knots, np.linspace(radius, 0.9 * radius, len(knots)), _PASSER, 2)

    steps = np.diff(passer.points, axis=0)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    is_clear = trunk.clearance(passer.points) > radius + 1.5
    is_away = np.linalg.norm(passer.points - contact, axis=1) > 18
    after_origin = np.arange(len(is_clear)) >= is_clear.argmax()
    neighbours = np.minimum(host.clearance(passer.points), limb.clearance(passer.points))
    is_sound = (
        (steps[4:] * steps[:-4]).sum(axis=1).min() > 0.3
        and is_clear.argmax() + 4 < passer.nearest(contact) - 3
        and is_clear[after_origin & (is_away | (not is_on_trunk))].all()
        and (neighbours > radius + 1.5)[(is_away | is_on_trunk) & (trunk.clearance(passer.points) > 0)].all()
        and trunk.clearance(limb.points).min() > 6
    )
    return [trunk, host, limb, passer] if is_sound else []


def _across(way: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    across = np.cross(way, rng.normal(size=3))
    return np.asarray(across / np.linalg.norm(across))


def _turned(way: NDArray[np.float64], axis: NDArray[np.float64], degrees: float) -> NDArray[np.float64]:
    return np.asarray(Rotation.from_rotvec(np.radians(degrees) * axis).apply(way))
