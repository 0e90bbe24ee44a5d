from functools import partial

import numpy as np
import pytest
from scipy import ndimage

from aortaseg_metrics import phantoms as ph
from aortaseg_metrics.errors import InputError

from ..support.shapes import distances, pieces, width

SPACING = (1.2, 1.0, 2.0)


@pytest.fixture(scope="module")
def phantom():
    return ph.make_phantom(1, spacing=SPACING)


def test_a_seed_fixes_the_phantom_and_its_image():
    make = partial(ph.make_phantom, size=0.5, roughness_mm=0.5, aneurysm=True, dissection=True, shape=(60, 60, 220))
    assert np.array_equal(make(4).labels, make(4).labels)
    assert not np.array_equal(make(4).labels, make(5).labels)
    assert np.array_equal(make(4).image(1), make(4).image(1))
    assert not np.array_equal(make(4).image(1), make(4).image(2))


def test_the_whole_aorta_has_23_labels_in_ras_order(phantom):
    labels = phantom.labels
    assert labels.dtype == np.uint8
    assert labels.flags.c_contiguous
    assert np.unique(labels).tolist() == list(range(24))
    assert phantom.branches == ph.BRANCH_LABELS
    assert np.array_equal(phantom.trunk, np.isin(labels, (1, 3, 5, 7, 8, 9, 10, 12, 14, 17)))
    assert phantom.mask[1:-1, 1:-1, 1:-1].sum() == phantom.mask.sum()
    x, y, z = np.array([(0, 0, 0), *ndimage.center_of_mass(phantom.mask, labels, range(1, 24))]).T
    assert x[15] > x[14] > x[16]
    assert x[18] > x[19]
    assert x[2] > x[4] > x[6]
    assert y[1] > y[8]
    assert y[22] > y[20]
    assert np.all(np.diff(z[[4, 7, 8, 9, 10, 12, 14, 17, 18, 22]]) < 0)


@pytest.mark.parametrize("seed", range(3))
def test_branches_leave_from_their_own_zones(seed):
    labels = ph.make_phantom(seed).labels
    for branch, zone in {2: 1, 4: 3, 6: 5, 11: 10, 13: 12, 15: 14, 16: 14, 18: 17, 19: 17}.items():
        touched = labels[ndimage.maximum_filter(labels == branch, 3)]
        assert np.bincount(touched[np.isin(touched, ph.TRUNK_LABELS)]).argmax() == zone


@pytest.mark.parametrize("spacing", [(1.0, 1.0, 1.0), (0.8, 0.8, 2.0)])
def test_widths_are_an_adults_in_mm(spacing):
    labels = ph.make_phantom(2, spacing=spacing).labels
    for label, (low, high) in {1: (29, 35), 2: (11, 16), 15: (4, 6.5), 16: (4, 6.5), 17: (16, 20)}.items():
        assert low <= width(labels == label, spacing) <= high, label


def test_a_seed_is_the_same_anatomy_in_world_mm_at_any_spacing_and_shape(phantom):
    other = ph.make_phantom(1, spacing=(1.5, 1.5, 1.0), shape=(141, 128, 700))
    assert other.labels.shape == (141, 128, 700)
    for label in (1, 2, 13, 17, 23):
        first, second = (np.argwhere(p.labels == label) * p.spacing + p.affine[:3, 3] for p in (phantom, other))
        assert first.mean(axis=0) == pytest.approx(second.mean(axis=0), abs=1)
        assert len(first) * 2.4 == pytest.approx(len(second) * 2.25, rel=0.06)


def test_a_child_is_half_the_size_with_branches_that_can_be_seen(phantom):
    child = ph.make_phantom(1, size=0.5, spacing=(0.6, 0.5, 1.0))
    assert child.trunk.sum() == pytest.approx(phantom.trunk.sum(), rel=0.02)
    assert min(width(child.labels == label, child.spacing) for label in (15, 16)) >= 2.5


