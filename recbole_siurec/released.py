"""Import paths that a release had, and that lead to where their contents are now."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HELPERS = "released_helpers"
_SERVING = "released_serving"
_MOVED = {
    **{f"dropin.{name}": _HELPERS for name in ("names", "processes", "repairs")},
    "quick_start": "jobs.train serving.recommender",
    "experiment": "",
    **{f"experiment.{name}": f"jobs.{name}" for name in ("baskets", "benchmark")},
    **{f"experiment.{x}": f"reports.{x}" for x in ("analysis", "charts", "statistics")},
    "experiment.tables": "reports.tables reports.formats",
    "experiment.plan": "jobs.benchmark_plan jobs.benchmark_labels",
    "experiment.report": "reports.page",
    "experiment.runner": "jobs.benchmark_runs",
    "node_search.run": "jobs.nas",
    "search.ray_cluster": f"search.workers {_HELPERS}",
    "search.report": "reports.trials",
    "search.tuning": "jobs.tune",
    **{f"serving.{name}": _SERVING for name in ("diversity", "new_users")},
    "serving.stored": "serving.torch_adapter.rebuilt",
    "serving.stock_vectors": "serving.torch_adapter.vectors",
    **{f"training.{name}": f"training.distributed.{name}" for name in ("ranks", "team")},
    **{
        f"training.{x}": f"training.trainers.{x}" for x in ("alternating", "climb", "nac", "siurec")
    },
    "training.basket_run": "jobs.basket_run",
    "training.baskets": "training.trainers.dpp",
    "training.choosing": "training.trainers.normease training.trainers.siurecplus",
    "training.curve": "reports.curve",
    "training.run": _HELPERS,
    "training.untrained": "training.fitting",
    "training.vector": "training.gradient",
}
# Modules that remain, the names that have left them, and where those are.
_LEFT = {
    "config.catalog": {"config.stock": "optional_yaml recbole_defaults"},
    "config.schema": {
        "config.data_settings": "EvalArgs Format Intervals Columns Column READER_KEYS",
        "config.fields": "check Share",
        "nn.operator_names": "Operator",
        _HELPERS: "ModelSettings",
    },
    "config.settings": {_HELPERS: "check_model_values"},
    "data.cells": {_HELPERS: "read_cells"},
    "data.table": {_HELPERS: "parquet_names"},
    "data.text": {"data.files": "MAX_LINE_BYTES"},
    "nn.dpp": {_SERVING: "greedy_map"},
    "node_search.methods": {"node_search.training": "accuracy_on"},
    "reports.tables": {"reports.formats": "as_latex as_markdown"},
    "serving.requests": {_SERVING: "places_of read_history read_users"},
    "storage.folder": {_HELPERS: "check_usable check_output output_folder claimed begin_or_match"},
}
_RENAMED = {
    "BasketAssembly": "BasketTraining",
    "FitTrainer": "OnePassTrainer",
    "GradientTrainer": "VectorTrainer",
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, _dot, path = name.partition(".")
        if package != __package__ or path not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package=not _MOVED[path])

    def exec_module(self, module: ModuleType) -> None:
        for home in _MOVED[module.__name__.partition(".")[2]].split():
            names = vars(import_module(f"{__package__}.{home}"))
            vars(module).update({name: names[name] for name in names if name[0] != "_"})
            vars(module).update({old: names[new] for new, old in _RENAMED.items() if new in names})


def names_that_left(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. It is set through `globals()`, lest mypy accept any name."""

    def find(name: str) -> Any:
        for home, names in _LEFT[module.partition(".")[2]].items():
            if name in names.split():
                return getattr(import_module(f"{__package__}.{home}"), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def keep_old_paths() -> None:
    sys.meta_path.append(_Finder())
