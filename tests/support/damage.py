"""References, and the errors that the score must tell from a shift by one voxel."""

import functools

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import aortaseg_metrics as am
from aortaseg_metrics.anatomy.split import split_tree
from aortaseg_metrics.engine.grid import Grid
from aortaseg_metrics.engine.scan import mask_of


def on_grid(labels, affine, spacing=None, margin_mm=4):
    """Cut to the mask and a margin, and resampled by nearest neighbour to voxels no finer than `spacing`."""
    labels = labels[ndimage.find_objects(np.minimum(labels, 1))[0]]
    own = np.linalg.norm(affine[:3, :3], axis=0)
    zoom = np.maximum(own, spacing or own) / own
    labels = labels[
        np.ix_(*(np.arange(0, size - 0.5, by).round().astype(int) for size, by in zip(labels.shape, zoom, strict=True)))
    ]
    margins = np.maximum(2, np.ceil(margin_mm / (own * zoom)).astype(int))
    return np.pad(labels, np.column_stack([margins, margins])), affine @ np.diag([*zoom, 1])


class Body:
    """A reference, with its trunk and vessels as the split finds them. Places are in mm along the trunk's course."""

    def __init__(self, labels, affine, kind="binary"):
        self.ref, self.affine = np.minimum(labels, 1) if kind == "binary" else labels, affine
        self.config = None if kind in ("binary", "labels") else kind
        self.parts = am.split_branches(labels, affine=affine)
        self.vessels = range(2, self.parts.max() + 1)
        self.spacing = np.linalg.norm(affine[:3, :3], axis=0)

    def score(self, pred):
        return am.score(pred, self.ref, affine=self.affine, config=self.config)

    def without(self, where):
        return np.where(where, 0, self.ref)

    def without_voxels(self, voxels):
        pred = self.ref.copy()
        pred[tuple(voxels.T)] = 0
        return pred

    @functools.cached_property
    def origins(self):
        """A gap of about 5 mm around the trunk."""
        return ndimage.maximum_filter(self.parts == 1, 2 * np.ceil(3.5 / self.spacing).astype(int) + 1)

    @functools.cached_property
    def shifted(self):
        """The lowest score of a shift by one voxel along any axis."""
        return min(self.score(np.roll(self.ref, 1, axis)) for axis in range(3))

    @functools.cached_property
    def course(self):
        return split_tree(mask_of(self.ref), Grid.from_affine(self.ref.shape, self.affine)).course

    def places_of(self, voxels):
        points = self.course.voxels * self.spacing
        nearest = KDTree(points).query(voxels * self.spacing)[1]
        directions = points[np.minimum(nearest + 8, len(points) - 1)] - points[np.maximum(nearest - 8, 0)]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return nearest + ((voxels * self.spacing - points[nearest]) * directions).sum(axis=1)

    @functools.cached_property
    def trunk(self):
        """Its voxels, and the place of each."""
        voxels = np.argwhere(self.parts == 1)
        return voxels, self.places_of(voxels)

    def places(self, count):
        """Evenly from one end of the trunk to the other, but for 20 mm at each."""
        return np.linspace(self.trunk[1].min() + 20, self.trunk[1].max() - 20, count)

    def with_gap(self, place, length_mm=5):
        voxels, along = self.trunk
        return self.without_voxels(voxels[np.abs(along - place) <= length_mm / 2])

    def with_short_root(self, length_mm=10):
        voxels, along = self.trunk
        return self.without_voxels(voxels[along < along.min() + length_mm])

    def narrowed(self, by_mm=15, length_mm=30):
        """Where it is widest."""
        voxels, along = self.trunk
        depths = ndimage.distance_transform_edt(self.ref > 0, self.spacing)[tuple(voxels.T)] - self.spacing.min() / 2
        return self.without_voxels(
            voxels[(np.abs(along - along[depths.argmax()]) <= length_mm / 2) & (depths < by_mm / 2)]
        )

    def with_leak(self, voxel, volume_ml=50):
        """The background that is nearest to a voxel of the reference."""
        grids = np.ogrid[tuple(slice(size) for size in self.ref.shape)]
        apart = sum(((grid - at) * step) ** 2 for grid, at, step in zip(grids, voxel, self.spacing, strict=True))
        apart[self.ref > 0] = np.inf
        count = int(1000 * volume_ml / self.spacing.prod())
        return np.where(apart <= np.partition(apart.ravel(), count)[count], self.ref[tuple(voxel)], self.ref)

    @functools.cached_property
    def _from_trunk_mm(self):
        return ndimage.distance_transform_edt(self.parts != 1, self.spacing)

    def vessel(self, number):
        """Its voxels, and the distance of each from the trunk."""
        voxels = np.argwhere(self.parts == number)
        return voxels, self._from_trunk_mm[tuple(voxels.T)]

    def with_cut_vessel(self, number, share, length_mm=5):
        """Cut where this share of it is nearer to the trunk."""
        voxels, apart = self.vessel(number)
        start = np.quantile(apart, share)
        return self.without_voxels(voxels[(apart >= start) & (apart <= start + max(length_mm, 2 * self.spacing.max()))])

    def with_short_vessel(self, number, length_mm=10):
        voxels, apart = self.vessel(number)
        return self.without_voxels(voxels[apart > apart.max() - length_mm])
