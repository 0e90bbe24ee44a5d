"""Errors in one place that no vessel explains: islands, leaks and missed parts."""

from collections.abc import Iterator

from ..engine.components import components
from ..engine.masks import Mask
from ..wording import counted, number
from .cause import Cause
from .ledger import Ledger, beyond
from .places import middle_of, place_words, size_words

# A deep error is reported from this share of the reference's volume, or when it reaches as far as an island lies.
_LEAST_SHARE = 0.01
# Islands with a smaller share of the prediction's runs hold too little of its surface to move HD95.
_SURFACE_SHARE = 0.02


def islands(ledger: Ledger) -> Iterator[Cause]:
    """Predicted components that lie far from all of the reference."""
    whole, grid = ledger.whole, ledger.grid
    if not whole.fp or not ledger.deep.extra or not (count := int(whole.far_pieces.sum())):
        return
    voxels = whole.predicted_pieces.select(whole.far_pieces)
    where = place_words(ledger.measured, middle_of(components(voxels).largest()))
    evidence = (
        f"{counted(count, 'island')} of {size_words(voxels, grid)}{' in all, the largest' * (count > 1)} {where}."
    )
    cost = ledger.claim(voxels)
    if grid.array_spacing and voxels.edge_count > _SURFACE_SHARE * whole.prediction.edge_count:
        before, after = (number(pair.hausdorff(95), "hd95") for pair in (whole, ledger.whole))
        if before != after:
            evidence += f" Once dropped, the whole mask's HD95 goes from {before} to {after} mm."
    yield Cause("stray_islands", evidence, cost)


def deep_parts(ledger: Ledger) -> Iterator[Cause]:
    """Leaks and missed parts."""
    whole, grid, deep = ledger.whole, ledger.grid, ledger.deep
    far = list(map(max, ledger.steps(whole.config.island_distance_mm), deep.steps))
    sides = {
        "leak": (deep.extra & ledger.extra, whole.reference, "too much"),
        "part_missed": (deep.missed & ledger.missed, whole.prediction, "missing"),
    }
    for kind, (errors, other, words) in sides.items():
        if not errors:
            continue
        pieces = components(errors)
        # An earlier repair may have left only a piece's shallow base, which is no finding.
        large = (pieces.sizes() >= _LEAST_SHARE * whole.reference.count) & (
            pieces.overlaps(beyond(errors, other, deep.steps)) > 0
        )
        grave = large | (pieces.overlaps(beyond(errors, other, far)) > 0)
        if kind == "part_missed" and ledger.wall.erosion_depth_mm:
            grave &= pieces.overlaps(_out_of_the_walls_reach(ledger)) > 0
        if count := int(grave.sum()):
            voxels: Mask = pieces.select(grave)
            where = place_words(ledger.measured, middle_of(components(voxels).largest()))
            spread = f" in {count} places, most" * (count > 1)
            yield Cause(kind, f"{size_words(voxels, grid)} {words}{spread} {where}.", ledger.claim(voxels))


def _out_of_the_walls_reach(ledger: Ledger) -> Mask:
    """The reference without its thin parts, such as the tips of vessels, which go with a faulty wall."""
    core = ledger.whole.reference
    for axis in ledger.grid.spatial_axes:
        for _ in range(round(ledger.wall.erosion_depth_mm / ledger.grid.spacing[axis])):
            core = core.eroded(axes=(axis,))
    return core
