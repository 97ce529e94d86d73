"""What RecBole's own entry points need on today's stack. None changes a stock model's results."""

import itertools
import sys
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from recbole.data.dataset import Dataset
from recbole.trainer import HyperTuning, hyper_tuning

from recbole_siurec.compat import import_quietly, repair_stack
from recbole_siurec.config.text import read_small_text
from recbole_siurec.data.source import locate
from recbole_siurec.dropin.processes import run_rank
from recbole_siurec.search.space import parse_space
from recbole_siurec.storage.checkpoint import load_checkpoint, save_checkpoint

_CHECKPOINT_READERS = (
    "trainer.trainer",
    *(f"model.general_recommender.{name}" for name in ("convncf", "nais", "neumf", "ract")),
    "model.sequential_recommender.s3rec",
    "model.context_aware_recommender.kd_dagfm",
)


class _TorchWithSafeFiles:
    """Stands in for `torch` inside RecBole's modules, so that `torch.load` stays as it is."""

    save, load = staticmethod(save_checkpoint), staticmethod(load_checkpoint)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


@cache
def repair_recbole() -> None:
    repair_stack()
    # RecBole pickles its Config into each checkpoint, and torch's safe loader refuses those.
    for name in _CHECKPOINT_READERS:
        vars(import_quietly(f"recbole.{name}"))["torch"] = _TorchWithSafeFiles()
    # RecBole ends a download with a distributed barrier, and a failed one leaves an empty folder.
    Dataset._download = _download
    _repair_quick_start()
    _repair_hyper_tuning()


def _download(self: Dataset) -> None:
    locate(self.dataset_name, str(Path(self.dataset_path).parent))


def _report_to_ray(**metrics: float) -> None:
    """RecBole reports by keywords, which Ray no longer takes, and also outside a Ray trial."""
    sessions = sys.modules.get("ray.train._internal.session")
    if sessions is not None and sessions.get_session() is not None:
        sys.modules["ray.tune"].report(metrics)


def _repair_quick_start() -> None:
    """It imports Ray, which may be absent or, at the version RecBole asks for, broken."""
    tune = SimpleNamespace(report=_report_to_ray)
    stand_in, real = ModuleType("ray"), sys.modules.get("ray")
    vars(stand_in)["tune"] = tune
    sys.modules["ray"] = stand_in
    try:
        module = import_module("recbole.quick_start.quick_start")
    finally:
        del sys.modules["ray"]
        if real is not None:
            sys.modules["ray"] = real
    vars(module).update(tune=tune, run_recboles=run_rank)
    vars(import_module("recbole.quick_start"))["run_recboles"] = run_rank
    # Swapping the code also reaches scripts that imported the function before `register()`.
    module.load_data_and_model.__code__ = _load_data_and_model.__code__


def _load_data_and_model(model_file: str) -> tuple[Any, ...]:
    from recbole import data, utils

    from recbole_siurec.storage.checkpoint import load_checkpoint, on_device

    saved = load_checkpoint(model_file)
    config = saved["config"]
    utils.init_seed(config["seed"], config["reproducibility"])
    utils.init_logger(config)
    dataset = data.create_dataset(config)
    loaders = data.data_preparation(config, dataset)
    utils.init_seed(config["seed"], config["reproducibility"])
    model = utils.get_model(config["model"])(config, loaders[0]._dataset).to(config["device"])
    model.load_state_dict(saved["state_dict"])
    model.load_other_parameter(on_device(saved.get("other_parameter"), config["device"]))
    return (config, model, dataset, *loaders)


def _next_grid_point(
    new_ids: list[int], domain: Any, trials: Any, seed: int, **_: Any
) -> list[Any]:
    """RecBole draws grid points at random, with a generator that Hyperopt no longer accepts."""
    axes = hyper_tuning._parameters(dict(domain.expr.named_args))
    if set(axes) != set(domain.params):
        raise hyper_tuning.ExhaustiveSearchError("An exhaustive search takes only `choice` lines.")
    points = itertools.islice(itertools.product(*axes.values()), len(trials), None)
    documents = []
    for number, point in zip(new_ids, points, strict=False):
        vals = {key: [int(value)] for key, value in zip(axes, point, strict=True)}
        misc = {
            "tid": number,
            "cmd": domain.cmd,
            "workdir": domain.workdir,
            "idxs": {key: [number] for key in axes},
            "vals": vals,
        }
        documents += trials.new_trial_docs([number], [None], [domain.new_result()], [misc])
    return documents


def _space_from_file(file: str) -> dict[str, Any]:
    """RecBole's parser calls `eval`, and skips lines with tabs."""
    return {d.key: d.expression() for d in parse_space(read_small_text(Path(file)), str(file))}


def _repair_hyper_tuning() -> None:
    construct = HyperTuning.__init__

    @wraps(construct)
    def without_early_stop_on_a_grid(self: HyperTuning, *arguments: Any, **options: Any) -> None:
        construct(self, *arguments, **options)
        if getattr(self.algo, "func", None) is _next_grid_point:
            self.early_stop_fn, self.max_evals = None, int(self.max_evals)

    hyper_tuning.exhaustive_search = _next_grid_point
    HyperTuning.__init__ = without_early_stop_on_a_grid
    HyperTuning._build_space_from_file = staticmethod(_space_from_file)
