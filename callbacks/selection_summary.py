"""Why an epoch was chosen, as a table and as curves."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

from aortaseg_metrics.config.catalogue import metric_named

Epoch = Any
"""A `selection.Epoch`."""

_SHOWN = ("score", "dice", "hd95", "assd", "branch_detection_rate")
_TICKS_MM = (0, 1, 3, 10, 30, 100, 300, 1000)
_MARKS = (("#0072B2", "-"), ("#E69F00", "--"), ("#009E73", ":"))


def _columns(choices: Mapping[str, Epoch]) -> list[str]:
    known = {name for entry in choices.values() for name, value in entry.means.items() if not math.isnan(value)}
    return [name for name in dict.fromkeys([*choices, *_SHOWN]) if name in known]


def explanation(metric: str, choices: Mapping[str, Epoch], validations: int, set_aside: int) -> str:
    """`choices` has the epoch that each metric would choose."""
    if metric not in choices:
        return "No epoch was chosen, since no validation has finished."
    chosen, columns = choices[metric], _columns(choices)
    with_steps = any(entry.step is not None for entry in choices.values())
    rows = [["chosen by", "epoch", *["step"] * with_steps, *(metric_named(name).label for name in columns)]]
    for name, entry in choices.items():
        values = [f"{entry.means.get(each, math.nan):.{2 if metric_named(each).unit else 4}f}" for each in columns]
        title = metric_named(name).title + ("" if name == metric else " alone")
        rows.append([title, str(entry.epoch), *[str(entry.step)] * with_steps, *values])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"Epoch {chosen.epoch} has the best {metric} of {validations} validation{'s' * (validations != 1)}."]
    lines += ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    if set_aside:
        lines.append(f"{set_aside} earlier validations had other settings and were not compared.")
    if chosen.path:
        lines.append(f"Checkpoint: {chosen.path}")
    return "\n".join(lines)


def curves_png(history: Sequence[Epoch], choices: Mapping[str, Epoch]) -> bytes:
    from matplotlib.figure import Figure  # Slow to import, and only the end of a run needs it.

    columns = _columns(choices) or list(choices)
    by_step = len({entry.epoch for entry in history}) < len(history) and all(e.step is not None for e in history)
    axis = "step" if by_step else "epoch"
    figure = Figure(figsize=(7, 0.8 + 1.5 * len(columns)), layout="constrained")
    panels = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0]
    for panel, name in zip(panels, columns, strict=True):
        values = [entry.means.get(name, math.nan) for entry in history]
        panel.plot([getattr(entry, axis) for entry in history], values, ".-", color="0.2")
        panel.set_ylabel(metric_named(name).label, fontsize=8)
        if metric_named(name).unit == "mm":
            # The first epochs are hundreds of mm off, and the last ones differ by tenths.
            panel.set_yscale("symlog", linthresh=1)
            panel.set_yticks(_TICKS_MM, map(str, _TICKS_MM))
            panel.set_ylim(0, 1.3 * max([1, *filter(math.isfinite, values)]))
        for (chooser, entry), (colour, style) in zip(choices.items(), _MARKS, strict=False):
            label = f"best {metric_named(chooser).title}"
            panel.axvline(getattr(entry, axis), color=colour, linestyle=style, label=label)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    panels[-1].set_xlabel(axis)
    panels[-1].locator_params(axis="x", integer=True)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
