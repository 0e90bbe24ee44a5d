"""Differences and unions that are worked out only where they are read.

Noise has so many runs that each copy of them would add the case's own size to its memory. Small masks are copied.
"""

from collections.abc import Iterator, Sequence

from .intervals import Edges, Indices
from .lazy import lazy
from .masks import Mask, Shape, concatenated, slabs_for

_COPIED_EDGES = 1 << 21


def is_too_large_to_copy(edge_count: int) -> bool:
    return edge_count > _COPIED_EDGES


def without(whole: Mask, part: Mask) -> Mask:
    """`whole - part`, where `part` lies inside `whole`."""
    return _Difference(whole, part) if is_too_large_to_copy(whole.edge_count - part.edge_count) else whole - part


def union_of(masks: Sequence[Mask], shape: Shape) -> Mask:
    """As `Mask.union`."""
    if len(masks) < 2 or not is_too_large_to_copy(sum(mask.edge_count for mask in masks)):
        return Mask.union(masks, shape)
    union = _Union(masks)
    return union if is_too_large_to_copy(union.edge_count) else Mask(shape, union.edges)


class _Unstored(Mask):
    """Counts, slabs, runs and intersections come from other masks. Anything else stores the edges after all."""

    _edge_count: int

    @lazy
    def edges(self) -> Edges:
        return concatenated(part.edges for part in self._in_slabs())

    @property
    def edge_count(self) -> int:
        """At least so many."""
        return self._edge_count

    def __bool__(self) -> bool:
        return True

    def runs(self) -> Indices:
        return concatenated(part.runs() for part in self._in_slabs())

    def in_pieces(self) -> Iterator[Mask]:
        return (piece for part in self._in_slabs() for piece in part.in_pieces())

    def _in_slabs(self) -> Iterator[Mask]:
        return (self.planes(slab.start, slab.stop) for slab in self.slabs())


class _Difference(_Unstored):
    _whole: Mask
    _part: Mask

    def __init__(self, whole: Mask, part: Mask) -> None:
        vars(self).update(shape=whole.shape, _whole=whole, _part=part)
        vars(self).update(count=whole.count - part.count, _edge_count=whole.edge_count - part.edge_count)

    def __rand__(self, other: Mask) -> Mask:
        return (other & self._whole) - self._part

    def planes(self, start: int, stop: int) -> Mask:
        return self._whole.planes(start, stop) - self._part.planes(start, stop)

    def digest(self) -> bytes:
        return b"-".join((self._whole.digest(), self._part.digest()))


class _Union(_Unstored):
    _masks: Sequence[Mask]

    def __init__(self, masks: Sequence[Mask]) -> None:
        vars(self).update(shape=masks[0].shape, _masks=masks)
        counts, edge_counts = zip(*((part.count, part.edge_count) for part in self._in_slabs()), strict=True)
        vars(self).update(count=sum(counts), _edge_count=sum(edge_counts))

    def slabs(self, edges_each: int | None = None) -> list[slice]:
        """Sized for the parts, which may have far more edges than their union."""
        return slabs_for(self.shape, sum(mask.edge_count for mask in self._masks), edges_each)

    def __rand__(self, other: Mask) -> Mask:
        return Mask.union([other & mask for mask in self._masks], self.shape)

    def planes(self, start: int, stop: int) -> Mask:
        return Mask.union([mask.planes(start, stop) for mask in self._masks], self.shape)

    def digest(self) -> bytes:
        return b"|".join(mask.digest() for mask in self._masks)
