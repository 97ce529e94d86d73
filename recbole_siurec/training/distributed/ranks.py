"""What the ranks of one training say to one another. In a single process it all falls away.

Every rank holds the whole model and graph, and takes a share of each batch. Rank 0 decides.
"""

import os
import sys
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.recbole_adapter.checkpoint import TORCH_BUILDERS, encode_torch_value
from recbole_siurec.storage import archive

Value = TypeVar("Value")

_MESSAGE_TIMEOUT = timedelta(days=1)  # The others wait while rank 0 validates or searches.
_LOOPBACK_ADDRESSES = ("localhost", "127.0.0.1", "::1")


def join(
    device: torch.device,
    rank: int,
    world_size: int,
    ip: str,
    *,
    store: dist.Store | None = None,
    init_method: str | None = None,
) -> None:
    """Make this process a rank of torch's default process group.

    Args:
        device: Where this rank trains. GPUs talk by NCCL, and CPUs by gloo.
        rank: The number of this rank.
        world_size: The number of ranks on all machines.
        ip: The address of rank 0's machine.
        store: The store through which the ranks find one another.
        init_method: A URL at which they do so, in place of a store.
    """
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if ip in _LOOPBACK_ADDRESSES and sys.platform != "win32":
        # Both backends would otherwise listen to the network.
        interface = "lo" if sys.platform == "linux" else "lo0"
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    dist.init_process_group(
        backend="nccl" if device.type == "cuda" else "gloo",
        init_method=init_method,
        store=store,
        rank=rank,
        world_size=world_size,
        timeout=_MESSAGE_TIMEOUT,
    )


def abort() -> None:
    """Fail whatever waits on a GPU for a rank that is gone. gloo notices that by itself."""
    if dist.is_initialized() and dist.get_backend() == "nccl":
        dist.distributed_c10d._abort_process_group()


def leave() -> None:
    """Leave the process group, if this process is in one."""
    if not dist.is_initialized():
        return
    # Before torch 2.8, a group waits for gloo's threads while it holds the GIL, which they may
    # need. The backend's own destructor releases it, so the backend must go last.
    backend = dist.distributed_c10d._get_default_group()._get_backend(_message_device())
    dist.destroy_process_group()
    del backend


def count() -> int:
    """Return the number of ranks, which is 1 outside a process group."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def is_first() -> bool:
    """Return whether this process is rank 0, or trains alone."""
    return count() == 1 or dist.get_rank() == 0


def _message_device() -> torch.device:
    return torch.device("cuda" if dist.get_backend() == "nccl" else "cpu")


def run_on_first(compute: Callable[[], Value]) -> Value:
    """Run `compute` on rank 0 alone, and return its value on every rank. Nothing is pickled."""
    if count() == 1:
        return compute()
    if is_first():
        value = compute()
        _send(archive.to_bytes(value, describe=encode_torch_value))
        return value
    return archive.from_bytes(_receive()).value(TORCH_BUILDERS)


def _send(content: bytes) -> None:
    device = _message_device()
    dist.broadcast(torch.tensor(len(content), device=device), src=0)
    dist.broadcast(torch.frombuffer(bytearray(content), dtype=torch.uint8).to(device), src=0)


def _receive() -> bytes:
    device = _message_device()
    length = torch.tensor(0, device=device)
    dist.broadcast(length, src=0)
    message = torch.empty(int(length), dtype=torch.uint8, device=device)
    dist.broadcast(message, src=0)
    return message.cpu().numpy().tobytes()


def take_share(batch: Interaction) -> Interaction:
    """Return this rank's rows of `batch`: every n-th. A column too short to share stays whole."""
    n_ranks = count()
    if n_ranks == 1:
        return batch
    share = slice(dist.get_rank(), None, n_ranks)
    columns = {
        name: column[share] if len(column) >= n_ranks else column
        for name, column in batch.interaction.items()
    }
    return Interaction(columns)


def average(tensors: Iterable[Tensor | None]) -> None:
    """Make each of the `tensors`, in place, its mean over the ranks."""
    n_ranks = count()
    if n_ranks == 1:
        return
    for tensor in tensors:
        if tensor is not None:
            dist.all_reduce(tensor)
            tensor /= n_ranks
