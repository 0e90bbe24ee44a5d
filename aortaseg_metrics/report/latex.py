"""Text and tables for LaTeX. They compile with pdfLaTeX and `booktabs`, and fit the page of the article class."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from .wrapping import wrapped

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
_PAGE_WIDTH_PT = 345
# Lines of a table on one page. A line of the caption counts as one and a half.
_PAGE_LINES = 52
_CAPTION_LINE = 65
_GAP_PT = 4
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


def latex_table(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str) -> str:
    """One float if it fits a page. Else its columns are stacked in blocks, and its rows go on in further floats."""
    rows = [[cell.replace(" ± ", "±") for cell in row] for row in rows]
    widths = [_column_width(title, cells) for title, *cells in zip(header, *rows, strict=True)]
    size = min(_FONT_SIZES_PT, key=lambda size: len(_blocks(widths, size)))
    room = max(_PAGE_LINES // 2, _PAGE_LINES - math.ceil(1.5 * len(caption) / _CAPTION_LINE))
    pages: list[list[str]] = [[]]
    left = room
    for columns in _blocks(widths, size):
        for tabular, height in _tabulars(header, rows, widths, columns, room):
            if height > left and pages[-1]:
                pages.append([])
                left = room
            pages[-1].append(tabular)
            left -= height
    floats = [
        "\\begin{table*}\n\\centering\n"
        + (f"\\caption{{{_escaped(caption)}}}\n" if number == 0 else "\\addtocounter{table}{-1}\\caption{Continued.}\n")
        + f"\\fontsize{{{size}}}{{{size + 1.5}}}\\selectfont\\setlength{{\\tabcolsep}}{{{_GAP_PT / 2:g}pt}}\n"
        + "\n\\par\\medskip\n".join(tabulars)
        + "\n\\end{table*}\n"
        for number, tabulars in enumerate(pages)
    ]
    return "% Needs \\usepackage{booktabs}.\n" + _with_scripts("".join(floats))


def _column_width(title: str, cells: Sequence[str]) -> float:
    """In em. A heading wraps between its words, and only a very long cell wraps at all."""
    return min(_WIDEST_CELL_EM, max(map(_width_em, [*title.split(), *cells]), default=0))


def _blocks(widths: Sequence[float], size: int) -> list[list[int]]:
    """The columns that stand side by side. Each block starts with the first column, which names the rows."""
    blocks = [[0]]
    for column in range(1, len(widths)):
        if sum(widths[each] for each in (*blocks[-1], column)) * size + len(blocks[-1]) * _GAP_PT > _PAGE_WIDTH_PT:
            blocks.append([0])
        blocks[-1].append(column)
    return blocks


def _tabulars(
    header: Sequence[str], rows: Sequence[Sequence[str]], widths: Sequence[float], columns: Sequence[int], room: int
) -> Iterator[tuple[str, int]]:
    """One block of columns, in pieces of at most `room` lines, each with its height."""

    def line(row: Sequence[str], align: str) -> tuple[str, int]:
        cells = [wrapped(row[column], widths[column], _width_em) for column in columns]
        stacked = [_stacked(cell, align, "r" if place else "l") for place, cell in enumerate(cells)]
        return " & ".join(stacked) + r" \\", max(map(len, cells))

    headings, heading_height = line(header, "b")
    top = [rf"\begin{{tabular}}{{@{{}}l{'r' * (len(columns) - 1)}@{{}}}}", r"\toprule", headings, r"\midrule"]
    pieces: list[list[str]] = [[]]
    heights = [heading_height + 2]  # The rules and the gap below take two lines.
    for row in rows:
        if any(row[column] for column in columns[1:]):
            text, height = line(row, "t")
            if heights[-1] + height > room:
                pieces.append([])
                heights.append(heading_height + 2)
            pieces[-1].append(text)
            heights[-1] += height
    for piece, height in zip(pieces, heights, strict=True):
        yield "\n".join([*top, *piece, r"\bottomrule", r"\end{tabular}"]), height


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
