"""Each interface on one input, and the share of a real validation epoch that the metrics take."""

import functools
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from aortaseg_callbacks import AortaMetricsCallback, AortaMetricsHandler
from ignite.engine import Engine
from monai.data import MetaTensor, list_data_collate
from monai.engines.evaluator import SupervisedEvaluator
from monai.inferers.inferer import SlidingWindowInferer
from monai.networks.nets.unet import UNet
from torch.utils.data import DataLoader

import aortaseg_metrics as am
from aortaseg_metrics import phantoms
from aortaseg_metrics.metrics import AortaMetrics

from . import workloads
from .peers import NAMES, by_exacta
from .timing import heading, ms, row, seconds_of, timed, verdict

_CASES = 16


class _Module(pl.LightningModule):
    def __init__(self, predict: Callable[[Any], Any]) -> None:
        super().__init__()
        self.predict = predict

    def validation_step(self, batch: Any, batch_idx: int) -> Any:
        return self.predict(batch)


def _validate(predict: Callable[[Any], Any], batches: list[Any], *callbacks: pl.Callback) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trainer = pl.Trainer(
            accelerator="cpu",
            logger=False,
            enable_progress_bar=False,
            default_root_dir=folder,
            callbacks=list(callbacks),
        )
        trainer.validate(_Module(predict), DataLoader(batches, batch_size=None), verbose=False)  # type: ignore[arg-type]


def interfaces(seed: int, slow: bool) -> None:
    pairs = {"whole CT": workloads.phantom_pair(seed).binary(), "96³ patch": workloads.patch(seed)}
    heading(
        f"per case, over {_CASES} cases", *(f"{title}, {unit}" for title in pairs for unit in ("ms", "times exacta"))
    )
    rows: dict[str, list[str]] = {}
    for pair in pairs.values():
        peer = timed(functools.partial(by_exacta, pair))[0]
        for title, action in _interfaces(pair).items():
            own = seconds_of(action) / _CASES
            rows.setdefault(title, []).extend([ms(own), f"{peer / own:.1f}"])
    for title, cells in rows.items():
        row(title, *cells)


def _interfaces(pair: workloads.Pair) -> dict[str, Callable[[], Any]]:
    tensors = torch.from_numpy(pair.pred)[:, None], torch.from_numpy(pair.ref)[:, None]
    options: dict[str, Any] = {"spacing": pair.spacing, "metrics": NAMES}
    batches = [tensors] * _CASES

    def metric_class() -> None:
        metric = AortaMetrics(**options)
        for batch in batches:
            metric.update(*batch)
        metric.compute()

    def handler() -> None:
        engine = Engine(lambda engine, batch: batch)
        AortaMetricsHandler(**options).attach(engine, "val_dice")
        engine.run(batches)

    return {
        "`hd95`": lambda: [am.hd95(pair.pred[0], pair.ref[0], spacing=pair.spacing) for _ in batches],
        "`evaluate_case`": lambda: [am.evaluate_case(pair.pred[0], pair.ref[0], **options).means for _ in batches],
        "`AortaMetrics`": metric_class,
        "`AortaMetricsHandler`, with Ignite": handler,
        "`AortaMetricsCallback`, with Lightning and files": lambda: _validate(
            lambda batch: batch[0], batches, AortaMetricsCallback(**options)
        ),
    }


def validation_epoch(seed: int, slow: bool) -> None:
    """The network's own time varies by more than the metrics take, so it is clocked within each run and taken off."""
    spacing, batches = (1.5, 1.5, 1.5), []
    for case in range(3):
        phantom = phantoms.make_phantom(seed + case, spacing=spacing, shape=(192, 192, 416), size=0.95)
        label = MetaTensor(torch.from_numpy(phantom.mask)[None].float(), affine=phantom.affine)
        batches.append(list_data_collate([{"image": torch.from_numpy(phantom.image())[None], "label": label}]))
    torch.manual_seed(seed)
    unet = UNet(3, 1, 2, channels=(16, 32, 64, 128, 256), strides=(2, 2, 2, 2), num_res_units=2).eval()
    windows, in_network = SlidingWindowInferer((96, 96, 96), 4), [0.0]
    good = {
        id(each["image"]): torch.cat([1 - each["label"], each["label"]], 1).as_tensor().roll(1, 2) for each in batches
    }

    def run_network(image: torch.Tensor, trained: bool) -> Any:
        start = time.perf_counter()
        logits = windows(image, unet)
        in_network[0] += time.perf_counter() - start
        return good[id(image)] if trained else logits

    def lightning(trained: bool, scored: bool) -> None:
        _validate(
            lambda batch: run_network(batch["image"], trained),
            batches,
            *[AortaMetricsCallback()] * scored,
        )

    def monai(trained: bool, scored: bool) -> None:
        metrics: Any = {"val_score": AortaMetricsHandler()} if scored else None
        inferer: Any = lambda image, network: run_network(image, trained)  # noqa: E731
        evaluator = SupervisedEvaluator("cpu", batches, unet, 3, inferer=inferer, key_val_metric=metrics)
        evaluator.run()

    def clocked(epoch: Callable[[bool, bool], None], trained: bool, scored: bool) -> tuple[float, float]:
        in_network[0], start = 0.0, time.perf_counter()
        epoch(trained, scored)
        return time.perf_counter() - start - in_network[0], in_network[0]

    am.evaluate_case(
        *[workloads.phantom_pair(seed + 9, (160, 160, 160), (1.5, 1.5, 4.0)).ref[0]] * 2,
        affine=np.diag([1.5, 1.5, 4.0, 1]),
    )
    heading(
        "3 volumes of 192×192×416, UNet on the CPU", "epoch without metrics, s", "metrics, s", "longer by", "target"
    )
    for title, epoch, trained in (
        ("callback, first epoch: untrained output, references split", lightning, False),
        ("callback, later epochs", lightning, True),
        ("handler, later epochs", monai, True),
    ):
        (bare, network), (scored, _) = clocked(epoch, trained, False), clocked(epoch, trained, True)
        share = (scored - bare) / (bare + network)
        target = 0.03 if trained else 0.08
        row(
            title,
            f"{bare + network:.1f}",
            f"{scored - bare:.2f}",
            f"{share:.1%}",
            verdict(f"{target:.0%}", share < target),
        )
