"""The keys of masks that carry names: 3D Slicer's segments, and the files of a case's folder."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..config import ANY, EvalConfig, Label
from .header import Segment

Wanted = Mapping[str, tuple[Label, ...]]
"""The labels of each structure, in the numbering of one side."""


def wanted_labels(config: EvalConfig, *, prediction: bool) -> Wanted:
    if prediction and config.prediction_labels == "binary":
        return {"": (ANY,)}
    renumbered = config.prediction_labels if prediction and isinstance(config.prediction_labels, dict) else {}
    return {**(config.structures or {}), **renumbered}


def config_names(names: Iterable[str], wanted: Wanted) -> list[str]:
    """How the config spells any of these names, as a structure or a label: `Left renal` is `left_renal`."""
    known = [*wanted, *(label for labels in wanted.values() for label in labels if isinstance(label, str))]
    own = set(map(_plain, names))
    return [name for name in dict.fromkeys(known) if _plain(name) in own and not name.isdecimal() and name != ANY]


def segment_keys(
    segments: Sequence[Segment], wanted: Wanted, other: Sequence[Segment] = (), files: Sequence[str] = ()
) -> tuple[list[list[Label]], list[str]]:
    """The keys of each segment, and notes on those whose name overruled their value.

    Slicer numbers segments as they were drawn, so a name that the config or the other side knows goes first.

    Args:
        other: the reference's segments, when these are the prediction's.
        files: the structures of the other side, where that is a folder.
    """
    keys: list[list[Label]] = [list(config_names(segment.names, wanted)) for segment in segments]
    values = _own_keys(segments)
    notes = []
    reserved: set[Label] = set()
    theirs = {_plain(segment.names[0]): key for segment, key in zip(other, _own_keys(other), strict=True)}
    theirs = {name: key for name, key in theirs.items() if not re.fullmatch(r"segment_\d+", name)}  # Never named.
    theirs |= {_plain(name): name for name in files}
    settled = set()
    for index, segment in enumerate(segments):
        name = segment.names[0]
        numbers = [label for key in keys[index] for label in wanted.get(str(key), ()) if isinstance(label, int)]
        match = next((theirs[each] for each in map(_plain, segment.names[: 2 if files else 1]) if each in theirs), None)
        if numbers and values[index] not in numbers:
            notes.append(f"its segment {name!r} has the value {segment.value}, not {numbers[0]}. The name was used.")
            reserved.update(numbers)
            values[index] = numbers[0]
            settled.add(index)
        elif numbers:
            settled.add(index)
        elif match is not None and not (files and wanted):
            if match != values[index] and not files:
                notes.append(f"its segment {name!r} has another value than the reference's. The name was used.")
            reserved.add(match)
            values[index] = match
            settled.add(index)
    for index, segment in enumerate(segments):
        value = values[index]
        if index not in settled and (value in reserved or (files and not wanted)):
            value = segment.names[0]
        keys[index] = list(dict.fromkeys([value, *keys[index]]))
    return keys, notes


def _own_keys(segments: Sequence[Segment]) -> list[Label]:
    """The value, or the name where a lower layer has that value too."""
    lowest: dict[int, int] = {}
    for segment in segments:
        lowest[segment.value] = min(segment.layer, lowest.get(segment.value, segment.layer))
    return [each.value if each.layer == lowest[each.value] else each.names[0] for each in segments]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())
