"""Text and tables for LaTeX. They compile with pdfLaTeX and `booktabs`, and fit the page of the article class."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..wrapping import wrapped

_ESCAPES = (
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # After a line break, [ and * would be its options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "–": "--", "—": "---", "…": r"\dots{}", "’": "'"}  # noqa: RUF001
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "∞": r"$\infty$", "·": r"$\cdot$", "†": r"$^\dagger$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "µ": r"$\mu$"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ł": r"\l{}", "Ł": r"\L{}"}
)
_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon "
    "varphi chi psi omega"
)
_GREEK_CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P - Sigma T Upsilon Phi X Psi Omega"
# In the order of Unicode. TeX has no name for the letters that look like Latin ones.
_ESCAPES |= {
    chr(first + place): name if len(name) == 1 else rf"$\{name}$"
    for first, names in ((0x3B1, _GREEK_NAMES), (0x391, _GREEK_CAPITALS))
    for place, name in enumerate(names.split())
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
# The fonts of the CJK package, by the character set that each covers.
_CHINESE_FONTS = {"gb2312": "gbsn", "big5": "bsmi"}
_OTHER_SCRIPTS = r"""% In pdfLaTeX, Chinese needs \usepackage{CJKutf8}. Other scripts need XeLaTeX or LuaLaTeX.
\protected\def\AortasegText#1#2{\ifdefined\Umathchar#2\else\ifnum\ifdefined\CJK\ifx\relax#1\relax0\else1\fi\else0\fi=1
\begin{CJK}{UTF8}{#1}#2\end{CJK}\else?\PackageWarning{aortaseg-metrics}{A name is printed as "?"}\fi\fi}
"""

# The text width of the article class, which is about the narrowest that journals use.
ARTICLE_WIDTH_PT = 345
# Lines of a table on one page. A line of the caption counts as one and a half.
_PAGE_LINES = 52
_CAPTION_LINE = 65
_GAP_RANGE_PT = (4, 12)
_FONT_SIZES_PT = (8, 7)
_WIDEST_CELL_EM = 15
# Computer Modern at 7 pt, rounded up. It is wider than its larger sizes, and than Times.
_WIDTHS_EM = {
    character: width
    for characters, width in {
        ".,:;il[]'!": 0.33,
        " fj-": 0.39,
        "()rstI_": 0.46,
        "cez†": 0.51,
        "0123456789ago–": 0.57,
        "bdhknpquvxyJS": 0.635,
        "ABCDEFGHKLNOPQRTUVXYZw±−": 0.9,
        "MW…": 1.2,
    }.items()
    for character in characters
}


def latex_paragraph(text: str) -> str:
    """A paragraph to paste into a paper."""
    return _with_scripts(f"\\begin{{sloppypar}}\n{_escaped(text)}\n\\end{{sloppypar}}\n")


def latex_table(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str, width_pt: float) -> str:
    """One float if it fits a page. Else its columns are stacked in blocks, and its rows go on in further floats."""
    rows = [[cell.replace(" ± ", "±") for cell in row] for row in rows]
    room = max(_PAGE_LINES // 2, _PAGE_LINES - math.ceil(1.5 * len(caption) / _CAPTION_LINE))
    by_size = {size: list(_tabulars(header, rows, size, width_pt, room)) for size in _FONT_SIZES_PT}
    size = min(by_size, key=lambda size: sum(height for _, height in by_size[size]))
    pages: list[list[str]] = [[]]
    left = room
    for tabular, height in by_size[size]:
        if height > left and pages[-1]:
            pages.append([])
            left = room
        pages[-1].append(tabular)
        left -= height
    floats = [
        "\\begin{table*}\n\\centering\n"
        + (f"\\caption{{{_escaped(caption)}}}\n" if number == 0 else "\\addtocounter{table}{-1}\\caption{Continued.}\n")
        + f"\\medskip\\fontsize{{{size}}}{{{size + 1.5}}}\\selectfont\n"
        + "\n\\par\\medskip\n".join(tabulars)
        + "\n\\end{table*}\n"
        for number, tabulars in enumerate(pages)
    ]
    return "% Needs \\usepackage{booktabs}.\n" + _with_scripts("".join(floats))


def _tabulars(
    header: Sequence[str], rows: Sequence[Sequence[str]], size: int, width_pt: float, room: int
) -> Iterator[tuple[str, int]]:
    """Each block of columns, in pieces of at most `room` lines, each with its height."""
    # A heading wraps between its words, and only a very long cell wraps at all.
    widths = [
        min(_WIDEST_CELL_EM, max(map(_width_em, [*title.split(), *cells]), default=0))
        for title, *cells in zip(header, *rows, strict=True)
    ]

    def line(row: Sequence[str], columns: Sequence[int], align: str) -> tuple[str, int]:
        cells = [wrapped(row[column], widths[column], _width_em) for column in columns]
        stacked = [_stacked(cell, align, "r" if place else "l") for place, cell in enumerate(cells)]
        return " & ".join(stacked) + r" \\", max(map(len, cells))

    for columns, gap_pt in _blocks([size * width for width in widths], width_pt):
        headings, heading_height = line(header, columns, "b")
        start = rf"\setlength{{\tabcolsep}}{{{gap_pt / 2:g}pt}}\begin{{tabular}}{{@{{}}l{'r' * len(columns[1:])}@{{}}}}"
        pieces: list[list[str]] = [[]]
        heights = [heading_height + 2]  # The rules and the gap below take two lines.
        for text, height in (line(row, columns, "t") for row in rows if any(row[each] for each in columns[1:])):
            if heights[-1] + height > room:
                pieces.append([])
                heights.append(heading_height + 2)
            pieces[-1].append(text)
            heights[-1] += height
        for piece, height in zip(pieces, heights, strict=True):
            lines = [start, r"\toprule", headings, r"\midrule", *piece, r"\bottomrule", r"\end{tabular}"]
            yield "\n".join(lines), height


def _blocks(widths_pt: Sequence[float], width_pt: float) -> list[tuple[list[int], float]]:
    """The columns that stand side by side, and the gap between them. Each block starts with the rows' names."""

    def gap_pt(columns: Sequence[int]) -> float:
        return (width_pt - sum(widths_pt[each] for each in columns)) // max(1, len(columns) - 1)

    narrowest, widest = _GAP_RANGE_PT
    blocks = [[0]]
    for column in range(1, len(widths_pt)):
        if len(blocks[-1]) > 1 and gap_pt([*blocks[-1], column]) < narrowest:
            blocks.append([0])
        blocks[-1].append(column)
    return [(columns, min(widest, max(narrowest, gap_pt(columns)))) for columns in blocks]


def _stacked(lines: Sequence[str], align: str, side: str) -> str:
    text = r"\\".join(map(_escaped, lines)).replace(r"$\pm$", r"\,$\pm$\,")
    return rf"\begin{{tabular}}[{align}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if len(lines) > 1 else text


def _width_em(text: str) -> float:
    return sum(_WIDTHS_EM.get(character, 1.0) for character in text) + 0.4 * text.count("±")


def _with_scripts(body: str) -> str:
    return _OTHER_SCRIPTS + body if r"\AortasegText" in body else body


def _escaped(text: str) -> str:
    parts = []
    plain = unicodedata.normalize("NFC", re.sub(r"[\s\x00-\x1f\x7f]", " ", text))
    for foreign, run in groupby(plain, lambda character: _command(character) is None):
        letters = "".join(_command(each) or each for each in run)
        parts.append(rf"\AortasegText{{{_font(letters)}}}{{{letters}}}" if foreign else letters)
    return "".join(parts)


def _command(character: str) -> str | None:
    """The character in ASCII, where TeX's own fonts can print it."""
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if not marks or not set(marks) <= _ACCENTS.keys() or (command := _command(base)) is None:
        return None
    if command.startswith("$"):  # Greek, whose accents are the tonos and the diaeresis.
        return rf"$\{'acute' if marks[-1] == chr(0x301) else 'ddot'}{{{command.strip('$')}}}$"
    for mark in marks:
        command = rf"\{_ACCENTS[mark]}{{{command}}}"
    return command


def _font(letters: str) -> str:
    """Empty where no font of pdfLaTeX has them all."""
    for charset, font in _CHINESE_FONTS.items():
        if letters.encode(charset, "ignore").decode(charset) == letters:
            return font
    return ""
