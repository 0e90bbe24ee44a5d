"""How often the diagnosis names the mistakes that were planted in seeded phantoms.

python -m benchmarks.diagnosis_accuracy
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from skimage.morphology import skeletonize

import aortaseg_metrics as am
from aortaseg_metrics import phantoms
from aortaseg_metrics.phantoms import Phantom
from aortaseg_metrics.report.diagnosis import diagnose

# The diagnosis was developed on seeds below this one.
FIRST_SEED = 200_000
SPACINGS = {"thin": (1.2, 1.2, 1.0), "thick": (1.0, 1.0, 5.0)}
DESCENDING_ZONE = 9

Labels = NDArray[np.uint8]
Plant = Callable[[Labels, Phantom, np.random.Generator], Labels]


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 30))


def _descending(body: Phantom, rng: np.random.Generator, length_mm: float) -> slice:
    """Slices through the descending aorta, below the root."""
    levels = np.flatnonzero((body.labels == DESCENDING_ZONE).any(axis=(0, 1)))
    start = int(levels[0] + rng.uniform(0.1, 0.3) * len(levels))
    return slice(start, start + max(1, round(length_mm / body.spacing[2])))


def cut_short(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    levels = np.flatnonzero(body.trunk.any(axis=(0, 1)))
    return phantoms.drop_slices(labels, int(levels[0] + rng.uniform(0.15, 0.5) * len(levels)), start=0)


def broken(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    gap = _descending(body, rng, rng.uniform(1, 15))
    return phantoms.drop_slices(labels, gap.stop - gap.start, start=gap.start)


def missed(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    return labels * ~np.isin(body.labels, body.vessels[rng.choice(list(body.vessels))])


def cut_off(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    names = ["sma", "left_renal", "right_renal", "left_subclavian", "coeliac"]
    # A thin wall may have left too little of a vessel to cut.
    left = [
        name
        for name in names
        if 3 * np.isin(labels, body.vessels[name]).sum() > np.isin(body.labels, body.vessels[name]).sum()
    ]
    return phantoms.break_branch(labels, rng.choice(left), spacing=body.spacing) if left else labels


def lost(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    """Both internal iliacs, which the labelled runs know as vessels of their own."""
    return labels * ~np.isin(body.labels, (20, 21))


def _stretch(sign: int) -> Plant:
    def plant(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
        part, changed = _descending(body, rng, rng.uniform(20, 40)), labels.copy()
        changed[..., part] = phantoms.shift_wall(labels[..., part], sign * rng.uniform(4, 6), spacing=body.spacing)
        return changed

    return plant


def leak(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    """A tube of 10 to 16 mm that leaves the descending aorta sideways, for 25 to 40 mm."""
    level = _descending(body, rng, 1).start
    section = np.argwhere(body.labels[..., level] == DESCENDING_ZONE)
    start = np.array([*section[section[:, 0].argmax()], level]) * body.spacing
    x, y, z = (
        axis * step - at
        for axis, step, at in zip(np.ogrid[tuple(map(slice, labels.shape))], body.spacing, start, strict=True)
    )
    tube = (x > -4) & (x < rng.uniform(25, 40)) & (y**2 + z**2 < rng.uniform(5, 8) ** 2)
    return np.where(tube & (labels == 0), np.uint8(DESCENDING_ZONE), labels)


def islands(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    found = phantoms.add_islands(
        body.labels, int(rng.integers(1, 6)), spacing=body.spacing, distance_mm=22, seed=_seed(rng)
    )
    return np.where(found != body.labels, found, labels)


def swapped(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    table, pair = np.arange(256, dtype=np.uint8), [[15, 16], [11, 13], [4, 6], [22, 23]][rng.integers(4)]
    table[pair] = pair[::-1]
    return table[labels]


def confused(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    true, given = [(13, 11), (4, 2), (16, 14), (20, 22)][rng.integers(4)]
    return np.where(labels == true, np.uint8(given), labels)


def _wall(low_mm: float, high_mm: float) -> Plant:
    return lambda labels, body, rng: phantoms.shift_wall(labels, rng.uniform(low_mm, high_mm), spacing=body.spacing)


def rough(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    return phantoms.roughen_wall(labels, rng.uniform(1.8, 2.5), spacing=body.spacing, seed=_seed(rng))


def shifted(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    direction = rng.normal(size=3)
    return phantoms.translate(
        labels, tuple(rng.uniform(4, 8) * direction / np.linalg.norm(direction)), spacing=body.spacing
    )


def mirrored(labels: Labels, body: Phantom, rng: np.random.Generator) -> Labels:
    return np.flip(labels, int(rng.integers(3)))


# By the kind that should be found, in the order of planting.
MISTAKES: dict[str, Plant] = {
    "narrowed": _stretch(-1),
    "widened": _stretch(1),
    "wall_thick": _wall(1, 3),
    "wall_thin": _wall(-2, -1),
    "wall_rough": rough,
    "leak": leak,
    "stray_islands": islands,
    "vessels_cut_off": cut_off,
    "vessels_missed": missed,
    "vessels_lost": lost,
    "trunk_broken": broken,
    "trunk_cut_short": cut_short,
    "swapped_labels": swapped,
    "confused_labels": confused,
    "shifted": shifted,
    "mirrored": mirrored,
}
OF_LABELS = ("swapped_labels", "confused_labels")
# Of each group, one mistake would undo or erase the other.
_EXCLUSIVE = ({"narrowed", "widened"}, {"wall_thick", "wall_thin", "wall_rough"}, {"shifted", "mirrored"})


class Trial(NamedTuple):
    """`planted` is empty for a clean case. `from_rows` is what is found once the masks are gone."""

    planted: list[str]
    found: list[str]
    from_rows: list[str]
    bad: bool
    text: str


def trial(body: Phantom, prediction: Labels, planted: Sequence[str], *, labelled: bool) -> Trial:
    """Score one prediction, with the AortaSeg24 labels or as a binary mask, and diagnose it."""
    masks: Any = (prediction, body.labels) if labelled else (prediction > 0, body.mask)
    results = am.evaluate_case(*masks, affine=body.affine, config="aortaseg24" if labelled else None)
    findings, record = diagnose(results).cases[0], results.records[0]
    record.masks = None
    sound = all(row["connected"] and row["complete"] for row in record.branches)
    return Trial(
        ["vessels_missed" if labelled and kind == "vessels_lost" else kind for kind in planted],
        [finding.kind for finding in findings],
        [finding.kind for finding in diagnose(results).cases[0]],
        results.means["dice"] < 0.85 or not sound,
        " ".join(f"{finding.title}. {finding.evidence}" for finding in findings),
    )


def second_rater(body: Phantom, rng: np.random.Generator) -> Labels:
    """The wall moved by 0.2 to 0.5 mm. The skeleton stays, or vessels that are one slice thick would be erased."""
    noisy = phantoms.roughen_wall(body.labels, rng.uniform(0.2, 0.5), spacing=body.spacing, seed=_seed(rng))
    return np.where(skeletonize(body.mask), body.labels, noisy)


def plant(body: Phantom, kinds: Sequence[str], rng: np.random.Generator, labels: Labels | None = None) -> Labels:
    """The phantom's labels, or these, with the mistakes."""
    labels = body.labels if labels is None else labels
    for kind in sorted(kinds, key=list(MISTAKES).index):
        labels = MISTAKES[kind](labels, body, rng)
    return labels


