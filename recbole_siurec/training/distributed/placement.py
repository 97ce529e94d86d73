"""Where each rank of this machine runs, and how it meets the others."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from recbole_siurec.config.settings import Settings, world_size
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.training.distributed import ranks

_MEETING_TIMEOUT = timedelta(minutes=30)
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Placement:
    """All that one rank needs to join the others.

    Attributes:
        rank: Its number among the ranks of all machines.
        world_size: The number of those ranks.
        gpu: The number of its GPU, or `None` on the CPU.
        n_threads: Its share of the machine's threads.
        ip: The address of rank 0's machine.
        port: The port at which several machines meet.
        store_file: The file in which the ranks meet if they are all on one machine, so that no
            port is opened for it. With several machines it is `None`.
    """

    rank: int
    world_size: int
    gpu: int | None
    n_threads: int
    ip: str
    port: int
    store_file: Path | None


def place_ranks(settings: Settings, folder: Path) -> list[Placement]:
    """Place the ranks that `settings` put on this machine. They may meet in a private `folder`."""
    machine = settings.machine
    n_ranks = world_size(settings)
    return [
        Placement(
            rank=machine.group_offset + local_rank,
            world_size=n_ranks,
            gpu=gpu,
            n_threads=max(1, torch.get_num_threads() // machine.nproc),
            ip=machine.ip,
            port=machine.port,
            store_file=folder / "store" if n_ranks == machine.nproc else None,
        )
        for local_rank, gpu in enumerate(_assign_gpus(settings))
    ]


def _assign_gpus(settings: Settings) -> list[int] | list[None]:
    """Return the GPU of each local rank. A single `gpu_id` is the first of consecutive ones."""
    nproc = settings.machine.nproc
    gpus = [int(number) for number in settings.machine.gpu_id.split(",") if number]
    if not gpus or training_device(settings.machine.use_gpu, gpus[0]).type != "cuda":
        return [None] * nproc
    if len(gpus) == 1:
        gpus = list(range(gpus[0], gpus[0] + nproc))
    assigned = gpus[:nproc]
    if len(set(assigned)) < nproc or max(assigned) >= torch.cuda.device_count():
        raise InputError(
            f"nproc: {nproc} processes need a GPU each. gpu_id names {gpus}, and "
            f"{torch.cuda.device_count()} are visible."
        )
    return assigned


def join_group(placement: Placement, has_failed: Callable[[], bool] | None = None) -> None:
    """Wait for all ranks, and join the process group with them.

    Args:
        placement: This rank's placement.
        has_failed: Tells whether a rank that this process started has failed, and will never come.
    """
    device = training_device(True, placement.gpu)
    if placement.gpu is not None and device.type != "cuda":
        raise InputError(
            f"nproc: the first GPU works, but GPU {placement.gpu} does not. Name working ones in "
            "gpu_id, or pass --use_gpu=False."
        )
    store = _open_store(placement)
    ready_keys = [f"ready {rank}" for rank in range(placement.world_size)]
    store.set(ready_keys[placement.rank], "")
    # Joining blocks and cannot be interrupted, so it starts only when every rank is there.
    while has_failed is not None and not store.check(ready_keys):
        if has_failed():
            raise TrainingError("A process of nproc ended before training began.")
        time.sleep(_POLL_SECONDS)
    torch.set_num_threads(placement.n_threads)
    ranks.join(device, placement.rank, placement.world_size, placement.ip, store=store)


def _open_store(placement: Placement) -> dist.Store:
    if placement.store_file is not None:
        return dist.FileStore(str(placement.store_file), placement.world_size)
    try:
        return dist.TCPStore(
            placement.ip,
            placement.port,
            placement.world_size,
            is_master=placement.rank == 0,
            timeout=_MEETING_TIMEOUT,
            wait_for_workers=False,
        )
    except dist.DistError as error:
        address = f"{placement.ip}:{placement.port}"
        raise InputError(f"ip, port: cannot meet at {address}: {error}") from None
