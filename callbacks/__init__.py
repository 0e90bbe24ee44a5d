"""Aorta metrics in training: for Lightning, for MONAI and Ignite, and for a plain loop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .ignite.handler import AortaMetricsHandler as AortaMetricsHandler
    from .lightning.callback import AortaMetricsCallback as AortaMetricsCallback
    from .lightning.checkpoint import AortaCheckpoint as AortaCheckpoint
    from .selection.monitor import SelectionMonitor as SelectionMonitor

# Names load on first use, so that one framework does not import the other.
_MODULES = {
    "AortaCheckpoint": "lightning.checkpoint",
    "AortaMetricsCallback": "lightning.callback",
    "AortaMetricsHandler": "ignite.handler",
    "SelectionMonitor": "selection.monitor",
}
__all__ = ["AortaCheckpoint", "AortaMetricsCallback", "AortaMetricsHandler", "SelectionMonitor"]


# Hidden from type checkers, which would else accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
