"""From one call's arguments to its cases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from ..config import EvalConfig
from ..engine.grid import Grid, spacing_of
from ..engine.masks import ALL_AXES, Shape
from ..engine.scan import memory_order
from ..errors import InputError, format_some, naming_case
from ..scoring.case import Case
from .arrays import Voxels, as_voxels, is_tensor, strides_of, transposed
from .channels import read_prediction, read_reference
from .layout import as_batches
from .metadata import Metadata, as_affine, metadata_of, unwrapped
from .spacing import Spacings
from .staleness import refuse_stale


@dataclass(frozen=True, eq=False)
class Sample:
    """One case of a call, not yet read. Both arrays are (channel, *space).

    Attributes:
        identity: the id that the user gave, or the path of the reference's file, if any.
    """

    name: str
    identity: str | None
    prediction: Voxels
    reference: Voxels
    spacing: tuple[float, ...] | None
    metadata: Metadata

    def read(self, config: EvalConfig) -> Case:
        with naming_case(self.name):
            arrays = [each if each.ndim == 4 else each[:, None] for each in (self.prediction, self.reference)]
            axes = memory_order(arrays[0].shape[1:], strides_of(arrays[0])[1:])
            if axes != ALL_AXES:
                arrays = [transposed(each, (0, *(axis + 1 for axis in axes))) for each in arrays]
            grid = self._grid(axes)
            reference = read_reference(arrays[1], config)
            prediction = read_prediction(arrays[0], reference, config)
        source = "given by the caller" if self.spacing else "the reference's affine" if grid.array_spacing else ""
        return Case(self.name, prediction.masks, reference.masks, grid, prediction.diverged, prediction.soft, source)

    def _grid(self, axes: Shape) -> Grid:
        shape, affine = tuple(self.reference.shape[1:]), self.metadata.affine
        if affine is None:
            return Grid(shape, self.spacing, None, axes)
        affine = np.vstack([affine[:3] * self.metadata.mm_per_unit, affine[3]])
        if self.spacing is None:
            refuse_stale(self.metadata, shape)
            return Grid.from_affine(shape, affine, axes)
        try:
            agrees = np.allclose(spacing_of(affine, len(shape)), self.spacing, rtol=1e-4)
        except InputError:
            agrees = False
        return Grid(shape, self.spacing, affine if agrees else None, axes)


def samples_of(
    prediction: Any,
    reference: Any,
    config: EvalConfig,
    *,
    batched: bool,
    spacing: Any = None,
    affine: Any = None,
    case_ids: Any = None,
    numbers: Sequence[int] = range(1 << 62),
) -> list[Sample]:
    """Split arrays, batches or decollated lists into cases, without reading a voxel. `numbers` name the unnamed."""
    ids = _listed_ids(case_ids)
    metadata = _metadata_by_case(reference)
    names = _names(ids, metadata)
    with naming_case(format_some(names, 4) if names else str(numbers[0])):
        if affine is not None:
            metadata = [Metadata(as_affine(affine))]
        spacings = None if spacing is None else Spacings(spacing)
        arrays = _case_arrays(prediction, reference, spacings, metadata, config, batched)
        if len(metadata) != len(arrays):
            if spacings is None and affine is None and any(each.affine is not None for each in metadata):
                raise InputError(
                    f"the reference holds {len(arrays)} cases but {len(metadata)} affine(s): torch.stack and torch.cat "
                    "keep only the first case's. Pass the list of cases as it is, or pass spacing=."
                )
            metadata = [metadata[0] if affine is not None else Metadata()] * len(arrays)
        if ids and len(ids) != len(arrays):
            raise InputError(f"there are {len(ids)} case ids for {len(arrays)} cases. Give one per case.")
        table = None if spacings is None else spacings.table(len(arrays)).tolist()
    samples = []
    for index, ((predicted, true), own) in enumerate(zip(arrays, metadata, strict=True)):
        name = ids[index] if ids else case_name(own.path) if own.path else str(numbers[index])
        steps = None if table is None else tuple(table[index] * (true.ndim - 1 if len(table[index]) == 1 else 1))
        samples.append(Sample(name, ids[index] if ids else own.path, predicted, true, steps, own))
    return samples


def case_names(reference: Any, case_ids: Any) -> list[str]:
    """What is known of a batch's names, for a message."""
    return _names(_listed_ids(case_ids), _metadata_by_case(reference))


def _names(ids: list[str], metadata: list[Metadata]) -> list[str]:
    return ids or [case_name(each.path) for each in metadata if each.path]


def _metadata_by_case(reference: Any) -> list[Metadata]:
    if _is_decollated(reference):
        return [next(iter(metadata_of(each)), Metadata()) for each in reference]
    return metadata_of(reference)


def case_name(path: str) -> str:
    """A file's name without its suffixes."""
    return re.sub(r"(\.seg)?\.[a-z][a-z0-9]{1,4}(\.gz)?$", "", PurePath(path).name, flags=re.IGNORECASE)


def _listed_ids(case_ids: Any) -> list[str]:
    if case_ids is None:
        return []
    ids = case_ids.tolist() if hasattr(case_ids, "tolist") else case_ids
    ids = ids if isinstance(ids, Sequence) and not isinstance(ids, str) else [ids]
    return [str(each.item() if hasattr(each, "item") else each) for each in ids]


def _is_decollated(value: Any) -> bool:
    """Nested lists of numbers are an array."""
    return isinstance(value, list | tuple) and len(value) > 0 and hasattr(unwrapped(value[0]), "shape")


def _case_arrays(
    prediction: Any,
    reference: Any,
    spacings: Spacings | None,
    metadata: list[Metadata],
    config: EvalConfig,
    batched: bool,
) -> list[tuple[Voxels, Voxels]]:
    if _is_decollated(prediction) or _is_decollated(reference):
        predictions, references = (
            [as_voxels(unwrapped(item), role) for item in each]
            if _is_decollated(each)
            else as_voxels(unwrapped(each), role)
            for each, role in ((prediction, "prediction"), (reference, "reference"))
        )
        if len(predictions) != len(references):
            raise InputError(
                f"there are {len(predictions)} predictions for {len(references)} references. Give one per case, and "
                "of deep supervision's outputs only the one at full resolution."
            )
        pairs, cases, batched = list(zip(predictions, references, strict=True)), len(references), False
    else:
        pairs = [(as_voxels(unwrapped(prediction), "prediction"), as_voxels(unwrapped(reference), "reference"))]
        batched = batched or (is_tensor(reference) and getattr(reference, "is_batch", False))
        cases = len(pairs[0][1]) if batched and pairs[0][1].ndim > 2 else 1
    ndim = spacings.ndim(cases) if spacings else None
    ndim = ndim or (metadata[0].ndim if metadata else None)
    arrays: list[tuple[Voxels, Voxels]] = []
    for predicted, true in pairs:
        arrays += zip(*as_batches(predicted, true, ndim, config, batched=batched), strict=True)
    return arrays
