"""The settings, their presets and the catalogue of metrics."""

from .settings import ANY, ConfigLike, EvalConfig, Label, config_for, load_config

__all__ = ["ANY", "ConfigLike", "EvalConfig", "Label", "config_for", "load_config"]
