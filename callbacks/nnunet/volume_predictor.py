"""Predicting whole volumes in the middle of a training, and leaving that training as it was."""

import math
import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from queue import Empty
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.helpers import empty_cache
from nnunetv2.utilities.label_handling.label_handling import convert_labelmap_to_one_hot

from .mask_export import label_map

# The predictor sums logits and weights in half precision. Its search for infinity then takes a copy and a flag.
_BYTES_PER_LOGIT = 2 + 2 + 1
_BYTES_PER_WEIGHT = 2
# An allowance for a forward pass: 512 channels at full resolution in half precision, or 2 GB for a patch of 128³.
_NETWORK_BYTES_PER_PATCH_VOXEL = 1024


class _Predictor(nnUNetPredictor):  # type: ignore[misc]
    """After an error, nnU-Net's thread that feeds the patches would wait for good, and hold the image."""

    def _internal_predict_sliding_window_return_logits(self, data: Any, slicers: Any, *options: Any) -> Any:
        remaining = list(slicers)
        try:
            return super()._internal_predict_sliding_window_return_logits(data, remaining, *options)
        except Exception as error:
            remaining.clear()
            # Only the failed call's frame knows the thread's queue.
            for frame, _ in traceback.walk_tb(error.__traceback__):
                if "producer" in frame.f_locals and (queue := frame.f_locals.get("queue")):
                    queue.maxsize = sys.maxsize
                    with suppress(Empty):
                        queue.get_nowait()  # It wakes the thread, which now has room for all that is left.
            raise


class VolumePredictor:
    """nnU-Net's sliding window, without mirroring, over the preprocessed cases of a trainer."""

    def __init__(self, trainer: Any, cases: list[str]) -> None:
        self._trainer = trainer
        self._dataset = trainer.dataset_class(
            trainer.preprocessed_dataset_folder,
            list(cases),
            folder_with_segs_from_previous_stage=trainer.folder_with_segs_from_previous_stage,
        )
        benchmark = torch.backends.cudnn.benchmark
        with redirect_stdout(None):  # Its remarks on devices and compiling do not apply.
            self._predictor = _Predictor(use_mirroring=False, device=trainer.device, allow_tqdm=False)
            managers = trainer.plans_manager, trainer.configuration_manager
            self._predictor.manual_initialization(trainer.network, *managers, None, trainer.dataset_json, "", None)
        torch.backends.cudnn.benchmark = benchmark  # The predictor turns it on.

    def count_patches(self, case: str) -> int:
        shape = self._dataset.load_case(case)[0].shape[1:]
        patch = [1, *self._trainer.configuration_manager.patch_size][-3:]
        return len(self._predictor._internal_get_sliding_window_slicers(np.maximum(shape, patch)))

    def export(self, case: str, path: Path) -> bool:
        """Write the case's mask with nnU-Net's own writer. False, and no file, if the network has diverged."""
        trainer = self._trainer
        image, _, previous_stage, properties = self._dataset.load_case(case)
        channels = [image[:]]
        if trainer.is_cascaded:
            labels = trainer.label_manager.foreground_labels
            channels.append(convert_labelmap_to_one_hot(previous_stage[:], labels, output_dtype=image.dtype))
        logits = self._logits(torch.from_numpy(np.concatenate(channels)))
        if logits is None:
            return False
        mask = label_map(
            logits, trainer.plans_manager, trainer.configuration_manager, trainer.label_manager, properties
        )
        trainer.plans_manager.image_reader_writer_class().write_seg(mask, str(path), properties)
        return True

    def _logits(self, image: torch.Tensor) -> torch.Tensor | None:
        self._predictor.network = _unwrapped(self._trainer.network)
        # nnU-Net would try the device first, and fill it in vain at every validation.
        self._predictor.perform_everything_on_device = self._fits_on_device(image)
        try:
            logits: torch.Tensor = self._predictor.predict_sliding_window_return_logits(image)
        except RuntimeError as error:
            if "Encountered inf" not in str(error):
                raise
            return None
        return None if logits.max().isnan() else logits

    def _fits_on_device(self, image: torch.Tensor) -> bool:
        trainer = self._trainer
        if trainer.device.type != "cuda":
            return False
        patch = [1, *trainer.configuration_manager.patch_size][-3:]
        voxels, heads = math.prod(map(max, image.shape[1:], patch)), trainer.label_manager.num_segmentation_heads
        needed = voxels * (len(image) * image.element_size() + heads * _BYTES_PER_LOGIT + _BYTES_PER_WEIGHT)
        empty_cache(trainer.device)
        for_network = math.prod(patch) * _NETWORK_BYTES_PER_PATCH_VOXEL
        return bool(needed + for_network <= torch.cuda.mem_get_info(trainer.device)[0])


@contextmanager
def training_paused(trainer: Any) -> Iterator[None]:
    """Turn deep supervision off, and afterwards put back all that predicting may change."""
    device = trainer.device
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        undo.callback(empty_cache, device)
        for module in trainer.network.modules():
            undo.callback(setattr, module, "training", module.training)
        trainer.set_deep_supervision_enabled(False)
        undo.callback(trainer.set_deep_supervision_enabled, trainer.enable_deep_supervision)
        yield


def _unwrapped(network: Any) -> Any:
    """DDP would wait for ranks that have fewer patches, and torch.compile would compile again."""
    if isinstance(network, torch.nn.parallel.DistributedDataParallel):
        network = network.module
    return getattr(network, "_orig_mod", network)
