"""Where a voxel lies, which axes are space and which tensor is the reference: the right number, or an error.

Where an error advises a fix, the test follows it.
"""

import nibabel
import numpy as np
import pytest
import torch
import torchio
from aortaseg_callbacks.steps import StepReader
from monai import transforms as tf
from monai.data import MetaTensor, PersistentDataset, decollate_batch, list_data_collate
from monai.inferers import sliding_window_inference
from torch.nn.functional import interpolate

import aortaseg_metrics as am
from aortaseg_metrics import InputError
from aortaseg_metrics.inputs.batches import read_mask
from aortaseg_metrics.metrics import AortaMetrics, DiceMetric, HD95Metric

from ..support.cases import batch_of, cube, voxels

SHAPE, SPACING = (16, 16, 20), (0.5, 0.75, 2.5)
REF, PRED = voxels(SHAPE, np.s_[2:6, 2:8, 4:12]), voxels(SHAPE, np.s_[2:6, 2:8, 6:14])
LPS = np.array([[-0.5, 0, 0, 30], [0, -0.75, 0, 40], [0, 0, 2.5, -50], [0, 0, 0, 1]])
RIGHT = (0.75, 5)


@pytest.fixture
def load(tmp_path):
    def load(mask, *steps, affine=LPS, name="label.nii"):
        if name.endswith(".npy"):
            np.save(tmp_path / name, mask)
        else:
            nibabel.save(nibabel.Nifti1Image(mask, affine), tmp_path / name)
        return tf.Compose([tf.LoadImage(ensure_channel_first=True), *steps])(tmp_path / name)

    return load


def scored(pred, ref, **given):
    metric = AortaMetrics(metrics="dice,hd95")
    metric.update(pred, ref, **given)
    return pytest.approx(tuple(value.item() for value in metric.compute().values()))


def batch(*cases):
    return list_data_collate(list(cases))


def orientation(codes):
    return tf.Orientation(codes, labels=None) if "labels" in tf.Orientation.__init__.__doc__ else tf.Orientation(codes)


def resize(size, **options):
    return tf.Resize(size, **{"mode": "nearest-exact"} | options)


