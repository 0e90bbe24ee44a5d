"""Arrays and tensors as users have them: one result, or an error that names the case and the fix."""

import nibabel
import numpy as np
import pytest
import torch
from monai import transforms
from monai.data import MetaTensor, decollate_batch, list_data_collate
from torch.utils.data import default_collate

import aortaseg_metrics as am
from aortaseg_metrics import InputError
from aortaseg_metrics.metrics import AortaMetrics, DiceMetric, HD95Metric
from aortaseg_metrics.scoring.measured import MeasuredCase

from ..support.cases import batch_of, cube, loaded, logits_of, voxels

SPACING = (0.7, 0.8, 2.5)
REF = cube() + 2 * voxels((8, 8, 8), np.s_[0, :3, 1:4])
PRED = cube(1) + 2 * voxels((8, 8, 8), np.s_[0, :4, 1:3])
LOGITS = torch.from_numpy(logits_of(PRED, 3))


def one_hot(labels):
    return torch.nn.functional.one_hot(torch.from_numpy(labels).long(), 3).movedim(-1, 0)


def rows(pred, ref, **options):
    metric = AortaMetrics(metrics="dice,hd95,assd", **options)
    metric.update(pred, ref, spacing=SPACING)
    return metric.results().cases.drop(columns="case")


PREDICTIONS = {
    "labels": torch.from_numpy(PRED),
    "labels with a channel": torch.from_numpy(PRED)[None].long(),
    "bfloat16 labels": torch.from_numpy(PRED)[None].bfloat16(),
    "logits": LOGITS,
    "logits with a gradient": LOGITS.clone().requires_grad_(),
    "half logits": LOGITS.half(),
    "bfloat16 logits": LOGITS.bfloat16(),
    "double logits": LOGITS.double(),
    "channels last": LOGITS.movedim(0, -1).contiguous().movedim(-1, 0),
    "probabilities": LOGITS.softmax(0),
    "one-hot": one_hot(PRED).float(),
    "one-hot bool": one_hot(PRED).bool(),
}
REFERENCES = {"labels": torch.from_numpy(REF), "float": torch.from_numpy(REF)[None].float(), "one-hot": one_hot(REF)}


@pytest.mark.parametrize("ref", REFERENCES.values(), ids=REFERENCES)
@pytest.mark.parametrize("pred", PREDICTIONS.values(), ids=PREDICTIONS)
def test_every_form_gives_one_result(pred, ref):
    expected = rows([PRED, PRED], [REF, REF])
    assert expected.dice.tolist() == [0.75, 12 / 17] * 2
    assert rows(torch.stack([pred, pred]), torch.stack([ref, ref])).equals(expected)
    assert rows([pred, pred], [ref, ref]).equals(expected)
    assert rows(pred[None], ref[None]).equals(expected[:2])
    assert am.dice(pred, ref) == expected.dice.mean()


def test_one_soft_channel_must_be_declared():
    soft = torch.from_numpy(cube(1)) * 0.6 + 0.2
    with pytest.raises(InputError, match=r"case a: .*0\.2.*prediction='logits'"):
        am.evaluate_case(soft, cube(), spacing=SPACING, case_id="a")
    assert am.dice(soft, cube(), prediction="probabilities") == am.dice(soft - 0.5, cube(), prediction="logits") == 0.75
    assert am.dice(soft, cube(), prediction="probabilities", threshold=0.9) == 0
    with pytest.raises(InputError, match="declared as probabilities"):
        am.dice(soft * 9, cube(), prediction="probabilities")


def test_tiny_bfloat16_logits_keep_their_sign():
    logits = ((torch.from_numpy(cube(1)) - 0.5) * 1e-3).bfloat16()
    assert (logits.sigmoid() == 0.5).all()
    assert am.dice(logits, cube(), prediction="logits") == 0.75


def test_overlapping_channels_must_be_declared():
    ref = np.stack([cube(), cube(1)])
    logits = np.stack([cube(1), cube(1)]) - 0.5
    with pytest.raises(InputError, match="multilabel_logits"):
        am.dice(logits, ref)
    assert rows(logits[None], ref[None], prediction="multilabel_logits").dice.tolist() == [0.75, 1]


