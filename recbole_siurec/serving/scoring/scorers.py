"""How a run's lists are ranked. `scorer_for` picks the way once, when the run is loaded."""

import logging
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.auto.content import Content
from recbole_siurec.auto.engine import Engine
from recbole_siurec.auto.trends import best_sellers
from recbole_siurec.config.settings import trained_parts
from recbole_siurec.evaluation.ranking import top_items
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.functional import top_unseen, unit_rows
from recbole_siurec.models.history import HistoryRecommender
from recbole_siurec.models.registry import model_class
from recbole_siurec.serving.lister import Asked
from recbole_siurec.serving.run_files import RunArrays
from recbole_siurec.serving.scoring.diversity import diversify, similarity_features
from recbole_siurec.serving.scoring.new_users import FoldIn
from recbole_siurec.serving.scoring.rebuilt import Rebuilt
from recbole_siurec.serving.scoring.vectors import Vectors, stock_vectors

logger = logging.getLogger(__name__)
Lists = tuple[NDArray[Any], NDArray[Any]]  # scores and items, a row for each user
_Best = tuple[Tensor, Tensor]


class Scorer(Rebuilt):
    """Asks the model for a known user's scores, and gives anyone else a vector."""

    reads_order = False  # whether `seen` must count each user's items back from the latest
    reads_events = False

    def rank(self, asked: Asked, top: int, count: int, diversity: float) -> Lists:
        """Each user's best `top`; with `diversity`, out of the best `count`."""
        best = self._best(asked, count)
        scores, items = diversify(*best, self._features, top, diversity) if diversity else best
        return scores.float().numpy(force=True), items.numpy(force=True)

    def _best(self, asked: Asked, count: int) -> _Best:
        if asked.source == "model":
            return self._known(asked.places, asked.hidden, count)
        if asked.source == "history":
            return self._from_items(asked.seen, asked.hidden, count)
        return self._popular(asked.hidden, count)

    def likeness(self, place: int) -> NDArray[Any]:
        """Of every item to this one; minus infinity where nothing is known."""
        if not self._described[place]:
            alike = self._content.alike(place) if self._content else np.zeros(len(self._described))
            return np.where(alike > 0, alike, -np.inf)
        unit = unit_rows(self.vectors.items)
        return np.where(self._described, (unit @ unit[place]).numpy(force=True), -np.inf)

    @cached_property
    def _described(self) -> NDArray[np.bool_]:
        """The items whose vectors mean something. Those that were never trained are all alike."""
        described = self.run.trained_pairs.sum(0) > 0
        if self.run.settings.model.is_plugin and self.run.data.links and not described[1:].all():
            kin = getattr(self.model, "kin", None) if self.run.settings.model.ours else None
            described[kin.items if kin else []] = True
        return described

    @cached_property
    def _content(self) -> Content | None:
        return Content.of(self.run.catalog, self.run.item_ids) if self.run.catalog else None

    @cached_property
    def vectors(self) -> Vectors:
        if self.run.settings.model.is_plugin and (own := self.model.vectors()):
            return Vectors(own[0], own[1], exact=False)  # a blend's graph part, say
        vectors = stock_vectors(self.model, self.dataset)
        if not vectors.exact:
            label = self.run.settings.model.label
            logger.warning("%s has no vectors of its own; these approximate its scores.", label)
        return vectors

    def _by_products(self, users: Tensor, items: Tensor, seen: sp.csr_array, top: int) -> _Best:
        return choose("auto", self.device, items.dtype).top_items(users, items, seen, top)

    def _known(self, places: Any, seen: sp.csr_array, top: int) -> _Best:
        return top_items(self.model, self.dataset, torch.from_numpy(places), seen, top)

    def _from_items(self, seen: sp.csr_array, hidden: sp.csr_array, top: int) -> _Best:
        return self._by_products(self._new_vectors(seen), self.vectors.items, hidden, top)

    def _popular(self, seen: sp.csr_array, top: int) -> _Best:
        return self._by_products(self._counts.new_ones(seen.shape[0], 1), self._counts, seen, top)

    def _new_vectors(self, histories: sp.csr_array) -> Tensor:
        return self._fold_in(histories.astype(bool)).to(self.device)

    @cached_property
    def _counts(self) -> Tensor:
        run, counts = self.run, self.run.trained_pairs.sum(0)
        if run.data.events:
            window = run.timeline.window if run.timeline else None
            counts = best_sellers(run.events(trained_parts(run.settings)), run.shape[1], window)
        return torch.from_numpy(counts).float()[:, None].to(self.device)

    @cached_property
    def _fold_in(self) -> FoldIn:
        return FoldIn(self.vectors.users, self.vectors.items, self.run.trained_pairs)

    @cached_property
    def _features(self) -> Tensor:
        entry = self.run.settings.model
        if entry.is_plugin and model_class(entry).overrides("similarity_rows"):
            return self.model.similarity_rows()
        return similarity_features(self.vectors.items)


class VectorScorer(Scorer):
    """From the stored vectors alone: the model is never built."""

    @cached_property
    def vectors(self) -> Vectors:
        users, items = (torch.from_numpy(x).float().to(self.device) for x in self.run.vectors or ())
        return Vectors(users, items)

    def _known(self, places: Any, seen: sp.csr_array, top: int) -> _Best:
        return self._by_products(self.vectors.users[places], self.vectors.items, seen, top)


class HistoryScorer(Scorer):
    """For a model that scores anyone from their items."""

    reads_order = True

    @torch.no_grad()
    def _from_items(self, seen: sp.csr_array, hidden: sp.csr_array, top: int) -> _Best:
        model, best = self.model, []
        for start in range(0, seen.shape[0], model.users_per_block):
            block = seen[rows := slice(start, start + model.users_per_block)]
            vectors = self._new_vectors(block) if model.vectors() else None
            best.append(top_unseen(model.score_histories(block, vectors), hidden[rows], top))
        return torch.cat([each[0] for each in best]), torch.cat([each[1] for each in best])


class EngineScorer(Scorer):
    """For a model whose fitted values are an `Engine`, which scores in NumPy."""

    reads_events = True

    @cached_property
    def engine(self) -> Engine:
        return Engine.from_values(self.run.fitted["engine"])

    def _best(self, asked: Asked, count: int) -> _Best:
        assert asked.events is not None
        scores, items = self.engine.top(asked.events, asked.hidden, count)
        return torch.from_numpy(scores), torch.from_numpy(items).long()

    def likeness(self, place: int) -> NDArray[Any]:
        alike = self.engine.likeness(place)
        return np.where(alike > 0, alike, -np.inf)

    @cached_property
    def _features(self) -> Tensor:
        return similarity_features(torch.from_numpy(self.engine.item_vectors()))


def scorer_for(run: RunArrays, device: str) -> Scorer:
    entry = run.settings.model
    if entry.is_plugin and "engine" in run.fitted:
        return EngineScorer(run, device)
    if run.vectors:
        return VectorScorer(run, device)
    by_history = entry.is_plugin and issubclass(model_class(entry), HistoryRecommender)
    return (HistoryScorer if by_history else Scorer)(run, device)