class TestWhereThePredictionLies:
    @pytest.mark.parametrize("codes", ["RAS", "PLS", "SAL", "AIR"])
    def test_another_orientation_is_undone(self, load, codes):
        pred, ref = load(PRED, orientation(codes)), load(REF)
        logits = sliding_window_inference(batch(pred, pred), 12, 2, lambda x: torch.cat([0.5 - x, x - 0.5], 1) * 99)
        assert scored(logits, batch(ref, ref)) == RIGHT
        assert scored(decollate_batch(logits.bfloat16()), [ref, ref]) == RIGHT
        assert am.soft_dice(logits[0], ref) == pytest.approx(0.75)
        with pytest.raises(InputError, match="Pass the list of cases"):
            scored(torch.stack(decollate_batch(logits)), batch(ref, ref))

    def test_flips_in_2d_in_torchio_and_without_a_header(self, load):
        flat = [load(each[3]) for each in (PRED, REF)]
        assert am.dice(tf.Rotate90()(flat[0]), flat[1]) == 0.75
        images = [torchio.LabelMap(tensor=each[None], affine=LPS) for each in (PRED, REF)]
        assert scored([torchio.ToCanonical()(images[0])], images[1:]) == RIGHT
        assert am.dice(load(PRED, tf.Flip(0), name="image.npy"), load(REF, name="label.npy")) == 0.75
        by_hand = MetaTensor(
            PRED[None, ::-1].copy(), affine=nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [15, 0, 0])
        )
        assert am.dice(by_hand, MetaTensor(REF[None])) == 0.75

    @pytest.mark.parametrize(
        "steps",
        [
            [tf.Spacing((0.25, 0.375, 1.25), mode="nearest")],
            [tf.CenterSpatialCrop((14, 14, 20)), tf.SpatialPad(SHAPE, method="end")],
            [orientation("RAS"), tf.CropForeground(margin=1), resize(SHAPE)],
            [tf.Zoom(2, mode="nearest-exact", keep_size=False), tf.Rotate90(), tf.DivisiblePad(7)],
        ],
    )
    def test_another_grid_is_refused_until_it_is_inverted(self, load, steps):
        prepare, ref = tf.Compose(steps), load(REF)
        pred = prepare(load(PRED))
        with pytest.raises(InputError, match=r"case label: the prediction .* but the reference .*Invertd"):
            scored([pred], [ref])
        assert scored([prepare.inverse(pred)], [ref]) == RIGHT

    @pytest.mark.parametrize(
        ("step", "back"),
        [
            (tf.Identity(), lambda x: MetaTensor(x.as_tensor())),
            (resize((8, 8, 10)), lambda x: interpolate(x, SHAPE)),
            (resize((8, 8, 10)), lambda x: resize(SHAPE)(x.as_tensor()[0])[None]),
            (tf.SpatialPad((20, 20, 20)), lambda x: x[..., 2:18, 2:18, :]),
        ],
    )
    def test_a_made_up_or_stale_affine_on_the_right_voxels(self, load, step, back):
        assert scored(back(batch(load(PRED, step))), batch(load(REF))) == RIGHT

    @pytest.mark.parametrize("pixdim", [(0.3, 0.4, 1.1), (0.7, 0.7, 2.0), (1.1, 0.75, 3.1)])
    def test_interpolating_back_after_spacing(self, load, pixdim):
        pred = interpolate(batch(load(PRED, tf.Spacing(pixdim, mode="nearest"))), SHAPE)
        assert DiceMetric()(pred, batch(load(REF))) == DiceMetric()(pred.as_tensor(), batch(load(REF))) > 0.4

    @pytest.mark.parametrize(
        "steps",
        [
            [orientation("RAS"), resize((8, 8, 10))],
            [tf.CenterSpatialCrop(12)],
            [tf.SpatialCrop(roi_start=(0, 0, 0), roi_end=(8, 8, 14))],
            [tf.SpatialCrop(roi_start=(0, 0, 0), roi_end=(8, 8, 14)), tf.Spacing(1.0, mode="nearest")],
        ],
    )
    def test_interpolating_does_not_hide_a_flip_or_a_crop(self, load, steps):
        with pytest.raises(InputError, match=r"cannot be aligned.*Invertd"):
            scored(interpolate(batch(load(PRED, *steps)), SHAPE), batch(load(REF)))

    @pytest.mark.filterwarnings("ignore:'lazy' is set to True")
    def test_a_2d_affine_that_a_transform_has_cut_down(self, load):
        prepare = tf.Compose([tf.Rotate90()], lazy=True)
        assert am.dice(prepare.inverse(prepare(load(PRED[3]))), load(REF[3])) == 0.75

    def test_voxels_that_were_flipped_back_by_torch(self, load):
        pred, ref = batch(load(PRED, tf.Flip(0))).flip(2), batch(load(REF))
        with pytest.raises(InputError, match=r"Dice of 0\.00, but as its voxels lie it has 0\.75.*as_tensor"):
            scored(pred, ref)
        assert scored(pred.as_tensor(), ref) == RIGHT

    def test_an_image_resized_with_aligned_corners(self, load):
        image = load(PRED, resize((32, 32, 40), mode="trilinear", align_corners=True))
        pred = image * 0 + load(PRED, resize((32, 32, 40))).as_tensor()
        assert scored([pred], [load(REF, resize((32, 32, 40)))]) == RIGHT


