"""SIURec and its peers as a RecBole plugin.

Importing the package loads neither torch nor RecBole; each name below is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_siurec.errors import InputError, TrainingError

if TYPE_CHECKING:
    from recbole_siurec.dropin import register
    from recbole_siurec.experiment.baskets import baskets
    from recbole_siurec.experiment.benchmark import benchmark
    from recbole_siurec.node_search.run import nas
    from recbole_siurec.quick_start import load, run
    from recbole_siurec.search.tuning import tune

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
    "run": "quick_start",
    "load": "quick_start",
    "register": "dropin",
    "tune": "search.tuning",
    "baskets": "experiment.baskets",
    "nas": "node_search.run",
    "benchmark": "experiment.benchmark",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
