"""The handler and the metric classes inside real MONAI and Ignite engines."""

import itertools
import math
import operator
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from aortaseg_callbacks import AortaMetricsCallback, AortaMetricsHandler
from ignite.engine import Engine, Events
from monai import handlers, transforms
from monai.data import DataLoader, Dataset, decollate_batch
from monai.engines import SupervisedEvaluator
from monai.inferers import SlidingWindowInferer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import aortaseg_metrics as am
from aortaseg_metrics import InputError
from aortaseg_metrics.metrics import AortaMetrics, HD95Metric

from ..support.cases import loaded, real_mask
from ..support.training import (
    REFERENCE,
    SCRIPT,
    SPACING,
    Network,
    make_evaluator,
    make_monai_trainer,
    make_trainer,
    scripted_module,
    shifted,
    steps_in,
    val_loader,
)

pytestmark = pytest.mark.filterwarnings("ignore:aortaseg-metrics. no reference has a branch")
SCORE = 0.75 * (0.5 + 0.5 / 1.04)


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("role", ["key_val_metric", "additional_metrics", "val_handlers"])
def test_each_role_gives_millimetres(role, decollate):
    handler = AortaMetricsHandler()
    options = {role: [handler] if role == "val_handlers" else {"val_score": handler}}
    if role == "additional_metrics":
        options["key_val_metric"] = {"val_dice": handlers.MeanDice(output_transform=lambda _: (shifted(1)[None],) * 2)}
    evaluator = make_evaluator(Network([shifted(1)]), val_loader(3, batch_size=2), decollate=decollate, **options)
    for _ in range(2):
        evaluator.run()
    metrics = evaluator.state.metrics
    assert (metrics["val_score"], metrics["val_hd95"], metrics["val_cases"]) == (pytest.approx(SCORE), 2, 3)
    assert metrics["val_dice"] == (1 if role == "additional_metrics" else 0.75)
    assert {type(value) for value in metrics.values()} == {float}
    assert handler.results.cases.case.tolist() == ["s0", "s1", "s2"]
    assert [(entry.epoch, entry.step) for entry in handler.selection.history] == [(1, 1), (1, 2)]


@pytest.mark.parametrize(
    ("name", "value", "beside"),
    [
        ("val_mean_hd95", 2, "val_mean_dice"),
        ("val/hd95", 2, "val/dice"),
        ("MeanDice", 0.75, "MeanDice_dice"),
        ("val_dice_score", 0.75, "val_dice_score_dice"),
        ("dice_hd95_score", SCORE, "dice_hd95_dice"),
        ("aorta", SCORE, "aorta_dice"),
    ],
)
def test_a_plain_ignite_engine_and_other_names(name, value, beside):
    engine = Engine(lambda engine, batch: (shifted(1)[None], shifted(0)[None]))
    AortaMetricsHandler(spacing=SPACING).attach(engine, name)
    metrics = engine.run([0, 1]).metrics
    assert (metrics[name], metrics[beside]) == (pytest.approx(value), 0.75)


def held_by(name, **options):
    handler = AortaMetricsHandler(**{"metrics": "all", "structures": {"aorta": 1, "sma": 2}} | options)
    handler.attach(Engine(lambda engine, batch: None), name)
    return handler.selection.metric


@pytest.mark.parametrize(
    ("metric", "names"),
    [
        ("dice", "val_dsc valDice val_meandice mDice DiceScore fold1_val_dice val_f1 ema/Dice_metric"),
        ("nsd", "val_surface_dice SurfaceDice val_nsd val_mean_surface_dsc"),
        ("iou", "val_jaccard mIoU val_mean_iou JaccardIndex"),
        ("hd95", "val_hausdorff95 val_hausdorff_distance_95 HD_95 val_95hd"),
        ("hd", "val_hd"),
        ("cldice", "val_clDice val_centerline_dice"),
        ("accuracy", "val_acc"),
        ("trunk_dice", "val_trunk_dice"),
        ("dice_sma", "val_dice_sma"),
        ("branch_detection_rate", "val_branch_detection_rate"),
        ("score", "val_score aorta_score val_key_metric val"),
    ],
)
def test_a_name_holds_exactly_the_metric_that_it_says(metric, names):
    assert {name: held_by(name) for name in names.split()} == dict.fromkeys(names.split(), metric)


@pytest.mark.parametrize(
    "name",
    ["val_hausdorff", "val_surface_distance", "generalized_dice", "val_dice_loss", "dice_hd95", "sma_dice", "val_auc"],
)
def test_an_unclear_name_needs_the_metric(name):
    with pytest.raises(InputError, match="Pass metric="):
        held_by(name)
    assert held_by(name, metric="hd") == "hd"


def test_the_named_metric_is_the_value():
    engine = Engine(lambda engine, batch: (shifted(1)[None], shifted(0)[None]))
    AortaMetricsHandler(spacing=SPACING, metrics="dice,iou").attach(engine, "val_jaccard")
    AortaMetricsHandler(spacing=SPACING, metric="hd95").attach(engine, "val_hausdorff")
    metrics = engine.run([0]).metrics
    assert (metrics["val_jaccard"], metrics["val_hausdorff"]) == (0.6, 2)