class TestWhichAxesAreSpace:
    @pytest.mark.parametrize("given", [{"affine": LPS}, {"spacing": SPACING}, {}])
    @pytest.mark.parametrize("declared", ["auto", "multilabel_probabilities"])
    def test_a_last_axis_of_one(self, given, declared):
        pred, ref = PRED[..., None], REF[..., None]
        with pytest.raises(InputError, match=r"\[\.\.\., 0\]"):
            am.dice(pred, ref, prediction=declared, **given)
        with pytest.raises(InputError, match=r"\[\.\.\., 0\]"):
            DiceMetric().update(pred, ref, **given)
        assert am.dice(pred[..., 0], ref[..., 0], **given) == 0.75

    def test_a_volume_with_two_spacings(self, load):
        for ref in (REF, REF * 2, load(REF)):
            with pytest.raises(InputError, match=r"one value per spatial axis|Give 3 values"):
                am.hd95(PRED, ref, spacing=SPACING[:2])
        assert am.hd95(PRED, REF, spacing=SPACING) == 5

    def test_an_affine_says_that_three_axes_are_space(self):
        assert scored(PRED, REF, affine=LPS) == RIGHT == scored([PRED] * 2, [REF] * 2, affine=[LPS, LPS])
        assert scored(PRED[3:5], REF[3:5], affine=np.diag([0.75, 2.5, 1])) == RIGHT
        with pytest.raises(InputError, match=r"spacing= is 1×1×1 mm, but affine= has 0\.5×0\.75×2\.5"):
            scored(PRED, REF, affine=LPS, spacing=1)

    @pytest.mark.parametrize("channels", [2, 3, 14])
    @pytest.mark.parametrize("dtype", [torch.float32, torch.bool])
    def test_binary_channels_or_slices(self, channels, dtype):
        ref = torch.zeros(2, channels, 32, 32, dtype=dtype)
        ref[:, 0, 4:20, 4:20] = ref[:, 1, 24:26, 24:26] = 1
        pred = ref.clone()
        pred[:, 1] = 0
        for arguments in ((pred, ref), (list(pred), list(ref)), (pred[:1], ref[:1])):
            with pytest.raises(InputError, match="slices of a volume or the channels of a 2D image"):
                DiceMetric()(*arguments)
        assert DiceMetric(spacing=(1, 1, 1))(pred, ref) == 512 / 516
        with pytest.raises(InputError, match="multilabel_probabilities"):
            DiceMetric(spacing=(1, 1))(pred, ref)
        assert DiceMetric(prediction="multilabel_probabilities")(pred, ref) == 0.5
        with pytest.raises(InputError):
            am.dice(pred, ref)
        if channels <= 3:
            with pytest.raises(InputError, match="slices of a volume"):
                am.dice(pred[0], ref[0])

    def test_one_hot_along_the_last_axis(self):
        pred, ref = (torch.nn.functional.one_hot(torch.from_numpy(each[3:5]).long()) for each in (PRED, REF))
        with pytest.raises(InputError, match="Move the channels in front"):
            DiceMetric()(pred, ref)
        assert DiceMetric()(pred.movedim(-1, 1), ref.movedim(-1, 1)) == 0.75

    @pytest.mark.parametrize("cases", [1, 2])
    @pytest.mark.parametrize("flat", [False, True])
    def test_deep_supervision(self, cases, flat):
        pred, ref = (batch_of(*[each[3] if flat else each] * cases).float() for each in (PRED, REF))
        preds, refs = ([each, interpolate(each, scale_factor=0.5)] for each in (torch.cat([1 - pred, pred], 1), ref))
        stacked = torch.stack([preds[0]] * 3, dim=1)
        for spacing in (None, SPACING[flat:]):
            for arguments in ((preds, refs), (preds, ref), ([preds[0]] * 2, ref), (stacked, ref)):
                with pytest.raises(InputError, match="pass only the first"):
                    DiceMetric(spacing=spacing)(*arguments)
            assert DiceMetric(spacing=spacing)(preds[0], refs[0]) == DiceMetric()(stacked[:, 0], ref) == 0.75

    def test_two_cases_that_look_like_levels(self):
        preds, refs = ([each, each[::2, ::2, ::2]] for each in (PRED, REF))
        with pytest.raises(InputError, match="its own case id"):
            scored(preds, refs, spacing=SPACING)
        assert scored(preds, refs, spacing=SPACING, case_ids=["a", "b"]) == (0.75, 3.75)


