"""The cases of one pass over a data set: scored batch by batch, kept as rows, and joined across processes."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import torch
import torch.distributed as dist

from ..config import EvalConfig
from ..config.catalogue import ratio
from ..errors import InputError
from ..inputs.batches import samples_of
from ..results import Results
from ..results.means import counted
from ..scoring import score_case
from ..scoring.case import Case, Masks
from ..scoring.pair import SharedDistances
from ..scoring.record import CaseRecord, keep_worst_masks
from .padding import SeenCase, without_padding

# A prediction with more runs than this is noise: its picture shows nothing, and its runs are as large as a volume.
_PICTURED_EDGES = 1 << 22


@dataclass(frozen=True)
class Gathered:
    """`results` has each case once. `padded` has every rank's cases in turn, as MONAI's buffers do."""

    results: Results
    padded: list[CaseRecord]

    def table(self, metric: str) -> torch.Tensor:
        """Padded cases × structures, or one column for a metric of the whole case. NaN is what no mean counts."""
        config, structures = self.results.config, self.results.structures
        if metric not in config.metrics:
            raise InputError(f"{metric!r} is not computed. Choose from {', '.join(config.metrics)}.")
        values = [
            [ratio(*record.ratios[metric])]
            if metric in record.ratios
            else [row[metric] if counted(row := record.row(name), config) else math.nan for name in structures]
            for record in self.padded
        ]
        return torch.tensor(values, dtype=torch.float64) if values else torch.empty(0, 1, dtype=torch.float64)


class Accumulator:
    """This process's cases.

    Attributes:
        pictures: keep the worst few cases as runs, for the report.
        error: set in place of raising, so that `gather` raises it on every rank.
    """

    def __init__(self, config: EvalConfig, *, pictures: bool = False, group: Any = None) -> None:
        self.config, self.pictures, self.group = config, pictures, group
        self.entries: list[SeenCase] = []
        self.error: str | None = None
        self._pictured: list[CaseRecord] = []

    def add(
        self, prediction: Any, reference: Any, shared: SharedDistances | None = None, **given: Any
    ) -> list[SeenCase]:
        """Score a batch, whole or not at all. `given` is the spacing, affine and case_ids."""
        rank, ranks = place_in(self.group)
        numbers = range(len(self.entries) * ranks + rank, 1 << 62, ranks)
        samples = samples_of(prediction, reference, self.config, batched=True, numbers=numbers, **given)
        return self._keep([self._score(each.read(self.config), each.identity, shared) for each in samples])

    def add_case(self, case: Case) -> SeenCase:
        """Score a case that is already read, and that no other rank has."""
        return self._keep([replace(self._score(case, case.name, None), padding=False)])[0]

    def _score(self, case: Case, identity: str | None, shared: SharedDistances | None) -> SeenCase:
        pictured = self.pictures and sum(len(mask.edges) for mask in case.prediction.values()) < _PICTURED_EDGES
        record = score_case(case, self.config, keep_masks=pictured, shared=shared)
        return SeenCase(record, identity, _content(case) if place_in(self.group)[1] > 1 else (None, None))

    def _keep(self, entries: list[SeenCase]) -> list[SeenCase]:
        self.entries += entries
        if self.pictures:
            self._pictured = keep_worst_masks([*self._pictured, *(entry.record for entry in entries)])
        return entries

    def gather(self, *, across_ranks: bool = True) -> Gathered:
        """Every rank must call it, with or without cases. Only rows are sent."""
        rank, ranks = place_in(self.group) if across_ranks else (0, 1)
        parts: list[Any] = [(self.entries, self.error)] * ranks
        if ranks > 1:
            rows = [replace(entry, record=replace(entry.record, masks=None)) for entry in self.entries]
            with torch.inference_mode(False):  # Gloo writes into the buffers from another thread.
                dist.all_gather_object(parts, (rows, self.error), group=self.group)
            parts[rank] = self.entries, self.error
        if errors := [f"on rank {index}, {error}" for index, (_, error) in enumerate(parts) if error]:
            raise InputError(errors[0])
        by_rank = [entries for entries, _ in parts]
        records = _named_apart(without_padding(by_rank))
        return Gathered(Results(records, self.config), [entry.record for own in by_rank for entry in own])


def place_in(group: Any = None) -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return 0, 1
    return dist.get_rank(group), dist.get_world_size(group)


def _content(case: Case) -> tuple[Hashable, Hashable]:
    def digests(masks: Masks) -> Hashable:
        return frozenset((label, mask.digest()) for label, mask in masks.items() if mask)

    affine = None if case.grid.affine is None else case.grid.affine.tobytes()
    return (digests(case.reference), case.grid.array_spacing, affine), digests(case.prediction)


def _named_apart(entries: Sequence[SeenCase]) -> list[CaseRecord]:
    """Files of one name get their folder's, as in `s0012/label`; what is still alike is numbered, as in `s0012#2`."""
    sources: dict[str, set[str | None]] = {}
    for entry in entries:
        sources.setdefault(entry.record.name, set()).add(entry.identity)
    seen: Counter[str] = Counter()
    records = []
    for entry in entries:
        name = entry.record.name
        if entry.identity and len(sources[name]) > 1:
            name = f"{PurePath(entry.identity).parent.name}/{name}"
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name}#{seen[name]}"
        records.append(entry.record if name == entry.record.name else replace(entry.record, name=name))
    return records
