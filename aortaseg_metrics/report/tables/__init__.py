"""The tables of a report."""

import math
from collections.abc import Iterable, Sequence

from ...config import EvalConfig
from ...config.catalogue import SEGMENTS
from ...config.metric_types import mean_of
from ...errors import InputError, format_some
from ...results import Results
from ...results.means import macro_structures
from ...scoring.record import CaseRecord
from ...wording import NO_VALUE, counted, number
from .lines import PENALTY_MARK, SPREADS, Line, Spread, line_of, penalty_sentence, table_of, unsplit_sentence
from .table import Table

MACRO = "Macro mean"
# With more metrics than this, as from `all`, the user has not chosen among them, so the report does.
_MOST_CHOSEN = 20
_PAPER_METRICS = ("dice", "hd95", "assd", "branch_detection_rate")
_HEADLINE_METRICS = (
    "dice",
    "hd95",
    "assd",
    "precision",
    "recall",
    "branch_detection_rate",
    "score",
    "max_diameter_error_mm",
)
_MOST_HEADLINE = 8
_PART_METRICS = ("dice", "hd95", "assd", "max_diameter_error_mm", "diameter_error_mm")
_PARTS = {name: name for name in SEGMENTS} | {"trunk": "whole trunk", "branches": "all branches"}


def paper_metrics(results: Results) -> list[str]:
    """The metrics that were asked for, or the main ones where that was all of them."""
    return _with_values(results, _PAPER_METRICS if _holds_everything(results) else results.config.metrics)


def headline_results(results: Results) -> Results:
    """With the few metrics that open the report and the terminal's output."""
    names = list(_HEADLINE_METRICS)
    if not _holds_everything(results):
        names = list(dict.fromkeys(["dice", *results.config.metrics, "precision", "recall"]))
    return results.with_metrics(_with_values(results, names)[:_MOST_HEADLINE])


def _holds_everything(results: Results) -> bool:
    return len(results.config.metrics) > _MOST_CHOSEN


def _with_values(results: Results, names: Iterable[str]) -> list[str]:
    """The names that some case has a value of. So the branch rate is dropped where there is no branch."""
    held = Results([], results.config).with_metrics(names).config.metrics
    ratios = [record.ratios for record in results.records]
    return [name for name in held if any(each.get(name, (1, 1))[1] for each in ratios)] or ["dice"]


def main_table(results: Results, metrics: str | Sequence[str] | None = None, spread: Spread = "std") -> Table:
    """Make the table for a paper: a line for each structure, and one for the mean over structures.

    Args:
        results: any results.
        metrics: the columns. By default those that the results hold; of all metrics, Dice, HD95, ASSD and the
            branch rate. Those that follow from voxel counts, such as precision, are always there to choose.
        spread: `std` for mean ± standard deviation, `iqr` for median [IQR], `ci` for mean [95% interval].

    Returns:
        A table with the methods `latex` and `markdown`.

    >>> import numpy as np, aortaseg_metrics as am
    >>> ref = np.pad(np.ones((4, 4, 4)), 2)
    >>> results = am.evaluate_case([ref, np.roll(ref, 1, axis=0)], [ref, ref], spacing=1)
    >>> main_table(results, ["dice", "hd95"]).rows
    [['1', '0.875 ± 0.177', '0.50 ± 0.71', '0 of 2']]
    """
    if spread not in SPREADS:
        raise InputError(f"spread is {spread!r}. Choose from {', '.join(SPREADS)}.")
    return main_tables(results, metrics)[spread]


def main_tables(results: Results, metrics: str | Sequence[str] | None = None) -> dict[Spread, Table]:
    """`main_table` in each spread."""
    names = EvalConfig(metrics=metrics).metrics if metrics else paper_metrics(results)
    shown = results.with_metrics(names)
    if lacking := [name for name in names if name not in shown.config.metrics]:
        raise InputError(
            f"the results do not hold {format_some(lacking)}. Score again with it, or choose from "
            f"{format_some(results.config.metrics, 30)}."
        )
    lines = _structure_lines(shown)
    return {spread: table_of("Structure", lines, names, _main_caption(shown), results, spread) for spread in SPREADS}


def _structure_lines(results: Results) -> list[Line]:
    """One structure is its own macro mean."""
    names = results.structures
    if len(names) == 1:
        return [line_of(results, title=names[0])]
    return [*(line_of(results, name, name) for name in names), line_of(results, title=MACRO)]


def _main_caption(results: Results) -> str:
    spacing = spacing_range(results.records)
    sentences = [
        f"{counted(len(results.records), 'case')}, {f'voxel spacing {spacing}' if spacing else 'spacing unknown'}."
    ]
    if len(results.structures) > 1:
        sentences.append(f"The macro mean is taken {order_words(results.config)}.")
    if diverged := results.counts["diverged"]:
        sentences.append(f"Predictions that held NaN gave {counted(diverged, 'structure')} the worst values.")
    if results.failures:
        sentences.insert(0, f"Incomplete: {counted(len(results.failures), 'case')} could not be scored.")
    return " ".join(sentences)


def order_words(config: EvalConfig) -> str:
    """How values of several structures and cases become one mean."""
    if config.mean_order == "per_case":
        return "within each case, then over cases"
    return "over cases, then over structures; its spread is that of each case's own mean"


