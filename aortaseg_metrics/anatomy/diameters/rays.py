"""How far a ray runs inside a mask, finer than the voxels. The mask is held as bits and interpolated linearly.

Points and directions are in mm along the user's array axes, so that the order in memory changes no result.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine.bit_rows import Bits, no_bits, set_bits
from ...engine.compiled import kernel
from ...engine.grid import Floats, Grid
from ...engine.intervals import Edges
from ...engine.masks import Mask
from ...engine.threads import parallel_map, spans

# A ray goes on across a gap, such as a dissection's flap, if the lumen behind it is this thick and at least half as
# thick as the gap. Specks of noise are thinner.
_MIN_LUMEN_BEHIND_GAP_MM = 1.5
# A flap is up to 3 mm thick, but a ray may cross it at a flat angle.
_MAX_CROSSED_GAP_MM = 15.0
# Just under a half, so that rounding does not decide for a point that lies exactly between two voxels.
_INSIDE_THRESHOLD = 0.4999
_RAYS_PER_TASK = 8192


class RayEnds(NamedTuple):
    """Where a fan of rays ends.

    Attributes:
        radii: (fans, rays), the distance to the wall in mm, or 0 where a ray meets nothing.
        solidity: for each fan, the share of the area within the wall that the mask fills.
    """

    radii: Floats
    solidity: Floats


def to_mm(voxels: Floats, grid: Grid) -> Floats:
    """Convert mask indices to mm along the array's axes."""
    return np.asarray((voxels * np.array(grid.spacing))[..., grid.mask_axes])


def to_voxels(points: Floats, grid: Grid) -> Floats:
    """The inverse of `to_mm`."""
    return np.asarray(points[..., grid.axes] / np.array(grid.spacing), order="C")


def holds(mask: Mask, points: Floats, grid: Grid) -> NDArray[np.bool_]:
    """Whether the voxel nearest to each point is in the mask."""
    return mask.contains(np.rint(to_voxels(points, grid)))


class RayCaster:
    """One mask, indexed for any number of rays."""

    def __init__(self, mask: Mask, grid: Grid) -> None:
        self.grid, sides = grid, mask.bounding_box()
        self._box = np.array([*(side.start for side in sides), *(side.stop for side in sides)], np.int64)
        self._bits = no_bits(self._box)
        for part in mask.in_slabs():
            set_bits(part.runs(), self._box, self._bits)

    def cast(self, starts: Floats, directions: Floats, limits: Floats | float, gaps_within: Floats | float) -> RayEnds:
        """Follow a fan of rays from each start.

        Args:
            starts: (fans, 3).
            directions: (fans, rays, 3), of length 1.
            limits: how far each ray may run.
            gaps_within: a ray crosses only the gaps that end within this distance.
        """
        shape = directions.shape[:2]
        reach = RayEnds(np.zeros(shape), np.ones(shape[0]))
        fans = (
            to_voxels(starts, self.grid),
            to_voxels(directions, self.grid),
            *(np.array(np.broadcast_to(each, shape), np.float64, order="C") for each in (limits, gaps_within)),
            *reach,
        )
        # On a slanted wall, interpolation spreads the edge over more than a voxel.
        edge_mm = 1.5 * max(self.grid.spacing)

        def follow(part: slice) -> None:
            _follow(self._bits, self._box, edge_mm, *(each[part] for each in fans))

        parallel_map(follow, spans(shape[0], _RAYS_PER_TASK // shape[1]))
        # The last digits depend on the masks' order in memory, and fitting a centreline would magnify them.
        return RayEnds(reach.radii.round(7), reach.solidity)


@kernel
def _follow(
    bits: Bits,
    box: Edges,
    edge_mm: float,
    starts: Floats,
    directions: Floats,
    limits: Floats,
    gaps_within: Floats,
    radii: Floats,
    solidity: Floats,
) -> None:
    """Sample along each ray until it leaves the lumen for good, and write to `radii` and `solidity`."""
    rows, words = box[4] - box[1], (box[5] - box[2] + 127) >> 6

    def interpolated(plane: float, row: float, column: float) -> float:
        first_plane, first_row, left = math.floor(plane), math.floor(row), math.floor(column)
        total = 0.0
        if not box[2] - 1 <= left < box[5]:
            return total
        for near_plane in range(max(first_plane, box[0]), min(first_plane + 2, box[3])):
            for near_row in range(max(first_row, box[1]), min(first_row + 2, box[4])):
                at = 64 * (((near_plane - box[0]) * rows + near_row - box[1]) * words + 1) + left - box[2]
                on_left = np.int64(bits[np.uint64(at >> 6)]) >> (at & 63) & 1
                on_right = np.int64(bits[np.uint64((at + 1) >> 6)]) >> ((at + 1) & 63) & 1
                share = on_left + (on_right - on_left) * (column - left)
                total += share * (1 - abs(plane - near_plane)) * (1 - abs(row - near_row))
        return total

    values = np.empty(1024)
    for fan in range(len(starts)):
        filled_area = whole_area = 0.0
        for ray in range(directions.shape[1]):
            plane, row, column = starts[fan, 0], starts[fan, 1], starts[fan, 2]
            to_plane, to_row, to_column = directions[fan, ray, 0], directions[fan, ray, 1], directions[fan, ray, 2]
            limit = limits[fan, ray]
            step = max(min(0.8 / max(abs(to_plane), abs(to_row), abs(to_column)), 1.0), limit / len(values))
            edge = math.ceil(edge_mm / step)

            # `wall` is the first sample beyond the last lumen that counts, and `entry` the first of the one in hand.
            wall, entry, count = 0, -1, 0
            while (count + 0.5) * step < limit:
                at = (count + 0.5) * step
                values[count] = value = interpolated(plane + at * to_plane, row + at * to_row, column + at * to_column)
                searching = at <= min(gaps_within[fan, ray], wall * step + _MAX_CROSSED_GAP_MM) or count == 0
                if value >= _INSIDE_THRESHOLD and entry < 0:
                    if not searching:
                        break
                    entry = count
                elif value < _INSIDE_THRESHOLD and entry >= 0:
                    if entry == 0 or count - entry >= max(_MIN_LUMEN_BEHIND_GAP_MM / step, (entry - wall) / 2):
                        wall = count
                    entry = -1
                elif value < _INSIDE_THRESHOLD and not searching and (value == 0 or count >= wall + edge):
                    break
                count += 1
            if entry >= 0 and wall == 0:
                wall = count

            # The radius is that of the sector with the same area, which interpolation leaves unbiased.
            inner = outer = wall
            while inner > max(wall - edge, 0) and values[inner - 1] < 0.999:
                inner -= 1
            while outer < min(wall + edge, count) and 0.001 < values[outer] < _INSIDE_THRESHOLD:
                outer += 1
            area = inner * inner / 2
            whole_area += area * step * step
            for sample in range(outer):
                if sample < inner:
                    filled_area += values[sample] * (sample + 0.5) * step * step
                else:
                    area += values[sample] * (sample + 0.5)
            radii[fan, ray] = math.sqrt(2 * area) * step
        if whole_area > 0:
            solidity[fan] = filled_area / whole_area
