import numpy as np
import pytest
from scipy import ndimage

from aortaseg_metrics import phantoms as ph

from ..support.shapes import distances, pieces, width

OPTIONS = (
    "bovine_arch",
    "vertebral_from_arch",
    "accessory_renals",
    "ima",
    "unequal_iliacs",
    "straight_iliac",
    "iliac_aneurysm",
)
FINE = (1.0, 1.0, 1.0)


def points_mm(phantom, labels):
    return np.argwhere(np.isin(phantom.labels, labels)) * phantom.spacing + phantom.affine[:3, 3]


def origin_mm(phantom, name):
    """The middle of the vessel's voxels that touch the trunk."""
    (box,) = ndimage.find_objects((phantom.labels == phantom.vessels[name][0]).astype(np.uint8))
    box = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in box)
    labels = phantom.labels[box]
    touching = (labels == phantom.vessels[name][0]) & ndimage.binary_dilation(np.isin(labels, ph.TRUNK_LABELS))
    return (np.argwhere(touching).mean(axis=0) + [part.start for part in box]) * phantom.spacing + phantom.affine[:3, 3]


def test_vessels_are_the_branches_under_their_full_names():
    phantom = ph.make_phantom(0, spacing=(2, 2, 2))
    assert list(phantom.vessels.values()) == list(phantom.branches.values())
    assert set(phantom.vessels) - set(phantom.branches) == {
        "left_common_carotid",
        "left_common_iliac",
        "right_common_iliac",
    }


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_variants_is_one_tree_whose_vessels_can_be_removed_and_cut_by_name(seed):
    rng = np.random.default_rng(seed)
    phantom = ph.make_phantom(
        seed,
        spacing=(1.6, 1.6, 2.0),
        aneurysm=rng.random() < 0.3,
        field_of_view=("whole", "chest", "abdomen")[seed % 3],
        **{option: rng.random() < 0.6 for option in OPTIONS},
    )
    labels, trunk = phantom.labels, phantom.trunk
    assert pieces(labels) == 1
    assert np.unique(labels[(labels > 0) & ~trunk]).tolist() == sorted(sum(phantom.vessels.values(), ()))
    name = list(phantom.vessels)[-1 if seed % 2 else 0]
    own = np.isin(labels, phantom.vessels[name])
    assert distances(own, trunk, phantom.spacing).max() >= 10
    assert np.array_equal(ph.remove_branch(labels, name), np.where(own, 0, labels))
    assert pieces(ph.break_branch(labels, name, spacing=phantom.spacing)) >= 2


@pytest.mark.parametrize("option", ["bovine_arch", "vertebral_from_arch", "accessory_renals", "ima", "iliac_aneurysm"])
def test_a_variant_leaves_the_rest_of_the_seeds_aorta_alone(option):
    usual, variant = (ph.make_phantom(1, spacing=(2, 2, 2), **{option: wanted}) for wanted in (False, True))
    assert usual.mask.sum() != variant.mask.sum()
    for labels in (10, 11, 13, 15, 16):
        assert points_mm(usual, labels).mean(axis=0) == pytest.approx(points_mm(variant, labels).mean(axis=0), abs=2)


@pytest.mark.parametrize(("seed", "view"), [(0, "whole"), (1, "chest"), (2, "chest")])
def test_a_bovine_arch_has_one_origin_for_two_limbs(seed, view):
    phantom = ph.make_phantom(seed, bovine_arch=True, field_of_view=view)
    innominate = phantom.labels == 2
    assert "left_common_carotid" not in phantom.vessels
    assert pieces(innominate & ndimage.binary_dilation(phantom.trunk)) == 1
    assert pieces(innominate[..., np.flatnonzero(innominate.any(axis=(0, 1)))[-1] - 6]) == 2


@pytest.mark.parametrize("seed", range(3))
def test_the_added_vessels_leave_where_they_do_in_patients(seed):
    phantom = ph.make_phantom(seed, vertebral_from_arch=True, accessory_renals=True, ima=True)
    origin = {name: origin_mm(phantom, name) for name in phantom.vessels}
    assert origin["left_common_carotid"][1] > origin["left_vertebral"][1] > origin["left_subclavian"][1]
    assert pieces(np.isin(phantom.labels, (4, 24, 6))) == 3
    assert 20 < origin["ima"][2] < 50
    infrarenal = points_mm(phantom, 17)
    beside = infrarenal[np.abs(infrarenal[:, 2] - origin["ima"][2]) < 2].mean(axis=0)
    assert origin["ima"][0] < beside[0]
    assert origin["ima"][1] > beside[1]
    accessories = [name for name in phantom.vessels if "accessory" in name]
    assert accessories
    for name in accessories:
        main = name.replace("accessory_", "")
        assert 8 < np.linalg.norm(origin[name] - origin[main]) < 50
        assert len(points_mm(phantom, phantom.vessels[name])) < len(points_mm(phantom, phantom.vessels[main]))


@pytest.mark.parametrize("seed", range(2))
def test_the_iliac_variants_have_the_widths_and_angles_that_they_promise(seed):
    def iliacs(**option):
        phantom = ph.make_phantom(seed, spacing=FINE, field_of_view="abdomen", **option)
        return phantom, sorted((width(phantom.labels == label, FINE), label) for label in (18, 19))

    _, ((narrow, _), (wide, _)) = iliacs(unequal_iliacs=True)
    assert 6 < narrow < 0.8 * wide < 12
    _, ((healthy, _), (sac, _)) = iliacs(iliac_aneurysm=True)
    assert healthy < 13 < 21 < sac < 35

    phantom, ((_, other), (wide, straight)) = iliacs(straight_iliac=True)
    aorta = width(phantom.trunk[..., : round(15 - phantom.affine[2, 3])], FINE)
    assert 0.8 * aorta < wide <= aorta < 15
    fork = points_mm(phantom, 17)
    fork = fork[fork[:, 2] < 3].mean(axis=0)
    courses = [points_mm(phantom, label).mean(axis=0) - fork for label in (straight, other)]
    angles = [np.degrees(np.arctan2(abs(x), -z)) for x, _, z in courses]
    assert angles[0] < 15 < 30 < angles[1]
