"""Does the score rank each grave error below a shift by one voxel, and what is the worst error that it lets pass?"""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from tests.support.cases import real_mask
from tests.support.damage import Body, on_grid

from .timing import heading, row

SPACINGS = ((1.5, 1.5, 1.5), (3.0, 3.0, 3.0))
FOLDERS = ("pairs/ref", "anatomy", "more-aortas")
# A vessel must be this long for a cut in its middle to lose more than the 10 mm that the score forgives.
LONG_VESSEL_MM = 40


def planned_errors(body: Body) -> Iterator[tuple[str, Any]]:
    """Each error's kind, and the prediction that has it."""
    yield from (("a gap of 5 mm in the trunk", body.with_gap(place)) for place in body.places(8))
    yield "the widest 30 mm drawn 15 mm too narrow", body.narrowed(15)
    yield "a leak of 50 mL from the trunk", body.with_leak(body.trunk[0][len(body.trunk[0]) // 2])
    for number in body.vessels:
        voxels, apart = body.vessel(number)
        yield "a lost vessel", body.without_voxels(voxels)
        yield "a vessel cut at its origin", body.with_cut_vessel(number, 0)
        if apart.max() >= LONG_VESSEL_MM:
            yield "a vessel cut in its middle", body.with_cut_vessel(number, 0.5)
            yield "a vessel cut at three quarters", body.with_cut_vessel(number, 0.75)
            yield "a vessel narrowed to one voxel near its origin", _stenosed(body, voxels, apart)
    if body.vessels:
        yield "a leak of 50 mL from a branch", body.with_leak(voxels[apart.argmax()])
    yield "the widest 30 mm drawn 6 mm too narrow", body.narrowed(6)
    for mm in (5, 10):
        yield f"a gap of 5 mm, {mm} mm from the root", body.with_gap(body.trunk[1].min() + mm + 2.5)


def _stenosed(body: Body, voxels: Any, apart: Any) -> Any:
    """Over 5 mm, only the voxel nearest to the middle of each layer stays."""
    layers = np.floor((apart - 5) / body.spacing.max())
    pred = body.without_voxels(voxels[(apart >= 5) & (apart < 10)])
    for layer in np.unique(layers[(apart >= 5) & (apart < 10)]):
        own = voxels[layers == layer]
        pred[tuple(own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()])] = 1
    return pred


def random_damage(body: Body, rng: np.random.Generator) -> tuple[str, float, Any]:
    """A ball of 3 to 25 mm around a voxel of the surface is removed or added. Returns which, the mL and the result."""
    surface = np.argwhere(body.ref & ~ndimage.binary_erosion(body.ref))
    centre, radius, adds = rng.choice(surface), rng.uniform(3, 25), bool(rng.integers(2))
    grids = np.ogrid[tuple(slice(size) for size in body.ref.shape)]
    ball = (
        sum(((grid - at) * step) ** 2 for grid, at, step in zip(grids, centre, body.spacing, strict=True)) < radius**2
    )
    pred = np.where(ball, adds, body.ref).astype(np.uint8)
    part = "the trunk" if body.parts[tuple(centre)] == 1 else "a branch"
    kind = f"added to {part}" if adds else f"removed from {part}"
    return kind, np.count_nonzero(pred != body.ref) * body.spacing.prod() / 1000, pred


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40, help="random errors for each mask and spacing")
    draws, data = parser.parse_args().draws, Path(os.environ["AORTASEG_TEST_DATA"])
    paths = [path for folder in FOLDERS for path in sorted((data / folder).glob("*.nii.gz"))]
    for spacing in SPACINGS:
        ranked_below, passing, shifts = defaultdict(list), defaultdict(list), []
        for seed, path in enumerate(paths):
            body, rng = Body(*on_grid(*real_mask(path), spacing, margin_mm=15)), np.random.default_rng(seed)
            if body.course is None or body.spacing.max() > 3.01 or np.ptp(body.trunk[1]) < 60:
                continue
            shifts.append(body.shifted)
            for kind, pred in planned_errors(body):
                ranked_below[kind].append((body.score(pred) < body.shifted, path.name))
            for kind, volume_ml, pred in (random_damage(body, rng) for _ in range(draws)):
                if body.score(pred) >= body.shifted:
                    passing[kind].append((volume_ml, path.name))
        title = f"{len(shifts)} masks at {spacing[0]:g} mm; a shift scores {min(shifts):.2f} to {max(shifts):.2f}"
        heading(title, "below the shift", "not in")
        for kind, found in ranked_below.items():
            failing = sorted({name.removesuffix(".nii.gz") for below, name in found if not below})
            row(kind, f"{sum(below for below, _ in found)} of {len(found)}", ", ".join(failing[:6]))
        heading("the largest random error that ranks above the shift", "mL", "in")
        for kind, found in sorted(passing.items()):
            row(kind, f"{max(found)[0]:.1f}", max(found)[1].removesuffix(".nii.gz"))


if __name__ == "__main__":
    main()
