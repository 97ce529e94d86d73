"""The interface of a source of candidates, and what its methods return."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.events import Events
from recbole_siurec.data.profiles import Columns
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.inputs import LiveSales, Past, SourceBatch

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

Items = NDArray[np.integer]
LAST_POSITION = 100  # of lists and of features: after those of the built-in sources


@dataclass
class SourceArrays:
    """What a source has learned from the past. All of it is stored with the run.

    The keys of `item_scores`, `links`, `vectors` and `tables` are shared by all sources. A source
    uses its name, or its name with a dot and more.

    Attributes:
        item_features: Features for the ranker that are the same for every user, with a value for
            each item. Their names get the source's in front.
        item_scores: Scores that are the same for every user. Only the orders that they give are
            kept, as `SourceState.item_orders`.
        links: Sparse matrices with a column for each item.
        vectors: Tables of item vectors.
        tables: Any other dense arrays.
        content: The catalogue's tokens and vectors. Its items may be listed even without events.
    """

    item_features: Columns = field(default_factory=dict)
    item_scores: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    links: dict[str, sp.csr_array] = field(default_factory=dict)
    vectors: dict[str, FoldIn] = field(default_factory=dict)
    tables: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    content: Content | None = None


@dataclass
class CandidateList:
    """What one source would recommend to a batch of users.

    Attributes:
        name: The source's name, or its name with a dot and more. A run that serves this list in
            place of the ranker's order stores the name.
        items: Each user's items, best first, shaped (users, at most `n_candidates`).
        position: Lists add their items to the candidates in ascending order of this. A tie on
            validation goes to the earlier list too.
        turns: How many items the list adds in each round.
        can_stand_alone: Whether it may be served by itself, if it beats the ranker on validation.
    """

    name: str
    items: ItemLists
    position: int = LAST_POSITION
    turns: int = 1
    can_stand_alone: bool = True


class CandidateSource:
    """One way to find items for a user, with the features that tell the ranker how good they are.

    A source keeps no state. `fit` returns arrays, which are stored, and the other methods find them
    in the `SourceState` that they are given. Only `tune` and `fit` may use torch. Every method has
    a default that adds nothing, so a source overrides only those that it needs.

    Attributes:
        name: What the setting `sources` calls it. Built-in names are in lower case.
        description: What the report says of it, in a few words.
        min_gain: `None` if it always stays. Otherwise validation may drop it: with 0 it must
            raise the metric or lower the loss, and with more it must do both, and raise the metric
            by this share. The metric of one period is noisy, and the loss less so.
        needs_many_users: Whether it stays regardless, if a random split leaves too few validation
            users to tell its gain from chance.
        is_slow: Whether fitting it takes so long that an `Auto` without a trainer leaves it out.
        replaces_ranker: Whether known users get its list if no ranker could be trained.
        forecasts_sales: Whether its `item_scores`, under its own name, say what will sell. The last
            such source gives `Past.expected_sales`, and orders the items that are no candidates.
        reads_content: Whether its `similarity` comes from the catalogue, and not from events.
        feature_position: The ranker's columns are in ascending order of this. Its first weights
            are drawn by column, so seeded results depend on it.
        degree_features: Its features that the setting `degree_features: false` leaves out.
        half_lives: In periods. A source that follows live events stores under `counts_key` a table
            with a row for each of these: the weight of each item's events, so faded.
    """

    name: str = ""
    description: str = ""
    min_gain: float | None = None
    needs_many_users: bool = False
    is_slow: bool = False
    replaces_ranker: bool = False
    forecasts_sales: bool = False
    reads_content: bool = False
    feature_position: int = LAST_POSITION
    degree_features: tuple[str, ...] = ()
    half_lives: tuple[float, ...] = ()

    @property
    def counts_key(self) -> str:
        """The key of the table of counts that live events are added to."""
        return f"{self.name}.live_counts"

    def applies(self, log: LogTraits) -> bool:
        """Return whether such a `log` has what the source needs. If not, it is left out."""
        return True

    def is_default(self, log: LogTraits) -> bool:
        """Return whether it is tried on such a `log` when the setting `sources` is empty."""
        return True

    def owns(self, key: str) -> bool:
        """Return whether the array, list or feature with this `key` is the source's."""
        return key.partition(".")[0] == self.name

    def tune(self, past: Past, validation: Events) -> bool:
        """Choose the source's own settings, once, and keep them in `past.memory`.

        Args:
            past: All training events.
            validation: The validation events, of which there is at least one.

        Returns:
            Whether it did work that is worth a checkpoint.
        """
        return False

    def fit(self, past: Past) -> SourceArrays:
        """Return what follows from the `past`. Under a split by date it is called each period."""
        return SourceArrays()

    def follow(self, state: "SourceState", live: LiveSales) -> SourceArrays:
        """Return the `item_features` and `item_scores` of `state` that the `live` sales change."""
        return SourceArrays()

    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        """Return the source's lists for the users of `batch`, without their excluded items."""
        return []

    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        """Describe candidates to the ranker, whichever source they came from.

        Args:
            batch: The users.
            items: Their candidates, shaped (users, count).

        Returns:
            Arrays that broadcast to the shape of `items`. Their names get the source's in front,
            and must be the same for every batch.
        """
        return {}

    def fallback_scores(self, batch: SourceBatch) -> Floats | None:
        """Score every item from 0 to 1 for the users of `batch`, to order what is no candidate.

        Returns:
            The scores, shaped (users, n_items), or `None` if the source takes no part in that.
        """
        return None

    def similarity(self, state: "SourceState", items: Items) -> Floats | None:
        """Measure how alike some items are to every item.

        Args:
            state: The fitted sources.
            items: The items to compare.

        Returns:
            Values from 0 to 1, shaped (items, n_items), with a row of zeros for an item that the
            source does not know. `None` if it has no such measure.
        """
        return None

    def item_rows(self, state: "SourceState") -> sp.csr_array | None:
        """Return from `state` a row for each item, whose cosines steer `diversity`, or `None`."""
        return None

    def explain(self, batch: SourceBatch, picks: Items) -> Items:
        """Find the item of a user's history that speaks most for each pick.

        Args:
            batch: One user.
            picks: The recommended items that no earlier source has explained.

        Returns:
            An item for each pick, or 0 where the source knows of none.
        """
        return np.zeros(len(picks), np.int64)


def explain_in_turn(
    explainers: Iterable[Callable[[Items], Items]], picks: Items
) -> NDArray[np.int64]:
    """Give each pick the reason of the first explainer that has one.

    Args:
        explainers: Each takes some picks, and gives an item for each, or 0.
        picks: The recommended items.

    Returns:
        An item for each pick, or 0.
    """
    reasons = np.zeros(len(picks), np.int64)
    for explain in explainers:
        unexplained = np.flatnonzero(reasons == 0)
        if not len(unexplained):
            break
        reasons[unexplained] = explain(picks[unexplained])
    return reasons
