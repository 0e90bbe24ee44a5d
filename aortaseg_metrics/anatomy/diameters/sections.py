"""Cross-sections of a vessel. Each is a fan of rays in one plane, and its outline is their lengths.

The planes are laid once, through a reference. Any other mask is then measured in the same planes.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine.grid import Floats, Grid
from .rays import RayCaster, to_mm

Flags = NDArray[np.bool_]

RAYS = 64
# No aneurysm reaches this far from the centreline, and a flood is cut off here.
LONGEST_RAY_MM = 100.0
# What stands out of an outline by this much, over less than this share of a turn, is not its wall: it is the stump of
# a branch, or the place where a flap meets the wall.
_LEAST_SPIKE_MM = 1.5
_WIDEST_SPIKE = 1 / 8
# A section is cast again from its own middle when that lies this far from where the reference has it.
_OFF_CENTRE_MM = 1.0
_MOST_RECASTS = 3
# Noise fills about half of any outline, and two lumens with a thick flap over 70%. One section of noise can
# look solid by chance, so it is judged together with this many on either side.
_LEAST_SOLIDITY, _SOLIDITY_NEIGHBOURS = 0.65, 5
# For its longest chord, an outline is averaged with up to this many on either side, over about a voxel.
_MOST_NEIGHBOURS = 3


class Sections(NamedTuple):
    """What a mask measures in some planes. Where it is missing, both diameters are 0.

    Attributes:
        diameters_mm: of the circle with each section's area.
        chords_mm: the longest distance across each section.
        centres: the centroids, in mm along the array's axes.
    """

    diameters_mm: Floats
    chords_mm: Floats
    centres: Floats


@dataclass(frozen=True)
class Planes:
    """Planes across a reference's vessel, and what the reference looks like in them.

    Attributes:
        centres: (n, 3), in mm along the array's axes.
        axes: (n, 2, 3), two directions at right angles in each plane.
        limits: (n, rays), how far each ray may run before it enters another limb of the vessel.
        hidden: (n, rays), the rays that meet no wall, as at a branch. Their length is taken from their neighbours.
        radii: (n, rays), the reference's outlines.
        solidity: (n,), the share of each outline that the reference fills.
    """

    centres: Floats
    axes: Floats
    limits: Floats
    hidden: Flags
    radii: Floats
    solidity: Floats

    def __getitem__(self, chosen: Flags | slice) -> "Planes":
        return Planes(*(each[chosen] for each in vars(self).values()))

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values())

    def measure(self, caster: RayCaster, offset: Floats | float = 0.0) -> Sections:
        """Measure a mask whose vessel overlaps the reference's, once that is moved by `offset`."""
        starts, rays = self.centres + offset, self.radii.shape[1]
        radii, solidity = np.zeros(self.radii.shape), np.ones(len(starts))
        expected, pending = centroids(self.radii, self.axes), np.arange(len(starts))
        for recast in range(_MOST_RECASTS + 1):
            axes, known = self.axes[pending], self.radii[pending]
            found, solidity[pending] = caster.cast(starts[pending], fans(axes, rays), self.limits[pending], known)
            hidden, walls = self.hidden[pending], _without_notches(found)
            radii[pending] = _bridged(walls, hidden | _stumps(walls - known, hidden))
            shifts = centroids(radii[pending], axes) - expected[pending]
            off_centre = (np.linalg.norm(shifts, axis=1) > _OFF_CENTRE_MM) & found.any(axis=1)
            if recast == _MOST_RECASTS or not off_centre.any():
                break
            pending = pending[off_centre]
            starts[pending] += shifts[off_centre]
        areas = diameters(radii) ** 2
        radii[_summed_nearby(areas * (solidity - _LEAST_SOLIDITY * self.solidity)) < 0] = 0
        chords = _longest_chords(_without_staircase(radii, starts, self.axes, caster.grid))
        # No shape is narrower than the circle of its area, but smoothing can make it seem so.
        return Sections(diameters(radii), np.maximum(chords, diameters(radii)), starts + centroids(radii, self.axes))


