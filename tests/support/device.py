"""A stand-in for a GPU: tensors that refuse NumPy and host tensors, and count what a real device would wait for."""

import weakref
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
# The host must know their result before it can go on.
WAITING = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default, aten.masked_select.default)


@dataclass
class Usage:
    waits: int = 0
    copied_bytes: int = 0
    held_bytes: int = 0
    peak_bytes: int = 0

    def allocated(self, storage):
        size = storage.nbytes()
        self.held_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        weakref.finalize(storage, self.freed, size)

    def freed(self, size):
        self.held_bytes -= size


class OnDevice(torch.Tensor):
    """It says that it is on `meta`, the one other device that a CPU build accepts. `usage` leaves out its own size."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values, usage):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device="meta", **layout)
        tensor.values_on_host, tensor.usage = values, usage
        return tensor

    def __repr__(self):
        return f"OnDevice({tuple(self.shape)}, {self.dtype})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        own = [each for each in tensors if isinstance(each, cls)]
        assert not any(each.is_meta for each in tensors if not isinstance(each, cls)), "a tensor without values"
        usage, on_host = own[0].usage, [each for each in tensors if not isinstance(each, cls) and each.ndim]
        if operation is aten.index.Tensor:
            if not args[0].dtype.is_signed and args[0].dtype.itemsize > 1:
                raise NotImplementedError(f"CUDA cannot index {args[0].dtype}")
            usage.waits += len(on_host) + sum(each.dtype == torch.bool for each in own[1:])
        elif on_host:
            raise RuntimeError(f"{operation} got tensors of two devices")
        to_host = kwargs.pop("device", None) == torch.device("cpu")
        args, kwargs = tree_map_only(cls, lambda each: each.values_on_host, (args, kwargs))
        result = operation(*args, **kwargs)
        usage.waits += to_host or operation in WAITING
        if to_host:
            usage.copied_bytes += result.nbytes
            return result

        def wrapped(value):
            if not isinstance(value, torch.Tensor):
                return value
            if all(value.untyped_storage() is not each.values_on_host.untyped_storage() for each in own):
                usage.allocated(value.untyped_storage())
            return cls(value, usage)

        return tree_map(wrapped, result)
