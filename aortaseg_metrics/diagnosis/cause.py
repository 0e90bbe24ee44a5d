"""One reason for errors in one case, and the words that all causes share."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import format_some
from ..wording import vessel_words

# As in the ranking of cases without a score: losing every branch costs as much as half the Dice.
BRANCH_WEIGHT = 0.5
_LISTED = 4


class Cause(NamedTuple):
    """What went wrong in one case.

    Attributes:
        kind: a key of `PATTERNS`.
        cost: the mean Dice that it takes, plus `BRANCH_WEIGHT` times the share of the branches that it affects.
        subjects: what a cohort counts: the names of vessels, or words for labels and segments.
    """

    kind: str
    evidence: str
    cost: float
    subjects: tuple[str, ...] = ()

    def joined(self, other: "Cause") -> "Cause":
        """Two of one kind as one."""
        subjects = tuple(dict.fromkeys(self.subjects + other.subjects))
        return Cause(self.kind, f"{self.evidence} {other.evidence}", self.cost + other.cost, subjects)


def name_words(name: str) -> str:
    """A structure or a vessel in a sentence, where a bare number would read as a measurement."""
    return f"label {name}" if name.isdecimal() else vessel_words(name)


def listed(words: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def names_words(names: Sequence[str]) -> str:
    """Such as `the left renal and coeliac arteries`, or `labels 2 and 3`. Of many names the first are given."""
    if len(names) > 1 and all(map(str.isdecimal, names)):
        return f"labels {listed(names) if len(names) <= 2 * _LISTED else format_some(names, 2 * _LISTED)}"
    first = names if len(names) <= _LISTED else names[: _LISTED - 1]
    words, more = list(map(name_words, first)), [f"{len(names) - len(first)} more"] * (len(first) < len(names))
    if len(first) > 1 and all(vessel_words(name) != name for name in first):
        words = [f"the {listed([each.removeprefix('the ').removesuffix(' artery') for each in words])} arteries"]
    return listed([*words, *more])


def sentence(text: str) -> str:
    """With a full stop. A capital is given only to our own words, since a name must stay as it was typed."""
    ours = text.startswith(("the ", "label ", "labels "))
    return f"{text[0].upper() if ours else text[0]}{text[1:]}."
