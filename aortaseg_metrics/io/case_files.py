"""From the files of one case to its masks on one grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..config import ANY, EvalConfig, Label
from ..engine.masks import Mask
from ..engine.scan import NotALabelError
from ..errors import InputError, format_some, naming_case
from ..inputs.alignment import Geometry, Placement, count_outside, difference, enclosing, placement, resampled
from ..inputs.channels import Reference, read_prediction, read_reference
from ..scoring.case import Case, Masks, SoftSum
from .header import Header, Segment
from .naming import config_names, segment_keys, wanted_labels
from .pairing import name_of, structure_files
from .volumes import open_volume, read_channels, read_labels, reading


@dataclass(frozen=True)
class CaseFiles:
    """Each side is a file, or a folder with one file per structure. Without a prediction, all is missed.

    Attributes:
        expected: the structure files of the other predictions, by which a missing one's structures are named too.
    """

    name: str
    prediction: Path | None
    reference: Path
    image: Path | None = None
    groups: Mapping[str, str] = field(default_factory=dict)
    expected: tuple[str, ...] = ()


class _Side:
    """The headers of a prediction or a reference, by structure for a folder, and what was noticed in them."""

    def __init__(self, path: Path | None, config: EvalConfig, *, prediction: bool) -> None:
        self.role = "prediction" if prediction else "reference"
        self.wanted = wanted_labels(config, prediction=prediction)
        self.is_folder = path is not None and path.is_dir()
        self.notes: list[str] = []
        files = {} if path is None else self._chosen_files(path, config) if self.is_folder else {path: []}
        self.keys = {open_volume(file): keys for file, keys in files.items()}
        self.headers = list(self.keys)
        self.notes += [note for header in self.headers for note in header.notes]

    @property
    def segments(self) -> Sequence[Segment]:
        return self.headers[0].segments if self.headers and not self.is_folder else ()

    @property
    def file_names(self) -> list[str]:
        return [str(key) for keys in self.keys.values() for key in keys]

    def _chosen_files(self, folder: Path, config: EvalConfig) -> dict[Path, list[Label]]:
        """TotalSegmentator writes over a hundred files, of which a config needs a few."""
        labels = {label for each in self.wanted.values() for label in each}
        chosen: dict[Path, list[Label]] = {}
        files = structure_files(folder)
        for file in files:
            name = name_of(file)
            own: Label = int(name) if name.isdecimal() else name
            keys: list[Label] = [*config_names([name], self.wanted)]
            if keys or config.structures is None or labels & {ANY, own}:
                chosen[file] = keys or [own]
        if not chosen:
            held = format_some([file.name for file in files], 6) or "no mask"
            raise InputError(
                f"the {self.role} is the folder {folder}, which holds {held}. Name each file after its structure"
                + (f": {format_some(list(self.wanted))}." if self.wanted else ".")
            )
        found = [key for keys in chosen.values() for key in keys]
        if repeated := [file for file, keys in chosen.items() if found.count(keys[0]) > 1]:
            raise InputError(f"several files stand for one structure: {format_some(repeated)}. Keep one.")
        if lacking := [name for name, own in self.wanted.items() if not {name, *own} & {ANY, *found}]:
            self.notes.append(f"its folder has no file for {format_some(lacking)}, taken as empty.")
        return chosen


class OpenCase:
    """A case whose headers are read and whose grids agree."""

    def __init__(self, files: CaseFiles, config: EvalConfig, *, resample: bool = False) -> None:
        self._files, self._config, self._resample = files, config, resample
        with naming_case(files.name):
            self._reference = _Side(files.reference, config, prediction=False)
            self._prediction = _Side(files.prediction, config, prediction=True)
            self.headers = [*self._reference.headers, *self._prediction.headers]
            self._target = self._common_grid()
            with reading(self.headers[0].path):
                self._grid = self._target.grid()
            self._places = {header: self._place(header) for header in self.headers}

    @property
    def holds_volume(self) -> bool:
        """Whether reading builds a whole array, as for probabilities."""
        return any(map(self._is_dense, self.headers))

    def read(self) -> Case:
        files, predicted, true = self._files, self._prediction, self._reference
        with naming_case(files.name):
            reference = self._read_reference()
            prediction, soft, diverged = self._read_prediction(reference)
            self._check_labels_meet(prediction, reference.masks)
        notes = [f"the {side.role}: {note}" for side in (true, predicted) for note in dict.fromkeys(side.notes)]
        if files.prediction is None:
            notes.append("there is no prediction, so every structure is missed.")
        image = str(files.image.absolute()) if files.image else None
        source = "the reference's header"
        return Case(
            files.name,
            prediction,
            reference.masks,
            self._grid,
            diverged,
            soft,
            source,
            files.groups,
            image,
            tuple(notes),
        )

    def _common_grid(self) -> Geometry:
        """The reference's, or where Slicer cropped that, extended to hold the prediction."""
        first = self.headers[0]
        if first.cropped and self._prediction.headers and placement(self._prediction.headers[0], first):
            return enclosing(first, self._prediction.headers[0])
        return first

    def _place(self, header: Header) -> Placement | None:
        place, target, first = placement(header, self._target), self._target, self.headers[0]
        if place and (place.fills(target) or (header.cropped and place.lies_within(target))):
            return place
        if header in self._reference.headers:
            raise InputError(f"{difference(header, first, (str(header.path), first.path.name))}. Give both one grid.")
        found = difference(header, first, ("the prediction", "the reference"))
        if not self._resample:
            raise InputError(f"{found}. Export the prediction on the reference's grid, or pass --resample.")
        self._prediction.notes.append("it was resampled to the reference's grid, by nearest neighbour.")
        return None

    def _is_dense(self, header: Header) -> bool:
        declared = self._config.prediction not in ("auto", "labels") and header in self._prediction.headers
        return not header.segments and (header.channels > 1 or (declared and header.dtype.kind == "f"))

    def _read_reference(self) -> Reference:
        side, header = self._reference, self.headers[0]
        if not side.is_folder and self._is_dense(header):
            return read_reference(read_channels(header), self._config)
        return Reference(_joined([self._labels(each, side, self._prediction) for each in side.headers]))

    def _read_prediction(self, reference: Reference) -> tuple[Masks, SoftSum | None, bool]:
        side, parts, soft = self._prediction, [], None
        for header in side.headers:
            if not self._is_dense(header):
                try:
                    parts.append(self._labels(header, side, self._reference))
                except NotALabelError as error:
                    if math.isnan(error.value):
                        return {}, None, True
                    raise InputError(
                        f"{header.path} holds the value {error.value:.6g}, which is no label. For probabilities or "
                        "logits, set prediction to 'probabilities' or 'logits' in the config."
                    ) from None
                continue
            place, channels = self._places[header], read_channels(header)
            found = read_prediction(place.of_channels(channels) if place else channels, reference, self._config)
            if found.diverged:
                return {}, None, True
            masks = found.masks if place else self._placed(found.masks, header)
            parts.append(self._of_structure(masks, header, side) if side.is_folder else masks)
            if place and not side.is_folder:
                soft = found.soft
            elif found.soft and "soft_dice" in self._config.metrics:
                side.notes.append("its soft Dice is that of the thresholded masks.")
        return _joined(parts), soft, False

    def _labels(self, header: Header, side: _Side, other: _Side) -> Masks:
        layers = read_labels(header)
        if side.is_folder:
            masks = self._of_structure(_joined(layers), header, side)
        elif header.segments:
            follows = side is self._prediction and self._config.prediction_labels is None
            file_names = other.file_names if other.headers else self._files.expected
            keys, notes = segment_keys(header.segments, side.wanted, other.segments if follows else (), file_names)
            side.notes += notes
            masks = _of_segments(layers, header.segments, keys)
        else:
            masks = _joined(layers)
        return self._placed(masks, header)

    def _of_structure(self, masks: Masks, header: Header, side: _Side) -> Masks:
        if len(masks) > 1:
            raise InputError(
                f"{header.path} holds the labels {format_some(list(masks), 6)}, but each file in a case's folder is "
                "one structure. Name a label map after its case, or list it in a manifest."
            )
        return {key: mask for mask in masks.values() for key in side.keys[header]}

    def _placed(self, masks: Masks, header: Header) -> Masks:
        target = self._target
        if place := self._places[header]:
            return {key: place.of_mask(mask, target) for key, mask in masks.items()}
        whole = Mask.union(masks.values(), header.mask_shape)
        if outside := count_outside(whole, header, target):
            if outside == whole.count and not self._prediction.is_folder:
                raise InputError(
                    "the prediction lies wholly outside the reference's field of view, so resampling leaves nothing. "
                    "Check that it was saved with its image's header."
                )
            self._prediction.notes.append(
                f"{outside} of its voxels lie outside the reference's grid and were left out."
            )
        return {key: resampled(mask, header, target) for key, mask in masks.items()}

    def _check_labels_meet(self, prediction: Masks, reference: Masks) -> None:
        config = self._config
        if not prediction or not reference or config.prediction_labels == "binary":
            return
        held = format_some(list(prediction), 6)
        kinds = [{type(key) for key in masks} for masks in (prediction, reference)]
        if not self._prediction.wanted and kinds[0].isdisjoint(kinds[1]):
            raise InputError(
                f"the prediction holds {held} and the reference {format_some(list(reference), 6)}: names cannot be "
                "matched with numbers. Give each name its label under structures in a config, or choose a preset."
            )
        wanted = {key for name, own in self._prediction.wanted.items() for key in (name, *own)} or set(reference)
        if not wanted & {ANY, *prediction} and 255 not in (*prediction, *reference):
            self._prediction.notes.append(
                f"it holds only the labels {held}, which are no structure of the reference. If it is numbered "
                "differently, set prediction_labels."
            )


def _of_segments(layers: list[dict[int, Mask]], segments: Sequence[Segment], keys: list[list[Label]]) -> Masks:
    """Voxels that no segment claims keep their value."""
    found: list[Masks] = []
    for segment, own in zip(segments, keys, strict=True):
        if 0 <= segment.layer < len(layers) and (mask := layers[segment.layer].pop(segment.value, None)):
            found.append(dict.fromkeys(own, mask))
    return _joined([*found, *layers])


def _joined(parts: Sequence[Masks | Mapping[int, Mask]]) -> Masks:
    masks: dict[Label, Mask] = {}
    for part in parts:
        for key, mask in part.items():
            masks[key] = masks[key] | mask if key in masks else mask
    return masks
