"""Warnings about settings that the user changed, and that can have no effect on this job.

Each `_unused_by_...` function yields the keys that one aspect of the job leaves without effect.
Where several reasons apply to a key, the first is told. A model adds its own in `Settings.idle()`.
"""

import logging
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from recbole.utils import ModelType

from recbole_siurec.config.consistency import ignores_negatives, needs_negatives
from recbole_siurec.config.data_settings import KnowledgeGraphSettings, SequenceSettings
from recbole_siurec.config.database_settings import TABLE_KEYS
from recbole_siurec.config.fields import Section, as_list
from recbole_siurec.config.recbole_models import model_defaults, recbole_model_table
from recbole_siurec.config.settings import Settings, default_settings, evaluation_modes, world_size
from recbole_siurec.config.transforms import TRANSFORM_KEYS, TransformSettings
from recbole_siurec.config.unknown_keys import UnknownKeyError
from recbole_siurec.models.siurec.probes import MIN_RUN_TO_PROBE_RATIO
from recbole_siurec.recbole_adapter.model_builder import model_class
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training import FitTrainer, trainer_for
from recbole_siurec.training.batches import samples_uniformly
from recbole_siurec.training.setup import TrainingSetup

logger = logging.getLogger(__name__)
_CACHE_KEYS = ["save_dataset", "dataset_save_path", "save_dataloaders", "dataloaders_save_path"]
_SPLIT_KEYS = ["eval_args.split", "eval_args.order", "eval_args.group_by"]
_LIST_KEYS = ["seq_len", "seq_separator"]
_FEATURE_KEYS = [
    "numerical_features",
    "normalize_field",
    "normalize_all",
    "discretization",
    "preload_weight",
    *_LIST_KEYS,
]
_NEXT_PERIOD_KEYS = [
    "horizon",
    "user_table",
    *TABLE_KEYS["user_table"],
    "sources",
    "n_periods",
    "lesson_users",
    "ranker_steps",
    "item_neighbours",
    "active_items",
    "item_trials",
    "graph_epochs",
    "graph_sweeps",
]
_GRADIENT_KEYS = [
    "epochs",
    "train_batch_size",
    "learner",
    "learning_rate",
    "train_neg_sample_args",
    "eval_step",
    "stopping_step",
    "min_steps",
    "clip_grad_norm",
    "weight_decay",
    "shuffle",
]


class _Unused(NamedTuple):
    """Keys without effect, and the reason, which ends the sentence "KEY has no effect: ..."."""

    keys: list[str]
    reason: str


def find_unused_settings(
    settings: Settings, splits: Splits, searched: Container[str] = ()
) -> dict[str, str]:
    """Return the reason for each key that the user changed, and that has no effect.

    A value that repeats the default is no change, so a run's own `settings.yaml` gets no warning.

    Args:
        settings: The job's completed settings.
        splits: Its data.
        searched: Keys that a search or a sweep varies, and that so count as changed.
    """
    defaults = default_settings(settings.model, settings.dataset).values
    defaults["split_seed"] = settings.training.seed
    reasons: dict[str, str] = {}
    for unused in _all_unused(settings, splits):
        for key in unused.keys:
            value = _look_up(settings.values, key)
            is_chosen = key.partition(".")[0] in settings.chosen and value is not None
            if key in searched or (is_chosen and value != _look_up(defaults, key)):
                reasons.setdefault(key, unused.reason)
    return reasons


def require_known_keys(settings: Settings, splits: Splits, searched: Iterable[str] = ()) -> None:
    """Build a custom model once, to refuse an unknown key before a job of many trainings starts.

    Args:
        settings: The job's completed settings.
        splits: Its data.
        searched: Keys that a search or a sweep varies.

    Raises:
        UnknownKeyError: The model does not read a key that the user gave.
    """
    if not settings.undeclared:
        return
    if any(key.partition(".")[0] not in settings.values for key in searched):
        return  # the model may need a value that only a trial gives it
    try:
        TrainingSetup(settings, splits)
    except UnknownKeyError:
        raise
    except Exception:  # each training that fails in this way reports it, and the others go on
        return


def warn_of_unused(reasons: Mapping[str, str]) -> None:
    """Log a warning for each key in `reasons`, as `find_unused_settings` returns them."""
    for key, reason in reasons.items():
        logger.warning("%s has no effect: %s.", key, reason)


def _look_up(values: Mapping[str, Any], dotted_key: str) -> object:
    outer_key, _, inner_key = dotted_key.partition(".")
    value = values.get(outer_key)
    return (value or {}).get(inner_key) if inner_key else value


def _all_unused(settings: Settings, splits: Splits) -> Iterator[_Unused]:
    yield from _unused_by_machine(settings)
    yield from _unused_by_scoring(settings, splits)
    yield from _unused_by_split(settings, splits)
    yield from _unused_by_log(settings, splits)
    yield from _unused_by_columns(settings, splits)
    yield from _unused_by_learning(settings)
    yield from _unused_by_backend(settings, splits)
    yield from _unused_by_schedule(settings)
    yield from _unused_by_loaders(settings)
    yield from _unused_by_model(settings)


