"""The callbacks for `pytorch_lightning` and `lightning.pytorch`."""