RESCALING = {
    "resize": [resize((8, 24, 40))],
    "resize and pad": [resize((8, 24, 40)), tf.SpatialPad(44)],
    "crop, flip and resize": [tf.CropForeground(margin=3), tf.Flip((0, 2)), tf.Rotate90(3), resize((8, 24, 28))],
    "spacing and resize": [tf.Spacing((1, 1, 2.5), mode="nearest"), orientation("RAS"), resize((10, 9, 40))],
    "zoom": [tf.Zoom(2, mode="nearest", keep_size=False)],
    "random zoom": [tf.RandZoom(1.0, 2, 2, mode="nearest")],
    "affine": [tf.Affine(scale_params=(1, 1, 0.5), translate_params=(1, 2, 0), mode="nearest", image_only=True)],
    "random affine": [
        resize((16, 16, 40)),
        tf.RandAffine(1.0, translate_range=2, spatial_size=(30,) * 3, mode="nearest"),
    ],
    "rotate": [resize((40, 60, 40)), tf.Spacing(1.25, mode="nearest"), tf.Rotate((0, 0, 1), False, mode="nearest")],
}


class TestMillimetres:
    def hd95(self, ref, **given):
        """Of a prediction that is one voxel off along the last axis."""
        return HD95Metric()(ref.as_tensor().roll(1, -1), ref, **given).item()

    @pytest.mark.parametrize("lazy", [False, True])
    @pytest.mark.parametrize("steps", RESCALING.values(), ids=RESCALING)
    @pytest.mark.filterwarnings("ignore:`data_array` is not of type MetaTensor")  # The headerless labels.
    def test_after_rescaling_they_are_true_or_refused(self, load, steps, lazy):
        prepare = tf.Compose(steps, lazy=lazy, overrides={"mode": "nearest"}).set_random_state(0)
        ref = batch(prepare(load(REF)))
        assert self.hd95(ref) == pytest.approx(1.25)
        for size in (0.5, (1, 1, 1.25)):
            with pytest.raises(InputError, match="spacing cannot be trusted"):
                self.hd95(interpolate(ref, scale_factor=size))
        for headerless in (load(REF, name="label.npy"), torch.from_numpy(REF)[None]):
            ref = batch(prepare(headerless))
            with pytest.raises(InputError, match="no voxel spacing"):
                self.hd95(ref)
            assert DiceMetric()(ref, ref) == 1

    def test_the_spacing_of_a_stale_reference_can_be_given(self, load):
        ref = interpolate(batch(load(REF, resize((8, 8, 10)))), SHAPE)
        assert scored(batch_of(PRED), ref, spacing=SPACING) == RIGHT

    def test_resample_to_match_and_the_closest_canonical(self, load, tmp_path):
        image = load(PRED, tf.Spacing((1, 1, 1.25)), name="image.nii")
        load(REF.transpose(2, 0, 1), affine=LPS[:, [2, 0, 1, 3]], name="turned.nii")
        canonical = tf.LoadImage(ensure_channel_first=True, as_closest_canonical=True)(tmp_path / "turned.nii")
        for ref in (tf.ResampleToMatch(mode="nearest")(load(REF), image), resize((8, 8, 40))(canonical)):
            assert self.hd95(batch(ref)) == 1.25
            with pytest.raises(InputError, match="spacing cannot be trusted"):
                self.hd95(interpolate(batch(ref), scale_factor=2))

    def test_a_zoom_after_a_persistent_cache(self, load, tmp_path):
        load(REF)
        steps = [tf.LoadImaged("label", ensure_channel_first=True), tf.RandZoomd("label", 1.0, 2, 2, mode="nearest")]
        cached = PersistentDataset([{"label": tmp_path / "label.nii"}], steps, tmp_path / "cache")
        assert self.hd95(batch(cached[0]["label"])) == 1.25
        if "original_affine" not in (again := batch(cached[0]["label"])).meta:  # Older MONAI keeps the metadata.
            with pytest.raises(InputError, match="no voxel spacing"):
                self.hd95(again)

    @pytest.mark.parametrize("reader", ["NibabelReader", "ITKReader"])
    def test_a_file_in_metres(self, tmp_path, reader):
        image = nibabel.Nifti1Image(REF, np.diag([*np.divide(SPACING, 1000), 1]))
        image.header.set_xyzt_units("meter")
        nibabel.save(image, tmp_path / "label.nii")
        ref = tf.LoadImage(reader, ensure_channel_first=True)(tmp_path / "label.nii")
        assert scored(batch_of(PRED, PRED), batch(ref, ref)) == RIGHT == scored([PRED], [ref])

    def test_torchio(self, load, tmp_path):
        load(REF, affine=np.diag([0.7, 0.7, 0.7031, 1]))
        subject = torchio.Subject(
            label=torchio.LabelMap(tmp_path / "label.nii"), bare=torchio.LabelMap(tensor=REF[None])
        )
        assert scored([PRED], [torchio.LabelMap(tmp_path / "label.nii")]) == (0.75, 1.4062)
        both = next(iter(torchio.SubjectsLoader(torchio.SubjectsDataset([subject]))))
        assert scored(batch_of(PRED), both["label"]) == (0.75, 1.4062)
        rounded = both["label"] | {"affine": torch.as_tensor(both["label"]["affine"]).bfloat16()}
        with pytest.raises(InputError, match="half precision"):
            scored(batch_of(PRED), rounded)
        with pytest.raises(InputError, match="half precision"):
            scored(batch_of(PRED), batch_of(REF), affine=rounded["affine"])
        assert scored(batch_of(PRED), rounded, spacing=(0.7, 0.7, 0.7031)) == (0.75, 1.4062)
        with pytest.raises(InputError, match="no voxel spacing"):
            scored(batch_of(PRED), both["bare"])

    def test_a_spacing_in_the_batch_that_resizing_left_behind(self, load):
        def scored_by(reader, label):
            cases = batch({"label": label, "spacing": SPACING})
            return self.hd95(cases["label"], **reader.details(cases["label"], cases))

        assert scored_by(StepReader(), load(REF, tf.SpatialPad(24), name="label.npy")) == 2.5
        label = load(REF, name="label.npy")
        with pytest.raises(InputError, match=r"grid before.*original_affine"):
            scored_by(StepReader(), resize((16, 16, 40))(label))
        label.meta["affine"] = label.meta["original_affine"] = torch.from_numpy(LPS)
        assert scored_by(StepReader(), resize((16, 16, 40))(label)) == 1.25

    def test_what_a_case_says_of_its_origin(self, load):
        def provenance(*steps):
            return am.evaluate_case(*[load(REF, *steps)] * 2, metrics=["dice"]).records[0].provenance

        assert provenance() == {"file": "label.nii"}
        assert provenance(tf.CenterSpatialCrop(8)) == {"file": "label.nii", "cropped": True}
        assert provenance(resize((8, 8, 8))) == {"file": "label.nii", "cropped": False, "original_spacing": [*SPACING]}

    def test_one_mask(self, load):
        case = read_mask(load(REF * 3))
        assert (case.reference[3].count, case.grid.array_spacing) == (192, SPACING)
        with pytest.raises(InputError, match="the mask holds the value -1000"):
            am.split_branches(REF.astype("i2") - 1000, spacing=1)
        with pytest.raises(InputError, match="no voxel size"):
            read_mask(REF)


