"""Models that sources train on some of a log's events, as if there were no others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import prune_rows
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.config.registry import Model, find_model
from recbole_siurec.config.settings import default_settings, resolve
from recbole_siurec.data.events import Events
from recbole_siurec.models.auto.pipeline import split_into_blocks, users_per_block
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.recbole_adapter.model_builder import build_config, model_class
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.run_data import FieldDescription, RunData
from recbole_siurec.training import FitTrainer, trainer_for
from recbole_siurec.training.setup import TrainingSetup

_INHERITED_SETTINGS = ("seed", "reproducibility", "backend", "use_gpu", "gpu_id", "check_memory")
_VALIDATION_SHARE = 0.1  # of the pairs, for a model that stops early


class InnerModel:
    """A model with a data set of its own, which has only the users and items of its events.

    Attributes:
        training: The model, its trainer and its data.
        users: The log's index of each of its users, the padding first.
        items: The log's index of each of its items, the padding first.
    """

    def __init__(
        self,
        model: Model,
        settings: Mapping[str, Any],
        past: Past,
        events: Events | None = None,
        validation: Events | None = None,
    ) -> None:
        """Build the model, untrained.

        Args:
            model: Its name or its class.
            settings: What differs from its defaults. It also takes the seed and device of `Auto`.
            past: The moment at which it is trained.
            events: Its training events, if they are not all those of `past`.
            validation: Its validation events. Those of other users or items are left out.
        """
        events = past.events if events is None else events
        validation = Events.from_arrays() if validation is None else validation
        self._shape = past.shape
        self.users = np.union1d(0, events.users)
        self.items = np.union1d(0, events.items)
        is_known = np.isin(validation.users, self.users) & np.isin(validation.items, self.items)

        ids = {"user_id": self.users.astype(str), "item_id": self.items.astype(str)}
        columns = {
            name: FieldDescription(type="token", source=name, length=1, buckets=None)
            for name in ids
        }
        splits = {
            "train": self._pair_table(events),
            "valid": self._pair_table(validation[is_known]),
            "test": self._pair_table(Events.from_arrays()),
        }
        data = RunData(columns, ids, splits, {})

        config = past.model.config
        inherited = {key: config[key] for key in _INHERITED_SETTINGS if config[key] is not None}
        resolved = resolve(model, "log", flags={**inherited, **settings})[0].complete()
        self.training = TrainingSetup(resolved, Splits.from_run_data(build_config(resolved), data))

    def _pair_table(self, events: Events) -> dict[str, NDArray[np.int64]]:
        """Return the distinct pairs of the events, in the model's own indices."""
        users, items = events.pairs(self._shape).nonzero()
        return {
            "user_id": self.users.searchsorted(users),
            "item_id": self.items.searchsorted(items),
        }

    def fit(self) -> None:
        """Train the model."""
        self.training.fit(verbose=False)

    def choose_settings(self) -> None:
        """Let the trainer of a fitted model choose its settings on validation, and stop there."""
        trainer = self.training.trainer
        trainer._count_training_data(self.training.train_data)
        trainer._choose_settings(self.training.valid_data)

    def vectors(self) -> tuple[Floats, Floats]:
        """Return a vector for each user and each item of the log, with zeros for those it lacks."""
        user_vectors, item_vectors = self.training.model.vectors()
        n_users, n_items = self._shape
        return (
            _spread_rows(user_vectors, self.users, n_users),
            _spread_rows(item_vectors, self.items, n_items),
        )

    @torch.no_grad()
    def neighbours(self, items: NDArray[np.int32], count: int) -> sp.csr_array:
        """Score the history that holds nothing but one item, for each of some items.

        Args:
            items: The log's indices of items that the model has, in ascending order.
            count: How many of each item's highest scores are kept.

        Returns:
            The scores above zero, shaped like the log's (n_items, n_items).
        """
        histories = sp.eye_array(len(self.items), format="csr", dtype=np.int32)
        inner_items = self.items.searchsorted(items)
        blocks = []
        for block in split_into_blocks(inner_items, users_per_block(len(self.items))):
            scores = self.training.model.score_histories(histories[block])
            links = _as_links(scores.float().numpy(force=True), block)
            blocks.append(prune_rows(sp.csr_array(links), count))
        inner_links = sp.vstack(blocks, format="coo")
        n_items = self._shape[1]
        cells = items[inner_links.row], self.items[inner_links.col].astype(np.int32)
        return sp.coo_array((inner_links.data, cells), (n_items, n_items)).tocsr()


def _spread_rows(table: torch.Tensor, indices: NDArray[np.int64], n_rows: int) -> Floats:
    """Return a table of `n_rows` that has these rows at these indices, all but the padding."""
    spread = np.zeros((n_rows, table.shape[1]), np.float32)
    spread[indices[1:]] = table[1:].float().numpy(force=True)
    return spread


def _as_links(scores: Floats, history_items: NDArray[np.integer]) -> Floats:
    """Return the scores of histories of one item as links: at least 0, and 0 to the item itself."""
    is_link = np.isfinite(scores)
    is_link[:, 0] = False
    is_link[np.arange(len(scores)), history_items] = False
    scores = np.where(is_link, scores, 0)
    # Log-probabilities are all below zero. Lifting the median to zero keeps their better half.
    floors = np.minimum(np.median(scores, axis=1, keepdims=True), 0)
    return np.where(is_link, (scores - floors).clip(0), 0)


def train_with_defaults(model: Model, past: Past) -> InnerModel:
    """Train a model under its own defaults, on the pairs of the past.

    One that runs epochs is validated on a random share of them, so that it can stop early.

    Args:
        model: Its name or its class.
        past: The events to learn from.
    """
    entry = find_model(model)
    if issubclass(trainer_for(model_class(entry)), FitTrainer):
        inner_model = InnerModel(model, {}, past)
    else:
        most_epochs = past.model.settings.graph_epochs
        settings = {}
        if most_epochs:
            settings["epochs"] = min(most_epochs, default_settings(entry, "log").values["epochs"])
        inner_model = InnerModel(model, settings, past, *_hold_out(past.pairs))
    inner_model.fit()
    return inner_model


def _hold_out(pairs: sp.csr_array) -> tuple[Events, Events]:
    """Split the pairs for training and validation. Each user and item keeps one for training."""
    events = Events.from_arrays(*pairs.nonzero())
    is_held_out = np.random.default_rng(0).random(len(events)) < _VALIDATION_SHARE
    for indices in (events.users, events.items):
        is_held_out[np.unique(indices, return_index=True)[1]] = False
    return events[~is_held_out], events[is_held_out]
