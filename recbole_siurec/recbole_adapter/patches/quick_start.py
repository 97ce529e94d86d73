"""RecBole's entry points in `recbole.quick_start`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType, SimpleNamespace

from recbole_siurec.config.recbole_models import install_hint
from recbole_siurec.recbole_adapter.patches.functions import replace_function

_MODULE = "recbole.quick_start.quick_start"


def _report_to_ray(**metrics: float) -> None:
    """Report to Ray if this is one of its trials.

    RecBole reports also outside a trial, and by keywords, which a current Ray does not take.
    """
    sessions = sys.modules.get("ray.train._internal.session")
    if sessions is not None and sessions.get_session() is not None:
        sys.modules["ray.tune"].report(metrics)


def import_without_ray() -> None:
    """Import the module with a stand-in for Ray.

    Ray may be absent or, at the version that RecBole asks for, broken.
    """
    tune = SimpleNamespace(report=_report_to_ray)
    real_ray = sys.modules.get("ray")
    stand_in = ModuleType("ray")
    vars(stand_in)["tune"] = tune
    sys.modules["ray"] = stand_in
    try:
        module = import_module(_MODULE)
    finally:
        del sys.modules["ray"]
        if real_ray is not None:
            sys.modules["ray"] = real_ray
    vars(module)["tune"] = tune


def start_ranks_with(run_rank: Callable[..., None]) -> None:
    """Have the processes of RecBole's `run(nproc=...)` call `run_rank`, which registers again.

    A spawned process starts with none of the patches, and knows none of the registered models.
    """
    replace_function(import_module(_MODULE).run_recboles, run_rank)


def hint_at_missing_packages() -> None:
    """Add to the error for a model's missing package how to install it.

    Some models import a package that RecBole does not install, or whose name differs in pip.
    """

    @contextmanager
    def add_install_hint() -> Iterator[None]:
        try:
            yield
        except ModuleNotFoundError as error:
            error.add_note(install_hint(error))
            raise

    for name in ("run_recbole", "objective_function"):
        function = getattr(import_module(_MODULE), name)
        replace_function(function, add_install_hint()(function))
