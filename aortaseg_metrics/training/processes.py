"""Sending Python objects between the ranks of a process group."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import torch
import torch.distributed as dist

Sent = TypeVar("Sent")


def place_in(group: Any = None) -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return 0, 1
    return dist.get_rank(group), dist.get_world_size(group)


def gathered_by_all(own: Sent, group: Any = None) -> list[Sent]:
    """Each rank's object, in rank order."""
    parts = [own] * dist.get_world_size(group)
    with _ready_to_send(group):
        dist.all_gather_object(parts, own, group=group)
    return parts


def gathered_by_first(own: Sent, group: Any = None) -> list[Sent]:
    """Each rank's object on the group's first rank, and an empty list on the others."""
    parts = [own] * dist.get_world_size(group) if dist.get_rank(group) == 0 else None
    with _ready_to_send(group):
        dist.gather_object(own, parts, dst=dist.get_global_rank(group, 0) if group else 0, group=group)
    return parts or []


@contextmanager
def _ready_to_send(group: Any) -> Iterator[None]:
    # NCCL sends through the current device, which torchrun leaves at GPU 0 in every process.
    # `get_backend` would say "undefined" where `init_process_group` was left to choose.
    uses_nccl = "nccl" in dist.get_backend_config(group) and torch.cuda.device_count() > 0
    device = torch.cuda.device(_own_gpu()) if uses_nccl else nullcontext()
    with device, torch.inference_mode(False):  # Gloo writes into the buffers from another thread.
        yield


def _own_gpu() -> int:
    """The one that holds most of this process's tensors, or else the one that torchrun meant for it."""
    held = [torch.cuda.memory_allocated(index) for index in range(torch.cuda.device_count())]
    if any(held):
        return held.index(max(held))
    return torch.cuda.current_device() or int(os.environ.get("LOCAL_RANK", "0")) % len(held)
