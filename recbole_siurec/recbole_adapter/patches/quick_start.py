"""RecBole's entry points in `recbole.quick_start`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType, SimpleNamespace

from recbole_siurec.config.recbole_models import install_hint
from recbole_siurec.recbole_adapter.stack import replace_function

_MODULE = "recbole.quick_start.quick_start"


def _report_to_ray(**metrics: float) -> None:
    """RecBole reports by keywords, which Ray no longer takes, and also outside a Ray trial."""
    sessions = sys.modules.get("ray.train._internal.session")
    if sessions is not None and sessions.get_session() is not None:
        sys.modules["ray.tune"].report(metrics)


def import_without_ray() -> None:
    """It imports Ray, which may be absent or, at the version RecBole asks for, broken."""
    tune = SimpleNamespace(report=_report_to_ray)
    stand_in, real = ModuleType("ray"), sys.modules.get("ray")
    vars(stand_in)["tune"] = tune
    sys.modules["ray"] = stand_in
    try:
        module = import_module(_MODULE)
    finally:
        del sys.modules["ray"]
        if real is not None:
            sys.modules["ray"] = real
    vars(module)["tune"] = tune


def start_ranks_with(run_rank: Callable[..., None]) -> None:
    """A process that `run(nproc=...)` spawns has registered nothing."""
    replace_function(import_module(_MODULE).run_recboles, run_rank)


def hint_at_missing_packages() -> None:
    """Some models import a package that RecBole does not install, or whose name differs in pip."""

    @contextmanager
    def hinting() -> Iterator[None]:
        try:
            yield
        except ModuleNotFoundError as error:
            error.add_note(install_hint(error))
            raise

    for name in ("run_recbole", "objective_function"):
        function = getattr(import_module(_MODULE), name)
        replace_function(function, hinting()(function))
