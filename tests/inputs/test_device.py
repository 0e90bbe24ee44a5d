"""What scoring costs a GPU: memory that stays held, copies and waits. `OnDevice` stands in for one."""

import gc
import weakref

import numpy as np
import pytest
import torch
from aortaseg_callbacks import AortaCheckpoint, AortaMetricsHandler
from ignite.engine import Engine, Events
from torch.nn.functional import one_hot
from torch.utils.data import DataLoader

import aortaseg_metrics as am
from aortaseg_metrics.inputs import device, soft
from aortaseg_metrics.metrics import AortaMetrics
from aortaseg_metrics.phantoms import make_phantom

from ..support.cases import cube, logits_of
from ..support.device import OnDevice, Usage
from ..support.training import make_trainer, scripted_module, train_loader

pytestmark = pytest.mark.filterwarnings("ignore:aortaseg-metrics. no reference has a branch")
PHANTOM = make_phantom(0, spacing=(4, 4, 4))
LABELS = torch.from_numpy(PHANTOM.labels.copy())
LOGITS = torch.from_numpy(logits_of(np.roll(PHANTOM.labels, 1, 0), 24)).half()
CHANNELS = one_hot(LABELS.long(), 24).movedim(-1, 0).contiguous()
FORMS = {
    "logits": (LOGITS, LABELS[None], {}),
    "probabilities": (LOGITS.float().softmax(0), LABELS[None].float(), {}),
    "sigmoid channels": (LOGITS[1:] - 3, CHANNELS[1:].float(), {"prediction": "multilabel_logits"}),
    "one-hot": (CHANNELS.roll(1, 1).float(), CHANNELS.bool(), {}),
    "label map": (LABELS.roll(1, 0)[None].long(), LABELS[None], {}),
}


@pytest.fixture
def slabs_as_in_a_ct(monkeypatch):
    """As many slabs as 512×512×600 voxels have."""
    scale = 512 * 512 * 600 // LABELS.numel()
    monkeypatch.setattr(device, "_LEAST_SLAB_VOXELS", device._LEAST_SLAB_VOXELS // scale)
    monkeypatch.setattr(soft, "_DEVICE_SLAB_VALUES", soft._DEVICE_SLAB_VALUES // scale * 8)
    monkeypatch.setattr(device, "_CHANGES_AT_ONCE", 101)


def test_the_stand_in_refuses_what_a_gpu_refuses():
    tensor = OnDevice(torch.ones(3), usage := Usage())
    for misuse in (tensor.numpy, lambda: tensor + torch.ones(3)):
        with pytest.raises((RuntimeError, TypeError)):
            misuse()
    assert (float((tensor * 2).sum()), tensor[tensor > 0].cpu().tolist()) == (6, [1, 1, 1])
    assert (usage.waits, usage.copied_bytes, usage.held_bytes) == (3, 12, 0)


@pytest.mark.usefixtures("slabs_as_in_a_ct")
@pytest.mark.parametrize(("pred", "ref", "settings"), FORMS.values(), ids=FORMS)
def test_a_case_waits_under_60_times_and_gives_the_hosts_values(pred, ref, settings):
    settings = settings | {"metrics": "dice,soft_dice,hd95,score", "affine": PHANTOM.affine}
    usage = Usage()
    found = am.evaluate_case(OnDevice(pred, usage), OnDevice(ref, usage), **settings)
    assert found.means == pytest.approx(am.evaluate_case(pred, ref, **settings).means, rel=1e-9)
    assert 0.3 < found.means["dice"] < 0.9
    assert usage.waits < 60
    assert usage.copied_bytes < (pred.nbytes + ref.nbytes) / 5


@pytest.mark.usefixtures("slabs_as_in_a_ct")
@pytest.mark.parametrize("flips", [(0,), (2,), (0, 1, 2)])
def test_a_prediction_in_another_orientation_is_not_copied(flips):
    affine = PHANTOM.affine.copy()
    for axis in flips:
        affine[:3, 3] += affine[:3, axis] * (LABELS.shape[axis] - 1)
        affine[:3, axis] *= -1
    turned, usage = LOGITS.flip([axis + 1 for axis in flips]).permute(0, 3, 1, 2).contiguous(), Usage()
    pred = {"data": OnDevice(turned, usage), "affine": affine[:, [2, 0, 1, 3]]}
    ref = {"data": LABELS[None], "affine": PHANTOM.affine}
    expected = am.evaluate_case(LOGITS, LABELS, affine=PHANTOM.affine, metrics="dice,soft_dice,hd95").means
    assert am.hd95(pred, ref) == expected["hd95"]
    assert usage.peak_bytes < LOGITS.nbytes / 10
    assert am.soft_dice(pred, ref) == pytest.approx(expected["soft_dice"], rel=1e-9)


@pytest.mark.parametrize(("dtype", "label"), [(np.uint16, 40_000), (np.uint32, 3_000_000_000), (np.uint64, 7)])
def test_unsigned_labels(dtype, label):
    labels = OnDevice(torch.from_numpy(cube().astype(dtype) * label), Usage())
    assert am.evaluate_case(labels, labels, metrics="tp").structure_means == {str(label): {"tp": 64}}


class Predictions:
    """Makes each case's logits, and notes how many earlier ones are still alive when the next is made."""

    def __init__(self, dtype, diverged):
        self.dtype, self.diverged, self.made, self.alive = dtype, diverged, [], []

    def __call__(self):
        self.look()
        logits = LOGITS.to(self.dtype, copy=True)[None]
        logits[0, 3, -1, -1, -1] = torch.nan if self.diverged else 0
        self.made.append(weakref.ref(logits.untyped_storage()))
        return logits

    def look(self):
        self.alive.append(sum(each() is not None for each in self.made))


SETTINGS = {"metrics": "dice,soft_dice,hd95,score,branch_detection_rate,diameter_error_mm", "spacing": (4, 4, 4)}


def through_function(predict, _):
    return [am.evaluate_case(predict()[0], LABELS, **SETTINGS) for _ in range(3)]


def through_class(predict, _):
    metric = AortaMetrics(**SETTINGS)
    for _ in range(3):
        metric(predict(), LABELS[None])
    return metric


def through_callback(predict, folder):
    checkpoint = AortaCheckpoint(predict=lambda *_: predict(), report=False, **SETTINGS)
    module = scripted_module(validation_step=lambda self, batch, batch_idx: None)
    make_trainer(folder, checkpoint, max_epochs=1).fit(module, train_loader(), DataLoader([{"label": LABELS}] * 3))
    return checkpoint


def through_handler(predict, folder):
    engine, handler = Engine(lambda *_: (predict(), LABELS[None])), AortaMetricsHandler(out=folder, **SETTINGS)
    handler.attach(engine)
    engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: setattr(engine.state, "output", None))
    engine.run(range(3))
    return handler


@pytest.mark.parametrize("diverged", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("interface", [through_function, through_class, through_callback, through_handler])
def test_logits_are_freed_without_the_garbage_collector(tmp_path, interface, dtype, diverged):
    through_function(Predictions(dtype, diverged), None)  # Compiling leaves cycles of Numba's own.
    predict = Predictions(dtype, diverged)
    gc.disable()
    try:
        kept = interface(predict, tmp_path)
        predict.look()
    finally:
        gc.enable()
    assert (predict.alive, bool(kept)) == ([0] * 4, True)
