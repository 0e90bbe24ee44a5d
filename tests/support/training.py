"""A model whose weights say which step they are from, and whose predictions follow a script."""

import importlib
from unittest.mock import patch

import numpy as np
import torch
from aortaseg_callbacks import AortaCheckpoint
from monai.data import list_data_collate
from monai.engines import SupervisedEvaluator, Trainer
from monai.handlers import ValidationHandler
from torch.utils.data import DataLoader

from .cases import cube, loaded

TREES = ("pytorch_lightning", "lightning.pytorch")
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
REFERENCE = cube(size=40)
SPACING = (1.0, 1.0, 2.0)


def shifted(voxels):
    """The further, the worse."""
    return torch.from_numpy(np.roll(REFERENCE, voxels, -1)).float()[None]


# Poor, best, middling: each run of three epochs should end on the second.
SCRIPT = [shifted(3), shifted(0), shifted(2)]


def val_loader(count=2, **options):
    cases = [{"label": loaded(REFERENCE, SPACING, f"/data/s{number}.nii.gz")} for number in range(count)]
    return DataLoader(cases, collate_fn=list_data_collate, **options)


def train_loader(steps=1):
    return DataLoader(torch.zeros(steps, 1))


class Network(torch.nn.Module):
    def __init__(self, script=SCRIPT):
        super().__init__()
        self.script = script
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, batch):
        """After step n, the script's prediction n − 1 for each case."""
        return self.script[min(max(0, int(self.steps) - 1), len(self.script) - 1)].expand(len(batch), -1, -1, -1, -1)

    def loss(self):
        self.steps += 1
        return self.weight.sum() ** 2


def scripted_module(tree=TREES[0], script=SCRIPT, **methods):
    class Scripted(importlib.import_module(tree).LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Network(script)

        def training_step(self, batch, batch_idx):
            return self.net.loss()

        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            return self.net(batch["label"])

        def test_step(self, batch, batch_idx, dataloader_idx=0):
            return self.validation_step(batch, batch_idx)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return type("Module", (Scripted,), methods)()


def make_trainer(folder, *callbacks, tree=TREES[0], **options):
    lightning = importlib.import_module(tree)
    defaults = {"logger": lightning.loggers.CSVLogger(folder), "max_epochs": 3, "num_sanity_val_steps": 0}
    return lightning.Trainer(default_root_dir=folder, callbacks=list(callbacks), **QUIET | defaults | options)


class KilledError(Exception):
    pass


def fit_scripted(folder, *others, tree=TREES[0], script=SCRIPT, steps=1, cases=2, resume=None, own=None, **options):
    """`own` are the arguments of AortaCheckpoint, and `options` those of the Trainer."""
    checkpoint = AortaCheckpoint(**{"report": False, **(own or {})})
    trainer = make_trainer(folder, checkpoint, *others, tree=tree, **options)
    # Drawing the curves takes longer than these runs do. test_selection.py draws them.
    with patch("aortaseg_callbacks.selection.monitor.curves_png", return_value=b""):
        trainer.fit(scripted_module(tree, script), train_loader(steps), val_loader(cases), ckpt_path=resume)
    return checkpoint, trainer


def steps_in(path):
    saved = torch.load(path, weights_only=True)
    return int(saved["state_dict"]["net.steps"] if "state_dict" in saved else saved["net"]["steps"])


def make_evaluator(network, loader, **options):
    """MONAI's evaluator, on batches that hold only a label."""
    return SupervisedEvaluator("cpu", loader, network, prepare_batch=lambda batch, *_: (batch["label"],) * 2, **options)


def make_monai_trainer(network, evaluator, epochs):
    def step(engine, batch):
        return {"loss": network.loss()}

    handlers = [ValidationHandler(1, evaluator)]
    return Trainer("cpu", epochs, train_loader(), iteration_update=step, handlers=handlers)
