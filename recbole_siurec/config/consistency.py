"""Checks of settings against one another, and the values that follow from others.

`Settings.complete` applies them in turn. `register()` applies some to RecBole's own `Config`.
"""

from collections.abc import Collection, Container, Mapping
from typing import Any

from recbole_siurec.config.fields import validate_section
from recbole_siurec.config.recbole_models import model_defaults
from recbole_siurec.config.registry import ModelEntry
from recbole_siurec.config.schema import METRICS_OF_LABELS, METRICS_WITHOUT_CUTOFF
from recbole_siurec.config.transforms import check_transform
from recbole_siurec.errors import InputError

_DYNAMIC_CANDIDATES = 8
# Each setting that adapts training to the data, and the settings that it would overrule.
_OVERRULED_KEYS = {
    "max_batches": ["train_batch_size"],
    "min_batches": ["train_batch_size"],
    "rate_batch_size": ["learning_rate"],
    "short_steps": ["epochs", "lr_schedule", "learning_rate", "max_batches", "train_batch_size"],
    "min_gain": ["train_batch_size", "learning_rate", "stopping_step"],
    "least_graph_gain": ["epochs", "graph_trials"],
}


def match_metrics(values: Mapping[str, Any], is_metric_chosen: bool) -> dict[str, Any]:
    """Return `metrics`, `topk` and `valid_metric`, such that the validation metric is computed.

    Args:
        values: All settings.
        is_metric_chosen: Whether the user set `valid_metric`. If so, it is added to `metrics` and
            `topk`. If not, it follows them.
    """
    name, _, cutoff = values["valid_metric"].partition("@")
    metrics = list(values["metrics"])
    topk = sorted(set(values["topk"]))
    is_listed = name.lower() in map(str.lower, metrics)
    if cutoff and not is_metric_chosen:
        if not is_listed:
            name = metrics[0]
        if name.lower() in METRICS_WITHOUT_CUTOFF:
            cutoff = ""
        elif int(cutoff) not in topk:
            cutoff = str(topk[0])
    elif not is_listed:
        metrics.append(name)
    if not cutoff:
        return {"metrics": metrics, "topk": topk, "valid_metric": name}
    topk = sorted({*topk, int(cutoff)})
    return {"metrics": metrics, "topk": topk, "valid_metric": f"{name}@{cutoff}"}


def require_metrics_for_modes(metrics: Collection[str], modes: Collection[str]) -> None:
    """Refuse `metrics` of ranked lists if one of the evaluation `modes` ranks nothing."""
    if "labeled" in modes and any(name.lower() not in METRICS_OF_LABELS for name in metrics):
        raise InputError(
            "eval_args.mode: labeled compares each row's score with its label, and ranks nothing. "
            "It needs labels (a column LABEL_FIELD, or --threshold.rating=4), and metrics such as "
            "--metrics=AUC,LogLoss."
        )


def require_usable_transform(model: ModelEntry, values: Mapping[str, Any]) -> None:
    """Refuse a `transform` in `values` with which `model` cannot train."""
    transform = values["transform"]
    needed = model_defaults(model.recbole_ancestor_name).get("transform")
    if needed and transform != needed and model.source == "recbole":
        raise InputError(f"transform: {model.label} needs {needed}.")
    if transform == "user_defined":
        if model.source != "outside" or model.is_plugin:
            raise InputError("transform: user_defined is for a plain RecBole class of yours.")
    elif transform:
        if not model.abilities.needs_order:
            raise InputError(f"transform is for sequences, and {model.label} reads none.")
        if model.abilities.learns_every_step:
            raise InputError(f"transform changes prefixes, and {model.label} trains on none.")
        check_transform(values)


def require_order_of_time(model: ModelEntry, values: Mapping[str, Any]) -> None:
    """Refuse a random split in `values` for a `model` that would then read the future."""
    eval_args = values["eval_args"]
    is_by_time = eval_args["order"] == "TO" or "TS" in eval_args["split"]
    if model.abilities.needs_order and not is_by_time:
        raise InputError(
            f"eval_args.order: {model.label} foretells what comes next, so the split must be in "
            "the order of time, TO."
        )


def ignores_negatives(model: ModelEntry, values: Mapping[str, Any]) -> bool:
    """Return whether, under `values`, a sequential `model` takes a softmax over all items."""
    return model.abilities.needs_order and values.get("loss_type") == "CE"


def add_candidate_count(sampling: dict[str, Any]) -> dict[str, Any]:
    """Return `sampling`, a `train_neg_sample_args`, with candidates for dynamic negatives.

    RecBole's default would pick each dynamic negative out of no candidates, and crash.
    """
    if sampling.get("dynamic") and not sampling.get("candidate_num"):
        return sampling | {"candidate_num": _DYNAMIC_CANDIDATES}
    return sampling


def switch_off_scaling(model: ModelEntry, chosen: Container[str]) -> dict[str, None]:
    """Return an empty value for each setting that would overrule a choice of the user's.

    So a batch size, a rate or a length that the user chose is taken as it is.

    Args:
        model: The model, which has only some of these settings.
        chosen: The keys that the user set. One of these is never switched off.
    """
    switched_off: dict[str, None] = {}
    for key, overruled_keys in _OVERRULED_KEYS.items():
        is_default = key in model.schema.model_fields and key not in chosen
        if is_default and any(overruled in chosen for overruled in overruled_keys):
            switched_off[key] = None
    return switched_off


def check_model_values(model: ModelEntry, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the own settings of `model` out of all `values`, checked, and as JSON holds them."""
    if model.is_plugin:
        if values["learner"] == "sparse_adam":
            raise InputError(
                f"learner: {model.name} has dense gradients, which sparse_adam refuses."
            )
        sampling = values["train_neg_sample_args"]
        has_negatives = sampling and sampling.get("distribution", "uniform") not in (None, "none")
        if needs_negatives(model) and not has_negatives:
            raise InputError(f"train_neg_sample_args: {model.name} needs negative items.")
    return validate_section(model.schema, values, model.name).model_dump(mode="json")


def needs_negatives(model: ModelEntry) -> bool:
    """Return whether `model` learns from negative items: it does unless its defaults draw none."""
    return bool(model.defaults().get("train_neg_sample_args", True))
