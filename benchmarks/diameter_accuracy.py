"""How far `measure_aorta` is from the diameters of shapes that are known by construction.

python -m benchmarks.diameter_accuracy
"""

import argparse

import numpy as np

import aortaseg_metrics as am
from tests.support.vessel_shapes import SHAPES, branched, errors_mm

from .timing import heading, row

PIXELS_MM = (0.5, 0.8, 1.5)
SLICES_MM = (1.0, 2.0, 3.0, 5.0)
# The diameter of a branch, and its angle to the trunk.
BRANCHES = ((4, 90), (4, 50), (7, 35), (10, 70))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100, help="turns the shapes and moves them by part of a voxel")
    rng = np.random.default_rng(parser.parse_args().seed)
    heading(
        "slices, mm",
        "`diameter_mm`: median error",
        "of the worst shape",
        "bias",
        "largest diameter: bias",
        "worst",
        "branches: bias",
        "worst",
    )
    for slice_mm in SLICES_MM:
        sections, largest, branches = {}, {}, []
        for pixel_mm in PIXELS_MM:
            spacing = (pixel_mm, pixel_mm, slice_mm)
            for name, shape in SHAPES.items():
                mask, affine = shape.sampled(spacing, rng)
                key = f"{name}, {pixel_mm} mm"
                sections[key], largest[key] = errors_mm(shape, am.measure_aorta(mask, affine=affine).profile)
            for branch_mm, degrees in BRANCHES:
                mask, affine = branched(branch_mm, degrees).sampled(spacing, rng)
                # A branch that is thinner than a slice may fall between two.
                branches += (am.measure_aorta(mask, affine=affine).branches.diameter_mm - branch_mm).tolist()[:1]
        errors, medians = np.concatenate([*sections.values()]), {k: np.median(np.abs(v)) for k, v in sections.items()}
        worst, worst_largest = max(medians, key=medians.__getitem__), max(largest, key=lambda key: abs(largest[key]))
        row(
            f"{slice_mm:g}",
            f"{np.median(np.abs(errors)):.2f}",
            f"{medians[worst]:.2f} ({worst})",
            f"{errors.mean():+.2f}",
            f"{np.mean([*largest.values()]):+.2f}",
            f"{largest[worst_largest]:+.2f} ({worst_largest})",
            f"{np.mean(branches):+.2f}",
            f"{max(branches, key=abs):+.2f}",
        )


if __name__ == "__main__":
    main()
