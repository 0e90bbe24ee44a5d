"""Dice + HD95 + ASSD on arrays, beside the peers and beside reading the arrays once."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import torch

from aortaseg_metrics.engine.threads import parallel_map
from aortaseg_metrics.metrics import AortaMetrics

from . import workloads
from .peers import NAMES, PEERS, by_exacta, by_surface_distance, check, ours
from .timing import heading, ms, row, seconds_of, timed, timed_within, verdict
from .workloads import Pair

KINDS = ("20% noise", "large blobs", "all foreground")
# A peer that needs minutes is stopped after this long, when another has long been done.
_PATIENCE_SECONDS = 20


def _inputs(seed: int) -> Iterator[tuple[str, Pair, int, Collection[str]]]:
    """Title, pair, target, and the peers that need minutes for it."""
    yield "whole CT, phantom", workloads.phantom_pair(seed).binary(), 60, ()
    yield "whole CT, phantom, 23 labels", workloads.phantom_pair(seed), 20, ("MONAI",)
    for title, labels, target in (("whole CT, real", 1, 60), ("whole CT, real, 23 labels", 23, 20)):
        if pair := workloads.real_ct(seed, labels):
            yield title, pair, target, ("MONAI", "mikan-rs") * (labels > 1)
    for name, pair in workloads.real_pairs().items():
        yield f"real pair {name}", pair, 15, ()
    yield "96³ patch", workloads.patch(seed), 15, ()
    yield "32 slices of 512²", workloads.slices(seed), 5, ()
    for kind in KINDS:
        slow = ["mikan-rs"] if kind == "20% noise" else []
        yield f"192³, {kind}", workloads.first_epoch(seed, kind, 1), 4, slow
        yield f"192³, {kind}, 23 labels", workloads.first_epoch(seed, kind, 23), 4, ["MONAI", *slow]


def against_peers(seed: int, slow: bool) -> None:
    heading("input", "ours, ms", *(f"{name}, ms" for name in PEERS), "times the fastest peer", "target")
    for title, pair, target, slow_peers in _inputs(seed):
        values, own = ours(pair), seconds_of(functools.partial(ours, pair))
        seconds, cells = [], []
        for name, peer in PEERS.items():
            # mikan-rs has no 2D, and crashes on a mask that fills the image.
            if name == "mikan-rs" and (len(pair.spacing) == 2 or pair.pred.all()):
                cells.append("cannot")
                continue
            action = functools.partial(peer, pair)
            timing = timed_within(_PATIENCE_SECONDS, action) if name in slow_peers and not slow else timed(action)
            if timing:
                check(values, timing[1], name)
            seconds.append(timing[0] if timing else _PATIENCE_SECONDS)
            cells.append(ms(seconds[-1]) if timing else f"over {ms(seconds[-1])}")
        ratio = min(seconds) / own
        row(title, ms(own), *cells, f"{ratio:.1f}", verdict(str(target), ratio >= target))


def read_once(pair: Pair) -> None:
    """As fast as NumPy goes through both arrays, with a thread for each."""
    parallel_map(lambda array: np.bitwise_or.reduce(array.ravel("K").view(np.uint64)), [pair.pred, pair.ref])


def against_reading(seed: int, slow: bool) -> None:
    heading("whole CT, binary", "ours, ms", "reading both, ms", "ratio", "target")
    binary = workloads.phantom_pair(seed).binary()
    for title, dtype, order in (
        ("uint8", "u1", "C"),
        ("Fortran order", "u1", "F"),
        ("int64", "i8", "C"),
        ("float32", "f4", "C"),
    ):
        pair = replace(binary, pred=binary.pred.astype(dtype, order), ref=binary.ref.astype(dtype, order))  # type: ignore[call-overload]
        check(ours(pair), ours(binary), title)
        own, floor = (seconds_of(functools.partial(each, pair)) for each in (ours, read_once))
        row(title, ms(own), ms(floor), f"{own / floor:.2f}", verdict("2", own <= 2 * floor))


def logits(seed: int, slow: bool) -> None:
    heading("24 channels of 160³, `AortaMetrics`", "ours, ms", "`torch.argmax` and exacta, ms", "ratio", "target")
    pair = workloads.phantom_pair(seed, (160, 160, 160), (1.5, 1.5, 4.0))
    channels = torch.rand(1, 24, *pair.ref.shape[1:], generator=torch.Generator().manual_seed(seed))
    channels.scatter_(1, torch.from_numpy(pair.pred).long()[:, None], 5.0)
    metric, target = AortaMetrics(metrics=NAMES, spacing=pair.spacing), torch.from_numpy(pair.ref)[:, None].float()
    for title, values in (
        ("float32", channels),
        ("channels last", channels.contiguous(memory_format=torch.channels_last_3d)),
        ("bfloat16", channels.bfloat16()),
        ("float16", channels.half()),
    ):
        own = seconds_of(functools.partial(metric, values, target))
        peer, theirs = timed(lambda values=values: by_exacta(_with_prediction(pair, values.argmax(1).numpy())))  # type: ignore[misc]
        check([each.item() for each in metric(values, target).values()], theirs, "exacta")
        row(title, ms(own), ms(peer), f"{peer / own:.1f}", verdict("5", peer >= 5 * own))


def _with_prediction(pair: Pair, pred: workloads.Labels) -> Pair:
    changed = replace(pair, pred=pred)
    vars(changed)["labels"] = pair.labels
    return changed


def surfels(seed: int, slow: bool) -> None:
    heading("`deepmind` convention, whole CT", "ours, ms", "peer, ms", "ratio", "target")
    pair = workloads.phantom_pair(seed).binary()
    own = seconds_of(lambda: ours(pair, convention="deepmind"))
    for name, peer, target in (
        ("surface-distance", by_surface_distance, 30),
        ("exacta's surfels", functools.partial(by_exacta, surface="surfels"), 5),
    ):
        seconds, theirs = timed(functools.partial(peer, pair))
        check(ours(pair, convention="deepmind"), theirs, name)
        row(name, ms(own), ms(seconds), f"{seconds / own:.0f}", verdict(str(target), seconds >= target * own))
