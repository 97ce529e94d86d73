"""`register()`: our models, and a user's own, inside unmodified RecBole code."""

import logging
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import recbole.data.dataset
import torch
import torch.distributed as dist

from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.config.fields import check
from recbole_siurec.config.registry import (
    Model,
    ModelEntry,
    builtin_models,
    find_model,
    installed_models,
)
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.config.settings import (
    checked_model_values,
    plugin_defaults,
    scaling_switched_off,
    with_candidates,
)
from recbole_siurec.config.text import read_small_text
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter import checkpoint, config, repair_stack
from recbole_siurec.recbole_adapter.dataset import ReadKnowledgeDataset
from recbole_siurec.recbole_adapter.model_builder import model_class
from recbole_siurec.recbole_adapter.patches import (
    caches,
    files,
    hyper_tuning,
    quick_start,
    wandb_logger,
)
from recbole_siurec.recbole_adapter.patches.names import offer
from recbole_siurec.search.space import parse_space
from recbole_siurec.training import declared_trainer, trainer_for
from recbole_siurec.training.distributed import ranks

logger = logging.getLogger(__name__)
_CHECKED_COMMON_KEYS = (
    "epochs",
    "train_batch_size",
    "learner",
    "learning_rate",
    "backend",
    "min_steps",
)


@dataclass
class _Registry:
    """What RecBole has been told. It is also what a spawned rank runs, and so reaches that rank."""

    offered: dict[str, ModelEntry] = field(default_factory=dict)
    trusts: bool = False

    def __call__(self, rank: int, *arguments: Any) -> None:
        register(trust_checkpoints=self.trusts)
        for name, entry in list(self.offered.items()):
            _offer(name, entry)
        from recbole.quick_start import run_recbole

        *named, options = arguments
        options["config_dict"] = options.get("config_dict", {}) | {"local_rank": rank}
        run_recbole(*named[:3], **options)
        if dist.is_initialized():
            dist.destroy_process_group()


_REGISTRY = _Registry()


def register(*models: Model, replace: bool = False, trust_checkpoints: bool = False) -> None:
    """Make RecBole run on this stack, and know our models and `models` by name. It may be repeated.

    A name that RecBole already uses gets the prefix Fast, or Custom for one of `models`; with
    `replace` the model also takes over that name. With `trust_checkpoints`, pickled checkpoints
    and RecBole's cached data sets and loaders are opened, which can run any code.
    """
    own = [find_model(model) for model in models]
    _patch_recbole()
    checkpoint.trust_pickles = _REGISTRY.trusts = checkpoint.trust_pickles or trust_checkpoints
    taken = {name for name, entry in _REGISTRY.offered.items() if entry.given}
    for entry in (*builtin_models().values(), *_installed(), *own):
        wanted = {entry.name_in_recbole, entry.name} if replace else {entry.name_in_recbole}
        for name in wanted if entry in own else wanted - taken:
            if entry.source != "recbole":
                _offer(name, entry)


@cache
def _patch_recbole() -> None:
    repair_stack()
    quick_start.import_without_ray()
    quick_start.start_ranks_with(_REGISTRY)
    quick_start.hint_at_missing_packages()
    files.store_without_pickles()
    caches.skip_untrusted_caches()
    caches.check_created_datasets()
    files.name_checkpoints_apart()
    files.share_folders()
    files.download_safely()
    wandb_logger.give_each_trainer_a_run()
    hyper_tuning.visit_every_point()
    hyper_tuning.read_spaces_with(_read_space)
    config.rename_classes(_name_of)
    config.add_defaults(_files_of, _add_defaults)
    config.read_files_of_command_line()
    config.mend_given_settings()
    config.obey_data_path()
    config.choose_devices(PluginRecommender, _join_ranks)


@cache
def _installed() -> list[ModelEntry]:
    entries = []
    for name in installed_models():
        try:
            entries.append(find_model(name))
        except InputError as error:  # another package's fault must not stop this one
            logger.warning("The installed model %s is left out. %s", name, error)
    return entries


def _offer(name: str, entry: ModelEntry) -> None:
    kind = model_class(entry)
    # A general model keeps RecBole's data set, and so the split of a benchmark's other models.
    dataset = getattr(recbole.data.dataset, f"{entry.stock_name or 'No'}Dataset", None)
    if entry.is_plugin and entry.abilities.needs_knowledge_graph:
        dataset = ReadKnowledgeDataset
    trainer = trainer_for(kind) if entry.is_plugin else declared_trainer(kind)
    offer(name, entry.family, kind, trainer, dataset)
    _REGISTRY.offered[name] = entry


def _entry_of(kind: type) -> ModelEntry | None:
    """Nothing for a class that is RecBole's business alone."""
    registered = (entry for entry in _REGISTRY.offered.values() if entry.given is kind)
    return next(registered, find_model(kind) if issubclass(kind, PluginRecommender) else None)


def _name_of(kind: type) -> str | None:
    if entry := _entry_of(kind):
        _offer(entry.name_in_recbole, entry)
    return entry.name_in_recbole if entry else None


def _files_of(kind: type) -> str | None:
    return entry.stock_name if (entry := _entry_of(kind)) else None


def _add_defaults(kind: type, defaults: dict[str, Any], given: dict[str, Any]) -> None:
    """Our own keys and the model's. How models are scored stays the benchmark's business."""
    entry: Any = _entry_of(kind)
    # A benchmark's shared settings may hold both names, one for RecBole's model and one for ours.
    for alias, key in entry.aliases.items():
        if alias in given:
            given.setdefault(key, given[alias])
    if given.get("train_neg_sample_args") and isinstance(given["train_neg_sample_args"], dict):
        given["train_neg_sample_args"] = with_candidates(given["train_neg_sample_args"])
    if entry.is_plugin:
        defaults |= plugin_defaults()[0] | defaults
        given |= check(
            CommonSettings, {k: given[k] for k in _CHECKED_COMMON_KEYS if k in given}, entry.name
        )
    # Under RecBole's own trainer, an inherited enable_amp would also cast a subclass's code.
    own = {key: x for key, x in entry.defaults().items() if entry.ours or key != "enable_amp"}
    defaults |= own | scaling_switched_off(entry, given)
    given |= checked_model_values(entry, defaults | given)


def _read_space(file: str) -> dict[str, Any]:
    space = parse_space(read_small_text(Path(file)), str(file), as_recbole=True)
    return {dimension.key: dimension.expression() for dimension in space}


def _join_ranks(values: dict[str, Any]) -> None:
    local, given = values["local_rank"], values["gpu_id"]
    gpus = given if isinstance(given, list | tuple) else str(given).split(",")
    number = int(gpus[local]) if len(gpus) >= values["nproc"] else local
    device = training_device(values["use_gpu"] and given != "", number)
    address = f"tcp://{values['ip']}:{values['port']}"
    rank = local + values["offset"]
    ranks.join(device, rank, values["world_size"], values["ip"], init_method=address)
    if device.type == "cpu":
        torch.set_num_threads(max(1, torch.get_num_threads() // values["nproc"]))
    # Our trainers share the work themselves, so RecBole's loaders must not.
    values["single_spec"] = True
    config.use_device(values, device)
    if local:
        values.update(state="error", show_progress=False, log_wandb=False)