def parts_table(results: Results) -> Table | None:
    """The trunk's segments, the trunk and the branches, each scored alone. None where the results hold none."""
    held = {
        part: {name: key for name in _PART_METRICS if (key := _key_of(part, name)) in results.config.metrics}
        for part in _PARTS
    }
    if not (wanted := [key for keys in held.values() for key in keys.values()]):
        return None
    overall, lines = line_of(results.with_metrics(wanted)), []
    for part, title in _PARTS.items():
        if keys := {name: key for name, key in held[part].items() if overall.summaries[key]["n"]}:
            statuses = [record.parts[part] for record in results.records if part in record.parts]
            summaries = {name: overall.summaries[key] for name, key in keys.items()}
            found = {name: overall.found[key] for name, key in keys.items() if key in overall.found}
            lines.append(Line(title, summaries, found, (len(statuses) - statuses.count("scored"), len(statuses))))
    names = [name for name in _PART_METRICS if any(name in line.summaries for line in lines)]
    caption = "Each part alone, in the cases whose reference has it."
    return table_of("Part", lines, names, caption, results) if lines else None


def _key_of(part: str, metric: str) -> str:
    """Such as `arch_dice`. The trunk's diameter metrics have no prefix."""
    return metric if part == "trunk" and "diameter" in metric else f"{part}_{metric}"


def group_table(results: Results, by: str) -> Table:
    """A line for each group, and the mean ± standard deviation of the groups' means, as across folds."""
    shown = results.with_metrics(paper_metrics(results))
    groups, metrics = shown.groups(by), shown.config.metrics
    lines = [line_of(part, title=f"{name} (n = {len(part.records)})") for name, part in groups.items()]
    spread = {name: row | {"median": math.nan} for name, row in shown.group_spread(by).items()}
    found = {}
    for name in metrics:
        if any(name in line.found for line in lines):
            found[name] = mean_of(part.found_means[name] for part in groups.values()), math.nan
    title = f"Across {len(groups)} {'folds' if is_fold(by) else 'groups'}"
    lines.append(Line(title, spread, found, shown.missed, sum(line.spurious for line in lines)))
    return table_of(by, lines, metrics, f"By {by}. The last line is over the groups' means, not over cases.", results)


def is_fold(group: str) -> bool:
    """A manifest's column names stay as they were typed."""
    return group.casefold() == "fold"


def beside_rater(results: Results) -> list[Results]:
    """The model's and the second rater's Dice and HD95, on the cases that both have. Empty without any."""
    if results.raters is None:
        return []
    sides = results, results.raters
    shared = set.intersection(*({record.name for record in side.records} for side in sides))
    names = ["dice", "hd95"] if all("hd95" in side.config.metrics for side in sides) else ["dice"]
    parts = [Results([record for record in side.records if record.name in shared], side.config) for side in sides]
    return [part.with_metrics(names) for part in parts] if shared else []


def are_alike(model: Results, rater: Results) -> bool:
    """Whether their means compare. A binary prediction has one Dice, but a rater has one for each label."""
    structures = [set(macro_structures(side.records)) for side in (model, rater)]
    return structures[0] == structures[1] or len(structures[0]) == len(structures[1]) == 1


def rater_table(results: Results) -> Table | None:
    """The model's line of each structure, with the second rater's below it."""
    if not (sides := beside_rater(results)):
        return None
    lines = [
        (line.title, line._replace(title=f"{line.title}, {who}"))
        for side, who in zip(sides, ("model", "second rater"), strict=True)
        for line in _structure_lines(side)
    ]
    order = [*(title for title, _ in lines if title != MACRO), MACRO]
    caption = (
        "The model and a second set of references, each against the first set, on the "
        f"{counted(len(sides[0].records), 'case')} that both have. The second rater's figures are the noise floor: a "
        "model that passes them is not shown to be more right."
    )
    paired = [line for _, line in sorted(lines, key=lambda item: order.index(item[0]))]
    return table_of("Structure", paired, sides[0].config.metrics, caption, results)


def means_table(results: Results) -> Table:
    """Every mean that the results hold, with its definition."""
    rows, penalised = [], False
    for key, column in results.config.columns.items():
        mean = number(results.means[key], column.metric.name)
        if key in results.found_means and mean != NO_VALUE:
            found = number(results.found_means[key], column.metric.name)
            mean, penalised = (mean, penalised) if found == mean else (f"{mean}{PENALTY_MARK} ({found})", True)
        rows.append([column.label, mean, column.metric.definition])
    caption = f"{PENALTY_MARK} {penalty_sentence(results)} In brackets: over what both have." if penalised else ""
    return Table(["Metric", "Mean", "Definition"], rows, f"{caption} {unsplit_sentence(results)}".strip())


def spacing_range(records: Sequence[CaseRecord]) -> str:
    """Such as `0.7–0.9 × 0.7–0.9 × 2.5 mm`; empty where no case has a spacing."""
    return range_of_spacings([record.spacing for record in records if record.spacing])


def range_of_spacings(spacings: Sequence[Sequence[float]]) -> str:
    axes = [[each[axis] for each in spacings if axis < len(each)] for axis in range(3)]
    ranges = ["–".join(dict.fromkeys(f"{end(sizes):.3g}" for end in (min, max))) for sizes in axes if sizes]
    return f"{' × '.join(ranges)} mm" if ranges else ""