def axes_across(normals: Floats) -> Floats:
    """Two directions in each plane, which twist as little as they can from one plane to the next."""
    first = np.cross(normals, np.eye(3)[np.abs(normals).round(6).argmin(axis=1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    second = np.cross(normals, first)
    twists = np.arctan2((first[:-1] * second[1:]).sum(axis=1), (first[:-1] * first[1:]).sum(axis=1))
    turns = np.concatenate(([0.0], np.cumsum(twists)))[:, None]
    cosines, sines = np.cos(turns), np.sin(turns)
    return np.stack((cosines * first + sines * second, cosines * second - sines * first), axis=1)


@functools.cache
def _circle(rays: int) -> Floats:
    angles = np.arange(rays) * (2 * np.pi / rays)
    return np.stack((np.cos(angles), np.sin(angles)), axis=1)


def fans(axes: Floats, rays: int) -> Floats:
    """(n, rays, 3): evenly spread directions in each plane."""
    return _circle(rays) @ axes


def diameters(radii: Floats) -> Floats:
    """Of the circles with the outlines' areas."""
    return np.asarray(2 * np.sqrt((radii**2).mean(axis=1)))


def centroids(radii: Floats, axes: Floats) -> Floats:
    """Of the outlines, as seen from the starts of their rays."""
    moments = 2 / 3 * (radii**2 * radii)[:, None] @ _circle(radii.shape[1]) @ axes
    return np.asarray(moments[:, 0] / np.maximum((radii**2).sum(axis=1, keepdims=True), 1e-9))


def outlines(radii: Floats, hidden: Flags) -> Floats:
    """The rays' lengths, with the hidden ones and the notch of a flap bridged."""
    return _bridged(_without_notches(radii), hidden)


def _without_notches(radii: Floats) -> Floats:
    """A flap notches the outline where it meets the wall. From a start within the flap, a wider arc finds no wall."""
    wide = -_opened(-radii, 2 * _WIDEST_SPIKE)
    radii = np.where(radii < wide / 4, np.minimum(wide, np.median(radii, axis=1, keepdims=True)), radii)
    narrow = -_opened(-radii, _WIDEST_SPIKE)
    return np.where(narrow - radii > _LEAST_SPIKE_MM, narrow, radii)


def _bridged(radii: Floats, hidden: Flags) -> Floats:
    """Each hidden value replaced by interpolation around the circle."""
    rows, rays = np.flatnonzero(hidden.any(axis=1) & ~hidden.all(axis=1)), radii.shape[1]
    if not len(rows):
        return radii
    # Three turns of every outline lie end to end, so that one interpolation serves them all.
    turns, known = np.tile(radii[rows], 3), ~np.tile(hidden[rows], 3)
    places = np.arange(turns.size).reshape(turns.shape)
    bridged = radii.copy()
    bridged[rows] = np.interp(places[:, rays : 2 * rays], places[known], turns[known])
    return bridged


def _highest_nearby(values: Floats, share: float) -> Floats:
    """The largest value within an arc of this share of a turn."""
    rays = values.shape[1]
    half = round(share * rays / 2)
    wrapped = np.concatenate((values[:, rays - half :], values, values[:, :half]), axis=1)
    return functools.reduce(np.maximum, (wrapped[:, start : start + rays] for start in range(2 * half + 1)))


def _opened(values: Floats, share: float) -> Floats:
    """With every peak cut down to where it is this share of a turn wide."""
    return _highest_nearby(-_highest_nearby(-values, share), share)


def _stumps(excess: Floats, hidden: Flags) -> Flags:
    """The rays that run into a vessel which the reference lacks here: it stands out further than it is wide."""
    excess = np.where(hidden, np.median(excess, axis=1, keepdims=True), excess)
    shoulders, base = _opened(excess, _WIDEST_SPIKE), _opened(excess, 2 * _WIDEST_SPIKE)
    peaks = excess - shoulders > np.maximum(shoulders - base, _LEAST_SPIKE_MM)
    return (_highest_nearby(peaks.astype(np.float64), _WIDEST_SPIKE) > 0) & (excess > base)


def _summed_nearby(values: Floats) -> Floats:
    return np.convolve(np.pad(values, _SOLIDITY_NEIGHBOURS), np.ones(2 * _SOLIDITY_NEIGHBOURS + 1), "valid")


def _without_staircase(radii: Floats, starts: Floats, axes: Floats, grid: Grid) -> Floats:
    """Outlines with the voxels' steps smoothed away, since the longest chord would pick the highest of them."""
    voxel_mm, rays = to_mm(np.ones(3), grid), radii.shape[1]
    found, sigma_mm = radii.max(axis=1) > 0, float(voxel_mm.prod()) ** (1 / 3)
    totals, weights = radii.copy(), np.ones(len(radii))
    for apart in range(1, _MOST_NEIGHBOURS + 1):
        squared = ((starts[apart:] - starts[:-apart]) ** 2).sum(axis=1)
        weight = np.exp(-squared / (2 * sigma_mm**2)) * (found[apart:] & found[:-apart])
        for own, other in itertools.permutations((slice(apart, None), slice(-apart))):
            totals[own] += weight[:, None] * radii[other]
            weights[own] += weight
    waves = np.fft.rfft(totals / weights[:, None])
    # A round wall stays in one layer of voxels over an angle that goes with the root of the layer over the radius.
    layer_mm = np.sqrt(((axes * voxel_mm) ** 2).sum(axis=(1, 2)) - voxel_mm.min() ** 2)
    angles = np.sqrt(layer_mm / np.maximum(radii.mean(axis=1), layer_mm)) / 2
    # An outline that is round to within a quarter of a layer is smoothed up to twice as widely.
    unround_mm = np.sqrt(2) * np.linalg.norm(waves[:, 2:], axis=1) / rays
    angles *= 1 + 1 / (1 + (4 * unround_mm / layer_mm) ** 4)
    return np.fft.irfft(waves / (1 + (angles[:, None] * np.arange(rays // 2 + 1)) ** 4), rays)


def _longest_chords(radii: Floats) -> Floats:
    rays, squares = radii.shape[1], radii**2
    longest = np.zeros(len(radii))
    for apart in range(rays // 4, rays // 2 + 1):
        others = np.roll(radii, apart, axis=1)
        chords = squares + others * (others - 2 * _circle(rays)[apart, 0] * radii)
        longest = np.maximum(longest, chords.max(axis=1))
    return np.sqrt(longest)
