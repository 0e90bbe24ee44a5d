"""Answers nnU-Net's search for `-tr <trainer>Aorta` or `-tr <trainer>Vessel` with that trainer and the mixin."""

# nnU-Net imports this file as a top-level module, so a relative import would fail.
from aortaseg_callbacks import nnunet  # type: ignore[import-not-found, unused-ignore]
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

nnUNetTrainerAorta, nnUNetTrainerVessel = nnunet.nnUNetTrainerAorta, nnunet.nnUNetTrainerVessel
_MIXINS = {"Aorta": nnunet.AortaTrainerMixin, "Vessel": nnunet.VesselTrainerMixin}


def __getattr__(name: str) -> type:
    suffix = next((each for each in _MIXINS if name.endswith(each)), None)
    if suffix is None:
        raise AttributeError(name)
    try:
        base = recursive_find_trainer_class_by_name(name.removesuffix(suffix))
    except RuntimeError:
        raise AttributeError(name) from None  # nnU-Net searches on, and then names what the user asked for.
    return type(name, (base,) if issubclass(base, _MIXINS[suffix]) else (_MIXINS[suffix], base), {})
