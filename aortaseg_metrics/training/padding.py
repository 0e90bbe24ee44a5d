"""Finding the cases that a distributed sampler repeated to fill its ranks."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.utils.data import BatchSampler, DistributedSampler

from ..scoring.record import CaseRecord


@dataclass
class SeenCase:
    """A case as one rank scored it.

    Attributes:
        identity: the id that the user gave, or the path of the reference's file.
        content: digests of the reference with its grid, and of the prediction; only taken under several processes.
        padding: whether the sampler made it up, or None where the sampler is not known.
    """

    record: CaseRecord
    identity: str | None
    content: tuple[Hashable, Hashable] = (None, None)
    padding: bool | None = None


def padding_in_batch(loader: Any, batch_index: int, cases: int) -> int | None:
    """How many of a batch's last cases are padding, or None if the loader does not deal cases out the stock way."""
    batches = getattr(loader, "batch_sampler", None)
    sampler = getattr(batches or loader, "sampler", None)
    # Lightning's wrapper has its own `__iter__`, which hands the stock order on.
    stock = isinstance(sampler, DistributedSampler) and (
        type(sampler).__iter__ is DistributedSampler.__iter__ or type(sampler).__name__ == "DistributedSamplerWrapper"
    )
    if not stock or not (batches is None or type(batches) is BatchSampler):
        return None
    dealer: Any = sampler
    batch_size = batches.batch_size if batches else 1
    items_left = len(dealer) - batch_index * batch_size
    if items_left > batch_size or not is_padding(
        len(dealer) - 1, dealer.rank, dealer.num_replicas, len(dealer.dataset)
    ):
        return 0
    # Only a rank's last item can be padding, but an item may be several crops.
    return cases // max(1, items_left)


def is_padding(index: int, rank: int, ranks: int, dataset_size: int) -> bool:
    return index * ranks + rank >= dataset_size


def without_padding(by_rank: Sequence[Sequence[SeenCase]]) -> list[SeenCase]:
    """Each case once, in the order in which one process would have met them."""
    longest = max(map(len, by_rank))
    dealt = [(rank, own[index]) for index in range(longest) for rank, own in enumerate(by_rank) if index < len(own)]
    entries = [entry for _, entry in dealt]
    if len(by_rank) == 1 or all(entry.padding is not None for entry in entries):
        return [entry for entry in entries if not entry.padding]
    if all(entry.identity is not None for entry in entries):
        owners: dict[Hashable, int] = {}
        return [entry for rank, entry in dealt if owners.setdefault(_key(entry), rank) == rank]
    if len(entries) == longest * len(by_rank):
        return entries[: len(entries) - _repeated_tail(entries, len(by_rank))]
    return entries


def _key(entry: SeenCase) -> Hashable:
    """Crops and slices of one file share its name, and the empty ones their reference too."""
    return entry.identity, entry.content[0] if entry.record.reference_labels else entry.content


def _repeated_tail(entries: Sequence[SeenCase], ranks: int) -> int:
    """With neither ids nor the sampler: how many cases at the end are the first ones again, voxel for voxel.

    That is where the stock sampler pads. It only proves padding in a cohort whose other cases all differ.
    """
    contents = [entry.content for entry in entries]
    references = [reference for reference, _ in contents]
    for count in range(ranks - 1, 0, -1):
        kept = [entry.content for entry in entries[:-count] if entry.record.reference_labels]
        if contents[-count:] == contents[:count] and kept and len(set(kept)) == len(kept):
            return count
    if any(references[-count:] == references[:count] for count in range(1, ranks)):
        warnings.warn(
            "aortaseg-metrics: the last cases have the references of the first, so the sampler may have repeated them "
            "to fill the ranks. They are counted. Pass case_ids= with each batch, or dataset_size= to the metric.",
            stacklevel=2,
        )
    return 0
