"""The trainer in this process, through nnU-Net's own classes."""

import functools
import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.image
import numpy as np
import pytest
import seaborn
import torch
from aortaseg_callbacks.nnunet import AortaTrainerMixin
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.training.nnUNetTrainer.variants.network_architecture.nnUNetTrainerBN import nnUNetTrainerBN
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from aortaseg_metrics import InputError, evaluate_folders, load_results

from .datasets import CASES, FOLDS, LABELS, REGIONS
from .running import BEST, assert_same_rows, checkpoint, history_of, log_of, same_weights, trained, trainer_for

pytestmark = pytest.mark.usefixtures("results_folder")
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _no_report(request, monkeypatch):
    """Drawing it takes longer than these trainings."""
    if "report" not in request.node.name:
        monkeypatch.setattr("aortaseg_callbacks.nnunet.fold_record.FoldRecord.write_report", lambda _: "")


@pytest.fixture
def own_data(project, tmp_path, monkeypatch):
    """A copy of the preprocessed regions, which a test may change."""
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path / "preprocessed"))
    return shutil.copytree(project / "preprocessed" / REGIONS, tmp_path / "preprocessed" / REGIONS)


def edit(path, **changes):
    content = json.loads(path.read_text()) | changes
    path.write_text(json.dumps(content))
    return content


def preprocess(project, folder, configuration, **changes):
    plans = PlansManager(edit(folder / "nnUNetPlans.json", **changes))
    manager = plans.get_configuration(configuration)
    (folder / manager.data_identifier).mkdir(exist_ok=True)
    for case in CASES:
        files = [
            str(project / "raw" / REGIONS / name)
            for name in (f"imagesTr/{case}_0000.nii.gz", f"labelsTr/{case}.nii.gz")
        ]
        out = folder / manager.data_identifier / case
        for old in out.parent.glob(f"{case}*"):
            old.unlink()
        DefaultPreprocessor(verbose=False).run_case_save(
            str(out), files[:1], files[1], plans, manager, str(folder / "dataset.json")
        )


def assert_scores_are_those_of_nnunets_export(model, out, fold=0):
    """From the raw images and our checkpoint, by nnU-Net's predictor."""
    raw = Path(os.environ["nnUNet_raw"], Path(model).parent.name)  # noqa: SIM112
    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(model), [fold], BEST)
    images = [[str(raw / "imagesTr" / f"{case}_0000.nii.gz")] for case in FOLDS[fold]]
    out.mkdir()
    predictor.predict_from_files_sequential(images, str(out))
    exported = evaluate_folders(out, raw / "labelsTr", config=Path(model, "dataset.json"), missing="skip")
    own = load_results(Path(model, f"fold_{fold}", "aorta", "best"))
    assert own.means["dice"] > 0.1
    assert_same_rows(own, exported)


def test_the_training_and_nnunets_checkpoints_are_unchanged():
    states, folders = [], []
    for name in ("Restless", "RestlessAorta"):
        trainer = trained(name, "1", epochs=3, aorta_every=1, aorta_cases=1)
        modes = [module.training for module in trainer.network.modules()]
        draws = random.random(), np.random.random(), torch.rand(1).item()  # noqa: NPY002
        states.append((modes, draws, trainer.network.decoder.deep_supervision, torch.backends.cudnn.benchmark))
        folders.append(Path(trainer.output_folder))
    assert states[0] == states[1]
    assert len(history_of(folders[1])) == 3
    for file in ("checkpoint_final.pth", "checkpoint_best.pth"):
        without, with_metrics = (checkpoint(folder / file) for folder in folders)
        assert same_weights(without["network_weights"], with_metrics["network_weights"])
        assert (without.keys(), without["logging"].keys()) == (with_metrics.keys(), with_metrics["logging"].keys())
        assert without["logging"]["val_losses"] == with_metrics["logging"]["val_losses"]
    assert checkpoint(folders[1] / BEST)["trainer_name"] == "Restless"


