"""`register()`: the built-in models, and a user's own, inside unmodified RecBole code."""

import logging
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import recbole.data.dataset
import torch
import torch.distributed as dist

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.config import consistency
from recbole_siurec.config.fields import check_values
from recbole_siurec.config.registry import (
    Model,
    ModelEntry,
    builtin_models,
    find_model,
    installed_models,
)
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.config.settings import package_defaults
from recbole_siurec.config.text import read_small_text
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter import checkpoint, repair_stack
from recbole_siurec.recbole_adapter.config import set_device
from recbole_siurec.recbole_adapter.dataset import ReadKnowledgeDataset
from recbole_siurec.recbole_adapter.model_builder import model_class
from recbole_siurec.recbole_adapter.patches import (
    caches,
    config,
    files,
    hyper_tuning,
    names,
    quick_start,
    wandb_logger,
)
from recbole_siurec.search.space import parse_space
from recbole_siurec.training import declared_trainer, trainer_for
from recbole_siurec.training.distributed import ranks

logger = logging.getLogger(__name__)
# The common keys on whose types this package's trainers rely. RecBole checks none.
_CHECKED_COMMON_KEYS = (
    "epochs",
    "train_batch_size",
    "learner",
    "learning_rate",
    "backend",
    "min_steps",
)


@dataclass
class _Registration:
    """What `register()` has told RecBole.

    RecBole pickles the function that its spawned ranks run. That function is this object, which so
    brings the registration to each rank.

    Attributes:
        models: The registered models, by each name that RecBole has for them.
        trusts_pickles: Whether the user has trusted pickled files.
    """

    models: dict[str, ModelEntry] = field(default_factory=dict)
    trusts_pickles: bool = False

    def __call__(
        self,
        rank: int,
        model: Model,
        dataset: str,
        config_files: list[str] | None,
        *further_arguments: Any,
    ) -> None:
        """Run one rank, in place of RecBole's `run_recboles`, whose last argument is keywords."""
        register(trust_checkpoints=self.trusts_pickles)
        for name, entry in list(self.models.items()):
            _register_as(name, entry)
        from recbole.quick_start import run_recbole  # it can be imported only once it is patched

        options = further_arguments[-1]
        options["config_dict"] = options.get("config_dict", {}) | {"local_rank": rank}
        run_recbole(model, dataset, config_files, **options)
        if dist.is_initialized():
            dist.destroy_process_group()


_REGISTRATION = _Registration()


def register(*models: Model, replace: bool = False, trust_checkpoints: bool = False) -> None:
    """Make RecBole run with current libraries, and know this package's models by name.

    Call it before importing `recbole.quick_start`. It may be repeated. A name that RecBole already
    uses gets the prefix `Fast`, or `Custom` for one of `models`.

    A module other than your script that imports `create_dataset` or `load_data_and_model` by name
    must be imported afterwards, or it keeps RecBole's function. Your own worker processes, such as
    Ray's, must call `register()` themselves; the ranks that RecBole spawns need not.

    Data, splits and metrics stay RecBole's, except that TransE and CompGCN keep items without a
    link unless `keep_unlinked_items` is false. Take trainers from `get_trainer`: a plain `Trainer`
    lacks parts of some models' training, and the models that depend on those refuse it.

    These repairs leave the results of RecBole's models unchanged, except where it would train on
    the future or ignore a setting:

    - The NumPy and SciPy names that RecBole uses are put back, and `ItemCoverage` and its like work
      on RecBole 1.2.1. `recbole.quick_start` imports without Ray, and reports to a current one.
    - Checkpoints are written atomically and hold no pickle; `torch.load` is unchanged for other
      callers. Their names end in six random characters, so runs of one second keep their own.
    - `load_data_and_model` refuses a checkpoint whose data has changed, even in the order of its
      rows. An older checkpoint holds nothing to check this by.
    - The split `TS` always has the order `TO`, since in any other it trains on the future.
    - `--config_files` is read if the script gives `Config` no files, and a dotted key such as
      `--eval_args.order=TO` is refused, where RecBole ignores both.
    - `data_path` is obeyed for ml-100k too, if it holds a copy. `use_gpu=False` is obeyed, and the
      CPU takes over from a GPU that does not work.
    - Under `log_wandb` each trainer gets a run of its own, unless your script has opened one.
    - Importing a sequential model no longer turns on torch's slow anomaly checks.
    - Downloads are atomic, and ranks do not race to make folders. For this package's models,
      `run(nproc=...)` also works on CPUs.
    - `HyperTuning` visits every point of an exhaustive search, and reads its file without `eval`.
    - The error for a model that lacks a package says what to install.

    Otherwise `Config` is as it was: it reads `sys.argv`, sets `CUDA_VISIBLE_DEVICES`, evaluates
    text values and ignores misspelt keys.

    Opening a pickle can run any code. Without `trust_checkpoints`, a pickled checkpoint is refused,
    as are a file named by `dataset_save_path` or `dataloaders_save_path` and an `item_emb.npy` of
    LDiffRec's that holds objects. RecBole's cached data sets and loaders are skipped, though still
    written. RecBole does not notice when the data behind a trusted cache changes, so delete the
    cache then.

    Args:
        *models: Models of your own to add: classes, `FILE.py:Class` or `package.module:Class`.
        replace: Whether a model also takes over RecBole's model of the same name.
        trust_checkpoints: Whether pickled checkpoints and RecBole's cached data sets and loaders
            are opened, which can run any code. Once on, it stays on for the process.

    Raises:
        InputError: One of `models` cannot be imported, or is no model class.
    """
    requested = [find_model(model) for model in models]
    _patch_recbole()
    if trust_checkpoints:
        checkpoint.trust_pickles = True
    _REGISTRATION.trusts_pickles = checkpoint.trust_pickles

    # A later call takes no name from a custom model, unless it passes another model of that name.
    custom_names = {name for name, entry in _REGISTRATION.models.items() if entry.model_cls}
    for entry in (*builtin_models().values(), *_find_installed_models(), *requested):
        if entry.source == "recbole":
            continue
        wanted_names = {entry.name_in_recbole, entry.name} if replace else {entry.name_in_recbole}
        if entry not in requested:
            wanted_names -= custom_names
        for name in wanted_names:
            _register_as(name, entry)


