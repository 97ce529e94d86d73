"""The checks of a new run against the one that is served.

Ordinary nights move lists a long way: a new film is in nearly every list within days, and a news
site's lists turn over daily. So the checks look for the changes that real demand does not make.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import stats

from recbole_siurec.cached import cached
from recbole_siurec.commands.publishing.limits import Limits
from recbole_siurec.commands.publishing.shuffled_ids import measure_ids
from recbole_siurec.inference.requests.columns import join_blocks
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.reports.baseline_table import has_next_period
from recbole_siurec.reports.concentration import LIST_LENGTH, name_item, sample_users
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)

_USERS_LISTS = "lists"
_NEWCOMERS_LISTS = "newcomers' lists"
_SESSIONS_LISTS = "lists of the next item"
_FLOORS = ("ids", "coverage", "catalog")  # the checks whose figure must not be below its limit
_NEW_SPAN = 0.1  # an item is new if it was first taken in this last share of the served log's time
_SESSION_LENGTH = 3
_MOST_LISTED = 10
# An item is flooded if known users are a smaller part of its new takers than a quarter of what is
# usual, by more than chance would give once in a thousand times.
_FLOOD_RATIO = 0.25
_FLOOD_CHANCE = 1e-3


class _Finding(NamedTuple):
    """A check's name, its figure, that figure in words, and whether the limit applies to it."""

    name: str
    value: float
    words: str
    is_binding: bool = True


@dataclass(frozen=True)
class Check:
    """The outcome of one check, as the result's `publish` records it.

    Attributes:
        name: Its name among the `Limits`.
        value: Its figure.
        limit: The most that it allows or, for `ids`, `coverage` and `catalog`, the least.
        passed: Whether the figure is within the limit, or the limit does not apply to it.
        finding: The figure in words.
    """

    name: str
    value: float
    limit: float
    passed: bool
    finding: str


def compare_runs(served: OpenRun, new: OpenRun, limits: Limits) -> list[Check]:
    """Check the lists that two runs give a sample of the served run's users.

    Args:
        served: The run that is in service.
        new: The run that would replace it.
        limits: What the checks allow.

    Returns:
        One outcome for each check. Of several kinds of list, it is that of the worst.
    """
    logs = _LogComparison(served.arrays, new.arrays)
    findings = [logs.measure_catalog(), _Finding("ids", *measure_ids(served.arrays, new.arrays))]
    for noun, query in _make_queries(served).items():
        picks = (_list_picks(served, query), _list_picks(new, query))
        findings.append(_measure_flood(*picks, logs, noun))
        if noun != _NEWCOMERS_LISTS:  # they are all one list, whose ten picks prove little
            measured = list(_measure_lists(*picks, logs, noun))
            findings += _excuse_new_choice(measured, served, new, noun)

    checks = []
    for name, limit in limits:
        sign = -1 if name in _FLOORS else 1
        _, value, words, is_binding = max(
            (finding for finding in findings if finding.name == name),
            key=lambda finding: (finding.is_binding, sign * finding.value),
        )
        passed = bool(sign * value <= sign * limit) or not is_binding
        checks.append(Check(name, float(value), limit, passed, words))
    return checks


def _make_queries(served: OpenRun) -> dict[str, Query]:
    """Return a request for each kind of list that the run has, by what those lists are called."""
    run = served.arrays
    users = sample_users(run.user_ids)
    queries = {
        _USERS_LISTS: Query(users=run.user_ids[users].tolist(), top=LIST_LENGTH),
        # A flood takes over the best sellers even where no user's list moves.
        _NEWCOMERS_LISTS: Query(users=["someone whom no run knows"], top=LIST_LENGTH),
    }
    if served.serving_arrays.next_item:
        histories = served.serving_arrays.histories
        sessions = {
            f"session {user}": run.item_ids[histories.prefix_of(user).items[-_SESSION_LENGTH:]]
            for user in users
        }
        queries[_SESSIONS_LISTS] = Query(session=sessions, top=LIST_LENGTH)
    return queries


def _excuse_new_choice(
    findings: list[_Finding], served: OpenRun, new: OpenRun, noun: str
) -> list[_Finding]:
    """Lift the limits on some lists if validation has chosen another way to make them.

    On a small log, a new fit may well go from the ranker to the best sellers, or back.
    """
    before, after = (_find_choice(run, noun) for run in (served, new))
    if not (before and after) or before == after:
        return findings
    choice = f"validation chose {after} in place of {before}"
    logger.warning("For the %s, %s, so they may differ in any way.", noun, choice)
    return [
        finding._replace(words=f"{finding.words}, as {choice}", is_binding=False)
        for finding in findings
    ]


def _find_choice(run: OpenRun, noun: str) -> str | None:
    """Return the name of what makes some of a run's lists, if validation has chosen that."""
    result = run.result
    if noun == _SESSIONS_LISTS or not has_next_period(result):
        return result.get("next_item", {}).get("lists", {}).get("model")
    return result.get("ranked_by", {}).get("known_users")


