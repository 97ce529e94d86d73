"""A script that runs copies of a command under torch's elastic launcher.

    python -P launcher.py COPIES FOLDER COMMAND...

Each copy finds its number in LOCAL_RANK, and shares this script's standard input. If a copy fails,
or on SIGTERM, the launcher ends them all and the script exits with status 1.

It is a process of its own because `elastic_launch` blocks, and takes over the signal handlers. It
imports nothing of this package, so that it starts quickly.
"""

import logging
import signal
import socket
import sys
from pathlib import Path

import torch.distributed as dist
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.elastic.rendezvous import (
    RendezvousInfo,
    RendezvousParameters,
    RendezvousStoreInfo,
    rendezvous_handler_registry,
)
from torch.distributed.elastic.rendezvous.static_tcp_rendezvous import StaticTCPRendezvous
from torch.distributed.launcher.api import LaunchConfig, elastic_launch
from typing_extensions import override

_BACKEND = "static_in_file"
_LOOPBACK = "127.0.0.1"


class _LoneRendezvous(StaticTCPRendezvous):
    """Torch's static rendezvous for a single launcher, with its store in a file.

    The ranks meet by themselves, so this launcher has nobody to wait for. Torch's TCP store would
    listen on every interface, and ask DNS for the name of its own address.
    """

    def __init__(self, parameters: RendezvousParameters) -> None:
        super().__init__(_LOOPBACK, 0, rank=0, world_size=1, run_id=parameters.run_id, timeout=0)
        self._store_file = parameters.get("store_file")

    @override
    def get_backend(self) -> str:
        return _BACKEND

    @override
    def next_rendezvous(self) -> RendezvousInfo:
        address = RendezvousStoreInfo(self.master_addr, self.master_port)
        store = dist.FileStore(self._store_file, self.world_size)
        return RendezvousInfo(store, self.rank, self.world_size, address)


def launch(n_copies: int, folder: str, command: list[str]) -> bool:
    """Run the copies to their end, and return whether all succeeded.

    Args:
        n_copies: How many copies to start.
        folder: A private folder for the launcher's files.
        command: The program and its arguments.
    """
    # The process that started this script reports a failure, in one line.
    logging.disable(logging.CRITICAL)
    # Torch labels its events with the host's full name. That takes DNS, which can stall for long.
    socket.getfqdn = lambda name="": "localhost"
    rendezvous_handler_registry.register(_BACKEND, _LoneRendezvous)
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=n_copies,
        run_id="nproc",
        rdzv_backend=_BACKEND,
        rdzv_configs={"store_file": str(Path(folder, "launcher-store"))},
        local_addr=_LOOPBACK,
        max_restarts=0,
        logs_specs=DefaultLogsSpecs(log_dir=folder),
    )
    program, *arguments = command
    try:
        elastic_launch(config, program)(*arguments)
    except (ChildFailedError, SignalException):
        return False
    finally:
        # Torch leaves its handler in place, which would answer a late signal with a traceback.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return True


if __name__ == "__main__":
    succeeded = launch(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
    sys.exit(0 if succeeded else 1)
