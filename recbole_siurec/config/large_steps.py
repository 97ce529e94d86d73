"""The graph models' default schedule, of few large steps at a high rate.

A step costs the whole graph, so such a schedule takes a small share of the authors' time. Its
values suit only one another. They therefore all yield to a rate or a batch that the user chose.
"""

from collections.abc import Collection, Mapping
from typing import Any

from recbole_siurec.config.registry import ModelEntry
from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import PROPERTIES

# Whoever sets one of these has a schedule of their own.
_OVERRULING_KEYS = frozenset({"learner", "learning_rate", "max_batches", "train_batch_size"})


def large_step_defaults(model: ModelEntry) -> dict[str, Any]:
    """Return the settings of the model's schedule of large steps, which are none if it has none.

    A user's class has the schedule of the model that it extends, less what its `defaults` name.
    """
    if not (model.ancestor and model.ancestor.is_builtin):
        return {}
    own_keys = model.custom_defaults().keys()
    if own_keys & _OVERRULING_KEYS:
        return {}
    schedule = read_yaml(PROPERTIES / "large_steps.yaml").get(model.ancestor.name, {})
    return {key: value for key, value in schedule.items() if key not in own_keys}


def undo_large_steps(
    values: Mapping[str, Any],
    chosen: Collection[str],
    model: ModelEntry,
    plain_defaults: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the values that replace the large steps, if the user has a schedule of their own.

    Args:
        values: All settings.
        chosen: The keys that the user set. They are left as they are.
        model: The model.
        plain_defaults: Its defaults without the large steps.
    """
    if _OVERRULING_KEYS.isdisjoint(chosen):
        return {}
    return {
        key: plain_defaults[key]
        for key, value in large_step_defaults(model).items()
        if key not in chosen and values[key] == value  # a stored run may hold other defaults
    }
