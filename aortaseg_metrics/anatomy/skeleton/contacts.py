"""Hang each vessel from its own origin, where the shortest path reached it through the side of a neighbour."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from .loops import Loop, loops_in
from .lumen import Lumen
from .origins import second_openings, short_start
from .passing import passages_on
from .rerouting import Passage, rerouted
from .rooted import Rooted, Skeleton
from .stretches import Survey

# These bound the time. An aorta has up to three contacts, and a dozen loops over all rounds. A tangle has far more.
_MOST_CONTACTS = 6
_MOST_LOOPS = 36


def without_contacts(skeleton: Skeleton, root: int, lumen: Lumen, gap_mm: float) -> Skeleton:
    """Mend the contacts of the piece at `root`, the clearest first. A vessel may stop `gap_mm` short of the trunk."""
    budget = _MOST_LOOPS
    for _ in range(_MOST_CONTACTS):
        survey = Survey.of(Rooted.of(skeleton, root), lumen)
        loops = list(islice(loops_in(survey, gap_mm), budget + 1))
        budget -= len(loops)
        if budget < 0 or not (passages := list(_passages(survey, loops))):
            break
        skeleton = rerouted(skeleton, survey, min(passages, key=lambda each: each.misfit))
    return skeleton


def _passages(survey: Survey, loops: list[Loop]) -> Iterator[Passage]:
    for loop in loops:
        yield from passages_on(survey, loop)
        if not loop.is_closed:
            yield from short_start(survey, loop)
    yield from second_openings(survey)