@pytest.mark.parametrize("seed", range(24))
def test_every_phantom_is_one_tree_whose_listed_branches_are_clearly_there(seed):
    rng = np.random.default_rng(seed)
    view = ("whole", "chest", "abdomen")[seed % 3]
    spacing = (1.4, 1.4, rng.choice([1.5, 3.0, 5.0]))
    phantom = ph.make_phantom(
        seed,
        spacing=spacing,
        size=rng.uniform(0.5, 1.0),
        tortuosity=rng.uniform(0, 2),
        roughness_mm=rng.uniform(0, 1),
        aneurysm=rng.random() < 0.5,
        dissection=rng.random() < 0.5,
        field_of_view=view,
    )
    assert pieces(phantom.mask) == 1
    assert len(phantom.branches) in {"whole": (9,), "chest": (3, 7), "abdomen": (6,)}[view]
    trunk = phantom.trunk
    assert trunk[..., 0].any() == (view == "chest")
    assert trunk[..., -1].any() == (view == "abdomen")
    listed = sorted(label for labels in phantom.branches.values() for label in labels)
    assert np.unique(phantom.labels[phantom.mask & ~trunk]).tolist() == listed
    for labels in phantom.branches.values():
        assert distances(phantom.labels == labels[0], trunk, spacing).max() >= 10


@pytest.mark.parametrize("slices", range(226, 290, 7))
def test_a_small_shape_cuts_the_anatomy_and_leaves_no_stub(slices):
    phantom = ph.make_phantom(0, spacing=(2, 2, 2), shape=(80, 80, slices))
    assert phantom.mask[..., 0].any()
    for name, labels in ph.BRANCH_LABELS.items():
        voxels = np.isin(phantom.labels, labels)
        assert voxels.any() == (name in phantom.branches)
        assert not voxels.any() or distances(voxels, phantom.trunk, phantom.spacing).max() >= 10


@pytest.mark.parametrize(("seed", "view"), [(0, "whole"), (4, "chest"), (5, "abdomen")])
def test_an_aneurysm_is_in_view(seed, view):
    assert 40 <= width(ph.make_phantom(seed, aneurysm=True, field_of_view=view).trunk, 1.5) <= 56


@pytest.mark.parametrize("seed", range(3))
def test_a_dissection_is_a_thin_flap_between_unequal_lumens_that_rejoin(seed):
    healthy, torn = (ph.make_phantom(seed, spacing=(0.9, 0.9, 2.0), dissection=d).trunk for d in (False, True))
    flap = healthy & ~torn
    assert not (torn & ~healthy).any()
    assert distances(flap, torn, (0.9, 0.9, 2.0)).mean() < 1.5
    assert pieces(torn) == 1
    levels = np.flatnonzero(flap.any(axis=(0, 1)))
    ratios = []
    for level in levels:
        lumens = ndimage.label(torn[..., level])[0]
        beside = np.unique(lumens[ndimage.binary_dilation(flap[..., level])])[1:]
        areas = np.sort(np.bincount(lumens.ravel())[beside])
        if len(areas) == 2:
            ratios.append(areas[0] / areas[1])
    assert len(ratios) > 0.7 * len(levels) > 50
    assert 0.3 < np.median(ratios) < 0.8


def test_roughness_moves_the_wall_both_ways_by_a_bounded_amount(phantom):
    rough, smooth = ph.make_phantom(1, spacing=SPACING, roughness_mm=1.0).mask, phantom.mask
    assert min((rough & ~smooth).sum(), (smooth & ~rough).sum()) > 0.03 * smooth.sum()
    assert distances(rough & ~smooth, smooth, SPACING).max() <= 2.5 + max(SPACING)


def test_tortuosity_bends_the_descending_aorta():
    def bend(tortuosity):
        x, _, z = np.nonzero(np.isin(ph.make_phantom(0, tortuosity=tortuosity).labels, (9, 10, 12, 14, 17)))
        return np.std(x - np.polyval(np.polyfit(z, x, 1), z))

    assert bend(2) > 1.5 * bend(0)


