"""The classes, as torchmetrics and MONAI use them."""

import copy
import gc
import io
import math
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from monai.metrics import CumulativeIterationMetric
from torchmetrics import MetricCollection
from torchmetrics.wrappers import MetricTracker, Running

import aortaseg_metrics as am
from aortaseg_metrics import InputError
from aortaseg_metrics.metrics import (
    AortaMetrics,
    ASSDMetric,
    BranchDetectionRate,
    DiceHD95Score,
    DiceMetric,
    HD95Metric,
    NSDMetric,
    SingleMetric,
)
from aortaseg_metrics.metrics.sharing import LatestBatch, latest_batch
from aortaseg_metrics.scoring import pair

from ..support.cases import REAL_CASES, batch_of, cube, expected_rows, real_pair, voxels

MM = (1, 1, 1)
REF, SHIFTED, EMPTY = batch_of(cube()), batch_of(cube(1)), batch_of(cube() * 0)


@pytest.mark.parametrize("case", REAL_CASES)
def test_real_pairs(data, case):
    pred, ref, affine = real_pair(data, case)
    structures = {"1": 1, "7": 7, "8": 8, "any": "any"}
    metrics = {
        "monai_dice": DiceMetric(structures=structures),
        "monai_hd": SingleMetric("hd", structures=structures),
        "monai_hd95": HD95Metric(structures=structures),
        "monai_assd": ASSDMetric(structures=structures),
        "monai_nsd_2mm": NSDMetric(structures=structures, tolerance_mm=2),
        "medpy_hd95": HD95Metric(structures=structures, convention="medpy"),
        "medpy_asd": SingleMetric("asd", structures=structures, convention="medpy"),
    }
    for column, metric in metrics.items():
        metric.update(batch_of(pred), batch_of(ref), affine=affine)
        expected = [expected_rows(data)[case, label][column] for label in structures]
        assert metric.get_buffer()[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_a_call_gives_the_batch_and_compute_the_cohort():
    metric = HD95Metric(spacing=MM)
    assert isinstance(metric, CumulativeIterationMetric)
    assert metric(SHIFTED, REF) == 1
    assert metric(y_pred=EMPTY, y=REF).item() == pytest.approx(math.sqrt(192))
    assert metric.compute().item() == metric.aggregate().item() == pytest.approx(7.4282, abs=1e-4)
    assert metric.get_buffer().shape == (2, 1)
    metric.reset()
    metric.update(preds=REF, target=REF, case_ids=["001"])
    assert metric.compute() == 0
    assert metric.results().cases.case.tolist() == ["001"]


def test_direction():
    classes = DiceMetric, HD95Metric, ASSDMetric, NSDMetric, BranchDetectionRate, DiceHD95Score
    assert [each().higher_is_better for each in classes] == [True, False, False, True, True, True]


def test_monais_reductions():
    ref = cube() + 2 * voxels((8, 8, 8), (0, 0, 0))
    metric = DiceMetric(reduction="mean_batch")
    metric(batch_of(cube(1), cube()), batch_of(ref, cube()))
    np.testing.assert_array_equal(metric.aggregate("none"), [[0.75, 0], [1, np.nan]])
    assert metric.aggregate().tolist() == [0.875, 0]
    assert metric.aggregate("mean_channel").tolist() == [0.375, 1]


def test_every_metric_of_the_catalogue_has_a_function_and_a_class():
    means = AortaMetrics(metrics="all", spacing=MM)(SHIFTED, REF)
    assert list(means) == list(am.CATALOGUE)
    for name, mean in means.items():
        function, single = getattr(am, name)(cube(1), cube(), spacing=MM), SingleMetric(name, spacing=MM)(SHIFTED, REF)
        np.testing.assert_array_equal([function, single], mean.item(), name)


def test_a_collection_keeps_metrics_apart_and_measures_surfaces_once(monkeypatch):
    latest_batch.clear()  # An earlier test may have left the distances of these masks.
    calls, measure = [], pair.surface_distances
    monkeypatch.setattr(pair, "surface_distances", lambda *given: calls.append(1) or measure(*given))
    collection = MetricCollection({"hd95": HD95Metric(), "assd": ASSDMetric(), "nsd": NSDMetric()})
    collection.update(REF, REF, spacing=MM)
    collection(SHIFTED, REF, spacing=MM, case_ids=["b"])
    assert collection.compute() == pytest.approx({"hd95": 0.5, "assd": 0.357143 / 2, "nsd": 1}, abs=1e-6)
    assert collection["assd"].results().cases.case.tolist() == ["0", "b"]
    assert len(calls) == 2


def test_a_new_metric_is_not_taken_for_one_that_is_gone():
    class User:
        pass

    batch = LatestBatch()
    batch.for_user(User())["masks"] = "distances"
    assert all("masks" in batch.for_user(User()) for _ in range(10))  # Python gives them the same id.
    assert any("masks" not in batch.for_user(User()) for _ in range(100))


def test_sharing_never_serves_a_changed_tensor():
    pred = REF.clone()
    assert HD95Metric(spacing=MM)(pred, REF) == 0
    pred.copy_(SHIFTED)
    assert HD95Metric(spacing=MM)(pred, REF) == 1
    assert HD95Metric(spacing=(1, 1, 2))(pred, REF) == 2


def test_an_error_keeps_earlier_cases_and_adds_no_half_batch():
    metric = DiceMetric()
    metric(SHIFTED, REF)
    with pytest.raises(InputError, match="case bad"):
        metric([cube(), cube() * 0.3], [cube(), cube()], case_ids=["good", "bad"])
    assert metric.get_buffer().tolist() == [[0.75]]


def test_casts_and_copies_leave_the_rows_exact():
    module = torch.nn.ModuleDict({"metric": ASSDMetric(spacing=MM)})
    exact = module.metric(SHIFTED, REF).item()
    module.to(torch.bfloat16).half().to("cpu")
    assert module.state_dict() == {}
    for each in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert each.metric.compute().item() == exact == 5 / 14


def test_a_persistent_state_dict_restores_the_cases():
    def module(**settings):
        return torch.nn.ModuleDict({"metric": AortaMetrics(spacing=MM, **settings)})

    first, second, file = module(), module(), io.BytesIO()
    first.metric.persistent(True)
    first.metric.update(torch.cat([SHIFTED, EMPTY]), torch.cat([REF, REF]), case_ids=["a", "b"])
    torch.save(first.bfloat16().state_dict(), file)
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    second.load_state_dict(saved)
    assert second.metric.results().cases.equals(first.metric.results().cases)
    second.metric.update(REF, REF)
    assert second.metric.compute()["dice"] == 1.75 / 3
    with pytest.raises(InputError, match="other settings"):
        module(convention="medpy").load_state_dict(saved)


def test_a_wrapper_works_or_refuses():
    with pytest.raises(ValueError, match="full_state_update"):
        Running(DiceMetric())
    tracker = MetricTracker(DiceMetric(), maximize=True)
    for pred in (SHIFTED, REF):
        tracker.increment()
        tracker.update(pred, REF)
    assert tracker.compute_all().tolist() == [0.75, 1]


def test_merge_state():
    first, second = DiceMetric(), DiceMetric()
    first.update(SHIFTED, REF)
    second.update(REF, REF)
    first.merge_state(second)
    assert first.compute() == 0.875


def test_2000_updates_keep_rows_and_no_volume():
    metric, ref = AortaMetrics(spacing=MM, branches="none"), batch_of(np.pad(cube(), 20))
    pred = ref.roll(1, -1)
    metric.update(pred, ref)
    seen = weakref.ref(pred)
    del pred
    gc.collect()
    assert seen() is None
    for update in range(2000):
        if update == 1800:  # Tracing is slow, and a leak grows at the end as it does at the start.
            tracemalloc.start()
        metric.update(ref.roll(1, -1), ref)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept / 200 < 3000
    assert metric.results().counts["cases"] == 2001
