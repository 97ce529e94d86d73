"""Import paths that a release had, and that lead to where their contents are now."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "quick_start": "jobs.train serving.recommender",
    "experiment": "",
    **{f"experiment.{name}": f"jobs.{name}" for name in ("baskets", "benchmark")},
    **{f"experiment.{x}": f"reports.{x}" for x in ("analysis", "charts", "statistics", "tables")},
    "experiment.plan": "jobs.benchmark_plan",
    "experiment.report": "reports.page",
    "experiment.runner": "jobs.benchmark_runs",
    "node_search.run": "jobs.nas",
    "search.ray_cluster": "search.workers",
    "search.report": "reports.trials",
    "search.tuning": "jobs.tune",
    **{f"serving.{name}": f"serving.scoring.{name}" for name in ("diversity", "new_users")},
    "serving.stored": "serving.scoring.rebuilt",
    "serving.stock_vectors": "serving.scoring.vectors",
    **{f"training.{name}": f"training.distributed.{name}" for name in ("ranks", "team")},
    **{
        f"training.{x}": f"training.trainers.{x}" for x in ("alternating", "climb", "nac", "siurec")
    },
    "training.basket_run": "jobs.basket_run",
    "training.baskets": "training.trainers.dpp",
    "training.choosing": "training.trainers.normease training.trainers.siurecplus",
    "training.curve": "reports.curve",
    "training.run": "jobs.released",
    "training.untrained": "training.fitting",
    "training.vector": "training.gradient",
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


def keep_old_paths() -> None:
    sys.meta_path.append(_Finder())
