"""The demo's model and data under LightningCLI, for the files in example_configs."""

from pytorch_lightning.cli import LightningCLI

from . import PhantomData, PhantomModel

if __name__ == "__main__":
    LightningCLI(PhantomModel, PhantomData)
