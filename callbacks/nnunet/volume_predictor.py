"""Predicting whole volumes in the middle of a training, and leaving that training as it was."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.helpers import empty_cache
from nnunetv2.utilities.label_handling.label_handling import convert_labelmap_to_one_hot

from .mask_export import label_map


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
            self._predictor = nnUNetPredictor(use_mirroring=False, device=trainer.device, allow_tqdm=False)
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
        try:
            logits: torch.Tensor = self._predictor.predict_sliding_window_return_logits(image)
        except RuntimeError as error:
            if "Encountered inf" not in str(error):
                raise
            return None
        return None if any(channel.isnan().any() for channel in logits) else logits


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