def test_an_output_transform_and_an_output_without_a_prediction():
    def run(**options):
        engine = Engine(lambda engine, batch: [{"a": shifted(1), "label": loaded(REFERENCE, SPACING)}])
        AortaMetricsHandler(**options).attach(engine)
        return engine.run([0]).metrics

    assert run(output_transform=handlers.from_engine(["a", "label"]))["val_hd95"] == 2
    with pytest.raises(InputError, match=r"case case: the engine's output is a dict of 'a', 'label'.*pred_key="):
        run()


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:'(min|cumulative)_delta' is deprecated")
def test_monais_handlers_after_a_nan_first_epoch(tmp_path, capsys):
    network = Network([shifted(0) * math.nan, *SCRIPT])
    stop = handlers.EarlyStopHandler(2, lambda engine: engine.state.metrics["val_score"])
    board = handlers.TensorBoardStatsHandler(log_dir=tmp_path, iteration_log=False)
    others = [
        handlers.StatsHandler(iteration_log=False, name="stats"),
        board,
        handlers.CheckpointSaver(tmp_path, {"net": network}, save_key_metric=True, key_metric_filename="best.pt"),
        handlers.MetricsSaver(
            tmp_path, metric_details="*", batch_transform=lambda batch: [each["label"].meta for each in batch]
        ),
        stop,
    ]
    evaluator = make_evaluator(
        network, val_loader(), key_val_metric={"val_score": AortaMetricsHandler()}, val_handlers=others
    )
    trainer = make_monai_trainer(network, evaluator, 20)
    stop.set_trainer(trainer)
    trainer.run()
    board.close()
    assert (trainer.state.epoch, evaluator.state.best_metric_epoch) == (5, 3)
    assert torch.load(tmp_path / "best.pt")["steps"] == 3
    assert "val_hd95: 6.0000" in capsys.readouterr().out
    assert [each.value for each in EventAccumulator(str(tmp_path)).Reload().Scalars("val_dice")] == [
        0,
        0.25,
        1,
        0.5,
        0.5,
    ]
    saved = pd.read_csv(tmp_path / "val_hd95_raw.csv")
    assert saved.set_index("filename").class0.to_dict() == {"/data/s0.nii.gz": 4, "/data/s1.nii.gz": 4}


def test_metric_classes_inside_monais_own_handler():
    both = handlers.from_engine(["pred", "label"])
    metrics = {
        name: handlers.IgniteMetricHandler(each(), output_transform=both)
        for name, each in (("mm", HD95Metric), ("all", AortaMetrics))
    }
    evaluator = make_evaluator(Network([shifted(1)]), val_loader(), key_val_metric=metrics)
    evaluator.run()
    assert (evaluator.state.metrics["mm"], evaluator.state.metrics["dice"]) == (2, 0.75)
    assert evaluator.state.metric_details["mm"].tolist() == [[2], [2]]


def train(folder, epochs, **options):
    network, handler = Network(), AortaMetricsHandler(out=folder)
    evaluator = make_evaluator(network, val_loader(), key_val_metric={"val_score": handler})
    trainer = make_monai_trainer(network, evaluator, epochs)
    handler.keep_best(trainer, {"net": network}, **{"resume": True, "report": False} | options)
    trainer.run()
    return handler.selection, evaluator


def test_a_resume_after_each_epoch_ends_on_the_best(tmp_path, capsys):
    for epochs in (1, 2, 3, 3):
        selection, evaluator = train(tmp_path, epochs, report=epochs == 3)
        assert steps_in(tmp_path / "last.pt") == epochs
        assert evaluator.state.best_metric_epoch in (min(epochs, 2), -1)
    assert [entry.means["dice"] for entry in selection.history] == [0.25, 1, 0.5]
    assert sorted(path.name for path in tmp_path.glob("*.pt")) == ["epoch=2-step=2-score=1.0000.pt", "last.pt"]
    assert steps_in(selection.best.path) == 2
    assert f"Report: {tmp_path / 'report.html'}" in capsys.readouterr().out
    with pytest.raises(InputError, match="Pass resume=True"):
        train(tmp_path, 3, resume=False)


