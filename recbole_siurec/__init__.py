"""SIURec and its peers as a RecBole plugin.

Importing the package loads neither torch nor RecBole; each name below is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.released import keep_old_paths

if TYPE_CHECKING:
    from recbole_siurec.dropin import register
    from recbole_siurec.jobs.baskets import baskets
    from recbole_siurec.jobs.benchmark import benchmark
    from recbole_siurec.jobs.nas import nas
    from recbole_siurec.jobs.train import run
    from recbole_siurec.jobs.tune import tune
    from recbole_siurec.serving.recommender import load

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "TrainingError",
    "baskets",
    "benchmark",
    "load",
    "nas",
    "register",
    "run",
    "tune",
]

_HOMES = {
    "run": "jobs.train",
    "load": "serving.recommender",
    "register": "dropin",
    "tune": "jobs.tune",
    "baskets": "jobs.baskets",
    "nas": "jobs.nas",
    "benchmark": "jobs.benchmark",
}
keep_old_paths()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
