"""Auto: candidates from several models, in the order of a small learned ranker."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.history import pair_scores
from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import Events
from recbole_siurec.data.interactions.reader import splits_by_time
from recbole_siurec.data.users.labels import select_users
from recbole_siurec.data.users.table import UserTable
from recbole_siurec.models.auto.context import LogContext, LogTraits
from recbole_siurec.models.auto.cross_fitting import CrossFitted
from recbole_siurec.models.auto.pipeline import Pipeline, users_per_block
from recbole_siurec.models.auto.settings import AutoSettings
from recbole_siurec.models.auto.sources.inputs import Past, SourceMemory
from recbole_siurec.models.auto.sources.lookup import choose_sources
from recbole_siurec.models.auto.state import SourceState
from recbole_siurec.recbole_adapter.dataset import extract_events

# For the estimate of memory.
_BYTES_PER_EVENT = 300
_BYTES_PER_LINK = 8
_OTHER_BYTES_PER_ITEM = 12288
_BYTES_PER_CANDIDATE = 160  # its features
_FOLDS_BEYOND_PERIODS = 2  # validation and the test


class Auto(PluginRecommender, GeneralRecommender):
    """Gathers candidates from several sources, and orders them with a small learned ranker.

    A source proposes items for a user, and describes any candidate to the ranker. The built-in
    ones, by their names in the setting `sources`, are:

    - `item_item`: NormEASE's largest weights, for the whole history and for its recent part.
    - `graph`: SIURec's vectors.
    - `softmax`, `als` and `spectrum`: the vectors of BSL, of iALS and of ChebyCF's ideal filter.
      With a split by date they are used only if `sources` lists them.
    - `trends` and `short_trends`: each item's share of the recent events and its rise, with
      half-lives from four periods down to 1/256 of one. They need a split by date.
    - `exposure`: how well an item sold while the user was active and passed it over. It needs a
      split by date.
    - `repeats`: how often and how lately the user took an item, and whether it is due again. It
      needs a split by date, or that repeats are allowed.
    - `transitions`: what an item's users took next, and what they have taken lately. It needs a
      split by time or date.
    - `catalog`: how much of the history is like an item, column by column, and how well like items
      sell. It needs a catalogue.
    - `tastes`: how much more or less often than everyone the user takes items with the same words
      and labels. It needs a catalogue, and is a default only with a split by date.
    - `catalog_vectors`: the cosines of an item's embedding with the history's. It needs a catalogue
      with a column of embeddings.
    - `attributes`: what people with the same values take. It needs a user table.

    A model in `sources` learns from the distinct pairs of users and items, under its own defaults;
    for other settings, name a subclass with other `defaults`. One with vectors is trained once. One
    that only scores histories is trained for each period, and its scores for histories of one item
    are stored, which is exact only for a model that is linear in the history. RecBole's own models
    and knowledge-graph models are refused.

    The sources and popularity take turns to fill a user's candidates. All other items follow in the
    order of a plain mix of popularity and the sources' scores, so a list of any length is full.

    The ranker is a linear score plus one hidden layer, under a softmax over each user's candidates,
    and reads no ids. With a split by date it learns from the last `n_periods` periods before
    validation, each with sources that know only earlier events. With any other split it learns from
    validation. Validation is then scored in five folds of users, each by a ranker that did not
    learn from it. Those are not stored, so score a loaded model on the test only.

    Validation makes two choices, which the result holds under `sources` and `ranked_by`:

    - The ranker is tried without each source. `item_item`, `trends`, `repeats`, `catalog` and any
      that `sources` lists always stay. `graph` stays if it adds 1% to the metric and lowers the
      loss, and any other if it raises the metric or lowers the loss.
    - Known and new users each get the ranker's order, unless one source or baseline alone does
      better for them. So where promotions decide what sells, the lists may be recent popularity.

    It has no torch parameters. `AutoTrainer` fits a `Pipeline`, which is stored as `fitted`.

    Attributes:
        config: The run's configuration, from which the sources' own models take seed and device.
        events: The training events, in the order `sort_by_user`.
        catalog: The catalogue, if there is one.
        user_table: The user table, if there is one.
        attributes: Each user's labels in it.
        item_ids: Each item's id.
        sources: The sources in use, without those that every `Auto` has.
        context: What holds at every moment of the log.
        source_memory: What the sources work out once in a training.
        findings: What training has chosen and measured, for the run's result.
    """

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
        """Find the sources that suit the data.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split.
        """
        super().__init__(config, dataset)
        self.config = config
        self.events = extract_events(dataset).sort_by_user()
        self.catalog: Catalog | None = getattr(dataset, "catalog", None)
        self.item_ids = dataset.field2id_token[self.ITEM_ID]
        self.user_table: UserTable | None = getattr(dataset, "user_table", None)
        user_ids = dataset.field2id_token[self.USER_ID]
        self.attributes = self.user_table.attributes_of(user_ids) if self.user_table else None

        data_settings = DataSettings.from_values(config)
        timeline = getattr(dataset, "timeline", None)
        log = LogTraits(
            is_split_by_date=bool(timeline),
            is_ordered=splits_by_time(data_settings) and bool(self.events.times.any()),
            allows_repeats=data_settings.allows_repeats,
            has_catalog=bool(self.catalog),
            has_item_vectors=bool(self.catalog and self.catalog.vectors),
            has_user_table=bool(self.user_table),
        )
        # RecBole's own `Config` brings no classes along.
        named_code = getattr(config, "named_code", {})
        self.sources = choose_sources(self.settings.sources, named_code, log)
        self.context = LogContext(
            n_items=self.n_items,
            sources=tuple(source.name for source in self.sources),
            lists_repeats=log.allows_repeats or bool(data_settings.repeatable),
            n_candidates=self.settings.n_candidates,
            is_ordered=log.is_ordered,
            period=timeline.period if timeline else None,
            window=timeline.window if timeline else None,
        )
        self.source_memory = SourceMemory()
        self.findings: dict[str, Any] = {}
        self._pipeline: Pipeline | None = None
        self._pipeline_values: dict[str, Any] | None = None  # the `fitted` that it was read from
        self._cross_fitted: CrossFitted | None = None

    @classmethod
    @override
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        n_folds = config["n_periods"] + _FOLDS_BEYOND_PERIODS
        n_users = min(config["lesson_users"], dataset.user_num) * n_folds
        bytes_per_item = _BYTES_PER_LINK * config["item_neighbours"] + _OTHER_BYTES_PER_ITEM
        return (
            _BYTES_PER_EVENT * len(dataset)
            + bytes_per_item * dataset.item_num
            + _BYTES_PER_CANDIDATE * n_users * config["n_candidates"]
        )

    def fit_sources(self, events: Events) -> SourceState:
        """Fit the sources to these `events`, sorted by `sort_by_user`, and to no others."""
        return SourceState.fit(self.sources, Past(self, events))

    def keep_sources(self, names: Collection[str]) -> None:
        """Drop every source that is not among `names`."""
        self.sources = [source for source in self.sources if source.name in names]
        self.context = replace(self.context, sources=tuple(source.name for source in self.sources))

    @override
    def fit(self) -> dict[str, Any]:
        # Only a model that scores before its trainer has run comes here. It gets no ranker.
        quick_sources = [source for source in self.sources if not source.is_slow]
        past = Past(self, self.events)
        past.context = replace(self.context, sources=tuple(source.name for source in quick_sources))
        return self._to_fitted(Pipeline.without_ranker(SourceState.fit(quick_sources, past)))

    def _to_fitted(self, pipeline: Pipeline) -> dict[str, Any]:
        return {"engine": pipeline.to_stored(), "item_settings": self.source_memory.item_settings}

    def use(self, pipeline: Pipeline) -> None:
        """Make this `pipeline` the one that scores, and that is stored."""
        self._fitted = self._to_fitted(pipeline)

    @property
    def is_fitted(self) -> bool:
        """Whether it has a pipeline."""
        return bool(self._fitted)

    @property
    def pipeline(self) -> Pipeline:
        """The fitted sources and ranker. Loading other weights replaces it."""
        if self._pipeline is None or self._pipeline_values is not self.fitted:
            self._pipeline_values = self.fitted
            self._pipeline = Pipeline.from_stored(self.fitted["engine"])
        return self._pipeline

    @override
    def summary(self) -> dict[str, Any]:
        return self.findings

    @contextmanager
    def scoring_with(self, cross_fitted: CrossFitted | None) -> Iterator[None]:
        """Let the pipelines of `cross_fitted`, if any, stand in for the stored one in the block."""
        self._cross_fitted = cross_fitted
        try:
            yield
        finally:
            self._cross_fitted = None

    def top_lists(self, users: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, Tensor]:
        """Make lists without scoring every item, which evaluation prefers.

        Args:
            users: The users.
            seen: The items that each of them must not get, shaped (users, n_items).
            k: The length of a list.

        Returns:
            The scores and their items, best first, each shaped (users, k).
        """
        user_indices = users.cpu().numpy()
        events = self.events.select_users(user_indices)
        attributes = select_users(self.attributes, user_indices)
        if self._cross_fitted:
            scores, items = self._cross_fitted.top(user_indices, events, seen, k, attributes)
        else:
            scores, items = self.pipeline.top(events, seen, k, attributes=attributes)
        return torch.from_numpy(scores), torch.from_numpy(items).long()

    def _score_users(self, users: Tensor) -> Tensor:
        user_indices = users.cpu().numpy()
        events = self.events.select_users(user_indices)
        attributes = select_users(self.attributes, user_indices)
        if self._cross_fitted:
            scores = self._cross_fitted.all_scores(user_indices, events, attributes)
        else:
            scores = self.pipeline.all_scores(events, len(users), attributes)
        return torch.from_numpy(scores).to(users.device)

    @override
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        blocks = interaction[self.USER_ID].split(users_per_block(self.n_items))
        return torch.cat([self._score_users(users) for users in blocks]).view(-1)

    @override
    def predict(self, interaction: Interaction) -> Tensor:
        users = interaction[self.USER_ID]
        items = interaction[self.ITEM_ID]
        return pair_scores(self._score_users, users, items, users_per_block(self.n_items))
