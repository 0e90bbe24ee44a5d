"""Answers nnU-Net's search for `-tr <trainer>Aorta` with that trainer and the mixin."""

# nnU-Net imports this file as a top-level module, so a relative import would fail.
from aortaseg_callbacks.nnunet.trainer import AortaTrainerMixin  # type: ignore[import-not-found, unused-ignore]
from aortaseg_callbacks.nnunet.trainer import nnUNetTrainerAorta as nnUNetTrainerAorta  # type: ignore[import-not-found, unused-ignore]
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

_SUFFIX = "Aorta"


def __getattr__(name: str) -> type:
    if not name.endswith(_SUFFIX):
        raise AttributeError(name)
    try:
        base = recursive_find_trainer_class_by_name(name.removesuffix(_SUFFIX))
    except RuntimeError:
        raise AttributeError(name) from None  # nnU-Net searches on, and then names what the user asked for.
    return type(name, (base,) if issubclass(base, AortaTrainerMixin) else (AortaTrainerMixin, base), {})