def test_the_image_has_a_bright_lumen_and_distractors(phantom):
    image = phantom.image()
    assert image.dtype == np.float32
    assert 280 < np.median(image[phantom.mask]) < 410
    assert np.median(image) == pytest.approx(40, abs=5)
    assert 10 < image[:4, -4:].std() < 30
    rim = ndimage.binary_dilation(phantom.mask) & ~phantom.mask
    assert 70 < np.median(image[rim]) < 200
    assert (image[~phantom.mask] > 400).sum() > 0.5 * phantom.mask.sum()


@pytest.mark.parametrize("spacing", [(1.5, 1.5, 1.5), (0.8, 0.8, 2.5), (2.0, 1.0, 0.5)])
@pytest.mark.parametrize("mm", [-3, -1, 0, 1, 3])
def test_shift_wall_changes_a_balls_radius_by_that_much(spacing, mm):
    offsets = np.moveaxis(np.indices([int(48 / step) for step in spacing]), 0, -1) * spacing - 23.6
    ball = np.linalg.norm(offsets, axis=-1) < 15
    before, after = (
        np.cbrt(mask.sum() * np.prod(spacing) * 3 / (4 * np.pi))
        for mask in (ball, ph.shift_wall(ball, mm, spacing=spacing))
    )
    assert after - before == pytest.approx(mm, abs=np.mean(spacing) / 3 if mm else 0)


def test_shift_wall_keeps_labels_and_cut_ends_and_has_no_seams():
    tubes = np.zeros((40, 20, 200), np.uint8)
    tubes[5:13, 6:14], tubes[25:33, 6:14] = 3, 9
    for mm, span in ((2, 12), (-2, 4)):
        moved = ph.shift_wall(tubes, mm, spacing=(1, 1, 1))
        assert np.all(moved == moved[..., :1])
        assert moved[:, 10, 0][moved[:, 10, 0] > 0].tolist() == [3] * span + [9] * span


def test_roughen_wall_looks_like_a_good_prediction(phantom):
    rough, mask = ph.roughen_wall(phantom.labels, spacing=SPACING) > 0, phantom.mask
    assert 0.93 < 2 * (rough & mask).sum() / (rough.sum() + mask.sum()) < 0.985
    assert rough.sum() == pytest.approx(mask.sum(), rel=0.03)
    assert distances(rough & ~mask, mask, SPACING).max() <= 1.25 + max(SPACING)


def test_translate_moves_by_mm_and_does_not_wrap(phantom):
    moved = ph.translate(phantom.labels, (2.4, -3, 100), spacing=SPACING)
    assert np.array_equal(moved, ndimage.shift(phantom.labels, (2, -3, 50), order=0))
    assert not ph.translate(phantom.labels, (0, -5000, 0), spacing=SPACING).any()


def test_remove_branch_takes_a_name_or_labels(phantom):
    expected = np.where(np.isin(phantom.labels, (19, 21, 23)), 0, phantom.labels)
    assert np.array_equal(ph.remove_branch(phantom.labels, "left_iliac"), expected)
    assert np.array_equal(ph.remove_branch(phantom.labels, (19, 21, 23)), expected)


@pytest.mark.parametrize("name", ph.BRANCH_LABELS)
@pytest.mark.parametrize(("at", "gap_mm"), [(0, 0.5), (0, 5), (0.25, 5)])
def test_break_branch_leaves_a_gap_of_that_length(phantom, name, at, gap_mm):
    broken = ph.break_branch(phantom.labels, name, spacing=SPACING, gap_mm=gap_mm, at=at)
    own = np.isin(phantom.labels, phantom.branches[name])
    assert np.array_equal(broken[~own], phantom.labels[~own])
    parts, count = ndimage.label(broken, np.ones((3, 3, 3)))
    assert count == 2
    attached = parts == parts[phantom.trunk][0]
    assert (attached & own).any() == (at > 0)
    before_gap = attached & own if at else phantom.trunk
    gap = distances((broken > 0) & ~attached, before_gap, SPACING).min()
    # Measured between voxel centres, and at least one voxel is erased.
    assert gap_mm < gap <= max(gap_mm, max(SPACING)) + max(SPACING)


