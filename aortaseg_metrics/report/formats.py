"""Numbers and tables as text: plain, Markdown and LaTeX. Names stay text in each."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from ..config.catalogue import metric_named
from ..errors import InputError
from ..results.writing import write_whole

NO_VALUE = "–"
_DECIMALS = {"mm": 2, "mL": 2, "voxels": 0}
_SPELLED_OUT = {"sma": "superior mesenteric", "ima": "inferior mesenteric"}
_ARTERY = re.compile(
    "((left|right|accessory|aberrant|common|internal|external)_)*"
    "(innominate|carotid|vertebral|subclavian|coeliac|renal|iliac|coronary|splenic|hepatic|gastric)"
)
_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # After a line break, [ and * would be its options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "–": "--", "\n": " ", "\r": " "}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "∞": r"$\infty$", "τ": r"$\tau$", "·": r"$\cdot$"}
)


def number(value: float, metric: str, *, signed: bool = False) -> str:
    """With the decimals that suit the metric's unit."""
    if math.isnan(value):
        return NO_VALUE
    text = f"{value:{'+' if signed and value else ''}.{_DECIMALS.get(metric_named(metric).unit, 3)}f}"
    return text.replace("inf", "∞").replace("-", "−")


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


def latex_text(text: str) -> str:
    return text.translate(_LATEX)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.splitlines()))


@dataclass(frozen=True)
class Table:
    """Cells are text. A line break in one starts a line of detail, such as an interval below a mean."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def markdown(self) -> str:
        rows = [
            ["<br>".join(map(markdown_text, cell.split("\n"))) for cell in row] for row in (self.header, *self.rows)
        ]
        rows.insert(1, [":--", *["--:"] * (len(self.header) - 1)])
        return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{markdown_text(self.caption)}\n"

    def latex(self) -> str:
        def lines(row: Sequence[str]) -> str:
            parts = zip_longest(*(cell.split("\n") for cell in row), fillvalue="")
            return "\n".join(" & ".join(map(latex_text, part)) + r" \\" for part in parts)

        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}.",
                r"\begin{table*}",
                r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
                rf"\caption{{{latex_text(self.caption)}}}",
                rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
                r"\toprule",
                lines(self.header),
                r"\midrule",
                "\n\\addlinespace[2pt]\n".join(map(lines, self.rows)),
                r"\bottomrule",
                r"\end{tabular}",
                "\\end{table*}\n",
            ]
        )

    def __str__(self) -> str:
        rows = [[cell.replace("\n", " ") for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
        return "\n".join([*map(str.rstrip, lines), self.caption]).rstrip()


_WRITERS: dict[str, Callable[[Table], str]] = {".md": Table.markdown, ".tex": Table.latex, ".txt": "{}\n".format}


def table_path(path: str | os.PathLike[str], *other_suffixes: str) -> Path:
    """Refuse a file whose suffix names no format."""
    target, suffixes = Path(path).expanduser(), [*other_suffixes, *_WRITERS]
    if target.suffix.lower() not in suffixes:
        raise InputError(f"{target}: the suffix chooses the format. End the name in one of {', '.join(suffixes)}.")
    return target


def write_tables(path: str | os.PathLike[str], tables: Sequence[Table]) -> None:
    """As Markdown, LaTeX or plain text, by the file's suffix."""
    target = table_path(path)
    write_whole(target, "\n".join(map(_WRITERS[target.suffix.lower()], tables)))
