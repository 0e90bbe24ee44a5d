"""One of two ranks on the CPU: `python -m tests_nnunet.ddp_rank RANK FOLDER`.

nnU-Net's DDP insists on CUDA, so the device and DDP's `device_ids` are replaced. All else is nnU-Net's.
"""

import os
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from nnunetv2.training.logging.nnunet_logger import LocalLogger
from nnunetv2.training.nnUNetTrainer import nnUNetTrainer as module

from .running import trainer_for

if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2, timeout=timedelta(minutes=5))
    module.DDP = lambda network, device_ids: torch.nn.parallel.DistributedDataParallel(network)
    LocalLogger.plot_progress_png = lambda *_: None
    shared = {"device": torch.device("cpu"), "grad_scaler": None, "epochs": 2, "steps": 8, "aorta_every": 1}
    for name in ("Short", "ShortAorta"):
        trainer_for(name, "2", **shared).run_training()

    # The second rank has no case.
    trainer_for("ShortAorta", "2", fold=1, **shared | {"epochs": 1, "aorta_cases": 1}).run_training()

    # The second rank fails in the first validation.
    trainer = trainer_for("ShortAorta", "1", **shared | {"steps": 1})
    trainer.initialize()

    def fail(*_):
        if rank == 1 and trainer.current_epoch == 1 and torch.is_inference_mode_enabled():
            raise MemoryError

    trainer.network.module.register_forward_hook(fail)
    trainer.run_training()
    dist.barrier()
    os._exit(0)  # Gloo's teardown sometimes aborts.