class TestWhichTensorIsTheReference:
    TRUE, BODY, CT = batch_of(cube()), batch_of(cube() * 0 + 1), batch_of(cube()) * 1200.0 - 1000

    @pytest.mark.parametrize("decollated", [False, True])
    @pytest.mark.parametrize(
        "entries",
        [
            {"gt": TRUE, "mask": BODY},
            {"seg": TRUE, "mask": BODY},
            {"label": TRUE, "seg": BODY, "target": CT / 7},
            {"mask": TRUE, "scan": CT, "affine": torch.eye(4)[None], "pred": BODY},
            {"data": BODY, "target": TRUE, "label": torch.tensor([1])},
            {"label": TRUE, "y": TRUE.float()},
        ],
    )
    def test_it_is_found(self, entries, decollated):
        entries = {"image": self.BODY, **entries}
        found = StepReader().reference(None, decollate_batch(entries) if decollated else entries)
        assert DiceMetric()(self.TRUE, found) == 1

    @pytest.mark.parametrize(("true", "other"), [("annotation", "mask"), ("aorta", "seg"), ("target", "label")])
    def test_two_that_could_be(self, true, other):
        entries = {"image": self.CT, true: self.TRUE, other: self.BODY}
        with pytest.raises(InputError, match=f"label_key='{other}' or label_key='{true}'"):
            StepReader().reference(None, entries)
        assert StepReader(label_key=true).reference(None, entries) is self.TRUE

    def test_an_old_prediction_in_the_batch_does_not_stand_in_for_a_returned_one(self):
        output, entries = {"aorta": self.TRUE}, {"label": self.TRUE, "pred": self.BODY}
        assert StepReader().prediction(output, entries) is None
        assert StepReader(pred_key="aorta").prediction(output, entries) is self.TRUE


