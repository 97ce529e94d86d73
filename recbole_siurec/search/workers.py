"""Starting or joining Ray, and setting up its workers.

Importing this module loads neither Ray nor torch.
"""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from recbole_siurec.allocator import keep_freed_pages
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.storage.run_data import RunData

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits

_MIN_RAY_VERSION = (2, 47)
_HOW_TO_INSTALL = "Install this package with its extra: pip install '.[ray]'"
_Returned = TypeVar("_Returned")


class RayOptions(NamedTuple):
    """How trainings are run on Ray.

    Attributes:
        address: The cluster to join. Without one, Ray is started on this machine.
        cpus: The cores for each training.
    """

    address: str | None
    cpus: int


class Capacity(NamedTuple):
    """What a cluster has room for.

    Attributes:
        gpus_per_training: 1 if the trainings use GPUs, else 0.
        parallel_trainings: How many trainings can run at once.
    """

    gpus_per_training: int
    parallel_trainings: int


def prepare_ray(tool: str | None, address: str | None, cpus: int) -> RayOptions | None:
    """Check the flags that concern Ray, and keep it from contacting anything else when it starts.

    Call this before Ray is imported.

    Args:
        tool: `ray`, in lower case, if Ray is wanted.
        address: The value of `--ray_address`.
        cpus: The value of `--cpus_per_trial`.

    Returns:
        The options, or `None` if Ray is not wanted.

    Raises:
        InputError: Ray is missing or too old, or there is an address but another tool.
    """
    if tool != "ray":
        if address:
            raise InputError("ray_address needs --tool=Ray.")
        return None
    if find_spec("ray") is None:
        raise InputError(f"tool: Ray is not installed. {_HOW_TO_INSTALL}")
    major, minor = version("ray").split(".")[:2]
    if (int(major), int(minor)) < _MIN_RAY_VERSION:
        raise InputError(f"tool: Ray {version('ray')} is too old. {_HOW_TO_INSTALL}")
    # Ray reads these when it is imported. Without the first, it probes a public address.
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    return RayOptions(address, cpus)


@contextmanager
def connect_to_ray(address: str | None, cpus: int, use_gpu: bool) -> Iterator[Capacity]:
    """Connect to Ray for the length of the block. A connection that is open already stays open.

    Args:
        address: The cluster to join. Without one, Ray is started on this machine's loopback.
        cpus: The cores for each training.
        use_gpu: Whether each training takes a GPU, if the cluster has any.

    Yields:
        What the cluster has room for.

    Raises:
        InputError: The cluster cannot be joined, or has fewer cores than one training needs.
    """
    import ray

    with ExitStack() as cleanup:
        if not ray.is_initialized():
            cleanup.callback(ray.shutdown)
            _connect(address)
        resources = ray.cluster_resources()
        if cpus > resources.get("CPU", math.inf):
            raise InputError(
                f"cpus_per_trial: {cpus} is more than Ray's {resources['CPU']:.0f} cores."
            )
        if use_gpu and resources.get("GPU", 0) >= 1:
            yield Capacity(gpus_per_training=1, parallel_trainings=int(resources["GPU"]))
        else:
            n_cores = resources.get("CPU", cpus)
            yield Capacity(gpus_per_training=0, parallel_trainings=int(n_cores // cpus))


def _connect(address: str | None) -> None:
    import ray

    quiet = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address is None:
        ray.init("local", _node_ip_address="127.0.0.1", include_dashboard=False, **quiet)
        return
    try:
        ray.init(address, **quiet)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"ray_address: cannot join {address}: {error}") from None


def set_up_worker(settings: Settings, data: RunData, cpus: int) -> tuple[Settings, "Splits"]:
    """Prepare a worker for a training. It reads no file: all that it needs arrives through Ray.

    Args:
        settings: The training's settings. They carry the code of a user's model.
        data: The splits as plain values.
        cpus: The number of threads that the training may use.

    Returns:
        The settings for this worker, and the splits.
    """
    import torch

    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits

    torch.set_num_threads(cpus)
    keep_freed_pages()
    settings = settings.with_layer({"gpu_id": 0}, "Ray")  # a worker sees only the GPU it was given
    return settings, Splits.from_run_data(build_config(settings), data)


def run_in_workers(
    train: Callable[[Settings, "Splits"], _Returned],
    trainings: Sequence[tuple[Settings, "Splits"]],
    options: RayOptions,
) -> Iterator[tuple[int, _Returned | str]]:
    """Run trainings in parallel on Ray.

    Args:
        train: Is called in a worker for each training.
        trainings: The arguments of each call. Splits that several share are sent to Ray once.
        options: The cluster, and the cores for each call.

    Yields:
        As each call ends, its index in `trainings` and what it returned. If its worker failed, a
        text that says why takes the place of the returned value.
    """
    import ray

    cpus = options.cpus

    def train_in_worker(settings: Settings, data: RunData) -> _Returned:
        return train(*set_up_worker(settings, data, cpus))

    first_settings, _ = trainings[0]
    with connect_to_ray(options.address, cpus, first_settings.machine.use_gpu) as capacity:
        as_task = ray.remote(num_cpus=cpus, num_gpus=capacity.gpus_per_training, max_retries=0)
        task = as_task(train_in_worker)
        sent_data = {}
        running = {}
        for index, (settings, splits) in enumerate(trainings):
            if id(splits) not in sent_data:
                sent_data[id(splits)] = ray.put(splits.to_run_data())
            running[task.remote(settings, sent_data[id(splits)])] = index
        while running:
            (ended,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(ended)
            except ray.exceptions.RayError as error:
                outcome = f"Its worker failed: {error}"
            yield running.pop(ended), outcome
