"""Numbers and tables as text: plain, Markdown and LaTeX. Names stay text in each."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..config.catalogue import metric_named
from ..errors import InputError
from ..paths import user_path
from ..results.writing import write_whole
from .latex import ARTICLE_WIDTH_PT, latex_table

NO_VALUE = "–"
_DECIMALS = {"mm": 2, "mL": 2, "voxels": 0}
# The background outweighs a vessel a thousandfold, so these differ only in late digits.
_OF_THE_BACKGROUND = dict.fromkeys(("specificity", "false_positive_rate", "accuracy"), 6)
_HEADINGS = {"branch_detection_rate": "Branch rate", "branch_connected_rate": "Connected rate"}
_SPELLED_OUT = {"sma": "superior mesenteric", "ima": "inferior mesenteric"}
_ARTERY = re.compile(
    "((left|right|accessory|aberrant|common|internal|external)_)*"
    "(innominate|carotid|vertebral|subclavian|coeliac|renal|iliac|coronary|splenic|hepatic|gastric)"
)


def number(value: float, metric: str, *, signed: bool = False) -> str:
    """A value as every table, page and terminal prints it: with the decimals that suit the metric's unit.

    >>> number(0.98765, "dice"), number(12.345678, "hd95"), number(-0.25, "rvd")
    ('0.988', '12.35', '−0.250')
    """
    if math.isnan(value):
        return NO_VALUE
    decimals = _OF_THE_BACKGROUND.get(metric, _DECIMALS.get(metric_named(metric).unit, 3))
    text = f"{value:{'+' if signed and value else ''}.{decimals}f}"
    return text.replace("inf", "∞").replace("-", "−")


def heading(metric: str) -> str:
    """A column's title, with its unit."""
    return _HEADINGS.get(metric, metric_named(metric).label)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def vessel_words(name: str) -> str:
    """A vessel's name for a sentence. Names that are not anatomical stay as they were typed.

    >>> [vessel_words(name) for name in ("left_renal", "sma", "branch_6")]
    ['the left renal artery', 'the superior mesenteric artery', 'branch_6']
    """
    if name in _SPELLED_OUT:
        return f"the {_SPELLED_OUT[name]} artery"
    return f"the {name.replace('_', ' ')} artery" if _ARTERY.fullmatch(name) else name


def vessel_label(name: str) -> str:
    """A vessel's name for a picture.

    >>> [vessel_label(name) for name in ("left_renal", "sma", "branch_6")]
    ['left renal', 'SMA', 'branch_6']
    """
    return name.upper() if name in _SPELLED_OUT else name.replace("_", " ") if _ARTERY.fullmatch(name) else name


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.splitlines()))


@dataclass(frozen=True)
class Table:
    """Cells of text, of which the first in each row names it. `str` gives plain text.

    >>> print(Table(["Structure", "Dice"], [["aorta", "0.950"]], "One case."))
    Structure  Dice
    aorta      0.950
    One case.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def markdown(self) -> str:
        """The table, with its caption below."""
        rows = [list(map(markdown_text, row)) for row in (self.header, *self.rows)]
        rows.insert(1, [":--", *["--:"] * (len(self.header) - 1)])
        return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{markdown_text(self.caption)}\n"

    def latex(self, width_pt: float = ARTICLE_WIDTH_PT) -> str:
        """One or more floats for a text of this width. Comments at the top name the packages that they need."""
        return latex_table(self.header, self.rows, self.caption, width_pt)

    def __str__(self) -> str:
        rows = [[cell.replace("\n", " ") for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
        return "\n".join([*map(str.rstrip, lines), self.caption]).rstrip()


_WRITERS: dict[str, Callable[[Table], str]] = {".md": Table.markdown, ".tex": Table.latex, ".txt": "{}\n".format}


def table_path(path: str | os.PathLike[str], *other_suffixes: str) -> Path:
    """Refuse a file whose suffix names no format."""
    target, suffixes = user_path(path), [*other_suffixes, *_WRITERS]
    if target.suffix.lower() not in suffixes:
        raise InputError(f"{target}: the suffix chooses the format. End the name in one of {', '.join(suffixes)}.")
    return target


def write_tables(path: str | os.PathLike[str], tables: Sequence[Table]) -> None:
    """As Markdown, LaTeX or plain text, by the file's suffix."""
    target = table_path(path)
    write_whole(target, "\n".join(map(_WRITERS[target.suffix.lower()], tables)))