def trials(seed: int, spacing: tuple[float, float, float], count: int) -> Iterator[tuple[bool, Trial]]:
    """One phantom, binary and labelled: a second rater's, and `count` predictions with one mistake and with two."""
    rng = np.random.default_rng([seed, int(spacing[2])])
    disease = {"aneurysm": rng.random() < 0.3, "dissection": rng.random() < 0.2}
    body = phantoms.make_phantom(seed, spacing=spacing, tortuosity=rng.uniform(0, 1.5), **disease)  # type: ignore[arg-type]
    rater = second_rater(body, rng)
    chosen: list[list[str]] = [[], *([kind] for kind in rng.choice(list(MISTAKES), count, replace=False).tolist())]
    while len(chosen) <= 2 * count:
        pair = rng.choice(list(MISTAKES), 2, replace=False).tolist()
        if not any(set(pair) <= group for group in _EXCLUSIVE):
            chosen.append(pair)
    for kinds in chosen:
        prediction = plant(body, kinds, rng, rater)
        for labelled in (False, True):
            if labelled or not set(kinds) & set(OF_LABELS):
                yield labelled, trial(body, prediction, kinds, labelled=labelled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phantoms", type=int, default=10, help="per slice thickness")
    parser.add_argument("--mistakes", type=int, default=5, help="predictions per phantom with one, and with two")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--verbose", action="store_true", help="print each case that is not exactly right")
    options = parser.parse_args()
    right, total = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for slices, spacing in SPACINGS.items():
        for seed in range(options.first_seed, options.first_seed + options.phantoms):
            for labelled, each in trials(seed, spacing, options.mistakes):
                group, planted = f"{slices}, {'labelled' if labelled else 'binary'}", set(each.planted)
                outcomes = {"clean, no finding": not each.found}
                if planted:
                    outcomes = {
                        f"{len(each.planted)} planted, one comes first": bool(planted & set(each.found[:1])),
                        "every planted one is found": planted <= set(each.found),
                        "nothing else is found": set(each.found) <= planted,
                    }
                if each.bad:
                    outcomes |= {
                        "bad, has a finding": bool(each.found),
                        "bad, has one without masks": bool(each.from_rows),
                    }
                for name, outcome in outcomes.items():
                    right[name, group] += outcome
                    total[name, group] += 1
                if options.verbose and not all(outcomes.values()):
                    print(f"seed {seed}, {group}, {each.planted}: {each.text}", flush=True)
    groups = list(dict.fromkeys(group for _, group in total))
    print(f"{'':30}", *(f"{group:>16}" for group in groups), f"{'all':>8}")
    for name in sorted({name for name, _ in total}):
        cells = (f"{right[name, group]} of {total[name, group]}" for group in groups)
        share = sum(right[name, group] for group in groups) / sum(total[name, group] for group in groups)
        print(f"{name:30}", *(f"{cell:>16}" for cell in cells), f"{share:8.1%}")


if __name__ == "__main__":
    main()
