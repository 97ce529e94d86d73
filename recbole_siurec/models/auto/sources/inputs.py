"""What a source is given: the `Past` to fit to, and a `SourceBatch` of users to answer for."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.item_scores import ItemScores, score_by_links
from recbole_siurec.arrays.sparse_rows import AnyRows, SparseRows, row_sums
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.catalog.item_tokens import ItemTokens, look_up_tokens
from recbole_siurec.data.events import Events
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.data.profiles import Profiles
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.inference.scorers.fold_in import FoldIn

if TYPE_CHECKING:
    from recbole_siurec.models.auto.model import Auto
    from recbole_siurec.models.auto.state import SourceState

# How many items a model of items x items covers. Solving for them costs their number cubed, so
# where that is done anew for each period, the number grows with the cube root of the events.
_MOST_ACTIVE_ITEMS = 50_000
_FEWEST_ACTIVE_ITEMS_BY_DATE = 1024
_MOST_ACTIVE_ITEMS_BY_DATE = 8192
_TYPICAL_ACTIVE_ITEMS = 2048
_TYPICAL_EVENTS = 300_000
_ACTIVITY_HALF_LIFE = 2  # periods
_MOST_HALF_LIVES = 99  # so that every item with an event stays above zero


@dataclass
class SourceMemory:
    """What the sources work out once in a training, and use again in its later periods.

    Attributes:
        vectors: The tables of item vectors by name. A checkpoint holds them.
        item_settings: The settings that were chosen for the item-item model, in their stored form.
            A checkpoint holds them, and a refit takes them over.
        content: The catalogue's tokens.
    """

    vectors: dict[str, FoldIn] = field(default_factory=dict)
    item_settings: dict[str, float] | None = None
    content: Content | None = None


class Past:
    """The events up to one moment. A source that learns from nothing else leaks no later event.

    Users and items are indices, and index 0 is the padding of each.

    Attributes:
        events: The arrays `users`, `items`, `times` and `weights`, sorted by user and then by time.
            There is at least one event.
        context: What holds at every moment, such as `n_items` and the length `period`, which is
            None without a split by date.
        shape: The numbers of users and items of the whole log.
        now: The time of the last event.
        memory: What earlier periods have left for this one.
        model: The `Auto` that is trained, for its settings, its catalogue and its device. Its own
            `events` include later ones, and are not for a source to read. Its `item_ids` hold each
            item's id, to join data of your own.
        sales: Each item's number of events.
        expected_sales: The best forecast of those that the sources fitted so far have made.
    """

    def __init__(self, model: "Auto", events: Events) -> None:
        self.events = events
        self.context = model.context
        self.shape: tuple[int, int] = (model.n_users, model.n_items)
        self.now = float(events.times.max())
        self.memory = model.source_memory
        self.model = model
        self.sales = best_sellers(events, model.n_items)
        self.expected_sales: NDArray[np.floating] = self.sales

    @cached
    def pairs(self) -> sp.csr_array:
        """The boolean matrix of who took what, shaped like `shape`."""
        return self.events.pairs(self.shape)

    @cached
    def profiles(self) -> Profiles:
        """The events summed up by pair, visit and user, up to the last user who has any.

        For each of its `events`, `visits` holds the number of the visit, which is all that one user
        did at one time, and `ages` how many periods ago it was.
        """
        n_users = int(self.events.users[-1]) + 1
        return self.context.make_profiles(self.events, n_users, self.now)

    @property
    def content(self) -> Content:
        """The catalogue's tokens and vectors, for a source that applies only with a catalogue."""
        if not self.memory.content:
            assert self.model.catalog is not None
            self.memory.content = Content.from_catalog(self.model.catalog, self.model.item_ids)
        return self.memory.content

    @cached
    def active_items(self) -> NDArray[np.int32]:
        """The items with most events lately, in ascending order. Costly models cover only these."""
        period = self.context.period
        count = _MOST_ACTIVE_ITEMS
        fading = None
        if period:
            affordable = _TYPICAL_ACTIVE_ITEMS * (len(self.events) / _TYPICAL_EVENTS) ** (1 / 3)
            count = max(_FEWEST_ACTIVE_ITEMS_BY_DATE, int(affordable))
            count = min(count, _MOST_ACTIVE_ITEMS_BY_DATE)
            half_lives = (self.now - self.events.times) / period / _ACTIVITY_HALF_LIFE
            fading = np.exp2(-half_lives.clip(max=_MOST_HALF_LIVES))
        activity = np.bincount(self.events.items, fading, self.context.n_items)
        busiest = np.argsort(-activity, kind="stable")[: self.model.settings.active_items or count]
        return np.sort(busiest[activity[busiest] > 0]).astype(np.int32)