def test_drop_slices_empties_a_run_inside_the_vessel(phantom):
    dropped = ph.drop_slices(phantom.labels, 4, seed=2)
    changed = np.flatnonzero((dropped != phantom.labels).any(axis=(0, 1)))
    assert np.diff(changed).tolist() == [1, 1, 1]
    assert not dropped[..., changed].any()
    assert pieces(dropped) >= 2
    assert np.array_equal(ph.drop_slices(phantom.labels, 4, start=changed[0]), dropped)


def test_islands_are_separate_and_far(phantom):
    islands = ph.add_islands(phantom.labels, 6, spacing=SPACING, distance_mm=40) != phantom.labels
    assert pieces(islands) == 6
    assert distances(islands, phantom.mask, SPACING).min() > 40


@pytest.mark.parametrize("n_labels", [1, 23])
def test_first_epoch_predictions(n_labels):
    empty = np.zeros((60, 60, 60), np.uint8)
    noise = ph.add_noise(empty, 0.2, n_labels=n_labels)
    assert (noise > 0).mean() == pytest.approx(0.2, abs=0.005)
    assert np.unique(noise).tolist() == list(range(n_labels + 1))
    blobs = ph.add_blobs(empty, 5, spacing=(2, 2, 2), n_labels=n_labels)
    assert 1 <= pieces(blobs) <= 5
    assert 20 <= width(blobs > 0, 2) < 100
    assert (len(np.unique(blobs)) > 2) == (n_labels > 1)


@pytest.mark.parametrize(
    "error",
    [
        partial(ph.shift_wall, mm=2, spacing=(2, 2, 2)),
        partial(ph.roughen_wall, mm=1, spacing=(2, 2, 2)),
        partial(ph.translate, offset_mm=(2, 0, 0), spacing=(2, 2, 2)),
        partial(ph.remove_branch, branch="sma"),
        partial(ph.break_branch, branch="sma", spacing=(2, 2, 2)),
        partial(ph.drop_slices),
        partial(ph.add_islands, spacing=(2, 2, 2)),
        partial(ph.add_noise, n_labels=23),
        partial(ph.add_blobs, spacing=(2, 2, 2)),
    ],
    ids=lambda error: error.func.__name__,
)
def test_errors_repeat_on_any_dtype_and_order_and_leave_their_input_alone(error):
    labels = ph.make_phantom(0, spacing=(2, 2, 2), size=0.5).labels
    labels.flags.writeable = False
    result = error(labels)
    assert result.dtype == np.uint8
    assert not np.array_equal(result, labels)
    assert np.array_equal(error(np.asfortranarray(labels, np.float32)), result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: ph.make_phantom(spacing=(1, 1)), "three positive sizes"),
        (lambda p: ph.make_phantom(spacing=(0.001, 0.001, 0.002)), "spacing in mm"),
        (lambda p: ph.make_phantom(shape=(64, 64, 0)), "whole numbers"),
        (lambda p: ph.make_phantom(size=float("nan")), "size is nan"),
        (lambda p: ph.make_phantom(field_of_view="thorax"), "chest"),
        (lambda p: ph.remove_branch(p.labels, "celiac"), "coeliac"),
        (lambda p: ph.remove_branch(p.mask, "sma"), "not in the label map"),
        (lambda p: ph.break_branch(p.labels, "sma", spacing=SPACING, trunk=(99,)), "trunk="),
        (lambda p: ph.shift_wall(p.labels[0], 1, spacing=SPACING), "three axes"),
        (lambda p: ph.add_islands(np.ones((9, 9, 9), np.uint8), spacing=SPACING), "room for 0 of 3"),
        (lambda p: ph.add_noise(p.labels, 20), "from 0 to 1"),
    ],
)
def test_bad_input_names_the_fix(phantom, call, message):
    with pytest.raises(InputError, match=message):
        call(phantom)
