"""What the branch rate and the rest of the catalogue cost."""

import aortaseg_metrics as am

from . import workloads
from .peers import NAMES, by_exacta
from .timing import heading, ms, row, seconds_of, timed, verdict


def branches(seed: int, slow: bool) -> None:
    labelled = workloads.phantom_pair(seed, (512, 512, 1000), (0.6, 0.6, 0.65))
    pair = labelled.binary()
    heading(f"512×512×1000, {int(pair.ref.sum()):,} voxels of aorta", "ms", "against", "ratio", "target")

    def seconds(of: workloads.Pair, metrics: list[str], config: str | None = None) -> float:
        return seconds_of(
            lambda: am.evaluate_case(of.pred[0], of.ref[0], spacing=of.spacing, config=config, metrics=metrics)
        )

    split, peer = (
        seconds_of(lambda: am.split_branches(pair.ref[0], spacing=pair.spacing)),
        timed(lambda: by_exacta(pair))[0],
    )
    row("`split_branches`", ms(split), "exacta's three metrics", f"{split / peer:.2f}", verdict("1", split <= peer))
    for title, of, config in (("found", pair, None), ("named", labelled, "aortaseg24")):
        rate, plain = (seconds(of, metrics, config) for metrics in ([*NAMES, "branch_detection_rate"], NAMES))
        row(
            f"with the rate of {title} branches, cached",
            ms(rate),
            "our three metrics",
            f"{rate / plain:.2f}",
            verdict("2", rate <= 2 * plain),
        )
    everything = seconds(pair, ["all"])
    row("the whole catalogue, cached", ms(everything), "exacta's three metrics", f"{everything / peer:.2f}", "")
