"""SIURec and NormEASE, trained on some of a log's events as if there were no others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from recbole.config import Config

from recbole_siurec.auto.fold_in import FoldIn
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.events import Events
from recbole_siurec.data.parts import Parts
from recbole_siurec.models.registry import build_config
from recbole_siurec.nn.item_item import ItemSettings
from recbole_siurec.storage.run_data import Column, RunData
from recbole_siurec.training.assembly import Assembly

_SHARED = ("seed", "reproducibility", "backend", "use_gpu", "gpu_id", "check_memory")
# A fixed number of steps, whatever the size of the data.
_GRAPH = {"lr_schedule": "cosine", "train_batch_size": 128, "max_batches": 20, "window_steps": 8}


def _trained(
    name: str, outer: Config, flags: dict[str, Any], past: Events, later: Events
) -> tuple[Assembly, NDArray[Any], NDArray[Any]]:
    """Also gives the places of its users and items, the padding first."""
    flags = {key: outer[key] for key in _SHARED if outer[key] is not None} | flags
    settings = resolve(name, "log", flags=flags)[0].completed()
    users, items = (np.union1d(0, column) for column in (past.users, past.items))
    later = later[np.isin(later.users, users) & np.isin(later.items, items)]
    places = {"user_id": users, "item_id": items}

    def rows(events: Events) -> dict[str, NDArray[Any]]:
        pairs = events.pairs((users[-1] + 1, items[-1] + 1)).nonzero()
        return {
            x: own.searchsorted(ids) for (x, own), ids in zip(places.items(), pairs, strict=True)
        }

    data = RunData(
        {x: Column(type="token", source=x, length=1, buckets=None) for x in places},
        {field: own.astype(str) for field, own in places.items()},
        {"train": rows(past), "valid": rows(later), "test": rows(Events.of())},
        {},
    )
    training = Assembly(settings, Parts.from_values(build_config(settings), data))
    return training, users, items


def graph_vectors(outer: Config, past: Events, n_items: int, epochs: int) -> FoldIn:
    training, users, items = _trained("SIURec", outer, _GRAPH | {"epochs": epochs}, past, past[:0])
    training.fit(verbose=False)
    own_users, own_items = (table.numpy(force=True) for table in training.model.vectors())
    table = np.zeros((n_items, own_items.shape[1]), np.float32)
    table[items[1:]] = own_items[1:]
    return FoldIn.fitted(own_users, table, past.pairs((users[-1] + 1, n_items))[users])


def item_settings(outer: Config, past: Events, later: Events, trials: int) -> ItemSettings:
    """As NormEASE chooses them on `later`."""
    flags = {"item_trials": trials, "valid_metric": outer["valid_metric"], "search_users": 2048}
    flags |= {"metrics": ["NDCG"], "topk": outer["topk"]}
    if "@" not in outer["valid_metric"]:
        del flags["valid_metric"]
    training = _trained("NormEASE", outer, flags, past, later)[0]
    training.trainer._count_training_data(training.train_data)
    training.trainer._choose_settings(training.valid_data)
    return training.model.item_settings