def test_a_compiled_network_is_not_compiled_again(monkeypatch):
    graphs, counts, weights = [], [], []
    compile_ = functools.partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    monkeypatch.setattr(torch, "compile", compile_)
    monkeypatch.setenv("nnUNet_compile", "true")
    for name in ("Short", "ShortAorta"):
        torch.compiler.reset()
        trainer = trained(name, "1", epochs=2, aorta_every=1, aorta_cases=1, _do_i_compile=lambda: True)
        counts.append(len(graphs))
        weights.append(checkpoint(Path(trainer.output_folder, "checkpoint_final.pth"))["network_weights"])
    assert counts[1] == 2 * counts[0] > 0
    assert same_weights(*weights)
    assert len(history_of(trainer.output_folder)) == 2
    assert checkpoint(Path(trainer.output_folder, BEST))["network_weights"].keys() == weights[0].keys()


def test_two_ranks(results_folder, tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "tests_nnunet.ddp_rank"]
    ranks = [subprocess.Popen([*command, rank, tmp_path], cwd=ROOT, env=environment) for rank in "01"]
    try:
        assert [rank.wait(900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    plain, model = (results_folder / REGIONS / f"{name}__nnUNetPlans__3d_fullres" for name in ("Short", "ShortAorta"))
    assert same_weights(
        *(checkpoint(each / "fold_0/checkpoint_final.pth")["network_weights"] for each in (plain, model))
    )
    assert_scores_are_those_of_nnunets_export(model, tmp_path / "masks")
    assert len(load_results(model / "fold_1/aorta/best").records) == 1
    failed = results_folder / LABELS / model.name / "fold_0"
    assert re.search(r"epoch 0 has no aorta metrics.*on rank 1, case case_\d: MemoryError", log_of(failed))
    assert [entry["epoch"] for entry in history_of(failed)] == [1]


def test_labels_are_scored_as_nnunet_exports_them(tmp_path):
    # That case's slices are 7.8 mm thick, and run along the aorta.
    with pytest.warns(UserWarning, match="leave out 1 of 3 cases.*case_5"):
        trainer = trained("ShortAorta", "1", fold=1, steps=40)
    assert_scores_are_those_of_nnunets_export(trainer.output_folder_base, tmp_path / "masks", fold=1)


@pytest.mark.parametrize(
    ("reader", "configuration"),
    [("NibabelIO", "3d_fullres"), ("SimpleITKIOWithReorient", "3d_fullres"), ("SimpleITKIO", "2d")],
)
def test_other_readers_and_2d(project, own_data, tmp_path, reader, configuration):
    preprocess(project, own_data, configuration, image_reader_writer=reader)
    trainer = trained("ShortAorta", "2", configuration, steps=20)
    assert_scores_are_those_of_nnunets_export(trainer.output_folder_base, tmp_path / "masks")


def test_the_cascade_is_scored_as_by_nnunets_own_validation(project):
    trainer = trainer_for("ShortAorta", "2", "cascade", steps=10)
    trainer.initialize()
    previous = Path(trainer.folder_with_segs_from_previous_stage)
    previous.mkdir(parents=True)
    for case in CASES:
        reference = trainer.dataset_class(trainer.preprocessed_dataset_folder).load_case(case)[1][0]
        trainer.dataset_class.save_seg(np.roll(reference.clip(0) % 3, 1, 0).astype(np.uint8), str(previous / case))
    trainer.run_training()
    trainer.inference_allowed_mirroring_axes = None
    trainer.perform_actual_validation()
    own = load_results(Path(trainer.output_folder, "aorta", "best"))
    exported = evaluate_folders(trainer.output_folder)
    assert own.means["dice"] > 0.1
    assert own.means == exported.means


def test_a_worse_epoch_after_a_resume_leaves_the_best_checkpoint(results_folder, monkeypatch):
    """nnU-Net resumes from up to 50 epochs back, and the results have been moved in the meantime."""
    options = {"epochs": 3, "steps": 8, "aorta_every": 3, "aorta_cases": 1}
    first = trainer_for("ShortAorta", "2", **options)
    first.initialize()
    first.save_every, first.on_train_end = 2, lambda: None
    first.run_training()
    (before,) = history_of(first.output_folder)
    assert before["means"]["score"] > 0
    weights = checkpoint(Path(first.output_folder, BEST))["network_weights"]

    moved = results_folder.with_name("moved")
    results_folder.rename(moved)
    for hidden in moved.glob("*/*/fold_0/.*"):  # As after `cp -r fold_0/* ...`
        hidden.unlink()
    monkeypatch.setenv("nnUNet_results", str(moved))
    second = trainer_for("ShortAorta", "2", resume=True, **options | {"epochs": 4})
    assert second.current_epoch == 2
    second.lr_scheduler.initial_lr = float("nan")
    second.run_training()
    after = [(entry["epoch"], entry["means"]["score"]) for entry in history_of(second.output_folder)]
    assert after == [(2, before["means"]["score"]), (3, 0)]
    assert "diverged 2" in log_of(second.output_folder)
    assert same_weights(checkpoint(Path(second.output_folder, BEST))["network_weights"], weights)


def test_a_new_training_moves_the_earlier_one_aside():
    fold = Path(trained("ShortAorta", "2", steps=10, aorta_cases=1).output_folder)
    weights = checkpoint(fold / BEST)["network_weights"]
    trainer = trained("ShortAorta", "2", aorta_cases=1)
    assert len(history_of(fold)) == 1
    assert same_weights(checkpoint(fold / BEST)["network_weights"], trainer.network.state_dict())
    assert same_weights(checkpoint(fold / "aorta-v1" / "epoch=0.pth")["network_weights"], weights)


def test_the_report_and_the_curves_ignore_nnunets_fonts():
    curves = []
    for scale in (1, 2.5):
        seaborn.set_theme(font_scale=scale)
        fold = Path(trained("ShortAorta", "2", aorta_cases=1, disable_checkpointing=True).output_folder)
        curves.append(matplotlib.image.imread(fold / "aorta" / "selection.png"))
    assert np.array_equal(*curves)
    assert (fold / "aorta" / "report.html").exists()
    assert not list(fold.rglob("*.pth"))


def test_the_logged_patches_are_those_that_the_network_gets():
    trainer, patches = trainer_for("ShortAorta", "1"), []
    trainer.initialize()
    trainer.network.register_forward_hook(lambda *_: patches.append(torch.is_inference_mode_enabled()))
    trainer.run_training()
    # An epoch has two batches for training and one for validation, of two patches each.
    expected = f"3 whole volumes of {sum(patches)} patches in all, every {-(-sum(patches) * 20 // 6)} epochs"
    assert expected in log_of(trainer.output_folder)
    assert "Only the last epoch is scored" in log_of(trainer.output_folder)


def test_the_environment_overrides_the_attributes(tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("metrics: [dice, nsd]\n")
    for name, value in {"EVERY": 2, "CASES": 2, "CONFIG": tmp_path / "config.yaml", "MONITOR": "nsd_trunk"}.items():
        monkeypatch.setenv(f"AORTASEG_{name}", str(value))
    fold = Path(trained("ShortAorta", "2", epochs=3, aorta_every=1, aorta_cases=1).output_folder)
    best = load_results(fold / "aorta" / "best")
    assert [entry["epoch"] for entry in history_of(fold)] == [1, 2]
    assert (len(best.records), best.run["monitor"], best.structures) == (2, "nsd_trunk", ["aorta", "trunk"])
    assert (best.config.metrics, best.config.ignore_label) == (("dice", "nsd"), 3)


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("EVERY", "0", "AORTASEG_EVERY is '0'. Give a whole number"),
        ("CASES", "half", "AORTASEG_CASES is 'half'"),
        ("CONFIG", "aortaseg25", "is no file and no preset"),
        ("CONFIG", "totalsegmentator", "1, 2"),
        ("MONITOR", "nsd", "AORTASEG_MONITOR is 'nsd'. Choose from"),
        ("MONITOR", "branch_detection_rate_innominate", "has no value"),
    ],
)
def test_bad_settings_are_refused_before_training(monkeypatch, variable, value, message):
    monkeypatch.setenv(f"AORTASEG_{variable}", value)
    trainer = trainer_for("ShortAorta", "1")
    with pytest.raises(InputError, match=message):
        trainer.run_training()
    assert trainer.dataloader_train is None


def test_bad_data_is_refused_before_training(own_data):
    (own_data / "gt_segmentations" / "case_1.nii.gz").unlink()
    with pytest.raises(InputError, match=r"case case_1: .*gt_segmentations"):
        trained("ShortAorta", "2")
    edit(own_data / "dataset.json", file_ending=".png")
    with pytest.raises(InputError, match=r"end in \.png"):
        trained("ShortAorta", "2")


def test_someone_elses_checkpoint_is_not_replaced():
    trainer = trainer_for("ShortAorta", "2", aorta_cases=1)
    Path(trainer.output_folder, BEST).write_text("mine")
    with pytest.raises(InputError, match=BEST):
        trainer.run_training()
    assert Path(trainer.output_folder, BEST).read_text() == "mine"


def test_the_mixin_must_come_first():
    with pytest.raises(TypeError, match=r"class Wrong\(AortaTrainerMixin, nnUNetTrainerBN\)"):
        type("Wrong", (nnUNetTrainerBN, AortaTrainerMixin), {})


def test_an_unknown_trainer_is_named():
    with pytest.raises(RuntimeError, match="requested nnunet trainer TypoAorta"):
        recursive_find_trainer_class_by_name("TypoAorta")


def test_the_docs_trainer_trains(tmp_path, monkeypatch):
    (code,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "nnunet.md").read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "documented.py").write_text(code)
    monkeypatch.setenv("nnUNet_extTrainer", str(tmp_path))
    short = {"num_epochs": 1, "num_iterations_per_epoch": 1, "num_val_iterations_per_epoch": 1}
    fold = Path(trained("MyTrainer", "1", **short).output_folder)
    assert load_results(fold / "aorta" / "best").run["monitor"] == "hd95"
    assert checkpoint(fold / BEST)["trainer_name"] == "nnUNetTrainer"