def _ranks_all_items(settings: Settings) -> bool:
    return set(evaluation_modes(settings.data.eval_args).values()) == {"full"}


def _unused_by_machine(settings: Settings) -> Iterator[_Unused]:
    yield _Unused(_CACHE_KEYS, "those files are pickles, and reading the data is fast")
    if not settings.machine.log_wandb:
        yield _Unused(["wandb_project"], "log_wandb is off")
    if world_size(settings) == settings.machine.nproc:
        yield _Unused(["ip", "port"], "one machine needs no address")


def _unused_by_scoring(settings: Settings, splits: Splits) -> Iterator[_Unused]:
    yield _Unused(["valid_metric_bigger"], "the metric decides that")
    if "tailpercentage" not in map(str.lower, settings.scoring.metrics):
        yield _Unused(["tail_ratio"], "TailPercentage is not among the metrics")
    if not _ranks_all_items(settings):
        yield _Unused(["valid_users"], "it is for full ranking")
    if settings.data.repeatable:
        yield _Unused(["test_masks_valid"], "repeatable hides no item")
    if not settings.training.eval_step or not len(splits.valid):
        keys = ["stopping_step", "min_steps", "min_gain", "valid_users"]
        yield _Unused(keys, "nothing is validated")


def _unused_by_split(settings: Settings, splits: Splits) -> Iterator[_Unused]:
    data = settings.data
    if splits.train.benchmark_filename_list is not None:
        yield _Unused([*_SPLIT_KEYS, "split_seed", "rm_dup_inter"], "the data came split")
    if data.split_dates:
        yield _Unused(_SPLIT_KEYS, "split_dates decides the split")
    else:
        yield _Unused(["horizon", "outliers"], "it is for --split_dates")
    if splits.train.timeline:
        yield _Unused(["split_seed"], "a split by date draws nothing")
    else:
        yield _Unused(["horizon"], "the log has no times")
    (method,) = data.eval_args["split"]
    if method != "RS":
        yield _Unused(["eval_args.group_by"], f"{method} always splits each user's rows")
    if data.eval_args["order"] == "TO":
        yield _Unused(["split_seed"], "a split by time draws nothing")


def _unused_by_log(settings: Settings, splits: Splits) -> Iterator[_Unused]:
    if reading := splits.train.reading:
        if "order" not in reading.columns:
            yield _Unused(["order_column"], "no order is read from it")
        if "session" not in reading.columns:
            yield _Unused(["session_column"], "only fit reads it, for the next item")
        has_event_signal = any(meaning == "event" for _, meaning in reading.signals)
        if not (settings.data.event_weights or has_event_signal):
            yield _Unused(["event_column"], "no kind of event is read from it")
    if not splits.train.catalog:
        yield _Unused(["filter_only"], "there is no catalogue")
    if settings.data.predicts_next_item_only:
        yield _Unused(_NEXT_PERIOD_KEYS, "it is for the lists of the next period")
    model = settings.model
    if not model.abilities.has_ranker or not settings.data.split_dates:
        yield _Unused(["predict"], "only fit, with Auto, has two kinds of list")
    if not settings.data.split_dates or settings.data.predict == "next_period":
        yield _Unused(["sasrec_epochs"], "it is for the lists of the next item")
    if not model.abilities.reads_events:
        yield _Unused(
            ["user_table", *TABLE_KEYS["user_table"]],
            f"{model.label} learns nothing from it, and Auto does",
        )
        yield _Unused(
            ["weight_column", "event_weights"],
            f"{model.label} takes all events alike, and only leaves out those without weight",
        )
        if not model.abilities.needs_knowledge_graph:
            reason = "learns nothing from it; only rules, `similar` and the report use it"
            yield _Unused(["catalog", *TABLE_KEYS["catalog"]], f"{model.label} {reason}")


def _unused_by_columns(settings: Settings, splits: Splits) -> Iterator[_Unused]:
    model = settings.model
    dataset = splits.train
    if dataset.user_feat is None and dataset.item_feat is None:
        yield _Unused(["filter_inter_by_user_or_item"], "no .user or .item file is loaded")
    suffixes = as_list(settings.data.additional_feat_suffix or [])
    if any(getattr(dataset, f"{suffix}_feat", None) is None for suffix in suffixes):
        yield _Unused(["additional_feat_suffix"], "load_col lists none of such a file's columns")
    if not hasattr(dataset, "kg_feat"):
        keys = list(KnowledgeGraphSettings.model_fields)
        yield _Unused(keys, f"{model.label} reads no knowledge graph")
    if not model.abilities.needs_order and model.source != "outside":
        yield _Unused(list(SequenceSettings.model_fields), f"{model.label} is not sequential")
    if model.is_builtin:
        yield _Unused(_FEATURE_KEYS, f"{model.label} reads no features")

    column_types = {column_type.value for column_type in dataset.field2type.values()}
    if not column_types & {"float", "float_seq"}:
        yield _Unused(["normalize_all"], "no column of numbers is loaded")
    if not column_types & {"token_seq", "float_seq"}:
        yield _Unused(_LIST_KEYS, "no column of lists is loaded")
    scores_labels = "labeled" in evaluation_modes(settings.data.eval_args).values()
    draws_negatives = (settings.training.train_neg_sample_args or {}).get("distribution")
    if not scores_labels and (model.is_builtin or draws_negatives):
        reason = "every row counts as a positive; val_interval drops rows"
        yield _Unused(["threshold", "LABEL_FIELD"], reason)