def test_a_kill_at_each_checkpoint_loses_nothing(tmp_path, monkeypatch):
    replace = Path.replace
    for kill_at in range(5):
        writes = itertools.count()

        def dying(self, target, kill_at=kill_at, writes=writes):
            if target.suffix == ".pt" and next(writes) == kill_at:
                raise KeyboardInterrupt
            return replace(self, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            with pytest.raises(KeyboardInterrupt):
                train(tmp_path / str(kill_at), 3)
        selection, _ = train(tmp_path / str(kill_at), 3)
        assert ([entry.means["dice"] for entry in selection.history], steps_in(selection.best.path)) == (
            [0.25, 1, 0.5],
            2,
        )


def test_a_run_after_the_training_changes_no_choice(tmp_path):
    selection, evaluator = train(tmp_path, 1)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    evaluator.network.script = [shifted(0)]
    evaluator.run()
    assert (evaluator.state.metrics["val_dice"], selection.best.means["dice"]) == (1, 0.25)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_run_before_keep_best_is_no_candidate(tmp_path):
    network, handler = Network([shifted(0)]), AortaMetricsHandler(out=tmp_path)
    evaluator = make_evaluator(network, val_loader(), val_handlers=[handler])
    evaluator.run()
    network.script = [shifted(1)]
    trainer = make_monai_trainer(network, evaluator, 1)
    handler.keep_best(trainer, {"net": network}, report=False)
    trainer.run()
    assert (handler.selection.best.means["dice"], steps_in(handler.selection.best.path)) == (0.75, 1)


def test_no_file_of_another_run_or_of_the_user_is_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html would be replaced"):
        train(tmp_path, 1)
    state = None
    for error, resumed in ((1, False), (2, False), (0, True)):
        handler = AortaMetricsHandler(out=tmp_path)
        if resumed:
            handler.load_state_dict(state)
        make_evaluator(Network([shifted(error)]), val_loader(), val_handlers=[handler]).run()
        state = handler.state_dict()
    assert [am.load_results(path).means["dice"] for path in sorted(tmp_path.glob("*/best"))] == [0.75, 1]
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_name_that_would_mislead_is_refused():
    for name, message in (("val_hd95", "keeps the highest"), ("val_iou", "the metric 'iou'")):
        with pytest.raises(InputError, match=message):
            make_evaluator(Network(), val_loader(), key_val_metric={name: AortaMetricsHandler()})
    network, key = Network(), {"val_hd95": AortaMetricsHandler()}
    evaluator = make_evaluator(network, val_loader(), key_val_metric=key, metric_cmp_fn=operator.lt)
    evaluator.run()
    make_monai_trainer(network, evaluator, 3).run()
    assert (evaluator.state.best_metric, evaluator.state.best_metric_epoch) == (0, 2)


def test_patience_stops_the_trainer(tmp_path):
    selection, _ = train(tmp_path, 20, patience=2)
    assert (len(selection.history), steps_in(tmp_path / "last.pt")) == (4, 4)


def test_the_handlers_state_in_monais_own_checkpoints(tmp_path):
    for epochs in (2, 3):
        network, handler = Network(), AortaMetricsHandler()
        trainer = make_monai_trainer(network, make_evaluator(network, val_loader(), val_handlers=[handler]), epochs)
        state = {"net": network, "trainer": trainer, "aorta": handler}
        if epochs == 3:
            handlers.CheckpointLoader(tmp_path / "checkpoint_epoch=2.pt", state).attach(trainer)
        handlers.CheckpointSaver(tmp_path, state, save_interval=1).attach(trainer)
        trainer.run()
    assert (len(handler.selection.history), handler.selection.best_epoch) == (3, 2)


def test_a_real_ct_on_its_original_grid_gives_identical_rows_everywhere(data, tmp_path):
    files = {"image": data / "trees/dissection_ct.nii.gz", "label": data / "trees/dissection.nii.gz"}
    prepare = transforms.Compose(
        [
            transforms.LoadImaged(["image", "label"], ensure_channel_first=True),
            transforms.Orientationd("image", "LPI", labels=None),
            transforms.Spacingd("image", (3.1, 3.1, 4.0)),
        ]
    )
    invert = transforms.Invertd("pred", prepare, orig_keys="image", nearest_interp=False)
    loader, inferer = DataLoader(Dataset([files], prepare)), SlidingWindowInferer((48, 48, 48))
    network = torch.nn.Conv3d(1, 2, 1)
    network.load_state_dict({"weight": torch.tensor([0.0, 1]).view(2, 1, 1, 1, 1), "bias": torch.tensor([200.0, 0])})
    config = {"structures": {"aorta": "any"}}

    handler, kept = AortaMetricsHandler(config), []
    evaluator = SupervisedEvaluator(
        "cpu", loader, network, inferer=inferer, postprocessing=invert, val_handlers=[handler]
    )
    evaluator.add_event_handler(Events.ITERATION_COMPLETED, lambda: kept.append(evaluator.state.output[0]["pred"]))
    evaluator.run()

    def validation_step(self, batch, batch_idx):
        return [invert(case) for case in decollate_batch(batch | {"pred": inferer(batch["image"], network)})]

    callback = AortaMetricsCallback(config)
    make_trainer(tmp_path, callback).validate(scripted_module(validation_step=validation_step), loader, verbose=False)

    labels, affine = real_mask(files["label"])
    direct = am.evaluate_case(np.asarray(kept[0]).argmax(0), labels, affine=affine, config=config, case_id="dissection")
    assert (direct.cases.status[0], len(direct.branches)) == ("scored", 5)
    assert direct.cases.tp[0] > 0.5 * direct.cases.reference_voxels[0]
    for results in (handler.results, callback.results):
        pd.testing.assert_frame_equal(results.cases, direct.cases, check_exact=True)
        pd.testing.assert_frame_equal(results.branches, direct.branches, check_exact=True)
