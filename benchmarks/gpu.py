"""CUDA tensors: the same values as on the CPU, and the time beside the peers."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from aortaseg_metrics.metrics import AortaMetrics

from . import workloads
from .peers import NAMES, by_exacta, by_monai, check, ours
from .timing import heading, ms, row, seconds_of, verdict


def gpu(seed: int, slow: bool, device: str = "cuda") -> None:
    if device == "cuda" and not torch.cuda.is_available():
        print("\nThere is no GPU, so CUDA tensors are not timed.")
        return
    on_host = workloads.phantom_pair(seed).binary()
    pred, ref = (torch.from_numpy(each).to(device) for each in (on_host.pred, on_host.ref))
    on_device = workloads.Pair(pred, ref, on_host.spacing)  # type: ignore[arg-type]
    vars(on_device)["labels"] = on_host.labels
    metric = AortaMetrics(metrics=NAMES, spacing=on_host.spacing)

    def by_class(prediction: torch.Tensor) -> list[float]:
        return [value.item() for value in metric(prediction, ref[:, None]).values()]

    actions: dict[str, Callable[[], Any]] = {
        "exacta": functools.partial(by_exacta, on_device),
        "MONAI": functools.partial(by_monai, on_device),
        "ours, labels": functools.partial(by_class, pred[:, None]),
        "ours, float16 logits": functools.partial(by_class, torch.stack([1 - pred, pred], 1).half()),
    }
    heading(f"whole CT on {device}", "ms", "times the faster peer", "target")
    seconds = {}
    for title, action in actions.items():
        check(ours(on_host), action(), title)
        seconds[title] = seconds_of(action)  # Each action ends by reading its values, which waits for the device.
    for title, taken in seconds.items():
        ratio = min(seconds["exacta"], seconds["MONAI"]) / taken
        row(title, ms(taken), f"{ratio:.1f}", verdict("2", ratio >= 2) if title.startswith("ours") else "")
