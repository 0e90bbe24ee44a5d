"""The memory that a validation's prediction takes."""

import threading
import time

import pytest
import torch
from aortaseg_callbacks.nnunet.volume_predictor import VolumePredictor
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

from .datasets import CASES
from .running import trainer_for

pytestmark = pytest.mark.usefixtures("results_folder")


@pytest.mark.parametrize(("free_bytes", "on_device"), [(10**10, True), (10**6, False)])
def test_where_the_logits_go_is_decided_before_predicting(monkeypatch, free_bytes, on_device):
    """There is no GPU here, so CUDA's answer is scripted."""
    trainer = trainer_for("ShortAorta", "2")
    trainer.initialize()
    predictor, asked = VolumePredictor(trainer, CASES[:1]), []
    trainer.device = torch.device("cuda")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, 10**11))
    monkeypatch.setattr(
        nnUNetPredictor,
        "_internal_predict_sliding_window_return_logits",
        lambda self, data, slicers, do_on_device: asked.append(do_on_device) or data,
    )
    predictor._logits(torch.zeros(1, 100, 100, 100))
    assert asked == [on_device]


def test_a_prediction_that_runs_out_of_memory_leaves_no_thread_with_the_image():
    def fail(*_):
        time.sleep(0.2)  # The thread has filled its queue by then.
        raise torch.OutOfMemoryError

    trainer = trainer_for("ShortAorta", "2")
    trainer.initialize()
    trainer.network.register_forward_pre_hook(fail)
    predictor, before = VolumePredictor(trainer, CASES[:1]), set(threading.enumerate())
    with pytest.raises(torch.OutOfMemoryError):
        predictor._logits(torch.zeros(1, 100, 100, 100))
    for thread in set(threading.enumerate()) - before:
        if "producer" in thread.name:
            thread.join(10)
            assert not thread.is_alive()