class LiveSales(NamedTuple):
    """A source's counts once live events have been added. Each array has a value for each item.

    Attributes:
        counts: The faded weight of the events, under each of the source's `half_lives`.
        periods: How many periods' worth of live events there have been.
        first_ages: How many periods ago the first live event was, or minus infinity.
        last_ages: How many periods ago the last one was, or infinity.
    """

    counts: list[NDArray[np.float64]]
    periods: float
    first_ages: NDArray[np.float64]
    last_ages: NDArray[np.float64]


class SourceBatch:
    """The users whom the sources are asked about, with all that is known of them.

    Attributes:
        state: The fitted sources.
        context: What holds at every moment.
        n_users: The number of users.
        profiles: Their events, summed up by pair, visit and user.
        is_new: For each user, whether they have no events.
    """

    def __init__(
        self,
        state: "SourceState",
        events: Events,
        n_users: int,
        attributes: Attributes | None = None,
    ) -> None:
        """Sum up the users' events.

        Args:
            state: The fitted sources.
            events: In the order `sort_by_user`, with the users numbered from 0.
            n_users: The number of users, which includes those without events.
            attributes: The users' labels in the user table, if any are known.
        """
        self.state = state
        self.context = state.context
        self.n_users = n_users
        self.profiles = state.context.make_profiles(events, n_users, state.now)
        self.is_new = self.profiles.n_distinct_items == 0
        self._attributes = attributes
        self._link_scores: dict[tuple[str, str], ItemScores] = {}
        self._tokens: tuple[ItemLists, ItemTokens] | None = None

    @cached
    def excluded(self) -> SparseRows:
        """The items that each user's lists must leave out, shaped (users, n_items)."""
        if self.context.lists_repeats:
            return SparseRows.empty(self.profiles.shape)
        return self.profiles.owned

    @cached
    def explanation_weights(self) -> NDArray[np.float32]:
        """For a batch of one user: how much each of their items counts in an explanation.

        It is a column, with a row for each of `profiles.pair_items`.
        """
        weights = self.profiles.liked.toarray() + self.profiles.recent.toarray()
        return weights[0, self.profiles.pair_items, None]

    def attributes_in(self, n_labels: int) -> AnyRows:
        """Return the users' attributes, shaped (users, `n_labels`). Unknown ones are empty."""
        if self._attributes is None:
            return SparseRows.empty((self.n_users, n_labels))
        return self._attributes

    def tokens_of(self, items: ItemLists) -> ItemTokens:
        """Return the catalogue's tokens of the users' candidates. They are looked up once."""
        if not self._tokens or self._tokens[0] is not items:
            assert self.state.content is not None
            self._tokens = items, look_up_tokens(self.state.content, items)
        return self._tokens[1]

    def link_scores(self, links: str, history: str) -> ItemScores:
        """Score items by their mean link from each user's items. It is computed once.

        Args:
            links: The key of a matrix of items x items in `state.links`.
            history: The weighting of the user's items: `liked`, `recent` or `latest` of `Profiles`.

        Returns:
            The scores, shaped (users, n_items).
        """
        if (links, history) not in self._link_scores:
            weights: SparseRows = getattr(self.profiles, history)
            scores = score_by_links(weights, self.state.links[links])
            scores.divide(row_sums(weights))
            self._link_scores[links, history] = scores
        return self._link_scores[links, history]
