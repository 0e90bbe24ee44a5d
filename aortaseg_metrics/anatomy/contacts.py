"""Hang each vessel from its own origin, where the shortest path reached it through the side of a neighbour."""

from __future__ import annotations

from collections.abc import Iterator

from .loops import loops_in
from .lumen import Lumen
from .origins import second_openings, short_start
from .passing import passages_on
from .rerouting import Passage, rerouted
from .rooted import Rooted, Skeleton
from .stretches import Survey

# This bounds the time. An aorta has one or two.
_MOST_CONTACTS = 6


def without_contacts(skeleton: Skeleton, root: int, lumen: Lumen, gap_mm: float) -> Skeleton:
    """Mend the contacts of the piece at `root`, the clearest first. A vessel may stop `gap_mm` short of the trunk."""
    for _ in range(_MOST_CONTACTS):
        survey = Survey.of(Rooted.of(skeleton, root), lumen)
        if (best := min(_passages(survey, gap_mm), key=lambda each: each.misfit, default=None)) is None:
            break
        skeleton = rerouted(skeleton, survey, best)
    return skeleton


def _passages(survey: Survey, gap_mm: float) -> Iterator[Passage]:
    for loop in loops_in(survey, gap_mm):
        yield from passages_on(survey, loop)
        if not loop.is_closed:
            yield from short_start(survey, loop)
    yield from second_openings(survey)
