"""SIURec and NormEASE, trained on some of a log's events as if there were no others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from recbole.config import Config

from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.events import Events
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.normease.solver import ItemSettings
from recbole_siurec.nn.spectrum import leading_vectors
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.run_data import Column, RunData
from recbole_siurec.training.setup import TrainingSetup

_SHARED = ("seed", "reproducibility", "backend", "use_gpu", "gpu_id", "check_memory")
# A fixed number of steps, whatever the size of the data.
_PACE = {"lr_schedule": "cosine", "train_batch_size": 128, "max_batches": 20}
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "graph": ("SIURec", _PACE | {"window_steps": 8, "graph_trials": 0}),
    "softmax": (
        "BSL",
        _PACE | {"max_batches": 30, "epochs": 8, "learning_rate": 0.03, "contrast_rows": 1024}
        | {"n_layers": 1, "enable_amp": True},
    ),
    "als": ("iALS", {"embedding_size": 64, "unobserved_weight": 0.3, "sweeps": 5}),
}  # fmt: skip
_BANDS = {"spectrum.first_16": 16, "spectrum.first_64": 64, "spectrum": 256}
_SPECTRUM_ROUNDS = 3
_POPULARITY_POWER = 0.4


def _trained(
    name: str, outer: Config, flags: dict[str, Any], past: Events, later: Events
) -> tuple[TrainingSetup, NDArray[Any], NDArray[Any]]:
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
    training = TrainingSetup(settings, Splits.from_values(build_config(settings), data))
    return training, users, items


def learned_vectors(source: str, outer: Config, past: Events, n_items: int, epochs: int) -> FoldIn:
    """`epochs` are SIURec's."""
    name, flags = _MODELS[source]
    flags = flags | ({"epochs": epochs} if source == "graph" else {})
    training, users, items = _trained(name, outer, flags, past, past[:0])
    training.fit(verbose=False)
    own_users, own_items = (table.numpy(force=True) for table in training.model.vectors())
    table = np.zeros((n_items, own_items.shape[1]), np.float32)
    table[items[1:]] = own_items[1:]
    return FoldIn.fitted(own_users, table, past.pairs((users[-1] + 1, n_items))[users])


def spectrum(model: PluginRecommender, past: Events) -> dict[str, FoldIn]:
    """ChebyCF's ideal filter, at several ranks."""
    pairs, rank = past.pairs((model.n_users, model.n_items)), max(_BANDS.values())
    _, vectors = leading_vectors(
        model.kernels, normalised(pairs), rank, model.place.device, _SPECTRUM_ROUNDS
    )
    degrees = pairs.sum(0).astype(np.float32)[:, None]
    basis = vectors.numpy(force=True) * (degrees > 0)
    scale = degrees.clip(1) ** _POPULARITY_POWER
    return {
        name: FoldIn(basis[:, :size] * scale, basis[:, :size] / scale, None)
        for name, size in _BANDS.items()
    }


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
