"""Noise is packed and taken in parts. With the sizes for that set low, small masks go the same way."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

import aortaseg_metrics as am
from aortaseg_metrics.engine import packing, threads
from aortaseg_metrics.engine.components import components
from aortaseg_metrics.engine.grid import Grid
from aortaseg_metrics.engine.masks import Mask
from aortaseg_metrics.engine.scan import find_runs, mask_of, masks_from_runs
from aortaseg_metrics.engine.surfaces import Surface
from aortaseg_metrics.phantoms import make_phantom
from aortaseg_metrics.report.figures.charts import charts_of
from aortaseg_metrics.report.figures.projections import agreement_panel, largest_distances

from ..support.reports import AFFINE, pair, plot_data_of
from ..support.shapes import assert_same


def take_in_parts(monkeypatch, edges=1500):
    for name in (
        "engine.masks._AT_ONCE",
        "engine.packing.MOST_PLAIN_EDGES",
        "engine.packing._CELLS_AT_ONCE",
        "engine.scan._SMALLEST_SLAB_BYTES",
        "engine.scan._MOST_CHANGES",
        "engine.scan._NOISY_SLAB_VOXELS",
        "engine.surfaces._EDGES_AT_ONCE",
        "engine.surfaces._SEARCHED_AT_ONCE",
        "engine.threads._MOST_HELD",
    ):
        monkeypatch.setattr(f"aortaseg_metrics.{name}", edges)


@pytest.mark.parametrize("widest_step", [2, 129, 2**15, 2**40])
def test_packed_edges_come_back_from_any_place(widest_step):
    rng = np.random.default_rng(0)
    edges, packed = np.cumsum(rng.integers(1, widest_step, 5 * packing.BLOCK)) - 1, packing.PackedEdges()
    for part in np.split(edges, [0, 1, 1, 700, packing.BLOCK, 3000]):
        packed.extend(part)
    np.testing.assert_array_equal(packed.covering(0, np.inf), edges)
    at_blocks = edges[packing.BLOCK - 1 : packing.BLOCK + 1]
    for low, high in itertools.combinations(sorted([-5, *at_blocks, *rng.choice(edges, 5), edges[-1] + 9]), 2):
        found = packed.covering(low, high)
        np.testing.assert_array_equal(found[(found >= low) & (found <= high)], edges[(edges >= low) & (edges <= high)])
        assert len(found) <= np.count_nonzero((edges >= low) & (edges <= high)) + 2 * packing.BLOCK


@pytest.mark.parametrize("labels", [[1], [1, 2, 7], [-100, 3, 60_000]])
def test_slabs_that_cut_through_runs_are_joined(monkeypatch, labels):
    take_in_parts(monkeypatch, 300)
    array = np.random.default_rng(0).choice([0, *labels], (9, 31, 10)).repeat(4, axis=2)
    flat = array.ravel()
    found = masks_from_runs(
        (find_runs(flat[at : at + 37], at, array.shape) for at in range(0, flat.size, 37)), array.shape
    )
    assert list(found) == labels
    for label, mask in found.items():
        assert mask.packed
        assert_same(mask, array == label)


@pytest.mark.parametrize("seed", range(8))
def test_packed_masks_act_as_plain_ones(monkeypatch, seed):
    take_in_parts(monkeypatch)
    rng = np.random.default_rng(seed)
    shape = tuple(rng.permutation([21, 30, 37]).tolist())
    a, b, few = (rng.random(shape) < share for share in (rng.choice([0.1, 0.5, 0.9]), 0.3, 0.004))
    a[:3], few[10:] = seed % 2, False
    mask = mask_of(a)
    assert mask.packed
    assert not mask_of(few).packed
    for array in (b, few):
        other = mask_of(array)
        for found, expected in ((mask & other, a & array), (other & mask, a & array), (mask | other, a | array)):
            assert_same(found, expected)
        assert_same(mask - other, a & ~array)
        assert_same(other - mask, array & ~a)
    assert_same(Mask.union(map(mask_of, (few, a, b)), shape), few | a | b)
    assert_same(mask.eroded(), ndimage.binary_erosion(a))
    assert_same(mask.piecewise(lambda piece: piece), a)
    assert_same(mask.moved((1, 2, 0), (shape[0] + 1, shape[1] + 2, shape[2])), np.pad(a, [(1, 0), (2, 0), (0, 0)]))
    for axes in itertools.permutations(range(3)):
        assert_same(mask.transposed(axes), np.ascontiguousarray(a.transpose(axes)))
        assert_same(mask.flipped(axes[:2]), np.flip(a, axes[:2]).copy())
    # Rays and searches ask for the same voxel twice, and for voxels outside the image.
    voxels = rng.integers(-4, np.add(shape, 4), (50, 4000, 3))
    for each in (mask, Mask(shape, mask.edges)):
        np.testing.assert_array_equal(each.contains(voxels), np.pad(a, 4)[*np.moveaxis(voxels + 4, -1, 0)])
    np.testing.assert_array_equal(mask.counts_per_plane(), a.sum(axis=(1, 2)))
    assert mask.bounding_box() == ndimage.find_objects(a.view(np.uint8))[0]


@pytest.mark.parametrize("share", [0.06, 0.12])
def test_components_reach_across_slabs(monkeypatch, share):
    take_in_parts(monkeypatch)
    array, other = np.random.default_rng(0).random((2, 50, 30, 37)) < np.reshape([share, 0.1], (2, 1, 1, 1))
    labels, count = ndimage.label(array, np.ones((3, 3, 3)))
    found = components(mask_of(array))
    assert len(found.mask.slabs()) > 3
    np.testing.assert_array_equal(found.voxel_labels() + 1, labels[array])
    np.testing.assert_array_equal(found.overlaps(mask_of(other)), np.bincount(labels[other], minlength=count + 1)[1:])
    assert_same(found.touching(mask_of(other)), array & np.isin(labels, labels[other]))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("share", [0.05, 0.6])
def test_the_nearest_noise_is_found_however_far_it_is(monkeypatch, axis, share):
    take_in_parts(monkeypatch, 200)
    rng, spacing = np.random.default_rng(axis), (0.6, 1.1, 2.0)
    noise, points = rng.random((2, 70, 60, 50)) < np.reshape([share, 0.003], (2, 1, 1, 1))
    noise.swapaxes(0, axis)[15:] = False
    surface = Surface(mask_of(noise), Grid(noise.shape, spacing))
    assert surface.is_huge
    expected = ndimage.distance_transform_edt(~noise | ndimage.binary_erosion(noise), spacing)[points]
    np.testing.assert_allclose(surface.distances_from(mask_of(points)), expected, rtol=1e-12)


def test_a_stream_runs_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr(threads, "_MOST_HELD", 30)
    begun = []
    for index, result in enumerate(threads.parallel_stream(lambda at: begun.append(at) or at, range(99), lambda _: 10)):
        assert result == index
        assert len(begun) <= index + 3 + threads.MAX_THREADS
    assert sorted(begun) == list(range(99))


@pytest.mark.parametrize(("labels", "ignore_label", "order"), [(1, 9, "C"), (3, None, "F")])
def test_the_whole_catalogue_on_noise_is_the_same_in_parts(monkeypatch, labels, ignore_label, order):
    phantom = make_phantom(1, spacing=(4, 4, 5))
    ref = phantom.mask.astype(np.uint8)
    ref[:, :, 60:] *= labels
    rng = np.random.default_rng(0)
    pred = np.where(rng.random(ref.shape) < 0.15, rng.integers(1, labels + 1, ref.shape), ref).astype("u1", order)
    ref[:, :, 40:44] = ignore_label or 0

    def scored():
        return am.evaluate_case(pred, ref, affine=phantom.affine, metrics="all", ignore_label=ignore_label)

    whole = scored()
    take_in_parts(monkeypatch, 20_000)
    in_parts = scored()
    assert in_parts.records[0].masks.prediction[1].packed
    assert in_parts.means == pytest.approx(whole.means, rel=1e-12, nan_ok=True)


def test_packed_masks_are_saved_and_loaded(monkeypatch, tmp_path):
    take_in_parts(monkeypatch)
    pred, ref = np.random.default_rng(0).integers(0, 3, (2, 20, 30, 34), np.uint8)
    am.save_results(am.evaluate_case(pred, ref, metrics="dice"), tmp_path)
    loaded = am.load_results(tmp_path).records[0].masks.prediction[2]
    assert loaded.packed
    assert_same(loaded, pred == 2)


@pytest.mark.parametrize("settings", [{}, {"neighbourhood": 26}, {"convention": "deepmind"}])
@pytest.mark.parametrize("noisy_planes", [40, 6])
def test_noise_taken_in_parts_gives_the_values_of_the_whole(monkeypatch, settings, noisy_planes):
    """Noise in six planes is too far for the first, near searches."""
    ref = np.zeros((40, 30, 34), bool)
    ref[25:40, 0:9, 20:28] = True
    pred = np.random.default_rng(0).random(ref.shape) < 0.3
    pred[noisy_planes:] = False

    def rows():
        metrics = "hd,hd95,assd,nsd,far_islands,hd95_without_islands,missing_slices"
        row = am.evaluate_case(pred, ref, spacing=(1.1, 2, 0.8), metrics=metrics, **settings).records[0].rows["1"]
        return {key: value for key, value in row.items() if key != "status"}

    whole = rows()
    take_in_parts(monkeypatch, 300)
    assert rows() == pytest.approx(whole, rel=1e-12)


def test_the_charts_of_noise_hold_one_labels_distances_and_look_the_same(monkeypatch):
    pred, ref = np.random.default_rng(0).integers(0, 4, (2, 20, 30, 34), np.uint8)
    ref[8:] = 0

    def charted():
        plot_data = plot_data_of(am.evaluate_case(pred, ref, spacing=(1, 0.7, 2), metrics="dice"))
        (chart,) = charts_of(plot_data)
        return chart.svg(), sum("distances" in vars(each) for each in plot_data.measured.pairs.values())

    expected, _ = charted()
    take_in_parts(monkeypatch)
    assert charted() == (expected, 1)


@pytest.mark.parametrize("convention", ["monai", "deepmind"])
def test_a_mask_taken_in_pieces_gives_the_same_pictures(monkeypatch, convention):
    noise = np.random.default_rng(0).random(pair()[1].shape) < 0.2
    plot_data = plot_data_of(am.evaluate_case(noise, pair()[1], affine=AFFINE, metrics="hd95", convention=convention))
    stored = plot_data_of(am.evaluate_case(noise, pair()[1], affine=AFFINE, metrics="dice"))
    expected = [drawing.pixels for drawing in agreement_panel(stored).drawings]
    take_in_parts(monkeypatch, 50)
    for drawing, pixels in zip(agreement_panel(plot_data).drawings, expected, strict=True):
        assert np.array_equal(drawing.pixels, pixels)
    assert plot_data.measured.whole.surfaces[0].is_huge
    assert np.array_equal(plot_data.views[0].thickness(plot_data.measured.whole.prediction), noise.sum(1).T[::-1, ::-1])
    surfaces = [mask & ~ndimage.binary_erosion(mask) for mask in (noise, pair()[1] > 0)]
    spacing = np.linalg.norm(AFFINE[:3, :3], axis=0)
    each = [np.where(a, ndimage.distance_transform_edt(~b, spacing), -1) for a, b in (surfaces, surfaces[::-1])]
    assert largest_distances(plot_data)[0] == pytest.approx(np.maximum(*each).max(axis=1).T[::-1, ::-1])