@cache
def _patch_recbole() -> None:
    repair_stack()
    quick_start.import_without_ray()
    quick_start.start_ranks_with(_REGISTRATION)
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
    config.rename_classes(_register_class)
    config.add_defaults(_stock_name_of, _add_defaults)
    config.read_files_of_command_line()
    config.mend_user_values()
    config.obey_data_path()
    config.choose_devices(PluginRecommender, _join_ranks)


@cache
def _find_installed_models() -> list[ModelEntry]:
    entries = []
    for name in installed_models():
        try:
            entries.append(find_model(name))
        except InputError as error:  # another package's fault must not stop this one
            logger.warning("The installed model %s is left out. %s", name, error)
    return entries


def _register_as(name: str, entry: ModelEntry) -> None:
    model_cls = model_class(entry)
    trainer_cls = trainer_for(model_cls) if entry.is_plugin else declared_trainer(model_cls)
    names.add_model(name, entry.family, model_cls, trainer_cls, _dataset_class(entry))
    _REGISTRATION.models[name] = entry


def _dataset_class(entry: ModelEntry) -> type | None:
    """Return the class of a model's data set, or `None` for RecBole's usual one.

    Most models keep RecBole's, and so have the same split as a benchmark's other models.
    """
    if entry.is_plugin and entry.abilities.needs_knowledge_graph:
        return ReadKnowledgeDataset
    if entry.recbole_ancestor_name:
        return getattr(recbole.data.dataset, f"{entry.recbole_ancestor_name}Dataset", None)
    return None


def _find_entry(model_cls: type) -> ModelEntry | None:
    """Return the entry of a class, or `None` if the class is RecBole's business alone."""
    for entry in _REGISTRATION.models.values():
        if entry.model_cls is model_cls:
            return entry
    return find_model(model_cls) if issubclass(model_cls, PluginRecommender) else None


def _register_class(model_cls: type) -> str | None:
    """Register a class that was passed to RecBole in place of a name, and return its name there."""
    entry = _find_entry(model_cls)
    if entry is None:
        return None
    _register_as(entry.name_in_recbole, entry)
    return entry.name_in_recbole


def _stock_name_of(model_cls: type) -> str | None:
    entry = _find_entry(model_cls)
    return entry.recbole_ancestor_name if entry else None


def _add_defaults(model_cls: type, defaults: dict[str, Any], user_values: dict[str, Any]) -> None:
    """Add this package's keys and the model's to RecBole's defaults, and check the user's values.

    RecBole's defaults win over this package's common ones, so that its benchmark scores all models
    alike.
    """
    entry = _find_entry(model_cls)
    assert entry is not None, "only a class with an entry gets here"
    # A benchmark's shared settings may hold both names, one for RecBole's model and one for ours.
    for alias, key in entry.aliases.items():
        if alias in user_values:
            user_values.setdefault(key, user_values[alias])
    sampling = user_values.get("train_neg_sample_args")
    if isinstance(sampling, dict):
        user_values["train_neg_sample_args"] = consistency.add_candidate_count(sampling)
    if entry.is_plugin:
        for key, value in package_defaults().items():
            defaults.setdefault(key, value)
        common_values = {
            key: user_values[key] for key in _CHECKED_COMMON_KEYS if key in user_values
        }
        user_values |= check_values(CommonSettings, common_values, entry.name)

    model_defaults = entry.defaults()
    if not entry.is_builtin:
        # Under RecBole's own trainer, an inherited enable_amp would also cast a subclass's code.
        model_defaults.pop("enable_amp", None)
    defaults |= model_defaults
    defaults |= consistency.switch_off_scaling(entry, user_values)
    user_values |= consistency.check_model_values(entry, defaults | user_values)


def _read_space(file: str) -> dict[str, Any]:
    space = parse_space(read_small_text(Path(file)), str(file), as_recbole=True)
    return {dimension.key: dimension.to_hyperopt() for dimension in space}


def _join_ranks(values: dict[str, Any]) -> None:
    """Join this process to the other ranks, and put its device into its `Config`'s values."""
    local_rank = values["local_rank"]
    gpu_id = values["gpu_id"]
    gpus = gpu_id if isinstance(gpu_id, list | tuple) else str(gpu_id).split(",")
    gpu_number = int(gpus[local_rank]) if len(gpus) >= values["nproc"] else local_rank
    device = training_device(values["use_gpu"] and gpu_id != "", gpu_number)
    address = f"tcp://{values['ip']}:{values['port']}"
    rank = local_rank + values["offset"]
    ranks.join(device, rank, values["world_size"], values["ip"], init_method=address)
    if device.type == "cpu":
        torch.set_num_threads(max(1, torch.get_num_threads() // values["nproc"]))
    # This package's trainers share the work themselves, so RecBole's loaders must not.
    values["single_spec"] = True
    set_device(values, device)
    if local_rank:
        values.update(state="error", show_progress=False, log_wandb=False)
