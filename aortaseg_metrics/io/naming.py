"""What a named label stands for: a segment of 3D Slicer, a row of a label table, or a file in a case's folder.

A name counts before a value, since Slicer numbers segments as they were drawn, and TotalSegmentator by its version.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..config import ANY, EvalConfig, Label
from ..config.presets import PRESETS
from ..errors import InputError, format_some
from .header import Segment

Wanted = Mapping[str, tuple[Label, ...]]
"""The labels of each structure, in the numbering of one side."""
Keys = list[Label]
"""The keys of one mask in a `Case`: its label first, then any names by which the config knows it."""

_UNNAMED = re.compile(r"(segment_?|label_?|l)?\d+")


def plain(name: str) -> str:
    """`Left renal` and `left-renal` are one name."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def presets_with(name: str) -> set[str]:
    """The presets that have a structure of this name. Two names of one preset are surely two things."""
    return {key for key, preset in PRESETS.items() if plain(name) in preset["structures"]}


def wanted_labels(config: EvalConfig, *, prediction: bool) -> Wanted:
    if prediction and config.binary_prediction:
        return {"": (ANY,)}
    return {**(config.structures or {}), **(config.renumbered if prediction else {})}


def declared_names(config: EvalConfig) -> dict[str, str]:
    """By plain name, how the config spells each name that it knows, as a structure or as a label."""
    items = [*(config.structures or {}).items(), *config.renumbered.items()]
    names = [name for structure, labels in items for name in (structure, *labels) if isinstance(name, str)]
    return {plain(name): name for name in reversed(names) if name != ANY and not name.isdecimal()}


class Vocabulary:
    """What holds for a whole run, so that a structure is the same thing in every case.

    Attributes:
        values: by plain name, the values that the references give it.
        goes_by_name: values cannot match the masks, since some are named files, or a name has several values.
    """

    def __init__(
        self, config: EvalConfig, references: Iterable[Sequence[Segment]], predictions: Iterable[Sequence[Segment]]
    ) -> None:
        true, predicted = ([each for file in side for each in _telling(file)] for side in (references, predictions))
        self.declared = declared_names(config)
        self.values: dict[str, set[int]] = {}
        for segment in true:
            if segment.value is not None:
                self.values.setdefault(plain(segment.name), set()).add(segment.value)
        first_last = [*true, *predicted][::-1]
        files = {plain(each.name): each.name for each in first_last if each.value is None}
        self._preferred = files | self.declared
        self._spellings = {plain(each.name): each.name for each in first_last}
        self.goes_by_name = bool(files) or any(len(each) > 1 for each in self.values.values())

    def label_of(self, segment: Segment) -> Label:
        """Its name as the config spells it, or else the first file, or else the first segment."""
        found = [self._preferred[name] for name in map(plain, segment.names) if name in self._preferred]
        name = found[0] if found else self._spellings.get(plain(segment.name), segment.name)
        return int(name) if name.isdecimal() else name


def segment_keys(
    segments: Sequence[Segment],
    wanted: Wanted,
    vocabulary: Vocabulary,
    reference: Mapping[Segment, Keys] | None = None,
) -> dict[Segment, Keys]:
    """The keys of each segment of one side.

    Args:
        reference: for a prediction, the keys of its reference; empty if that is numbered differently.
    """
    if not wanted and vocabulary.goes_by_name:
        return {segment: [vocabulary.label_of(segment)] for segment in segments}
    named = {each: reference[each][0] for each in _telling(list(reference))} if reference else {}
    theirs = {plain(each.name): label for each, label in named.items()}
    telling = set(_telling(segments))
    lowest = {each.value: each.layer for each in sorted(segments, key=lambda each: -each.layer)}
    declared = {
        each: [vocabulary.declared[name] for name in map(plain, each.names) if name in vocabulary.declared]
        for each in segments
    }
    own = {
        each: each.value if each.value is not None and each.layer == lowest[each.value] else vocabulary.label_of(each)
        for each in segments
    }

    labels: dict[Segment, Label] = {}
    taken: set[Label] = set()
    for segment in segments:
        numbers = [label for name in declared[segment] for label in wanted.get(name, ()) if isinstance(label, int)]
        if own[segment] in numbers:
            labels[segment] = own[segment]
        elif numbers:
            # A structure of several labels, or of one that another structure has too, keeps its name alone.
            has_one_number = (
                len(numbers) == sum(set(numbers) == set(each) - {*declared[segment]} for each in wanted.values()) == 1
            )
            labels[segment] = numbers[0] if has_one_number else declared[segment][0]
            taken.update(numbers)
        elif segment in telling and plain(segment.name) in theirs:
            labels[segment] = theirs[plain(segment.name)]
    taken.update(labels.values())

    for segment in segments:
        if segment not in labels:
            label = own[segment]
            in_doubt = segment in telling and isinstance(label, int) and not declared[segment] and label not in taken
            if in_doubt and reference is None:
                _refuse_shifting_value(segment, wanted, vocabulary)
            rivals = [each for each in named if named[each] == label]
            by_name = label in taken or (in_doubt and _is_another_thing(segment, wanted, rivals))
            labels[segment] = vocabulary.label_of(segment) if by_name else label
    return {segment: list(dict.fromkeys([labels[segment], *declared[segment]])) for segment in segments}


def _is_another_thing(segment: Segment, wanted: Wanted, rivals: Sequence[Segment]) -> bool:
    """For a name that neither the config nor the reference has: whether it is not what they have under its value."""
    for structure, labels in wanted.items():
        if labels == (segment.value,) and presets_with(structure) and not _are_alike(segment.name, structure):
            if any(presets_with(name) & presets_with(structure) for name in segment.names):
                return True
            if not segment.typed:
                raise InputError(
                    f"a label table says that {segment.value} is {segment.name!r}, but the config says {structure!r}. "
                    f"If they are one thing, write '{structure}: [{segment.value}, {segment.name}]' under structures. "
                    f"If not, write '{structure}: {structure}' under prediction_labels, or for a reference under "
                    "structures."
                )
    return not wanted and any(
        not (_are_alike(segment.name, each.name) or (segment.typed and each.typed)) for each in rivals
    )


def _refuse_shifting_value(segment: Segment, wanted: Wanted, vocabulary: Vocabulary) -> None:
    values = vocabulary.values.get(plain(segment.name), set())
    for structure, labels in wanted.items():
        if segment.value in labels and not values <= set(labels):
            raise InputError(
                f"the config takes the label {segment.value} for {structure!r}, but the references give their segment "
                f"{segment.name!r} the values {format_some(sorted(values))}. Under structures, write each segment's "
                "name in place of its number."
            )


def _telling(segments: Sequence[Segment]) -> list[Segment]:
    """Those whose name says what they are: not a tool's default, not a bare number, and not there twice."""
    counts = Counter(plain(segment.name) for segment in segments)
    return [each for each in segments if counts[plain(each.name)] == 1 and not _UNNAMED.fullmatch(plain(each.name))]


def _are_alike(first: str, second: str) -> bool:
    """As `true_lumen` and `aorta_true_lumen` are."""
    fewer, more = sorted((set(plain(name).split("_")) for name in (first, second)), key=len)
    return fewer <= more
