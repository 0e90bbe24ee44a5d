"""What the callback logs under a real Trainer."""

import math

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from aortaseg_callbacks import AortaCheckpoint, AortaMetricsCallback
from monai import transforms
from monai.data import DataLoader, Dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import aortaseg_metrics as am
from aortaseg_metrics import InputError
from aortaseg_metrics.metrics import AortaMetrics, HD95Metric

from ..support.cases import REAL_CASES, expected_rows, loaded
from ..support.training import (
    REFERENCE,
    SPACING,
    TREES,
    make_trainer,
    scripted_module,
    shifted,
    train_loader,
    val_loader,
)

pytestmark = pytest.mark.filterwarnings("ignore:aortaseg-metrics. no reference has a branch")
PRED, LABEL = shifted(1)[None], shifted(0)[None]


def validate(tmp_path, step, loader=None, *, trainer=None, **options):
    module = scripted_module(validation_step=lambda self, batch, batch_idx, dataloader_idx=0: step(batch))
    trainer = make_trainer(tmp_path, AortaMetricsCallback(**options), **trainer or {})
    return trainer.validate(module, loader or val_loader(), verbose=False)[0]


@pytest.mark.parametrize("convention", ["monai", "medpy"])
def test_real_pairs_from_load_imaged(data, tmp_path, convention):
    files = [{side: data / "pairs" / side / f"{case}.nii.gz" for side in ("pred", "ref")} for case in REAL_CASES]
    loader = DataLoader(Dataset(files, transforms.LoadImaged(["pred", "ref"], ensure_channel_first=True)))
    structures = {"1": 1, "7": 7, "8": 8, "any": "any"}
    options = {"structures": structures, "convention": convention, "metrics": "dice,hd,hd95,asd,assd,nsd"}
    logged = validate(tmp_path, lambda batch: batch["pred"], loader, label_key="ref", **options)
    rows = am.load_results(tmp_path / "lightning_logs/version_0/aortaseg/validate").cases.set_index(
        ["case", "structure"]
    )
    expected = pd.DataFrame(expected_rows(data)).T.filter(like=convention)
    for column, values in expected.items():
        name = column.split("_")[1]
        assert rows[name].to_dict() == pytest.approx(values.to_dict(), abs=1e-4)
        assert logged[f"val_{name}"] == pytest.approx(values.mean(), abs=1e-4)
        assert logged[f"val_{name}_7"] == pytest.approx(values[:, "7"].mean(), abs=1e-4)


@pytest.mark.parametrize("tree", TREES)
def test_fit_logs_each_epoch_and_writes_its_rows(tmp_path, tree):
    trainer = make_trainer(
        tmp_path,
        AortaMetricsCallback(structures={"a/b": 1, "both": "any"}),
        tree=tree,
        num_sanity_val_steps=1,
        enable_progress_bar=True,
    )
    module = scripted_module(tree)
    trainer.fit(module, train_loader(), val_loader())
    assert set(trainer.progress_bar_metrics) == {"val_score"}
    folder = tmp_path / "lightning_logs/version_0"
    logs = pd.read_csv(folder / "metrics.csv")
    assert logs.val_dice.tolist() == logs.val_dice_a_b.tolist() == [0.25, 1, 0.5]
    assert logs.val_hd95.tolist() == [6, 0, 4]
    assert logs[["val_cases", "val_missed", "val_spurious"]].iloc[0].tolist() == [2, 0, 0]
    assert {"val_assd", "val_score", "val_branch_detection_rate", "val_branch_connected_rate"} <= set(logs)
    rows = [pd.read_csv(path) for path in sorted(folder.glob("aortaseg/val/*-cases.csv"))]
    assert [(each.case.tolist(), each.hd95[0]) for each in rows] == [(["s0", "s0", "s1", "s1"], mm) for mm in (6, 0, 4)]
    for _ in range(2):
        assert trainer.test(module, val_loader(3), verbose=False)[0]["test_cases"] == 3
    assert sorted(path.name for path in folder.glob("aortaseg/test*")) == ["test", "test-v1"]


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (lambda batch: PRED, {}),
        (lambda batch: [PRED[0]], {}),
        (lambda batch: {"loss": torch.tensor(1.0), "logits": torch.cat([1 - PRED, PRED], 1)}, {}),
        (lambda batch: {"mine": PRED}, {"pred_key": "mine"}),
        (lambda batch: (torch.tensor(1.0), PRED), {}),
        (lambda batch: [torch.tensor(1.0), PRED], {}),
        (lambda batch: (PRED, batch["label"][:, 0].long()), {}),
        (lambda batch: (batch["label"], PRED), {}),
        (lambda batch: {"logits": PRED, "seg": PRED, "mask": PRED}, {}),
        (lambda batch: [{"pred": PRED[0], "label": loaded(REFERENCE, SPACING)}], {}),
        (lambda batch: batch.update(pred=PRED), {}),
        (lambda batch: torch.tensor(1.0), {"predict": lambda module, batch: PRED}),
        (lambda batch: PRED - 0.5, {"prediction": "logits"}),
    ],
)
def test_ways_to_hand_over_the_prediction(tmp_path, step, options):
    logged = validate(tmp_path, step, **options)
    assert (logged["val_dice"], logged["val_hd95"]) == (0.75, 2)


