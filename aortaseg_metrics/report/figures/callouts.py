"""Where the names of vessels go in a picture: clear of all vessels and of each other, on lines that cross neither.

Lengths are in the pixels of a web page, 96 to the inch, from the picture's upper left corner.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import maximum_filter

from ..wrapping import wrapped

Flags = NDArray[np.bool_]
Point = tuple[float, float]

FONT_PX = 11
LINE_PX = 13
RING_PX = 9
# With its names, a picture is no wider than a phone.
_WIDEST_PX = 310
_ABOVE_AND_BELOW_PX = 60
_WIDEST_NAME_PX = 92
_LONGEST_NAME = 60
_CLEARANCE_PX = 3
_STARTS = 16
_ANGLES = np.radians(np.arange(0, 360, 15))
_LENGTHS_PX = np.arange(160)
_SHORTEST_LINE_PX = 10
# DejaVu Sans, rounded up. It is Matplotlib's font, and wider than those that browsers choose.
_WIDTHS_EM = dict.fromkeys("ijlI.,:;' ", 0.34) | dict.fromkeys("frt()-", 0.42) | dict.fromkeys("mwMW@%&#<>+=~^", 1.0)


class Callout(NamedTuple):
    """A line from `start`, on the vessel, to `end`, at the edge of `box`: the text's left, top, right and bottom."""

    lines: list[str]
    start: Point
    end: Point
    box: tuple[float, float, float, float]


def text_width_px(text: str) -> float:
    def em(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF":
            return 1.0
        return _WIDTHS_EM.get(character, 0.8 if character.isupper() else 0.64)

    return FONT_PX * sum(map(em, text))


def place_callouts(
    size: Point, drawn: Flags, vessels: Mapping[str, tuple[Flags, Flags]], rings: Sequence[Point] = ()
) -> dict[str, Callout]:
    """Give each name the shortest line that is free. A name that has none, as behind another vessel, is left out.

    Args:
        size: the picture's width and height.
        drawn: the pixels that no text may cover. Like the other images, it has row 0 on top and any resolution.
        vessels: for each name, the pixels of its own vessel and those of all other vessels.
        rings: the centres of circles, which no text may cover either.
    """
    width, height = (max(1, round(side)) for side in size)
    beside = max(0, (_WIDEST_PX - width) // 2)
    corner = np.array([beside, _ABOVE_AND_BELOW_PX])

    def on_canvas(image: Flags) -> Flags:
        covered = Image.fromarray(image.astype(np.float32)).resize((width, height), Image.Resampling.BOX)
        return np.pad(np.asarray(covered) > 0, ((_ABOVE_AND_BELOW_PX,) * 2, (beside,) * 2))

    filled = on_canvas(drawn)
    for x, y in (corner + np.reshape(rings, (-1, 2))).astype(int):
        filled[y - RING_PX : y + RING_PX, max(0, x - RING_PX) : x + RING_PX] = True
    # A vessel that shows little has the fewest choices, so it chooses first.
    order = sorted(vessels, key=lambda name: np.count_nonzero(vessels[name][0] & ~vessels[name][1]))
    seen = {name: (on_canvas(vessels[name][0]), on_canvas(vessels[name][1])) for name in order}
    callouts = _placed_in_turn(seen, filled, corner)
    # One that would have had room alone may have been crowded out.
    crowded = {name: seen[name] for name in order if name not in callouts}
    if first := {name: images for name, images in crowded.items() if _placed_in_turn({name: images}, filled, corner)}:
        return max(callouts, _placed_in_turn(first | seen, filled, corner), key=len)
    return callouts


def _placed_in_turn(
    vessels: Mapping[str, tuple[Flags, Flags]], filled: Flags, corner: NDArray[np.intp]
) -> dict[str, Callout]:
    written = np.zeros_like(filled)
    callouts = {}
    for name, (own, others) in vessels.items():
        shortened = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        lines = [line for part in shortened.split("\n") for line in wrapped(part, _WIDEST_NAME_PX, text_width_px)]
        half = np.array([max(map(text_width_px, lines)), LINE_PX * len(lines)]) / 2
        if found := _shortest_line(_starts(own, others), half, grown(others, 1) | written, filled | written):
            start, end, centre = found
            (left, top), (right, bottom) = np.floor(centre - half).astype(int), np.ceil(centre + half).astype(int)
            marks = np.zeros_like(written)
            marks[top:bottom, left:right] = True
            marks[tuple(np.linspace(start, end, len(_LENGTHS_PX)).astype(int).T[::-1])] = True
            written |= grown(marks, 2)
            x, y, *edges = np.concatenate(
                [start - corner, end - corner, centre - half - corner, centre + half - corner]
            )
            callouts[name] = Callout(lines, (x, y), (edges[0], edges[1]), (edges[2], edges[3], edges[4], edges[5]))
    return callouts


def grown(image: Flags, steps: int) -> Flags:
    """Dilate by a square."""
    return np.asarray(maximum_filter(image, 2 * steps + 1))


def _starts(own: Flags, others: Flags) -> NDArray[np.float64]:
    """(n, 2): points along the vessel, if possible so far from the others that it is plain which one is meant."""
    apart = own & ~grown(others, 2 * _CLEARANCE_PX)
    points = np.argwhere(apart if apart.any() else own & ~grown(others, 1))[:, ::-1] + 0.5
    return np.asarray(points[np.linspace(0, len(points) - 1, min(_STARTS, len(points))).astype(int)])


def _shortest_line(
    starts: NDArray[np.float64], half: NDArray[np.float64], no_line: Flags, no_text: Flags
) -> tuple[NDArray[np.float64], ...]:
    """The start, the end and the text's centre, of all starts, directions and lengths. Empty if none is free."""
    limits = np.array(no_line.shape[::-1])
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    ends = starts[:, None, None] + directions[:, None] * _LENGTHS_PX[:, None]
    x, y = np.moveaxis(np.clip(ends, 0, limits - 1).astype(np.intp), -1, 0)
    crossed = np.logical_or.accumulate(no_line[y, x], axis=2)
    start, angle, length = np.nonzero(~crossed & (_LENGTHS_PX >= _SHORTEST_LINE_PX) & (_LENGTHS_PX % 2 == 0))

    # The text lies beyond the line's end, which stops just short of the edge of its box.
    towards = directions / np.abs(directions).max(axis=1, keepdims=True)
    centres = ends[start, angle, length] + towards[angle] * (half + 1)
    low, high = ((centres + sign * (half + _CLEARANCE_PX)).round().astype(np.intp) for sign in (-1, 1))
    inside = ((low >= 0) & (high <= limits)).all(axis=1)
    (left, top), (right, bottom) = np.clip(low, 0, limits).T, np.clip(high, 0, limits).T
    sums = np.pad(no_text.cumsum(axis=0, dtype=np.int32).cumsum(axis=1), ((1, 0), (1, 0)))
    free = np.flatnonzero(inside & (sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] == 0))
    if not len(free):
        return ()
    # Of lines that are about as long, a level one reads best.
    best = free[np.argmin(length[free] + _SHORTEST_LINE_PX * np.abs(directions[angle[free], 1]))]
    return starts[start[best]], ends[start[best], angle[best], length[best]], centres[best]
