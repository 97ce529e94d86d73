"""What the processes of one training say to one another. In a single process it all falls away.

Every rank holds the whole model and graph, and takes a share of each batch. Rank 0 decides.
"""

import os
import sys
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.recbole_adapter.checkpoint import TENSORS, describe
from recbole_siurec.storage import archive

Value = TypeVar("Value")
PATIENCE = timedelta(days=1)  # the others wait while rank 0 validates or searches
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def join(device: torch.device, rank: int, size: int, ip: str, **meeting: Any) -> None:
    """`meeting` is the `store` or the `init_method` by which the ranks find one another."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if ip in _LOOPBACK and sys.platform != "win32":  # otherwise they listen to the network
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(name, "lo" if sys.platform == "linux" else "lo0")
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, rank=rank, world_size=size, timeout=PATIENCE, **meeting)


def abort() -> None:
    """Fail what waits on a GPU for a rank that is gone. gloo notices that by itself."""
    if dist.is_initialized() and dist.get_backend() == "nccl":
        dist.distributed_c10d._abort_process_group()


def leave() -> None:
    if dist.is_initialized():
        # Before torch 2.8, a group waits for gloo's threads while it holds the GIL, which they
        # may need. The backend's own destructor releases it, so the backend must go last.
        backend = dist.distributed_c10d._get_default_group()._get_backend(torch.device(_device()))
        dist.destroy_process_group()
        del backend


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def is_first() -> bool:
    return count() == 1 or dist.get_rank() == 0


def _device() -> str:
    return "cuda" if dist.get_backend() == "nccl" else "cpu"


def from_first(compute: Callable[[], Value]) -> Value:
    """What `compute` gives on rank 0, where alone it runs. Nothing is pickled."""
    if count() == 1:
        return compute()
    value, content = None, bytearray()
    if is_first():
        value = compute()
        content = bytearray(archive.to_bytes(value, describe=describe))
    size = torch.tensor(len(content), device=_device())
    dist.broadcast(size, 0)
    message = torch.frombuffer(content or bytearray(int(size)), dtype=torch.uint8).to(_device())
    dist.broadcast(message, 0)
    if is_first():
        return cast(Value, value)
    return archive.from_bytes(message.cpu().numpy().tobytes()).value(TENSORS)


def own_share(batch: Interaction) -> Interaction:
    """Every n-th row. A column too short to share is taken whole."""
    if (size := count()) == 1:
        return batch
    mine = slice(dist.get_rank(), None, size)
    return Interaction(
        {
            name: rows[mine] if len(rows) >= size else rows
            for name, rows in batch.interaction.items()
        }
    )


def average(tensors: Iterable[Tensor | None]) -> None:
    """Make each tensor, in place, its mean over the ranks."""
    if (size := count()) > 1:
        for tensor in tensors:
            if tensor is not None:
                dist.all_reduce(tensor)
                tensor /= size