class TestASliceOfAVolume:
    """Indexing leaves the volume's affine on the slice."""

    VOLUME = voxels((64, 48, 30), np.s_[20:40, 10:30, 5:25])
    AFFINE = np.diag([0.7, 0.8, 5, 1])

    def hd95(self, ref, **given):
        """Of a prediction that is three pixels off along each axis in turn."""
        return pytest.approx([HD95Metric()(ref.roll(3, axis), ref, **given).item() for axis in (-2, -1)])

    @pytest.mark.parametrize(("axis", "mm"), [(3, [2.1, 2.4]), (2, [2.1, 15]), (1, [2.4, 15])])
    @pytest.mark.parametrize(
        ("before", "after", "scale"),
        [
            ([], [], 1),
            ([], [tf.SpatialPad(70), tf.AsDiscrete(to_onehot=2), tf.Flip(0)], 1),
            ([], [tf.Zoom(2, mode="nearest", keep_size=False)], 0.5),
            ([], [tf.ToTensor()], 1),
            ([tf.CropForeground(margin=(9, 7, 4))], [], 1),
            ([tf.Spacing((0.35, 0.4, 2.5), mode="nearest")], [tf.ToTensor()], 0.5),
            ([resize((128, 96, 60))], [], 0.5),
        ],
    )
    def test_it_is_a_2d_image_with_its_own_spacing(self, load, axis, mm, before, after, scale):
        cut = tf.Lambda(lambda each: each.select(axis, each.shape[axis] // 2))
        ref, mm = load(self.VOLUME, *before, cut, *after, affine=self.AFFINE), np.multiply(mm, scale).tolist()
        assert mm == self.hd95(batch(ref, ref))
        assert mm == self.hd95(batch(ref), spacing=np.divide(mm, 3))

    def test_taken_from_a_batch(self, load):
        refs = batch(load(self.VOLUME, affine=self.AFFINE))
        assert self.hd95(refs[..., 20]) == [2.1, 2.4] == self.hd95(refs[:, 0, :, :, 20])
        logits = torch.cat([1 - refs, refs], 1)[:, :, :, 20].roll(3, -1)
        assert HD95Metric()(logits, refs[:, :, :, 20]) == 15

    def test_an_axis_that_the_shape_does_not_tell_needs_the_spacing(self, load):
        ref = batch(load(self.VOLUME[:48, 5:35], tf.Lambda(lambda each: each[..., 20]), affine=self.AFFINE))
        with pytest.raises(InputError, match=r"cut from a volume.*pass spacing="):
            self.hd95(ref)
        assert self.hd95(ref, spacing=(0.7, 0.8)) == [2.1, 2.4]

    def test_a_thinned_slice_is_refused(self, load):
        with pytest.raises(InputError, match="spacing cannot be trusted"):
            self.hd95(batch(load(self.VOLUME, tf.Lambda(lambda each: each[:, ::2, :, 20]), affine=self.AFFINE)))


class TestToTensord:
    """It erases the record of the transforms before it, and MONAI's older tutorials end with it."""

    HALVED = tf.Spacingd(["pred", "label"], (0.25, 0.75, 2.5), mode="nearest")

    def prepared(self, load, *steps, name="label.nii"):
        case = {"pred": load(PRED, name=name), "label": load(REF, name=name)}
        case = tf.Compose([*steps, tf.ToTensord(list(case))])(case)
        return batch(case["pred"]), batch(case["label"])

    def test_resampled_turned_and_cropped_before_it(self, load):
        crop = tf.SpatialCropd(["pred", "label"], roi_start=(1, 1, 2), roi_end=(20, 12, 18))
        assert scored(*self.prepared(load, self.HALVED, crop, tf.Rotate90d(["pred", "label"], 1, (0, 2)))) == RIGHT

    @pytest.mark.parametrize("before", [[], [HALVED], [tf.CropForegroundd(["pred", "label"], "label", margin=3)]])
    @pytest.mark.parametrize(
        "pad",
        [
            tf.SpatialPadd(["pred", "label"], (40, 17, 33)),
            tf.SpatialPadd(["pred", "label"], 48, method="end"),
            tf.DivisiblePadd(["pred", "label"], 32),
            tf.ResizeWithPadOrCropd(["pred", "label"], (30, 15, 64)),
        ],
    )
    def test_padded_before_it(self, load, before, pad):
        pred, ref = self.prepared(load, *before, pad)
        assert scored(pred, ref) == RIGHT

    def test_the_array_form(self, load):
        steps = tf.Spacing((0.25, 0.75, 2.5), mode="nearest"), tf.DivisiblePad(32), tf.ToTensor(), tf.SpatialPad(40)
        assert scored(*(batch(load(mask, *steps)) for mask in (PRED, REF))) == RIGHT

    @pytest.mark.parametrize("factor", [0.5, 1.5, (1, 1, 2)])
    def test_interpolation_before_it_is_no_padding(self, load, factor):
        resize = tf.Lambdad(["pred", "label"], lambda each: interpolate(each[None], scale_factor=factor)[0])
        with pytest.raises(InputError, match="ToTensord, which can be left out"):
            scored(*self.prepared(load, resize))

    def test_what_it_hides_is_refused(self, load):
        with pytest.raises(InputError, match="ToTensord, which can be left out"):
            scored(*self.prepared(load, self.HALVED, tf.Transposed(["pred", "label"], (0, 3, 2, 1))))
        with pytest.raises(InputError, match="ToTensord, which can be left out"):
            scored(*self.prepared(load, tf.Lambdad(["pred", "label"], lambda each: each[:, ::2])))
        with pytest.raises(InputError, match="no voxel spacing"):
            scored(*self.prepared(load, tf.Zoomd(["pred", "label"], 1.3, mode="nearest"), name="label.npy"))


@pytest.mark.parametrize("step", [tf.Spacing((0.5, 0.75, 1.25), mode="nearest"), tf.Rotate90(1, (0, 2))])
def test_the_files_spacing_is_refused_for_a_label_that_has_left_its_grid(load, step):
    pred, ref = (batch(load(mask, step)) for mask in (PRED, REF))
    with pytest.raises(InputError, match="Leave out spacing="):
        scored(pred, ref, spacing=SPACING)
    assert scored(pred, ref) == RIGHT


def test_a_spacing_in_itks_order_is_refused_and_another_stands(load):
    pred, ref = (batch(load(mask)) for mask in (PRED, REF))
    with pytest.raises(InputError, match="Leave out spacing="):
        scored(pred, ref, spacing=SPACING[::-1])
    assert scored(pred, ref.as_tensor(), spacing=SPACING[::-1]) == (0.75, 1)
    assert scored(pred, ref, spacing=3) == (0.75, 6)


def test_the_advice_for_a_label_without_its_header_gives_mm(load):
    pred, ref = batch(load(PRED)), batch(load(REF, affine=np.eye(4)))
    with pytest.raises(InputError, match=r"as_tensor\(\)\. Give the true spacing="):
        scored(pred, ref)
    assert scored(pred.as_tensor(), ref, spacing=SPACING) == RIGHT


def test_bare_volumes_of_half_the_size_are_cases():
    assert am.dice([PRED, REF[::2, ::2, ::2]], [REF, REF[::2, ::2, ::2]]) == 0.875
