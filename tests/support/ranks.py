"""What the ranks of the distributed tests run, as a module with a folder. Each leaves its findings there as JSON."""

import json
import os
import socket
import sys
import warnings
from pathlib import Path

import pytorch_lightning as pl
import torch
import torch.distributed as dist
from aortaseg_callbacks import AortaCheckpoint, AortaMetricsCallback, AortaMetricsHandler
from ignite.engine import Events
from monai.data import DataLoader, partition_dataset
from monai.handlers import MetricsSaver
from torch.distributed.launcher import LaunchConfig, elastic_launch
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.utils.data import DistributedSampler

from aortaseg_metrics import InputError
from aortaseg_metrics.metrics import AortaMetrics
from aortaseg_metrics.training import accumulator

from .cases import loaded
from .training import (
    REFERENCE,
    SPACING,
    Network,
    make_evaluator,
    make_monai_trainer,
    make_trainer,
    shifted,
    steps_in,
    train_loader,
    val_loader,
)

# How far each case is off in each epoch. Counting the first case twice would choose epoch 1 in place of 0.
SHIFTS = [[25, 0, 0, 0, 0, 0, 0], [1] * 7, [2] * 7]


def cases(count, named=False):
    """All have one reference, so neither values nor masks can tell a repeat."""
    label = [loaded(REFERENCE, SPACING, f"s{n}.nii") if named else shifted(0) for n in range(count)]
    return [{"label": label[number], "number": number} for number in range(count)]


def predictions(numbers, epoch=0):
    return torch.stack([shifted(SHIFTS[epoch][number]) for number in numbers])


