"""A small MONAI network that learns aorta phantoms. `python -m aortaseg_callbacks.demo` trains it."""

from .data import PhantomData, phantom_cases
from .model import PhantomModel

__all__ = ["PhantomData", "PhantomModel", "phantom_cases"]
