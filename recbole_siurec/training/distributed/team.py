"""Starting the other processes of `--nproc`, and what each of them does.

The caller is the first process of its machine. Rank 0 alone reads and writes: the others get the
settings, the data and the state to resume from as a message.
"""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist

from recbole_siurec.config.registry import ModelEntry, stored_model
from recbole_siurec.config.settings import Settings, world_size
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.folder import Manifest
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.distributed.watch import (
    Heartbeat,
    RankLostError,
    end_with_parent,
    watching,
)
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup

_TIME_TO_MEET = timedelta(minutes=30)
_FOLLOWER = f"import sys; sys.path[0] = sys.argv[1]; from {__name__} import main; main(sys.argv[2])"
Place = dict[str, Any]


def _places(settings: Settings, folder: Path) -> list[Place]:
    """Where each process of this machine runs, and how it finds the others."""
    nproc, gpus = settings.machine.nproc, [int(n) for n in settings.machine.gpu_id.split(",") if n]
    if len(gpus) == 1:
        gpus = list(range(gpus[0], gpus[0] + nproc))
    on_gpus = bool(gpus) and training_device(settings.machine.use_gpu, gpus[0]).type == "cuda"
    if on_gpus and (
        len(set(gpus[:nproc])) < nproc or max(gpus[:nproc]) >= torch.cuda.device_count()
    ):
        raise InputError(
            f"nproc: {nproc} processes need a GPU each. gpu_id names {gpus}, and "
            f"{torch.cuda.device_count()} are visible."
        )
    shared = {
        "ip": settings.machine.ip,
        "port": settings.machine.port,
        "size": world_size(settings),
        "file": str(folder / "store") if world_size(settings) == nproc else None,
        "threads": max(1, torch.get_num_threads() // nproc),
    }
    return [
        shared
        | {"rank": settings.machine.group_offset + local, "gpu": gpus[local] if on_gpus else None}
        for local in range(nproc)
    ]


def _join(place: Place, started: list[subprocess.Popen[bytes]]) -> None:
    """One machine's processes meet in a file, so that no port is opened for it."""
    rank, size, address = place["rank"], place["size"], (place["ip"], place["port"])
    device = training_device(True, place["gpu"])
    if place["gpu"] is not None and device.type != "cuda":
        raise InputError(
            f"nproc: the first GPU works, but GPU {place['gpu']} does not. Name working ones in "
            "gpu_id, or pass --use_gpu=False."
        )
    try:
        store: dist.Store = (
            dist.FileStore(place["file"], size)
            if place["file"]
            else dist.TCPStore(*address, size, rank == 0, _TIME_TO_MEET, wait_for_workers=False)
        )
    except dist.DistError as error:
        raise InputError("ip, port: cannot meet at {}:{}: {}".format(*address, error)) from None
    store.set(f"ready {rank}", "")
    while started and not store.check([f"ready {other}" for other in range(size)]):
        if any(process.poll() is not None for process in started):
            raise TrainingError("A process of nproc ended before training began.")
        time.sleep(0.05)
    torch.set_num_threads(place["threads"])
    ranks.join(device, rank, size, place["ip"], store=store)


@contextmanager
def process_group(settings: Settings) -> Iterator[None]:
    """Inside, this process is one rank of a group. A machine without rank 0 only follows."""
    if world_size(settings) == 1:
        yield
        return
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (own, *others), started = _places(settings, folder), []
        for place in others:
            (file := folder / str(place["rank"])).write_bytes(
                cloudpickle.dumps((place, settings.model))
            )
            # A session of its own keeps Ctrl-C from printing a traceback for each process.
            process = subprocess.Popen(
                [sys.executable, "-c", _FOLLOWER, Path(__file__).parents[3], file],
                stdin=subprocess.PIPE,
                start_new_session=True,
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            started.append(process)
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        _join(own, started)
        cleanup.callback(ranks.leave)
        with _all_or_none(own, started):
            if own["rank"]:
                _follow(own, settings.model)
            yield
            if not own["rank"]:
                ranks.from_first(lambda: None)  # tells the others that no work is left


@contextmanager
def _all_or_none(place: Place, started: list[subprocess.Popen[bytes]]) -> Iterator[None]:
    """If one rank fails, all end, and before the group is left: that would wait for them."""
    heartbeat = None
    if not place["file"]:
        store = dist.TCPStore(place["ip"], place["port"], wait_for_workers=False)
        heartbeat = Heartbeat(store, place["rank"], 1 + len(started), place["size"])

    def is_lost() -> bool:
        return any(each.poll() for each in started) or bool(heartbeat and heartbeat.is_broken())

    def end_the_others() -> None:
        for process in started:
            process.kill()
        if heartbeat:
            heartbeat.give_up()
        ranks.abort()

    try:
        with watching(is_lost, end_the_others):
            yield
    except BaseException as error:
        end_the_others()
        if not _lost_contact(error):
            raise
        message = f"Lost another process of this training; --resume continues it. {error}"
        raise TrainingError(message.strip()) from None


def _lost_contact(error: BaseException) -> bool:
    of_gloo = isinstance(error, RuntimeError) and "gloo" in str(error)
    return of_gloo or isinstance(error, dist.DistError | RankLostError)


def share(training: TrainingSetup, plan: Plan) -> None:
    """Have the other ranks take part in `training.fit(plan)`."""
    if ranks.count() > 1:
        work = {
            "manifest": training.settings.manifest(fingerprint=""),
            "data": Splits(**training.loaders.parts).without_test().to_values().to_stored(),
            "plan": vars(plan),
        }
        ranks.from_first(lambda: work)


def _follow(place: Place, model: ModelEntry) -> None:
    """`model` is this machine's own: a message never has code imported."""
    work: Any
    while work := ranks.from_first(dict):
        asked = Manifest(format_version=1, **work["manifest"])
        entry = stored_model(asked, model.given if asked.outside else None)
        own = {"gpu_id": "" if place["gpu"] is None else str(place["gpu"])}
        settings = Settings(entry, asked.dataset, asked.settings | own)
        parts = Splits.from_values(build_config(settings), RunData.from_stored(work["data"]))
        TrainingSetup(settings, parts).fit(verbose=False, plan=Plan(**work["plan"]))


def main(file: str) -> None:
    end_with_parent()
    place, model = cloudpickle.loads(Path(file).read_bytes())  # from the parent's private folder
    _join(place, [])
    try:
        _follow(place, model)
    except BaseException as error:
        if not _lost_contact(error):  # otherwise the cause is told where it arose
            traceback.print_exc()
        os._exit(1)  # an orderly exit would wait for the other ranks
    ranks.leave()
