"""Base classes from both `pytorch_lightning` and `lightning.pytorch`, which are separate class trees."""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import pytorch_lightning.callbacks

if TYPE_CHECKING:
    from pytorch_lightning.callbacks import Callback as Callback
    from pytorch_lightning.callbacks import ModelCheckpoint as ModelCheckpoint
else:
    _trees = [pytorch_lightning.callbacks]
    with suppress(ImportError):  # A `lightning` that cannot be imported is not the one that trains.
        _trees.append(import_module("lightning.pytorch.callbacks"))

    class Callback(*(tree.Callback for tree in _trees)):
        pass

    class ModelCheckpoint(*(tree.ModelCheckpoint for tree in _trees)):
        pass
