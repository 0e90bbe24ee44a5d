"""An ordinary LightningModule. All it does for the metrics is to return its logits from `validation_step`."""

from typing import Any

import pytorch_lightning as pl
import torch
from monai.inferers.utils import sliding_window_inference
from monai.losses.dice import DiceCELoss
from monai.networks.nets.unet import UNet

from aortaseg_metrics.losses import VesselLoss


class PhantomModel(pl.LightningModule):
    def __init__(self, classes: int = 2, learning_rate: float = 1e-2, vessel_loss: bool = False) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.network = UNet(3, 1, classes, channels=(8, 16, 32), strides=(2, 2), num_res_units=1, norm="batch")
        self.loss = VesselLoss() if vessel_loss else DiceCELoss(to_onehot_y=True, softmax=True, batch=True)

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Any:
        return self.loss(self.network(batch["image"].as_tensor()), batch["label"].as_tensor())

    def validation_step(self, batch: dict[str, Any], batch_idx: int) -> Any:
        return sliding_window_inference(batch["image"].as_tensor(), (64, 64, 96), 2, self.network, overlap=0.1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.hparams["learning_rate"])
