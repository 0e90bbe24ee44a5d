"""How often the split is right and its vessels are rightly named, on real masks and on phantoms.

AORTASEG_TEST_DATA=… python -m benchmarks.split_accuracy
"""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import ndimage

from aortaseg_metrics import split_branches
from aortaseg_metrics.anatomy.split import split_tree
from aortaseg_metrics.phantoms import make_phantom

from . import split_cases as cases

# The method was developed on seeds below this one.
FIRST_SEED = 100_000


def report(title: str, verdicts: Iterable[tuple[object, cases.Verdict]], *, list_unnamed: bool = True) -> None:
    """One row of figures, after a line for each mask with anything wrong."""
    totals = np.zeros(6, dtype=int)
    for name, verdict in verdicts:
        unnamed, misnamed = len(verdict.unnamed), len(verdict.misnamed)
        is_perfect = not (verdict.faults or unnamed or misnamed)
        totals += [1, not verdict.faults, is_perfect, verdict.vessels, unnamed, misnamed]
        notes = verdict.faults + [f"named {each}" for each in verdict.misnamed]
        notes += [f"{each} has no name" for each in verdict.unnamed if list_unnamed]
        if notes:
            print(f"    {name}: {'; '.join(notes)}", flush=True)
    masks, right, perfect, vessels, unnamed, misnamed = totals.tolist()
    print(
        f"{title}: {right} of {masks} split rightly, {perfect} with every name too; "
        f"{vessels - unnamed} of {vessels} vessels named, {misnamed} wrongly",
        flush=True,
    )


def real_masks(data: Path) -> None:
    masks = {name: cases.load_real(data, name) for name in cases.REAL}
    for title, change in (cases.VARIANTS | cases.WRONG_HEADERS).items():
        changed = ((name, case) for name, mask in masks.items() if (case := change(mask)))
        verdicts = ((name, cases.judge_at_points(case, case.split())) for name, case in changed)
        report(title, verdicts, list_unnamed=title in cases.VARIANTS)
    verdicts = ((name, cases.judge_at_points(case, case.split(oriented=False))) for name, case in masks.items())
    report("spacing alone", verdicts, list_unnamed=False)


def phantoms(seeds: range, slice_mm: float | None) -> None:
    def judged(seed: int) -> cases.Verdict:
        mask, grid, vessels = cases.phantom_case(seed, **cases.settings_of(seed, slice_mm))
        return cases.judge_by_overlap(vessels, split_tree(mask, grid))

    report(f"phantoms with slices of {slice_mm or '0.5 to 3'} mm", ((f"seed {seed}", judged(seed)) for seed in seeds))


def draw(path: str) -> None:
    """The picture in docs/finding-branches.md: four splits, seen obliquely and shaded by slope."""
    examples: dict[str, dict[str, Any]] = {
        "adult": {},
        "aneurysm, 3 mm slices": {"aneurysm": True, "spacing": (1.0, 1.0, 3.0)},
        "dissection, chest": {"dissection": True, "tortuosity": 2.0, "field_of_view": "chest"},
        "child, abdomen": {"size": 0.55, "spacing": (0.6, 0.6, 1.0), "field_of_view": "abdomen"},
    }
    colours = np.array([(1.0, 1.0, 1.0), (0.8, 0.8, 0.8), *np.delete(colormaps["tab10"](range(10))[:, :3], 7, axis=0)])
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    for seed, (axes, (title, settings)) in enumerate(zip(figure.subplots(1, 4), examples.items(), strict=True)):
        phantom = make_phantom(seed, **{"spacing": (1.0, 1.0, 1.0), "roughness_mm": 0.4, **settings})
        found = ndimage.rotate(split_branches(phantom.mask, spacing=phantom.spacing), -40, order=0)[:, ::-1]
        depth = (found > 0).argmax(axis=1)
        seen = np.take_along_axis(found, depth[:, None], axis=1)[:, 0]
        slope = np.hypot(*np.gradient(ndimage.gaussian_filter(depth * 1.0, 0.8)))
        image = colours[seen] * np.where(seen, 0.6 + 0.4 / np.hypot(1, slope), 1)[..., None]
        image = image[ndimage.find_objects(np.sign(seen))[0]]
        axes.imshow(image.swapaxes(0, 1), origin="lower", aspect=phantom.spacing[2] / phantom.spacing[0])
        axes.set_title(f"{title}\n{found.max() - 1} branches", fontsize=10)
        axes.set_anchor("N")
        axes.axis("off")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=200, help="phantoms for each kind of slice")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--picture", metavar="PNG", help="draw four examples instead")
    arguments = parser.parse_args()
    if arguments.picture:
        draw(arguments.picture)
        return
    if data := os.environ.get("AORTASEG_TEST_DATA"):
        real_masks(Path(data))
    for slice_mm in (None, 5.0):
        phantoms(range(arguments.first_seed, arguments.first_seed + arguments.count), slice_mm)


if __name__ == "__main__":
    main()
