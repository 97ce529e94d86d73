"""SIURec and its peers as a RecBole plugin.

Importing the package loads neither torch nor RecBole. Each name below, and each of its models, is
imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_siurec.errors import ContractError, HeldBackError, InputError, TrainingError

if TYPE_CHECKING:
    from recbole_siurec.commands.baskets import baskets
    from recbole_siurec.commands.evaluate import evaluate
    from recbole_siurec.commands.fit import fit
    from recbole_siurec.commands.nas import nas
    from recbole_siurec.commands.publish import publish
    from recbole_siurec.commands.sample import sample
    from recbole_siurec.commands.train import run
    from recbole_siurec.commands.tune import tune
    from recbole_siurec.commands.update import update
    from recbole_siurec.live.loading import load
    from recbole_siurec.plugin.check_model import check_model
    from recbole_siurec.plugin.register import register
    from recbole_siurec.server.serve import serve
    from recbole_siurec.studies.benchmark import benchmark

__version__ = "0.1.0"
__all__ = [
    "ContractError",
    "HeldBackError",
    "InputError",
    "TrainingError",
    "baskets",
    "benchmark",
    "check_model",
    "evaluate",
    "fit",
    "load",
    "nas",
    "publish",
    "register",
    "run",
    "sample",
    "serve",
    "tune",
    "update",
]

# The module that defines each name that is imported on first use.
_MODULES = {
    "baskets": "commands.baskets",
    "benchmark": "studies.benchmark",
    "check_model": "plugin.check_model",
    "evaluate": "commands.evaluate",
    "fit": "commands.fit",
    "load": "live.loading",
    "nas": "commands.nas",
    "publish": "commands.publish",
    "register": "plugin.register",
    "run": "commands.train",
    "sample": "commands.sample",
    "serve": "server.serve",
    "tune": "commands.tune",
    "update": "commands.update",
    "Abilities": "config.abilities",
    "BasketRecommender": "base.history",
    "Blend": "base.blend",
    "GraphRecommender": "base.graph",
    "HistoryRecommender": "base.history",
    "NeighbourSource": "models.auto.sources.neighbours",
    "PluginRecommender": "base.plugin",
    "TripleRecommender": "base.triples",
    "VectorRecommender": "base.vectors",
    "VectorSource": "models.auto.sources.vectors",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    # Importing a submodule asks for its name here first, which must not load the registry.
    if not name.islower():
        builtin_models = import_module(f"{__name__}.config.registry").builtin_models()
        if name in builtin_models:
            return getattr(import_module(builtin_models[name].module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
