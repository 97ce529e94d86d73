"""One protocol for models whose families have different defaults in RecBole.

Alone, a context-aware model is scored on labels, a sequential one on each user's last item, and any
other on a random tenth of each user's items. In one table they must rank the same held-out items.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.recbole_models import recbole_defaults
from recbole_siurec.config.settings import (
    LEAVE_LAST_OUT,
    Settings,
    evaluation_modes,
    package_defaults,
)

_PROTOCOL_KEYS = ("eval_args", "metrics", "topk", "valid_metric", "threshold")


def _general_defaults() -> dict[str, Any]:
    return recbole_defaults("", "general", "") | package_defaults()


def shared_defaults(abilities: Collection[Abilities]) -> dict[str, Any]:
    """Return the defaults that replace those of each model in a table of models with `abilities`.

    They are those of a general model. Beside a model that needs the order, each user's last item is
    held out.
    """
    if all(model.learns_from_pairs for model in abilities):
        return {}
    general = _general_defaults()
    defaults = {key: general[key] for key in _PROTOCOL_KEYS}
    if any(model.needs_order for model in abilities):
        defaults["eval_args"] |= LEAVE_LAST_OUT
    return defaults


def with_negatives(settings: Settings) -> Settings:
    """Return the `settings`, with negative items for a context-aware model that is to rank.

    By default it learns from the rows' labels, and here every row is a like.
    """
    is_ranking = "labeled" not in evaluation_modes(settings.data.eval_args).values()
    key = "train_neg_sample_args"
    if not (settings.model.abilities.needs_features and is_ranking) or settings[key]:
        return settings
    return replace(settings, values=settings.values | {key: _general_defaults()[key]})
