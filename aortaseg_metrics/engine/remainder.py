"""A mask without a part of it. Noise has so many runs that a copy of them would double a case's memory."""

from .intervals import Edges, Indices
from .lazy import lazy
from .masks import Mask, concatenated

_COPIED_EDGES = 1 << 21


def without(whole: Mask, part: Mask) -> Mask:
    """`whole - part`, where `part` lies inside `whole`."""
    return _Remainder(whole, part) if whole.edge_count - part.edge_count > _COPIED_EDGES else whole - part


class _Remainder(Mask):
    """Counts, slabs, runs and intersections come from the two masks. Anything else makes the copy after all."""

    _whole: Mask
    _part: Mask

    def __init__(self, whole: Mask, part: Mask) -> None:
        vars(self).update(shape=whole.shape, _whole=whole, _part=part, count=whole.count - part.count)

    @lazy
    def edges(self) -> Edges:
        return (self._whole - self._part).edges

    @property
    def edge_count(self) -> int:
        """At least so many."""
        return self._whole.edge_count - self._part.edge_count

    def __bool__(self) -> bool:
        return True

    def __rand__(self, other: Mask) -> Mask:
        return (other & self._whole) - self._part

    def planes(self, start: int, stop: int) -> Mask:
        return self._whole.planes(start, stop) - self._part.planes(start, stop)

    def runs(self) -> Indices:
        return concatenated(self.planes(slab.start, slab.stop).runs() for slab in self.slabs())

    def digest(self) -> bytes:
        return self._whole.digest() + self._part.digest()
