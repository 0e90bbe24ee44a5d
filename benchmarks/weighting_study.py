"""What named vessels do for the demo's network, in its crops and in its loss. The last epoch is judged."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from aortaseg_callbacks.demo import PhantomModel, phantom_cases
from aortaseg_callbacks.demo.data import PATCH, patch_loader, with_vessel_weights
from monai.data import DataLoader, Dataset
from monai.transforms import ClassesToIndicesd, Compose, RandCropByLabelClassesd

from aortaseg_metrics import evaluate_case
from aortaseg_metrics.transforms import NAMED_LABELS, LabelVessels, LabelVesselsd

from .seeds import JUDGED, paired_difference, quiet_trainer
from .timing import heading, row

SEEDS = 8
EPOCHS, TRAINING_CASES, REPEATS = 16, 12, 3
HELD_OUT = 12
METRICS = JUDGED | {"score": ("score, %", 100)}
# The demo without weights; balanced crops; a third class for the branches in its loss; a weight for each voxel.
RECIPES = ("plain", "crops", "classes", "weights")


def balanced_patches(cases: list[dict[str, Any]]) -> DataLoader:
    """As in the demo, three patches in four lie on the aorta. Its trunk and nine vessels get equal shares of them."""
    classes = len(NAMED_LABELS)
    index = Compose([LabelVesselsd("label", names="vessels"), ClassesToIndicesd("vessels", num_classes=classes)])
    keys, ratios = ["image", "label", "vessels"], [10 / 3] + [1] * (classes - 1)
    crop = RandCropByLabelClassesd(
        keys, "vessels", PATCH, ratios, num_samples=4, indices_key="vessels_cls_indices", warn=False
    )
    crop.set_random_state(int(torch.randint(1 << 31, ())))
    return DataLoader(Dataset([index(case) for case in cases] * REPEATS, crop), shuffle=True)


def patches(recipe: str, cases: list[dict[str, Any]]) -> DataLoader:
    if recipe == "crops":
        return balanced_patches(cases)
    if recipe == "classes":
        cases = [case | {"label": LabelVessels()(case["label"]).clip(max=2)} for case in cases]
    if recipe == "weights":
        cases = [with_vessel_weights(case) for case in cases]
    return patch_loader(cases, repeats=REPEATS)


def trained(recipe: str, seed: int, folder: Path) -> PhantomModel:
    pl.seed_everything(seed, verbose=False)
    model, weights = PhantomModel(classes=3 if recipe == "classes" else 2), folder / f"{recipe}_{seed}.pt"
    if not weights.exists():
        cases = phantom_cases(range(1000 * seed, 1000 * seed + TRAINING_CASES))
        model.network.to(memory_format=torch.channels_last_3d)
        quiet_trainer(EPOCHS, limit_val_batches=0).fit(model, patches(recipe, cases))
        torch.save(model.state_dict(), weights)
    model.load_state_dict(torch.load(weights))
    return model.eval()


@torch.no_grad()
def judged(model: PhantomModel, seed: int) -> list[float]:
    cases = phantom_cases(range(1000 * seed + 500, 1000 * seed + 500 + HELD_OUT))
    logits = [model.validation_step({"image": case["image"][None]}, 0)[0] for case in cases]
    labels = [case["label"] for case in cases]
    means = evaluate_case(logits, labels, metrics=list(METRICS), prediction_labels="binary").means
    return [factor * means[metric] for metric, (_, factor) in METRICS.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/weighting"), help="weights found here are reused")
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    titles = [title for title, _ in METRICS.values()]
    values: dict[str, list[list[float]]] = {recipe: [] for recipe in RECIPES}
    heading("seed", "recipe", *titles)
    for seed in range(1, SEEDS + 1):
        for recipe in RECIPES:
            values[recipe].append(judged(trained(recipe, seed, folder), seed))
            row(str(seed), recipe, *(f"{value:.1f}" for value in values[recipe][-1]))
    heading("recipe", *titles)
    for recipe, by_seed in values.items():
        row(recipe, *(f"{mean:.1f}" for mean in np.mean(by_seed, axis=0)))
    for recipe in RECIPES[1:]:
        columns = zip(np.transpose(values[recipe]), np.transpose(values["plain"]), strict=True)
        row(f"{recipe} − plain", *(paired_difference(*pair, digits=1) for pair in columns))


if __name__ == "__main__":
    main()