class Module(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch, batch_idx):
        return self.weight.sum()

    def validation_step(self, batch, batch_idx):
        return predictions(batch["number"], self.current_epoch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Broken(Module):
    def validation_step(self, batch, batch_idx):
        return super().validation_step(batch, batch_idx) * (0.5 if self.global_rank == 1 else 1)


def loader_of(dataset, shuffle, batch_size=2):
    sampler = DistributedSampler(dataset, shuffle=shuffle) if dist.is_initialized() else None
    return DataLoader(dataset, batch_size=batch_size, sampler=sampler)


def fit(folder, loader, **options):
    checkpoint = AortaCheckpoint(spacing=SPACING, branches="none", report=False, dirpath=folder / "kept")
    make_trainer(folder, checkpoint, **options).fit(Module(), train_loader(3), loader)
    return checkpoint


def evaluate(loader, *others):
    handler = AortaMetricsHandler(spacing=SPACING, branches="none")
    evaluator = make_evaluator(torch.nn.Identity(), loader, val_handlers=[handler, *others], decollate=False)
    handler.output_transform = lambda output: (predictions(evaluator.state.batch["number"]), output["label"])
    evaluator.run()
    return handler.results


def with_class(loader, ids=False, **options):
    metric = AortaMetrics(spacing=SPACING, **options)
    for batch in loader:
        metric(predictions(batch["number"]), batch["label"], case_ids=batch["number"] if ids else None)
    return metric.results()


def outcome(results):
    return [results.counts["cases"], *(results.means[name] for name in ("dice", "hd95", "assd", "score"))]


def history(checkpoint):
    means = [entry.means[name] for entry in checkpoint.selection.history for name in ("dice", "hd95", "score")]
    return [checkpoint.results.counts["cases"], checkpoint.selection.best_epoch, *means]


def every_interface(folder, count, **options):
    """Each entry's first word says which run of one process it must equal."""
    found = {}
    for shuffle, named in ((False, False), (True, False), (True, True)):
        loader, kind = loader_of(cases(count, named), shuffle), f"{count} shuffle={shuffle} named={named}"
        found[f"fit {kind}"] = history(fit(folder / kind, loader if shuffle else DataLoader(cases(count)), **options))
        found[f"means handler {kind}"] = outcome(evaluate(loader))
        found[f"means class by size {kind}"] = outcome(with_class(loader, dataset_size=count))
        found[f"means class by id {kind}"] = outcome(with_class(loader, ids=not named))
    return found


def spread(folder):
    dist.init_process_group()
    rank, ranks = dist.get_rank(), dist.get_world_size()
    options = {"strategy": "ddp", "devices": ranks}
    found = {str(count): every_interface(folder, count, **options) for count in {2: (5, 1), 3: (7,)}[ranks]}
    if ranks == 2:
        found["1"]["means class, empty rank"] = outcome(with_class(DataLoader(cases(1)[rank::2])))
        found["1"]["means handler, empty rank"] = outcome(evaluate(DataLoader(cases(1)[rank::2])))
        part = partition_dataset(cases(5, named=True), num_partitions=2, even_divisible=True)[rank]
        saver = MetricsSaver(folder, metric_details=["val_hd95"], batch_transform=lambda batch: batch["label"].meta)
        found["5"]["means handler, partitioned"] = outcome(evaluate(DataLoader(part), saver))
        found["5"]["means class, unsharded"] = outcome(with_class(DataLoader(cases(5)), ids=True))
        found["others"] = others(folder, rank, options)
    return found


def others(folder, rank, options):
    crops = [{"label": loaded(shifted(n)[0].numpy(), SPACING, "one.nii"), "number": 1} for n in range(4)]
    distinct = [{"label": shifted(number), "number": 1} for number in range(5)]
    found = {"crops": with_class(DataLoader(crops[rank::2])).counts["cases"]}
    found["anonymous"] = with_class(loader_of(distinct, shuffle=True)).counts["cases"]
    scans = [{"label": loaded(REFERENCE, SPACING, f"p{n // 2}.nii"), "number": 1 - n % 2} for n in range(6)]
    found["two scans"] = [outcome(run(DataLoader(scans[rank::2])))[:2] for run in (with_class, evaluate)]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found["alike"] = with_class(loader_of([cases(2)[1]] * 4, shuffle=False)).counts["cases"]
        found["doubt"] = any("dataset_size=" in str(each.message) for each in said)

    found["sharded"] = with_sharded_optimiser(folder / "sharded")

    scored, score = [], accumulator.score_case
    accumulator.score_case = lambda case, *given, **named: scored.append(case.name) or score(case, *given, **named)
    callback = AortaMetricsCallback(branches="none", out=folder / f"rank{rank}")
    make_trainer(folder, callback, **options).validate(Module(), DataLoader(cases(5, named=True)), verbose=False)
    found["scored"], found["with masks"] = list(scored), [each.name for each in callback.results.records if each.masks]
    try:
        make_trainer(folder, callback, **options).validate(Broken(), DataLoader(cases(5, named=True)))
    except InputError as error:
        found["error"] = str(error)
    return found


def with_sharded_optimiser(folder):
    """Two epochs, and a third after a resume. Each rank holds the state of one of the two parameters."""
    for epochs in (2, 3):
        network, handler = Network(), AortaMetricsHandler(out=folder, branches="none")
        network.other = torch.nn.Parameter(torch.zeros(1))
        optimizer = ZeroRedundancyOptimizer(network.parameters(), torch.optim.Adam)
        trainer = make_monai_trainer(network, make_evaluator(network, val_loader(), val_handlers=[handler]), epochs)

        def step(engine, network=network, optimizer=optimizer):
            (network.weight + network.other).sum().backward()
            optimizer.step()

        trainer.add_event_handler(Events.ITERATION_COMPLETED, step)
        handler.keep_best(trainer, {"net": network, "optimizer": optimizer}, resume=True, report=False)
        trainer.run()
        dist.barrier()
    state = torch.load(folder / "last.pt")["optimizer"]["state"]
    return {"best": steps_in(handler.selection.best.path), "steps": [int(each["step"]) for each in state.values()]}


def as_rank(folder):
    (folder / f"{os.environ['RANK']}.json").write_text(json.dumps(spread(folder)))
    # Now and then gloo hangs or aborts while a process takes its group down, so the ranks leave without that step.
    dist.barrier()


def main(root):
    """The ranks are forked by torchrun's own launcher, since each new process takes ten seconds to import."""
    for count in (2, 3):
        (folder := root / str(count)).mkdir()
        place = {"rdzv_backend": "c10d", "rdzv_endpoint": "127.0.0.1:0", "local_addr": "127.0.0.1", "run_id": "test"}
        config = LaunchConfig(1, 1, count, max_restarts=0, start_method="fork", **place)
        elastic_launch(config, as_rank)(folder)
    best = fit(root / "spawn", DataLoader(cases(5)), strategy="ddp_spawn", devices=2).best_model_path
    (root / "spawn.txt").write_text(Path(best).name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def loopback():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": LOOPBACK}
