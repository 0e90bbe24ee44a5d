"""How often `split_branches` finds exactly the branches of a seeded phantom.

python benchmarks/split_accuracy.py
"""

import argparse
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

from aortaseg_metrics import split_branches
from aortaseg_metrics.phantoms import make_phantom

# The rule was developed on seeds below this one.
FIRST_SEED = 100_000


def settings_of(seed: int, slice_mm: float | None = None) -> dict[str, Any]:
    """The scan and the patient of one seed. A child is scanned with smaller pixels."""
    rng = np.random.default_rng([seed, 1])
    size = rng.uniform(0.5, 1.15)
    pixel_mm = rng.uniform(0.6, 1.0) * min(size + 0.2, 1)
    drawn_mm = rng.choice([0.5, 0.625, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0])
    return {
        "spacing": (pixel_mm, pixel_mm, slice_mm or float(drawn_mm)),
        "size": size,
        "tortuosity": rng.uniform(0, 2),
        "roughness_mm": rng.uniform(0, 1),
        "aneurysm": bool(rng.random() < 0.35),
        "dissection": bool(rng.random() < 0.35),
        "field_of_view": str(rng.choice(["whole", "chest", "abdomen"], p=[0.5, 0.25, 0.25])),
    }


def is_one_to_one(found: NDArray[Any], labels: NDArray[Any], branches: Collection[Sequence[int]]) -> bool:
    """Whether each true branch has a found one to itself, with an IoU over a half, and none is left over."""
    inside = labels > 0
    found, labels = found[inside], labels[inside]
    for own in branches:
        true = np.isin(labels, own)
        number = np.bincount(found[true]).argmax()
        if number < 2 or 2 * np.sum(true & (found == number)) <= np.sum(true | (found == number)):
            return False
    return int(found.max()) == len(branches) + 1


def report(seeds: range, slice_mm: float | None) -> None:
    counted = matched = 0
    for seed in seeds:
        phantom = make_phantom(seed, **settings_of(seed, slice_mm))
        found = split_branches(phantom.mask, spacing=phantom.spacing)
        count = max(int(found.max()) - 1, 0)
        counted += count == len(phantom.branches)
        matched += (same := is_one_to_one(found, phantom.labels, phantom.branches.values()))
        if not same:
            print(f"  seed {seed}: {count} branches for {len(phantom.branches)}, not one to one", flush=True)
    slices = f"{slice_mm:g} mm" if slice_mm else "0.5 to 3 mm"
    print(f"slices of {slices}: exact count in {counted} of {len(seeds)}, one to one in {matched}")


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
    for slice_mm in (None, 5.0):
        report(range(arguments.first_seed, arguments.first_seed + arguments.count), slice_mm)


if __name__ == "__main__":
    main()