def _unused_by_learning(settings: Settings) -> Iterator[_Unused]:
    model = settings.model
    model_cls = model_class(model)
    if model_cls.type == ModelType.TRADITIONAL or issubclass(trainer_for(model_cls), FitTrainer):
        yield _Unused(_GRADIENT_KEYS, f"{model.label} learns nothing by gradients")
    if model.is_builtin and not needs_negatives(model):
        keys = ["train_neg_sample_args", "NEG_PREFIX"]
        yield _Unused(keys, f"{model.label} uses no negative items")
    if ignores_negatives(model, settings.values):
        yield _Unused(["train_neg_sample_args"], "loss_type CE takes all items as negatives")
    sampling = settings.training.train_neg_sample_args or {}
    if sampling.get("distribution") != "popularity":
        yield _Unused(["train_neg_sample_args.alpha"], "negatives are uniform")
    if not sampling.get("dynamic"):
        yield _Unused(["train_neg_sample_args.candidate_num"], "negatives are not dynamic")


def _unused_by_backend(settings: Settings, splits: Splits) -> Iterator[_Unused]:
    model = settings.model
    device_type = splits.train.config["device"].type
    if model.is_builtin and model.abilities.needs_order:
        yield _Unused(["backend"], f"{model.label} runs on torch's own operations")
    if not model.is_plugin:
        yield _Unused(["backend"], f"{model.label} runs on RecBole's own code")
        if device_type != "cuda":
            yield _Unused(["enable_scaler"], "it needs a GPU")
        return
    yield _Unused(["enable_scaler"], f"{model.label}'s gradients need no scaling")
    on_numba = device_type == "cpu" and settings.training.backend in ("auto", "numba")
    n_layers = settings.values.get("interaction_layers", settings.values.get("n_layers"))
    gathers_bfloat16 = getattr(model_class(model), "gathers_bfloat16", True)
    if not on_numba or n_layers == 0 or not gathers_bfloat16:
        yield _Unused(["enable_amp"], f"{model.label} trains in float32 here")


def _unused_by_schedule(settings: Settings) -> Iterator[_Unused]:
    model = settings.model
    values = settings.values
    epochs = settings.training.epochs
    # A blend with a part that scores histories probes its graph part in a run of any length.
    may_skip_probes = model.is_plugin and not model.abilities.scores_histories
    is_short = epochs <= MIN_RUN_TO_PROBE_RATIO * values.get("probe_epochs", 0)
    if may_skip_probes and is_short and values.get("graph_trials"):
        yield _Unused(["graph_trials", "probe_epochs"], "so short a run has no probes")
    if model.is_builtin and epochs <= MIN_RUN_TO_PROBE_RATIO * values.get("check_epochs", 0):
        yield _Unused(["check_epochs"], "so short a run has no check")
    if values.get("lr_schedule") != "plateau":
        yield _Unused(["min_gain"], "it is for lr_schedule: plateau")


def _unused_by_loaders(settings: Settings) -> Iterator[_Unused]:
    model = settings.model
    if model.is_plugin and _ranks_all_items(settings):
        yield _Unused(["eval_batch_size"], f"{model.label} ranks in blocks of its own")
    if not samples_uniformly(settings.values):
        yield _Unused(["draw_users"], "RecBole's loader draws these batches")
    elif model.is_plugin:
        yield _Unused(["worker"], f"{model.label} needs no loader")


def _unused_by_model(settings: Settings) -> Iterator[_Unused]:
    model = settings.model
    if model.is_builtin and not getattr(model_class(model), "reads_require_pow", False):
        yield _Unused(["require_pow"], f"{model.label} has one form of L2 term")
    if model.source == "recbole":
        yield from _unused_by_recbole_model(settings)
    if issubclass(model.schema, Section):
        for reason, keys in model.schema.from_values(settings.values).idle().items():
            yield _Unused(keys.split(), reason)


def _unused_by_recbole_model(settings: Settings) -> Iterator[_Unused]:
    model = settings.model
    row = recbole_model_table()[model.name]
    model_keys = row.setting_keys()
    if "require_pow" not in model_keys:
        yield _Unused(["require_pow"], f"{model.label} has one form of L2 term")
    yield _Unused(row.unread_keys, f"RecBole's {model.name} never reads it")
    if model.abilities.needs_order:
        unread_keys = TransformSettings.model_fields.keys() - model_keys
        if needed_transform := model_defaults(model.name).get("transform"):
            unread_keys -= set(TRANSFORM_KEYS[needed_transform])
        yield _Unused(
            ["transform", *sorted(unread_keys)],
            f"{model.label} does not read the fields that this transform adds",
        )
