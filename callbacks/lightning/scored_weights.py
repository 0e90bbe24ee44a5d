"""The weights that a validation scored, where a module or a callback swaps averaged ones in for it.

A checkpoint's `state_dict` may then differ from what training goes on from. The difference is stored under
`FOR_TRAINING`, and put back when `fit` loads the file.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

FOR_TRAINING = "aortaseg_training_weights"
# Lightning's WeightAveraging has the averaged weights in `state_dict`, and the optimiser's under this key.
_UNAVERAGED = "current_model_state"

Weights = dict[str, Tensor]


class ScoredWeights:
    """Copies, on the CPU, of the weights before one validation and in it. Equal tensors are held once."""

    def __init__(self, module: LightningModule) -> None:
        self._module = module
        self._before = _differing(module.state_dict(), {})
        self._swapped_in: Weights | None = None
        self._hooks: list[RemovableHandle] = []
        self._first_layer: tuple[nn.Module, Weights] | None = None

    def watch_step(self) -> None:
        """Copy the weights as the first layer runs, since a step may swap them in and out again by itself."""
        if self._swapped_in is None:
            layers = [each for each in self._module.modules() if _own_parameters(each)]
            hookable = [each for each in layers if not isinstance(each, torch.jit.ScriptModule)]
            self._hooks = [each.register_forward_pre_hook(self._on_forward) for each in hookable]

    def step_ended(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._hooks, self._first_layer = [], None
        if self._swapped_in is None:
            self._swapped_in = _differing(self._module.state_dict(), self._before)

    def _on_forward(self, layer: nn.Module, _: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if self._first_layer is None:
            self._first_layer = layer, _differing(_own_parameters(layer), {})
            self._swapped_in = _differing(self._module.state_dict(), self._before)
        elif layer is self._first_layer[0] and _differing(_own_parameters(layer), self._first_layer[1]):
            warnings.warn(
                "aortaseg-metrics: validation_step runs the network with two sets of weights, and the best checkpoint "
                "gets the first. Compute the prediction that is scored first.",
                stacklevel=1,
            )

    def note_training_weights(self, checkpoint: dict[str, Any]) -> None:
        """For a checkpoint made within the validation, while the swap may still be in force."""
        held = checkpoint["state_dict"]
        if _UNAVERAGED in checkpoint:
            if self._swapped_in != {} and _differing(self._before, checkpoint[_UNAVERAGED]):
                checkpoint[FOR_TRAINING] = {"state_dict": checkpoint[_UNAVERAGED], _UNAVERAGED: held}
            return
        swapped = self._before if self._swapped_in is None else self._swapped_in
        if unswapped := _differing(
            {name: self._before[name] for name in swapped if _fits(name, self._before, held)}, held
        ):
            checkpoint[FOR_TRAINING] = {"state_dict": unswapped}

    def put_into(self, checkpoint: dict[str, Any]) -> None:
        """Make `state_dict` the weights that were scored."""
        restore_training_weights(checkpoint)
        held, scored = checkpoint["state_dict"], self._before | (self._swapped_in or {})
        fitting = {name: value.to(held[name].dtype) for name, value in scored.items() if _fits(name, scored, held)}
        if changed := _differing(fitting, held):
            if "optimizer_states" in checkpoint:  # Without them no training can go on from this file.
                checkpoint[FOR_TRAINING] = {"state_dict": {name: held[name] for name in changed}}
            held.update(changed)


def restore_training_weights(checkpoint: dict[str, Any]) -> None:
    """Make the checkpoint what it would be outside a validation."""
    stored = {entry: dict(weights) for entry, weights in checkpoint.pop(FOR_TRAINING, {}).items()}
    for entry, weights in stored.items():
        checkpoint[entry].update(weights)


def _own_parameters(layer: nn.Module) -> Weights:
    return dict(layer.named_parameters(recurse=False))


def _fits(name: str, weights: Weights, held: Mapping[str, Any]) -> bool:
    """A module's `on_save_checkpoint` may have dropped or changed an entry."""
    return name in weights and isinstance(held.get(name), Tensor) and held[name].shape == weights[name].shape


def _differing(weights: Mapping[str, Any], others: Mapping[str, Any]) -> Weights:
    """Copies of the dense tensors that `others` lacks or has with other values."""
    differing = {}
    for name, value in weights.items():
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value) and value.layout == torch.strided:
            on_cpu = value.detach().cpu()
            if name not in others or not torch.equal(on_cpu, others[name].cpu()):
                differing[name] = on_cpu.clone()
    return differing
