"""SIURec and its peers as a RecBole plugin.

Importing the package loads neither torch nor RecBole. Each name below, and each of its models, is
imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_siurec.errors import ContractError, InputError, TrainingError

if TYPE_CHECKING:
    from recbole_siurec.contract import check_model
    from recbole_siurec.dropin import register
    from recbole_siurec.jobs.baskets import baskets
    from recbole_siurec.jobs.benchmark import benchmark
    from recbole_siurec.jobs.evaluate import evaluate
    from recbole_siurec.jobs.fit import fit
    from recbole_siurec.jobs.nas import nas
    from recbole_siurec.jobs.train import run
    from recbole_siurec.jobs.tune import tune
    from recbole_siurec.jobs.update import update
    from recbole_siurec.serving.http.server import serve
    from recbole_siurec.serving.recommender import load

__version__ = "0.1.0"
__all__ = [
    "ContractError",
    "InputError",
    "TrainingError",
    "baskets",
    "benchmark",
    "check_model",
    "evaluate",
    "fit",
    "load",
    "nas",
    "register",
    "run",
    "serve",
    "tune",
    "update",
]

_HOMES = {
    "run": "jobs.train",
    **{name: f"jobs.{name}" for name in ("tune", "baskets", "nas", "benchmark")},
    **{name: f"jobs.{name}" for name in ("fit", "update", "evaluate")},
    "load": "serving.recommender",
    "serve": "serving.http.server",
    "register": "dropin",
    "check_model": "contract",
    **dict.fromkeys(("PluginRecommender", "VectorRecommender", "GraphRecommender"), "models.base"),
    **dict.fromkeys(("HistoryRecommender", "BasketRecommender"), "models.history"),
    "TripleRecommender": "models.knowledge.base",
    "Blend": "models.blend",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    models = import_module(f"{__name__}.config.catalog").our_models() if not name.islower() else {}
    if name not in models:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(models[name].module), name)
