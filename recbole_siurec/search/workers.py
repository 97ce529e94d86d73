"""Starting or joining Ray. Importing this module does not import it."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from recbole_siurec.errors import InputError

_ADVICE = "Install this package with its extra: pip install '.[ray]'"


def prepare_ray(local: bool) -> None:
    """Ray reads these when it is imported. Without the first, it probes a public address."""
    if find_spec("ray") is None:
        raise InputError(f"tool: Ray is not installed. {_ADVICE}")
    if tuple(map(int, version("ray").split(".")[:2])) < (2, 47):
        raise InputError(f"tool: Ray {version('ray')} is too old. {_ADVICE}")
    if local:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"


@contextmanager
def cluster(address: str | None, cpus: int) -> Iterator[dict[str, float]]:
    """The resources of the running Ray, of the cluster at `address`, or of a new local one."""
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
        yield resources
