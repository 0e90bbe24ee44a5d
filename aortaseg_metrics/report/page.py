"""The HTML report: one file that opens offline."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.image import imsave

from ..errors import InputError
from ..results import Results
from ..results.writing import write_whole
from ..scoring.record import CaseRecord
from .diagnosis import diagnose
from .exhibit import Exhibit, exhibits_of
from .formats import NO_VALUE, Table, counted, latex_text, number
from .methods import methods_text
from .patterns import PATTERNS, Thresholds, ThresholdsLike, load_thresholds
from .pictures import agreement_image, figure_bytes, panel_figure, panels_of, slices_panel
from .tables import (
    beside_rater,
    group_table,
    heading,
    main_results,
    means_table,
    rater_table,
    spacing_range,
    summaries,
    table_of_summaries,
    values_by_case,
)

# These keep the page small, however many structures, branches or groups a cohort has.
_MOST_STRUCTURE_ROWS = 15_000
_MOST_BRANCH_COLUMNS = 40
_MOST_GROUPS = 30


def write_report(results: Results, path: str | os.PathLike[str], *, thresholds: ThresholdsLike = None) -> Path:
    """Write the report to an .html file or into a folder, and return its path.

    `thresholds` changes limits of the diagnosis, such as `good_dice`.
    """
    target = Path(path).expanduser()
    if target.is_dir() or not (target.suffix or target.exists()):
        target /= "report.html"
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report cannot be saved as {target}. End the name in .html, or give a folder.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(number=number, heading=heading, counted=counted, no_value=NO_VALUE)
    page = environment.get_template("report.html").render(_contents(results, load_thresholds(thresholds)))
    write_whole(target, page.encode(errors="replace"))  # A file's name need not be valid Unicode.
    return target


def _contents(results: Results, limits: Thresholds) -> dict[str, Any]:
    exhibits = exhibits_of(results)
    diagnosis = diagnose(results, limits, exhibits=exhibits)
    shown = main_results(results, ("score",))
    values = values_by_case(shown) if results.records else {}
    by_record = {id(exhibit.record): exhibit for exhibit in exhibits}
    cases: list[dict[str, Any]] = [
        {
            "id": f"case-{index}",
            "record": record,
            "findings": diagnosis.cases[index],
            "numbers": {name: column[index] for name, column in values.items()},
            "pictures": _pictures(by_record[id(record)]) if id(record) in by_record else None,
        }
        for index, record in enumerate(results.records)
    ]
    cases.sort(key=lambda case: case["record"].rank())
    by_structure, methods = summaries(shown), methods_text(results)
    groups = [by for by in results.group_names if 1 < len(results.groups(by)) <= _MOST_GROUPS]
    return {
        "results": results,
        "spacing": spacing_range(results.records),
        "metrics": shown.config.metrics,
        "overall": by_structure[-1][1] if by_structure else {},
        "rater_means": rated[1].means if (rated := beside_rater(results)) else {},
        "diagnosis": diagnosis,
        "cases": cases,
        "anchors": {case["record"].name: case["id"] for case in reversed(cases)},
        "main_table": table_of_summaries(shown, by_structure),
        "rater_table": rater_table(results),
        "group_tables": [group_table(results, by) for by in groups],
        "means_table": means_table(results),
        "structure_table": _structure_table(shown) if len(results.structures) > 1 else None,
        "branch_columns": _branch_columns(results.records, results.config.branch_structures),
        "methods": methods,
        "methods_latex": latex_text(methods),
        "patterns": PATTERNS,
        "thresholds": [(key, value, Thresholds.model_fields[key].description) for key, value in limits],
    }


def _pictures(exhibit: Exhibit) -> dict[str, Any]:
    panels, problem = panels_of(exhibit), ""
    if exhibit.case.image:
        try:
            panels.append(slices_panel(exhibit))
        except (InputError, OSError) as error:  # Saved results can outlive their images.
            problem = f"No slices: {error}"
    view, thumbnail = exhibit.views[0], io.BytesIO()
    imsave(thumbnail, agreement_image(exhibit, view), format="png", origin="lower")
    return {
        "panels": [(panel.title, _data_address(figure_bytes(panel_figure(panel)))) for panel in panels],
        "thumbnail": _data_address(thumbnail.getvalue()),
        "size_mm": view.size_mm,
        "problem": problem,
    }


def _data_address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _structure_table(shown: Results) -> Table:
    """One row per case and structure that either mask has, from the lowest Dice up."""
    metrics = [name for name in shown.config.metrics if name in shown.records[0].blank_row]
    found = [
        (each.name, *item) for each in shown.records for item in each.rows.items() if item[1]["status"] != "absent"
    ]
    found.sort(key=lambda item: item[2]["dice"])
    rows = [
        [case, structure, row["status"], *(number(row[name], name) for name in metrics)]
        for case, structure, row in found[:_MOST_STRUCTURE_ROWS]
    ]
    cut = f"The {len(rows)} of {len(found)} rows with the lowest Dice; cases.csv has all." * (len(rows) < len(found))
    return Table(["Case", "Structure", "Status", *map(heading, metrics)], rows, cut)


def _branch_columns(records: Sequence[CaseRecord], configured: Sequence[str]) -> list[str]:
    names = dict.fromkeys(branch["branch"] for record in records for branch in record.branches)
    return list(dict.fromkeys([*(name for name in configured if name in names), *names]))[:_MOST_BRANCH_COLUMNS]
