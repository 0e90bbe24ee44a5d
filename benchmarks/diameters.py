"""What the diameter metrics of a whole CT cost."""

import numpy as np

import aortaseg_metrics as am
from aortaseg_metrics.anatomy.cache import references

from . import workloads
from .peers import by_exacta
from .timing import heading, ms, row, seconds_of, timed, verdict


def diameters(seed: int, slow: bool) -> None:
    pair = workloads.phantom_pair(seed, (512, 512, 1000), (0.6, 0.6, 0.65)).binary()
    affine, peer = np.diag([*pair.spacing, 1]), timed(lambda: by_exacta(pair))[0]
    metrics = [name for name in am.CATALOGUE if "diameter" in name or name.startswith("origin_")]
    heading("512×512×1000", "ms", "share of exacta's three metrics", "target")

    cached = seconds_of(lambda: am.evaluate_case(pair.pred[0], pair.ref[0], affine=affine, metrics=metrics))
    row(
        f"all {len(metrics)} diameter metrics, cached",
        ms(cached),
        f"{cached / peer:.3f}",
        verdict("0.1", 10 * cached <= peer),
    )

    def from_nothing() -> None:
        references.clear()
        aorta = am.measure_aorta(pair.ref[0], affine=affine)
        aorta.profile, aorta.segments, aorta.branches  # noqa: B018

    whole = seconds_of(from_nothing)
    row("`measure_aorta`, with the split and all three tables", ms(whole), f"{whole / peer:.3f}", "")