def test_a_label_beyond_the_channels_must_be_declared():
    with pytest.raises(InputError, match="holds the label 2, but the prediction's 2 channels"):
        am.dice(logits_of(cube(), 2), REF)
    assert am.dice(logits_of((REF > 0) * 1, 2), REF, prediction_labels="binary") == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("channels", [1, 3])
def test_one_nan_is_a_diverged_prediction(channels, dtype):
    logits = LOGITS[-channels:].clone().to(dtype)
    logits[0, 7, 7, 7] = torch.nan
    assert set(rows(logits[None], batch_of(REF), prediction="logits").status) == {"diverged"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
def test_ties_and_infinities_fall_as_in_torch_argmax(layout, dtype):
    choices = torch.tensor([-torch.inf, -1, 0, 2, torch.inf], dtype=dtype)
    logits = choices[torch.randint(5, (1, 4, 9, 10, 11), generator=torch.Generator().manual_seed(0))]
    logits = logits.contiguous(memory_format=layout)
    assert DiceMetric()(logits, logits.argmax(1)) == 1
    logits[0, 2, 4, 5, 6] = torch.nan
    assert DiceMetric()(logits, logits.argmax(1)) == 0


def test_labels_near_whole_numbers():
    assert am.dice(REF, REF - 1e-4 * (REF > 0)) == 1
    with pytest.raises(InputError, match=r"reference holds the value 0\.4"):
        am.dice(cube(), cube() * 0.4)


def test_a_mask_of_255_is_binary_unless_named():
    assert am.dice(cube(), cube() * 255) == 1
    with pytest.raises(InputError, match="the numbering differs"):
        am.dice(cube(), cube() * 255, structures={"aorta": 255})


def test_255_among_several_labels_is_a_label():
    ref = np.choose(REF, (0, 255, 128))
    assert am.dice(cube() * 255, ref) == 0.5
    assert am.dice(ref, cube() * 255) == 1
    assert am.dice(cube(), cube() * 255 + 9 * (REF == 2), ignore_label=9) == 1


def test_255_is_one_structure_in_a_cohort_where_some_cases_lack_the_other_label():
    preds, refs = [cube() * 255, cube(1) * 255, 0 * cube()], [np.choose(REF, (0, 255, 128)), *[cube() * 255] * 2]
    results, metric = am.evaluate_case(preds, refs, spacing=SPACING), DiceMetric(spacing=SPACING)
    assert {name: means["dice"] for name, means in results.structure_means.items()} == {"128": 0, "255": 1.75 / 3}
    metric.update(preds, refs)
    assert metric.get_buffer()[:, 1].tolist() == [1, 0.75, 0]
    assert all("255" in MeasuredCase(record.masks, results.config).pairs for record in results.records)


def test_a_config_that_matches_no_reference():
    with pytest.raises(InputError, match=r"references hold only 1, 2\."):
        am.evaluate_case(PRED, REF, spacing=SPACING, config="totalsegmentator")


def test_other_numbering_in_the_prediction():
    config = {"structures": {"aorta": 1, "all": [1, 2]}, "prediction_labels": {"aorta": 10, "all": [10, 20]}}
    assert am.dice(REF * 10, REF, config=config) == 1


def test_the_spacings_length_tells_slices_from_classes():
    pred, ref = batch_of(cube(1), cube())[:, 0], batch_of(cube(), cube())[:, 0]
    assert rows(pred, ref).dice.tolist() == [0.75, 1]
    assert DiceMetric()(pred, ref) == 0.875
    flat = AortaMetrics(spacing=(1, 2))
    flat.update(LOGITS[None, :, 3], torch.from_numpy(REF)[None, None, 3])
    assert flat.results().cases[["dice", "hd95"]].to_numpy()[0].tolist() == [0.75, 2]


def test_unequal_shapes():
    with pytest.raises(InputError, match="case s1: the prediction is 8×8×9 but the reference is 8×8×8"):
        am.evaluate_case(cube(size=9), cube(), spacing=SPACING, case_id="s1")


@pytest.mark.parametrize("spacing", [(1, 0, 1), (1, 1, np.nan), "fine", (1, 1, 1, 1), -1])
def test_bad_spacing(spacing):
    with pytest.raises(InputError, match="spacing"):
        am.hd95(cube(), cube(), spacing=spacing)


class TestSpacingInABatch:
    def hd95(self, pred, ref, **given):
        metric = HD95Metric()
        metric.update(pred, ref, **given)
        return metric.get_buffer()[:, 0].tolist()

    @pytest.fixture
    def load(self, tmp_path):
        def load(affine, *steps, mask=None, name="scan.nii.gz"):
            nibabel.save(nibabel.Nifti1Image(cube() if mask is None else mask, affine), tmp_path / name)
            return transforms.Compose([transforms.LoadImage(ensure_channel_first=True), *steps])(tmp_path / name)

        return load

    def test_none_is_an_error(self, tmp_path):
        np.save(tmp_path / "mask.npy", cube())
        bare = MetaTensor(batch_of(cube())[0])
        from_npy = transforms.LoadImage()(tmp_path / "mask.npy")[None]
        for ref in (batch_of(cube())[0], bare, from_npy, transforms.Spacing(1.0)(bare)):
            with pytest.raises(InputError, match="no voxel spacing"):
                self.hd95([cube(1)[None]], [ref])

    def test_a_file_at_one_millimetre_has_a_spacing(self, load):
        assert self.hd95([cube(1)[None]], [load(np.eye(4))]) == [1]

    def test_it_is_the_column_norms_of_each_labels_affine(self, load):
        turned = np.array([[0, 0, 2.5, 0], [0.7, 0, 0, 0], [0, -0.8, 0, 0], [0, 0, 0, 1]])
        refs = list_data_collate([load(turned, name="a.nii.gz"), load(np.diag([1, 1, 4, 1]), name="b.nii")])
        preds = MetaTensor(batch_of(cube(1), cube(1)), affine=torch.eye(4) * 9)
        assert self.hd95(preds, refs) == self.hd95(list(preds.as_tensor()), decollate_batch(refs)) == [2.5, 4]
        metric = DiceMetric()
        metric.update(preds, refs)
        assert metric.results().cases.case.tolist() == ["a", "b"]

    @pytest.mark.parametrize(
        ("steps", "mm"),
        [
            ([transforms.Spacing((1, 1, 1.25), mode="nearest")], 1.25),
            ([transforms.Resize((8, 8, 40), mode="nearest")], 0.5),
            ([transforms.Orientation("SAR", labels=None)], 0.7),
            ([transforms.CropForeground(margin=1), transforms.DivisiblePad(16)], 2.5),
            ([transforms.ResizeWithPadOrCrop((6, 12, 9)), transforms.RandFlip(1.0, 0)], 2.5),
            ([transforms.RandSpatialCrop((7, 7, 8)), transforms.Rotate90(spatial_axes=(1, 2))], 0.8),
            ([transforms.SpatialPad((9, 9, 12)), transforms.EnsureType(), transforms.AsDiscrete(to_onehot=2)], 2.5),
            ([transforms.Zoom(2, mode="nearest", keep_size=False), transforms.CenterSpatialCrop(12)], 1.25),
            (
                [
                    transforms.RandRotate90(0.0),
                    transforms.Lambda(torch.clone),
                    transforms.RandAffine(1.0, spatial_size=(10,) * 3, mode="nearest"),
                ],
                2.5,
            ),
        ],
    )
    def test_it_follows_monais_transforms(self, load, steps, mm):
        ref = load(np.diag([*SPACING, 1]), *steps)
        for refs in ([ref], list_data_collate([ref, ref])):
            assert self.hd95([ref.as_tensor().roll(1, -1)] * len(refs), refs)[0] == pytest.approx(mm)

    def test_stacked_cases_are_refused(self):
        refs = [loaded(cube(), (1, 1, 1)), loaded(cube(), (1, 1, 3))]
        for joined in (torch.stack(refs), torch.cat([ref[None] for ref in refs])):
            with pytest.raises(InputError, match="keep only the first case's"):
                self.hd95(batch_of(cube(1), cube(1)), joined)

    def test_a_stale_affine_is_refused(self):
        refs = list_data_collate([loaded(cube(size=12), SPACING)])
        for changed in (torch.nn.functional.interpolate(refs, scale_factor=2), refs.permute(0, 1, 4, 3, 2)):
            with pytest.raises(InputError, match="spacing cannot be trusted"):
                self.hd95(changed.as_tensor(), changed)

    @pytest.mark.parametrize(
        "last",
        [
            transforms.ToTensord("label"),
            transforms.Rotate90d("label"),
            transforms.Zoomd("label", 1.2, mode="nearest"),
            transforms.Spacingd("label", (0.7, 0.8, 1.25), mode="nearest"),
            transforms.RandCropByPosNegLabeld("label", "label", (4, 6, 10)),
        ],
    )
    @pytest.mark.parametrize(
        "change",
        [
            transforms.Transposed("label", (0, 3, 1, 2)),
            transforms.Lambdad("label", lambda label: label.permute(0, 3, 1, 2)),
            transforms.Lambdad("label", lambda label: label[..., ::2]),
        ],
    )
    def test_a_stale_affine_is_refused_wherever_it_arose(self, load, last, change):
        for steps in ([last, change], [transforms.ToTensord("label"), change, transforms.SpatialPadd("label", 30)]):
            cases = transforms.Compose(steps)({"label": load(np.diag([*SPACING, 1]), mask=cube(size=20))})
            ref = list_data_collate([cases])["label"]
            with pytest.raises(InputError, match="spacing cannot be trusted"):
                self.hd95(ref.as_tensor(), ref)

    def test_lazy_transforms(self, load):
        steps = (
            transforms.Spacing((1, 1, 1.25), mode="nearest"),
            transforms.Flip(0),
            transforms.CenterSpatialCrop((7, 7, 14)),
        )
        ref = transforms.Compose(steps, lazy=True, overrides={"mode": "nearest"})(load(np.diag([1, 1, 2.5, 1])))
        assert self.hd95([ref.as_tensor().roll(1, -1)], [ref]) == [1.25]

    def test_a_file_in_microns(self, tmp_path):
        image = nibabel.Nifti1Image(cube(), np.diag([700, 700, 2500, 1]))
        image.header.set_xyzt_units("micron", "sec")
        nibabel.save(image, tmp_path / "small.nii")
        ref = transforms.LoadImage(ensure_channel_first=True)(tmp_path / "small.nii")
        assert self.hd95(batch_of(cube(1), cube(1)), list_data_collate([ref, ref])) == [2.5, 2.5]

    def test_a_collated_tuple(self):
        def arguments(count):
            spacing = default_collate([(1.0, 1.0, 2.0 + case) for case in range(count)])
            return batch_of(*[cube(1)] * count), batch_of(*[cube()] * count), spacing

        for count in (1, 2, 4):
            pred, ref, spacing = arguments(count)
            assert self.hd95(pred, ref, spacing=spacing) == [2, 3, 4, 5][:count]
        pred, ref, spacing = arguments(3)
        with pytest.raises(InputError, match="one per axis"):
            self.hd95(pred, ref, spacing=spacing)
        assert self.hd95(pred, ref, spacing=torch.stack(spacing, dim=1)) == [2, 3, 4]

    def test_what_bfloat16_has_rounded_is_refused(self):
        with pytest.raises(InputError, match="has rounded it"):
            self.hd95(batch_of(cube()), batch_of(cube()), spacing=torch.tensor(SPACING).bfloat16())
        with pytest.raises(InputError, match="rounds labels that large"):
            self.hd95(batch_of(cube()), batch_of(cube()).bfloat16() * 301, spacing=SPACING)

    def test_a_torchio_batch(self):
        image = {"data": batch_of(cube())[0], "affine": np.diag([*SPACING, 1]), "path": "/data/s7.nii.gz"}
        metric = HD95Metric()
        assert metric(batch_of(cube(1), cube(1)), default_collate([image, image])) == 2.5
        assert metric.results().cases.case.tolist() == ["s7", "s7#2"]
