"""Warnings about settings that the user changed, and that can have no effect on this job."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from recbole.utils import ModelType

from recbole_siurec.config.fields import Section, as_list
from recbole_siurec.config.recbole_models import UNREAD_KEYS, keys_read_in, model_defaults
from recbole_siurec.config.settings import Settings, defaults_of, evaluation_modes, world_size
from recbole_siurec.config.transforms import PARAMETERS, TransformSettings
from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.probes import SHORT_RUN
from recbole_siurec.recbole_adapter.model_builder import model_class
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training import FitTrainer, trainer_for
from recbole_siurec.training.batches import samples_plainly

logger = logging.getLogger(__name__)
_OF_LEARNING = """epochs train_batch_size learner learning_rate train_neg_sample_args eval_step
    stopping_step min_steps clip_grad_norm weight_decay shuffle"""
_OF_KNOWLEDGE = """HEAD_ENTITY_ID_FIELD TAIL_ENTITY_ID_FIELD RELATION_ID_FIELD ENTITY_ID_FIELD
    entity_kg_num_interval relation_kg_num_interval kg_reverse_r keep_unlinked_items
    alias_of_entity_id alias_of_relation_id"""
_OF_SEQUENCES = "ITEM_LIST_LENGTH_FIELD LIST_SUFFIX POSITION_FIELD MAX_ITEM_LIST_LENGTH"
_OF_FEATURES = """numerical_features normalize_field normalize_all discretization preload_weight
    seq_len seq_separator"""
Rule = tuple[Any, str, str]  # whether it applies, the keys, the reason


def _rules(settings: Settings, parts: Splits) -> Iterator[Rule]:
    model, data, training = settings.model, settings.data, settings.training
    name, kind, sampling = model.label, model_class(model), training.train_neg_sample_args or {}
    modes = set(evaluation_modes(data.eval_args).values())
    (method,) = data.eval_args["split"]

    cached = "save_dataset dataset_save_path save_dataloaders dataloaders_save_path"
    yield True, cached, "those files are pickles, and reading the data is fast"
    yield True, "valid_metric_bigger", "the metric decides that"
    yield not settings.machine.log_wandb, "wandb_project", "log_wandb is off"
    yield world_size(settings) == settings.machine.nproc, "ip port", "one machine needs no address"
    with_tail = "tailpercentage" in map(str.lower, settings.scoring.metrics)
    yield not with_tail, "tail_ratio", "TailPercentage is not among the metrics"
    yield modes != {"full"}, "valid_users", "it is for full ranking"
    yield data.repeatable, "test_masks_valid", "repeatable hides no item"
    yield (
        not training.eval_step or not len(parts.valid),
        "stopping_step min_steps min_gain valid_users",
        "nothing is validated",
    )

    came_split = parts.train.benchmark_filename_list is not None
    splitting = "eval_args.split eval_args.order eval_args.group_by split_seed rm_dup_inter"
    yield came_split, splitting, "the data came split"
    by_date = "eval_args.split eval_args.order eval_args.group_by"
    yield data.split_dates, by_date, "split_dates decides the split"
    yield parts.train.timeline, "split_seed", "a split by date draws nothing"
    yield not data.split_dates, "horizon outliers", "it is for --split_dates"
    if reading := parts.train.reading:
        yield "order" not in reading.columns, "order_column", "no order is read from it"
        has_kinds = data.event_weights or any(x == "event" for _, x in reading.signals)
        yield not has_kinds, "event_column", "no kind of event is read from it"
    yield not parts.train.timeline, "horizon", "the log has no times"
    reads_events = model.abilities.reads_events
    alike = f"{name} takes all events alike, and only leaves out those without weight"
    yield not reads_events, "weight_column event_weights", alike
    unused = f"{name} learns nothing from it; only rules, `similar` and the report use it"
    yield not reads_events and not model.abilities.needs_knowledge_graph, "catalog", unused
    yield method != "RS", "eval_args.group_by", f"{method} always splits each user's rows"
    yield data.eval_args["order"] == "TO", "split_seed", "a split by time draws nothing"
    sides = parts.train.user_feat is not None or parts.train.item_feat is not None
    yield not sides, "filter_inter_by_user_or_item", "no .user or .item file is loaded"
    suffixes = as_list(data.additional_feat_suffix or [])
    unread = any(getattr(parts.train, f"{suffix}_feat", None) is None for suffix in suffixes)
    yield unread, "additional_feat_suffix", "load_col lists none of such a file's columns"
    yield not hasattr(parts.train, "kg_feat"), _OF_KNOWLEDGE, f"{name} reads no knowledge graph"
    yield (
        not model.abilities.needs_order and model.source != "outside",
        _OF_SEQUENCES,
        f"{name} is not sequential",
    )
    yield model.ours, _OF_FEATURES, f"{name} reads no features"
    types = {kind.value for kind in parts.train.field2type.values()}
    yield not types & {"float", "float_seq"}, "normalize_all", "no column of numbers is loaded"
    with_lists = types & {"token_seq", "float_seq"}
    yield not with_lists, "seq_len seq_separator", "no column of lists is loaded"
    unlabeled = "labeled" not in modes and (model.ours or sampling.get("distribution"))
    yield (
        unlabeled,
        "threshold LABEL_FIELD",
        "every row counts as a positive; val_interval drops rows",
    )

    fitted = kind.type == ModelType.TRADITIONAL or issubclass(trainer_for(kind), FitTrainer)
    yield fitted, _OF_LEARNING, f"{name} learns nothing by gradients"
    no_negatives = model.ours and not model.defaults().get("train_neg_sample_args", True)
    yield no_negatives, "train_neg_sample_args NEG_PREFIX", f"{name} uses no negative items"
    yield (
        sampling.get("distribution") != "popularity",
        "train_neg_sample_args.alpha",
        "negatives are uniform",
    )
    yield (
        not sampling.get("dynamic"),
        "train_neg_sample_args.candidate_num",
        "negatives are not dynamic",
    )

    yield not model.is_plugin, "backend", f"{name} runs on RecBole's own code"
    yield model.is_plugin, "enable_scaler", f"{name}'s gradients need no scaling"
    on_numba = parts.train.config["device"].type == "cpu" and training.backend in ("auto", "numba")
    flat = settings.values.get("interaction_layers", settings.values.get("n_layers")) == 0
    in_float32 = not on_numba or flat or not getattr(kind, "gathers_bfloat16", True)
    yield model.is_plugin and in_float32, "enable_amp", f"{name} trains in float32 here"
    is_short = settings.training.epochs <= SHORT_RUN * settings.values.get("probe_epochs", 0)
    unprobed = is_short and issubclass(kind, SIURec) and settings["graph_trials"]
    yield unprobed, "graph_trials probe_epochs", "so short a run has no probes"
    is_unchecked = training.epochs <= SHORT_RUN * settings.values.get("check_epochs", 0)
    yield is_unchecked and model.ours, "check_epochs", "so short a run has no check"
    plateau = settings.values.get("lr_schedule") == "plateau"
    yield not plateau, "min_gain", "it is for lr_schedule: plateau"
    yield parts.train.config["device"].type != "cuda", "enable_scaler", "it needs a GPU"
    yield (
        model.is_plugin and modes == {"full"},
        "eval_batch_size",
        f"{name} ranks in blocks of its own",
    )
    yield model.is_plugin and samples_plainly(settings.values), "worker", f"{name} needs no loader"
    yield not samples_plainly(settings.values), "draw_users", "RecBole's loader draws these batches"
    if model.ours:
        reads_pow = getattr(kind, "reads_require_pow", False)
        yield not reads_pow, "require_pow", f"{name} has one form of L2 term"
    elif model.source == "recbole":
        yield from _rules_of_stock_model(settings)
    if issubclass(model.schema, Section):
        yield from (
            (True, keys, why) for why, keys in model.schema.of(settings.values).idle().items()
        )


def _rules_of_stock_model(settings: Settings) -> Iterator[Rule]:
    model = settings.model
    read = keys_read_in(model.module)
    yield "require_pow" not in read, "require_pow", f"{model.label} has one form of L2 term"
    yield True, UNREAD_KEYS.get(model.name, ""), f"RecBole's {model.name} never reads it"
    if model.abilities.needs_order:
        unread = TransformSettings.model_fields.keys() - read
        if transform := model_defaults(model.name).get("transform"):
            unread -= set(PARAMETERS[transform])
        keys = " ".join(["transform", *sorted(unread)])
        yield True, keys, f"{model.label} does not read the fields that this transform adds"


def _at(values: Any, path: str) -> Any:
    for key in path.split("."):
        values = (values or {}).get(key)
    return values


def find_unused_settings(
    settings: Settings, parts: Splits, searched: Iterable[str] = ()
) -> dict[str, str]:
    """Each with its reason. A file that repeats a default is no mistake."""
    defaults = defaults_of(settings.model, settings.dataset).values | {
        "split_seed": settings.training.seed
    }
    idle: dict[str, str] = {}
    for applies, keys, reason in _rules(settings, parts):
        for key in keys.split() if applies else ():
            given = (
                key.partition(".")[0] in settings.chosen and _at(settings.values, key) is not None
            )
            if key in searched or (given and _at(settings.values, key) != _at(defaults, key)):
                idle.setdefault(key, reason)
    return idle


def warn_of_unused(idle: dict[str, str]) -> None:
    for key, reason in idle.items():
        logger.warning("%s has no effect: %s.", key, reason)
