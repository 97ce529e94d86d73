"""Starting or joining Ray, and setting up its workers. Importing this module imports neither."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.storage.run_data import RunData

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits

_ADVICE = "Install this package with its extra: pip install '.[ray]'"


class Room(NamedTuple):
    gpus: int  # for each training
    at_once: int


def uses_ray(tool: str | None, address: str | None) -> bool:
    if tool != "ray":
        if address:
            raise InputError("ray_address needs --tool=Ray.")
        return False
    if find_spec("ray") is None:
        raise InputError(f"tool: Ray is not installed. {_ADVICE}")
    if tuple(map(int, version("ray").split(".")[:2])) < (2, 47):
        raise InputError(f"tool: Ray {version('ray')} is too old. {_ADVICE}")
    # Ray reads these when it is imported. Without the first, it probes a public address.
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    return True


@contextmanager
def cluster(address: str | None, cpus: int, use_gpu: bool) -> Iterator[Room]:
    """The running Ray, the cluster at `address`, or a new local one."""
    import ray

    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    with ExitStack() as cleanup:
        if not ray.is_initialized():
            cleanup.callback(ray.shutdown)
            if address is None:
                ray.init("local", _node_ip_address="127.0.0.1", include_dashboard=False, **quiet)
            else:
                try:
                    ray.init(address, **quiet)
                except (ConnectionError, ValueError) as error:
                    raise InputError(f"ray_address: cannot join {address}: {error}") from None
        resources = ray.cluster_resources()
        if cpus > resources.get("CPU", math.inf):
            raise InputError(
                f"cpus_per_trial: {cpus} is more than Ray's {resources['CPU']:.0f} cores."
            )
        gpus = int(use_gpu and resources.get("GPU", 0) >= 1)
        yield Room(gpus, int(resources["GPU"] if gpus else resources.get("CPU", cpus) // cpus))


def set_up(settings: Settings, data: RunData, cpus: int) -> tuple[Settings, "Splits"]:
    """In a worker, which gets the data and an outside model's code through Ray."""
    import torch

    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits

    torch.set_num_threads(cpus)
    settings = settings.updated({"gpu_id": 0}, "Ray")  # a worker sees only the GPU it was given
    return settings, Splits.from_values(build_config(settings), data)


def run_each(
    work: Callable[[Settings, "Splits"], Any],
    runs: Sequence[Settings],
    data: Mapping[str, "Splits"],
    address: str | None,
    cpus: int,
) -> Iterator[tuple[int, Any]]:
    """Each run's place, with its outcome or why its worker failed. `data` is by family of model."""
    import ray

    with cluster(address, cpus, runs[0].machine.use_gpu) as room:
        shared = {family: ray.put(parts.to_values()) for family, parts in data.items()}
        task = ray.remote(num_cpus=cpus, num_gpus=room.gpus, max_retries=0)(
            lambda settings, values: work(*set_up(settings, values, cpus))
        )
        running = {task.remote(run, shared[run.model.family]): n for n, run in enumerate(runs)}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = f"Its worker failed: {error}"
            yield running.pop(done), outcome
