"""The settings, their presets and the catalogue of metrics."""

from .settings import ConfigLike, EvalConfig, config_for, load_config
from .values import ANY, Label

__all__ = ["ANY", "ConfigLike", "EvalConfig", "Label", "config_for", "load_config"]
