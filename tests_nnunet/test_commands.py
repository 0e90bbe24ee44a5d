"""A cross-validation as a user runs it: nothing but nnU-Net's commands and ours."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from aortaseg_metrics import load_results

from .datasets import CASES, FOLDS, REGIONS
from .running import BEST, assert_same_rows, checkpoint, history_of, kill_at, log_of, run

TRAIN = "nnUNetv2_train 2 3d_fullres {} -tr ShortAorta -device cpu --npz"


@pytest.fixture(scope="module")
def model(project):
    """Fold 0 is killed while it records its second epoch, and continued. Fold 1 loads its batches in a worker."""
    folder = project / "results" / REGIONS / "ShortAorta__nnUNetPlans__3d_fullres"
    with ThreadPoolExecutor() as pool:
        other = pool.submit(run, TRAIN.format(1), AORTASEG_EVERY="2", nnUNet_n_proc_DA="1")
        kill_at("Aorta metrics of epoch 1", TRAIN.format(0), AORTASEG_EVERY="1")
        assert not (folder / "fold_0" / "checkpoint_final.pth").exists()
        run(TRAIN.format(0) + " --c", AORTASEG_EVERY="1")
    other.result()
    return folder


def test_the_one_line_makes_nnunet_find_the_standard_trainer(project):
    printed = kill_at(
        "Epoch 0",
        'unset nnUNet_extTrainer; export nnUNet_extTrainer="$(python -m aortaseg_callbacks.nnunet)"; '
        "nnUNetv2_train 1 3d_fullres 0 -tr nnUNetTrainerAorta -device cpu",
    )
    assert 0 < float(re.search(r"That adds ([\d.]+)%", printed)[1]) <= 5


@pytest.mark.parametrize(("fold", "epochs"), [(0, [0, 1, 2]), (1, [1, 2])])
def test_each_fold_has_its_history_its_report_and_its_best_checkpoint(model, fold, epochs):
    folder = model / f"fold_{fold}"
    history = history_of(folder)
    best = max(history, key=lambda entry: entry["means"]["score"])
    assert [entry["epoch"] for entry in history] == epochs
    assert best["means"]["dice"] > 0.7
    assert checkpoint(folder / BEST)["current_epoch"] == best["epoch"] + 1
    assert [path.name for path in (folder / "aorta").glob("*.pth")] == [f"epoch={best['epoch']}.pth"]
    assert len(list((folder / "aorta" / "val").glob("*-cases.csv"))) == len(epochs)
    assert all(case in (folder / "aorta" / "report.html").read_text() for case in FOLDS[fold])
    assert f"hd95 {best['means']['hd95']:.5g}," in log_of(folder)
    assert f"Epoch {best['epoch']} has the best score" in log_of(folder)


def test_stock_nnunet_predicts_the_masks_that_the_trainer_scored(project, model, tmp_path):
    for case in FOLDS[1]:
        shutil.copy(project / "raw" / REGIONS / "imagesTr" / f"{case}_0000.nii.gz", tmp_path)
    stock = tmp_path / "stock"
    stock.mkdir()
    (stock / "sitecustomize.py").write_text(
        "import sys\nsys.modules['aortaseg_metrics'] = sys.modules['aortaseg_callbacks'] = None\n"
    )
    run("! python -c 'import aortaseg_callbacks' && ! python -c 'import aortaseg_metrics'", PYTHONPATH=str(stock))
    run(
        f"unset nnUNet_extTrainer; nnUNetv2_predict -i {tmp_path} -o {tmp_path}/masks -d 2 -c 3d_fullres -f 1 "
        f"-tr ShortAorta -chk {BEST} --disable_tta -device cpu -npp 0 -nps 0",
        PYTHONPATH=str(stock),
    )
    references, config = project / "raw" / REGIONS / "labelsTr", model / "dataset.json"
    own = load_results(model / "fold_1" / "aorta" / "best")
    options = f"--config {config} --metrics {','.join(own.config.metrics)} --missing skip --out {tmp_path}/out"
    run(f"python -m aortaseg_metrics evaluate {tmp_path}/masks {references} {options}")
    assert_same_rows(own, load_results(tmp_path / "out"))


def test_the_model_folder_is_evaluated_with_nnunets_dice(model, tmp_path):
    run(f"python -m aortaseg_metrics evaluate {model} --out {tmp_path}")
    cases = load_results(tmp_path).cases.set_index(["case", "structure"])
    assert sorted(set(cases.index.get_level_values("case"))) == CASES
    for fold, names in enumerate(FOLDS):
        summary = json.loads((model / f"fold_{fold}" / "validation" / "summary.json").read_text())
        for case, found in zip(names, summary["metric_per_case"], strict=True):
            for structure, key in (("aorta", "(1, 2)"), ("trunk", "1")):
                assert cases.dice[case, structure] == pytest.approx(found["metrics"][key]["Dice"], abs=1e-12)
                assert str(cases.fold[case, structure]) == str(fold)


def test_the_chosen_epochs_of_the_folds_are_merged(model, tmp_path):
    run(f"python -m aortaseg_metrics merge {model}/fold_*/aorta/best --out {tmp_path}")
    assert [record.name for record in load_results(tmp_path).records] == CASES
