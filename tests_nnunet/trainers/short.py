"""A user's own trainer, which knows nothing of this project."""

import random

import numpy as np
import torch
from nnunetv2.training.lr_scheduler.polylr import PolyLRScheduler
from nnunetv2.training.nnUNetTrainer.variants.data_augmentation.nnUNetTrainerNoDA import nnUNetTrainerNoDA


class Short(nnUNetTrainerNoDA):
    """Without augmentation, whose blur picks its method by timing and so is not repeatable."""

    epochs, steps = 3, 20

    def initialize(self):
        self.num_epochs, self.num_iterations_per_epoch, self.num_val_iterations_per_epoch = self.epochs, self.steps, 1
        self.save_every, self.initial_lr, self.oversample_foreground_percent = 1, 0.05, 1.0
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(self.local_rank)
        torch.set_num_threads(1)
        super().initialize()
        for name, parameter in self.network.named_parameters():
            if "seg_layers" in name and name.endswith("bias"):
                # Start from the rarity of vessels, which would take most of the steps to learn.
                parameter.data[0 if self.label_manager.has_regions else 1 :] = -3

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self):
        settings = super().configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        self.inference_allowed_mirroring_axes = (0,)  # All three would take four times as long.
        return settings

    def configure_optimizers(self):
        # nnU-Net's SGD needs hundreds of steps to predict anything.
        optimizer = torch.optim.Adam(self.network.parameters(), self.initial_lr, betas=(0.8, 0.9))
        return optimizer, PolyLRScheduler(optimizer, self.initial_lr, self.num_epochs)


class Restless(Short):
    """Its network draws random numbers even in evaluation, and has a buffer that moves in training."""

    @staticmethod
    def build_network_architecture(plans_manager, configuration_manager, inputs, outputs, enable_deep_supervision=True):
        network = Short.build_network_architecture(
            plans_manager, configuration_manager, inputs, outputs, enable_deep_supervision
        )
        network.encoder.stages[0] = torch.nn.Sequential(_Noise(), torch.nn.BatchNorm3d(1), network.encoder.stages[0])
        return network


class _Noise(torch.nn.Module):
    def forward(self, image):
        return image + 0.01 * (torch.randn_like(image) + random.random() + np.random.random())  # noqa: NPY002