def test_a_failing_report_does_not_end_the_training(monkeypatch):
    monkeypatch.setattr("aortaseg_metrics.report.page.write_report", lambda *_: 1 / 0)
    fold = Path(trained("ShortAorta", "2", aorta_cases=1).output_folder)
    assert re.search(r"report .* was not written.*ZeroDivisionError.*\nEpoch 0 has the best score", log_of(fold))


def test_optional_loggers_get_the_values():
    trainer, logged = trainer_for("ShortAorta", "2", aorta_cases=1), {}
    trainer.initialize()
    trainer.logger.loggers.append(SimpleNamespace(log=lambda name, value, epoch: logged.update({(name, epoch): value})))
    trainer.run_training()
    assert logged["aorta/hd95", 0] == history_of(trainer.output_folder)[0]["means"]["hd95"]


def test_other_cases_after_a_resume_do_not_replace_the_best_file():
    fold = Path(trained("ShortAorta", "2", steps=10, aorta_cases=1).output_folder)
    weights = checkpoint(fold / BEST)["network_weights"]
    with pytest.warns(UserWarning, match="not compared"):
        trained("ShortAorta", "2", resume=True, epochs=2, steps=10, aorta_cases=2)
    assert same_weights(checkpoint(fold / "aorta" / "epoch=0.pth")["network_weights"], weights)
    best = load_results(fold / "aorta" / "best")
    assert (len(best.records), best.run["epoch"] + 1) == (2, checkpoint(fold / BEST)["current_epoch"])
