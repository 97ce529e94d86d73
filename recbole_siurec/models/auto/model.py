"""Auto: candidates from several models, in the order of a small learned ranker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor

from recbole_siurec.base.history import pair_scores
from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.events import Events
from recbole_siurec.data.interactions.reader import splits_by_time
from recbole_siurec.models.auto.cross_fitting import CrossFitted
from recbole_siurec.models.auto.engine import Engine, users_per_block
from recbole_siurec.models.auto.settings import AutoSettings
from recbole_siurec.models.auto.snapshot import Setup, Snapshot
from recbole_siurec.models.auto.spaces import SOURCES
from recbole_siurec.models.normease.solver import ItemItem, ItemSettings
from recbole_siurec.models.normease.sparse_solver import sparse_weights
from recbole_siurec.recbole_adapter.dataset import events_of

_ACTIVE_ITEMS = 2048, 300_000  # so many items for so many events; the solve's cost is their cube
_MOST_ACTIVE_ITEMS = {True: 8192, False: 50_000}  # by whether it is solved anew for each period


class Auto(PluginRecommender, GeneralRecommender):
    Settings: TypeAlias = AutoSettings
    settings: AutoSettings
    search_space = """
        n_candidates choice [96, 160, 256]
        ranker_steps choice [100, 300]
    """
    trainer = "recbole_siurec.models.auto.trainer:AutoTrainer"
    needs_trainer = True
    abilities = Abilities(reads_events=True, has_ranker=True)
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        data, timeline = DataSettings.of(config), getattr(dataset, "timeline", None)
        catalog, self.events = getattr(dataset, "catalog", None), events_of(dataset).by_user()
        ordered = splits_by_time(data) and bool(self.events.times.any())
        possible = dict.fromkeys(("item_item", *SOURCES), True)
        possible |= {"trends": bool(timeline), "transitions": ordered}
        possible |= {"repeats": bool(timeline or data.allows_repeats), "catalog": bool(catalog)}
        usual = possible.keys() - (SOURCES[1:] if timeline else ())
        wanted = usual if self.settings.sources is None else self.settings.sources
        self.setup = Setup(
            self.n_items,
            tuple(source for source in possible if possible[source] and source in wanted),
            data.allows_repeats or bool(data.repeatable),
            self.settings.n_candidates,
            ordered,
            *((timeline.period, timeline.window) if timeline else ()),
        )
        self.catalog, self.item_ids = catalog, dataset.field2id_token[self.ITEM_ID]
        self.item_settings: ItemSettings | None = None
        self.findings: dict[str, Any] = {}
        self._content: Content | None = None
        self._engine: tuple[Any, Engine] | None = None
        self._cross_fitted: CrossFitted | None = None

    @classmethod
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        users = min(config["lesson_users"], dataset.user_num) * (config["n_periods"] + 2)
        tables = dataset.item_num * (8 * config["item_neighbours"] + 12288)
        return 300 * len(dataset) + tables + 160 * users * config["n_candidates"]

    def snapshot(self, past: Events) -> Snapshot:
        """What follows from these events, which are `by_user`, and from no others."""
        sources = self.setup.sources
        if self.catalog and "catalog" in sources and not self._content:
            self._content = Content.of(self.catalog, self.item_ids)
        item_item = self._item_item(past) if "item_item" in sources else None
        return Snapshot.of(past, self.setup, item_item, self._content)

    def active_items(self, past: Events) -> Any:
        """Those that the item-item model is solved for: the ones with most events, lately."""
        period, (usual, of_events) = self.setup.period, _ACTIVE_ITEMS
        most = _MOST_ACTIVE_ITEMS[bool(period)]
        if period:
            most = min(most, max(usual // 2, int(usual * (len(past) / of_events) ** (1 / 3))))
        fading = (
            np.exp2(((past.times - past.times.max()) / period / 2).clip(-99)) if period else None
        )
        activity = np.bincount(past.items, fading, self.n_items)
        order = np.argsort(-activity, kind="stable")[: self.settings.active_items or most]
        return np.sort(order[activity[order] > 0]).astype(np.int32)

    def _item_item(self, past: Events) -> sp.csr_array:
        active = self.active_items(past)
        pairs = past.pairs((self.n_users, self.n_items))[:, active]
        model = ItemItem(pairs[np.diff(pairs.indptr) > 0], "dense" if self.setup.period else "auto")
        usual = ItemSettings(model.typical_l2(0.5) / 2, 0.5, 0.3, 0.1, 0)
        weights = sparse_weights(
            model,
            self.kernels,
            self.place.device,
            self.item_settings or usual,
            self.settings.item_neighbours,
        ).tocoo()
        places = active[weights.row], active[weights.col]
        return sp.coo_array((weights.data, places), (self.n_items,) * 2).tocsr()

    def fit(self) -> dict[str, Any]:
        """Before its trainer has taught the ranker, the item-item model stands alone."""
        snapshot = self.snapshot(self.events)
        snapshot = snapshot.with_sources(tuple(x for x in self.setup.sources if x not in SOURCES))
        return self.values_of(Engine.untaught(snapshot))

    def values_of(self, engine: Engine) -> dict[str, Any]:
        chosen = self.item_settings and self.item_settings.to_stored()
        return {"engine": engine.to_stored(), "item_settings": chosen}

    def use(self, engine: Engine) -> None:
        self._fitted = self.values_of(engine)

    def keep_sources(self, sources: Any) -> None:
        self.setup = replace(
            self.setup, sources=tuple(x for x in self.setup.sources if x in sources)
        )

    @property
    def engine(self) -> Engine:
        if not self._engine or self._engine[0] is not self.fitted:
            self._engine = self.fitted, Engine.from_stored(self.fitted["engine"])
        return self._engine[1]

    def summary(self) -> dict[str, Any]:
        return self.findings

    @contextmanager
    def scoring_with(self, cross_fitted: CrossFitted) -> Iterator[None]:
        """Let these engines stand in for the stored one, inside the block."""
        self._cross_fitted = cross_fitted
        try:
            yield
        finally:
            self._cross_fitted = None

    def top_lists(self, users: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, Tensor]:
        indices = users.cpu().numpy()
        events = self.events.of_users(indices)
        if self._cross_fitted:
            scores, items = self._cross_fitted.top(indices, events, seen, k)
        else:
            scores, items = self.engine.top(events, seen, k)
        return torch.from_numpy(scores), torch.from_numpy(items).long()

    def _scores(self, users: Tensor) -> Tensor:
        indices = users.cpu().numpy()
        events = self.events.of_users(indices)
        if self._cross_fitted:
            scores = self._cross_fitted.all_scores(indices, events)
        else:
            scores = self.engine.all_scores(events, len(users))
        return torch.from_numpy(scores).to(users.device)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        blocks = interaction[self.USER_ID].split(users_per_block(self.n_items))
        return torch.cat([self._scores(users) for users in blocks]).view(-1)

    def predict(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        return pair_scores(self._scores, users, items, users_per_block(self.n_items))