def test_two_predictions_are_not_scored_against_each_other(tmp_path):
    with pytest.raises(InputError, match="case s0: the step returned 2 images beside the reference"):
        validate(tmp_path, lambda batch: (torch.tensor(1.0), torch.cat([1 - PRED, PRED], 1), PRED))


@pytest.mark.parametrize("sanity_steps", [0, 1])
@pytest.mark.parametrize("hook", ["validation_step", "on_validation_epoch_end"])
def test_the_modules_own_key_is_left_alone(tmp_path, hook, sanity_steps):
    def logging(self, *arguments):
        self.log("val_dice", 0.125, batch_size=1)
        return PRED

    trainer = make_trainer(tmp_path, AortaCheckpoint(report=False), num_sanity_val_steps=sanity_steps)
    with pytest.warns(UserWarning, match="your module logs val_dice too"):
        trainer.fit(scripted_module(script=[shifted(1)], **{hook: logging}), train_loader(), val_loader())
    logs = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert logs.val_dice.tolist() == [0.125] * 3
    assert logs.val_dice_aortaseg.tolist()[1:] == [0.75] * 2


def test_tuple_batches_with_spacing_and_ids(tmp_path):
    cases = [(PRED[0], LABEL[0], (1.0, 1.0, mm), f"00{mm:.0f}") for mm in (2.0, 3.0, 7.0)]
    loader = torch.utils.data.DataLoader(cases, batch_size=3)
    assert validate(tmp_path, lambda batch: batch[0], loader, spacing_key=2, id_key=3, out=tmp_path)["val_hd95"] == 4
    assert am.load_results(tmp_path / "validate").cases.set_index("case").hd95.to_dict() == {
        "002": 2,
        "003": 3,
        "007": 7,
    }


def test_a_tuple_batch_with_two_label_maps_must_name_its_reference(tmp_path):
    def loader(*entries):
        return torch.utils.data.DataLoader([(torch.rand(LABEL[0].shape), *entries)])

    body, options = torch.ones_like(LABEL[0]), {"spacing": SPACING, "write_files": False}
    with pytest.raises(InputError, match="label_key=1 or label_key=2"):
        validate(tmp_path, lambda batch: PRED, loader(body, LABEL[0]), **options)
    assert validate(tmp_path, lambda batch: PRED, loader(body, LABEL[0]), label_key=2, **options)["val_hd95"] == 2
    # Weights, an affine and the prediction itself are no rivals.
    rest = torch.rand(body.shape), torch.eye(4), PRED[0]
    assert validate(tmp_path, lambda batch: batch[4], loader(LABEL[0], *rest), **options)["val_hd95"] == 2


def test_the_affine_wins_over_a_spacing_left_in_the_batch(tmp_path):
    for label, mm in ((LABEL[0], 9), (loaded(REFERENCE, SPACING), 2)):
        loader = DataLoader([{"label": label, "spacing": (1, 1, 9)}])
        assert validate(tmp_path, lambda batch: PRED, loader)["val_hd95"] == mm


def test_each_loader_has_its_own_keys(tmp_path):
    loaders = {"home": val_loader(1), "away": DataLoader([{"label": loaded(REFERENCE, (1, 1, 5))}] * 3)}
    logged = validate(tmp_path, lambda batch: PRED, loaders)
    assert [logged[f"val_{name}"] for name in ("hd95", "cases", "hd95_dataloader_1", "cases_dataloader_1")] == [
        2,
        1,
        5,
        3,
    ]


def test_two_configs_need_a_suffix(tmp_path):
    module, first = scripted_module(), AortaMetricsCallback()
    with pytest.raises(InputError, match="suffix"):
        make_trainer(tmp_path, first, AortaMetricsCallback(convention="medpy")).validate(module, val_loader())
    second = AortaMetricsCallback(convention="medpy", suffix="_medpy")
    assert {"val_hd95", "val_hd95_medpy"} <= set(
        make_trainer(tmp_path, first, second).validate(module, val_loader())[0]
    )


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true"])
def test_bfloat16_leaves_the_millimetres_exact(tmp_path, precision):
    loader = DataLoader([{"label": loaded(REFERENCE, (1, 1, 0.7031))}])
    assert validate(tmp_path, lambda batch: PRED, loader, trainer={"precision": precision})["val_hd95"] == 0.7031