def _list_picks(run: OpenRun, query: Query) -> pd.DataFrame:
    """Return the user and the item of each pick. That a user is unknown is no cause to warn."""
    columns = join_blocks(RequestHandler(run, query, warn=lambda _: None).recommend())
    return pd.DataFrame({"user": columns["user_id"], "item": columns["item_id"]})


class _LogComparison:
    """What the events and the catalogues of the served and the new run say of the items."""

    def __init__(self, served: RunArrays, new: RunArrays) -> None:
        self.served = served
        self.new = new

    @cached
    def old_items(self) -> pd.Index:
        """The items that the served run has seen taken for long enough to know their demand."""
        events = self.served.events(SPLITS)
        new_from = events.times.max() - _NEW_SPAN * np.ptp(events.times)
        return pd.Index(self.served.item_ids[np.unique(events.items[events.times <= new_from])])

    @cached
    def flooded_items(self) -> pd.DataFrame:
        """The items that hardly any but new accounts took, with their new `takers` and `known`."""
        users, items = self.new.pairs(SPLITS).nonzero()
        served_users = pd.Index(self.served.user_ids).get_indexer(self.new.user_ids).clip(0)[users]
        served_items = pd.Index(self.served.item_ids).get_indexer(self.new.item_ids).clip(0)[items]
        is_added = self.served.pairs(SPLITS)[served_users, served_items] == 0
        is_known = pd.Series(served_users > 0)[is_added]
        counts = is_known.groupby(self.new.item_ids[items[is_added]]).agg(
            takers="size", known="sum"
        )
        # Each item counts once, so that no flood moves what is usual.
        usual_share = (counts["known"] / counts["takers"]).mean()
        chance = stats.binom.cdf(counts["known"], counts["takers"], _FLOOD_RATIO * usual_share)
        return counts[chance < _FLOOD_CHANCE]

    def measure_catalog(self) -> _Finding:
        """Return the smallest share that is kept: of the items, or of a column's cells."""
        item_ids = pd.Index(self.served.item_ids[1:])
        kept = item_ids.isin(self.new.item_ids).mean()
        findings = [(kept, f"{kept:.0%} of the items are still there")]
        for column in self.served.catalog.columns if self.served.catalog else ():
            described = _find_described(self.served, column)
            # A column that few items fill, such as a sale's price, may well be emptied.
            if 2 * len(described) >= len(item_ids):
                kept = described.isin(_find_described(self.new, column)).mean()
                findings.append((kept, f"{kept:.0%} of the items still have their {column}"))
        return _Finding("catalog", *min(findings, key=lambda finding: finding[0]))


def _find_described(run: RunArrays, column: str) -> pd.Index:
    """Return the items whose cell in a column of the run's catalogue is not blank."""
    if not run.catalog or column not in run.catalog.columns:
        return pd.Index([])
    is_filled = pc.not_equal(run.catalog.columns[column], "")
    return pd.Index(run.catalog.ids.filter(is_filled).to_pylist())


def _measure_lists(
    before: pd.DataFrame, after: pd.DataFrame, logs: _LogComparison, noun: str
) -> Iterator[_Finding]:
    """Yield the figures of the same users' picks `before` and `after`, whose lists are `noun`."""
    counts_before = before["item"].value_counts()
    counts_after = after["item"].value_counts()
    n_picks = max(len(after), 1)
    is_old_item = after["item"].isin(logs.old_items)

    is_kept = pd.MultiIndex.from_frame(after).isin(pd.MultiIndex.from_frame(before))
    change = (is_old_item & ~is_kept).sum() / n_picks
    yield _Finding(
        "change", change, f"{change:.0%} of the picks in the {noun} changed, new items aside"
    )

    top_before = counts_before[:_MOST_LISTED].sum() / max(len(before), 1)
    top_after = counts_after[:_MOST_LISTED].sum() / n_picks
    words = (
        f"the ten most listed items fill {top_after:.0%} of the {noun}, and filled {top_before:.0%}"
    )
    yield _Finding("concentration", top_after - top_before, words)

    words = (
        f"the {noun} hold {pluralise(len(counts_after), 'different item')}, and held "
        f"{len(counts_before):,}"
    )
    yield _Finding("coverage", len(counts_after) / max(len(counts_before), 1), words)


def _measure_flood(
    before: pd.DataFrame, after: pd.DataFrame, logs: _LogComparison, noun: str
) -> _Finding:
    """Return the largest rise in a flooded item's share of the lists, which are called `noun`."""
    n_lists = max(before["user"].nunique(), 1)
    items = logs.flooded_items.index
    shares_before = before["item"].value_counts().reindex(items, fill_value=0) / n_lists
    shares_after = after["item"].value_counts().reindex(items, fill_value=0) / n_lists
    rises = shares_after - shares_before
    if not (rises > 0).any():
        return _Finding("flood", 0.0, "no item rose on new accounts alone")
    item = rises.idxmax()
    takers, known = logs.flooded_items.loc[item]
    words = (
        f"{name_item(logs.new, item)} went from {shares_before[item]:.0%} to "
        f"{shares_after[item]:.0%} of the {noun}, and {takers - known:,} of the {takers:,} users "
        "who newly took it are new accounts"
    )
    return _Finding("flood", rises[item], words)
