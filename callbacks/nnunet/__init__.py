"""Whole-volume metrics and the vessel loss for nnU-Net. It needs the extra `nnunet`; docs/nnunet.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .trainer import AortaTrainerMixin as AortaTrainerMixin
    from .trainer import nnUNetTrainerAorta as nnUNetTrainerAorta
    from .vessel_trainer import VesselTrainerMixin as VesselTrainerMixin
    from .vessel_trainer import nnUNetTrainerVessel as nnUNetTrainerVessel

__all__ = ["AortaTrainerMixin", "VesselTrainerMixin", "nnUNetTrainerAorta", "nnUNetTrainerVessel"]


def __getattr__(name: str) -> Any:
    # nnU-Net takes seconds to import, and `python -m aortaseg_callbacks.nnunet` does not need it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".vessel_trainer" if "Vessel" in name else ".trainer", __name__), name)