@pytest.mark.parametrize("first", [0, math.nan])
def test_a_hopeless_first_epoch_is_finite_and_training_goes_on(tmp_path, first):
    stopping = pl.callbacks.EarlyStopping("val_hd95", patience=5)
    trainer = make_trainer(tmp_path, AortaCheckpoint(report=False), stopping)
    trainer.fit(scripted_module(script=[shifted(0) * first, shifted(1)]), train_loader(), val_loader())
    logs = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert logs.val_score.tolist() == pytest.approx([0, *[0.75 * (0.5 + 0.5 / 1.04)] * 2])
    assert logs.val_hd95[0] == pytest.approx(math.hypot(8, 8, 80))


def test_no_branches_is_said_once(tmp_path):
    with pytest.warns(UserWarning, match="no reference has a branch") as said:
        make_trainer(tmp_path, AortaMetricsCallback()).fit(scripted_module(), train_loader(), val_loader())
    assert sum("branch" in str(each.message) for each in said) == 1


def test_a_structure_that_vanishes_leaves_no_stale_value(tmp_path):
    stray = shifted(0)
    stray[0, 0, 0, 0] = 2
    trainer = make_trainer(tmp_path, AortaMetricsCallback())
    trainer.fit(scripted_module(script=[stray, shifted(0)]), train_loader(), val_loader())
    assert trainer.callback_metrics["val_dice_2"].isnan()


def test_no_prediction_fails_in_the_sanity_check(tmp_path):
    module = scripted_module(validation_step=lambda self, batch, batch_idx: torch.tensor(0.3))
    with pytest.raises(InputError, match=r"case s0: validation_step returned a single number.*`return logits`"):
        make_trainer(tmp_path, AortaCheckpoint(), num_sanity_val_steps=1).fit(module, train_loader(), val_loader())
    assert module.net.steps == 0


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"pred": PRED[0, ..., 1:]}, "Put the prediction on the reference's grid"),
        ({"label": LABEL[0]}, "no voxel spacing was found"),
        ({"pred": PRED[0] * 0.7}, "Declare prediction='logits'"),
        ({"pred": 0}, "no prediction"),
    ],
)
def test_bad_input_is_named_and_earlier_rows_survive(tmp_path, bad, message):
    good = {"pred": PRED[0], "label": loaded(REFERENCE, SPACING), "case_id": "good"}
    callback, module = AortaMetricsCallback(), scripted_module(validation_step=lambda self, batch, batch_idx: None)
    with pytest.raises(InputError, match=f"case bad: .*{message}"):
        make_trainer(tmp_path, callback).validate(module, DataLoader([good, good | bad | {"case_id": "bad"}]))
    assert callback.results.cases[["case", "dice"]].to_numpy().tolist() == [["good", 0.75]]


def test_an_unwritable_folder_is_found_before_training(tmp_path):
    (tmp_path / "file").touch()
    module = scripted_module()
    with pytest.raises(InputError, match="cannot be written"):
        make_trainer(tmp_path, AortaMetricsCallback(out=tmp_path / "file/rows")).fit(
            module, train_loader(), val_loader()
        )
    assert module.net.steps == 0


def test_the_worst_case_reaches_tensorboard(tmp_path):
    logger = pl.loggers.TensorBoardLogger(tmp_path)
    validate(tmp_path, lambda batch: PRED, log_images=True, trainer={"logger": logger})
    events = EventAccumulator(logger.log_dir).Reload()
    assert events.Scalars("val_hd95")[0].value == 2
    assert events.Images("val_worst_case")[0].width > 300


def test_self_log_of_a_metric_class(tmp_path):
    def validation_step(self, batch, batch_idx):
        self.hd95(self.net(batch["label"]), batch["label"])
        self.log("hd95", self.hd95, on_step=True, on_epoch=True, batch_size=1)
        self.everything.update(self.net(batch["label"]), batch["label"])

    def on_validation_epoch_end(self):
        self.log_dict(self.everything.compute())
        self.everything.reset()

    module = scripted_module(validation_step=validation_step, on_validation_epoch_end=on_validation_epoch_end)
    module.hd95, module.everything = HD95Metric(), AortaMetrics()
    make_trainer(tmp_path).fit(module, train_loader(), val_loader())
    logs = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert logs.hd95_epoch.dropna().tolist() == logs.hd95.dropna().tolist() == [6, 0, 4]
