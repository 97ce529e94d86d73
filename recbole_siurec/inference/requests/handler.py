"""A run's answers to each kind of request, as blocks of plain columns."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.batch_recommender import BatchRecommender, ListBlock
from recbole_siurec.inference.picking import pick_lists
from recbole_siurec.inference.requests.columns import Columns, add_catalog_cells
from recbole_siurec.inference.requests.ids import (
    Warn,
    as_id_texts,
    look_up_items,
    read_distinct_ids,
)
from recbole_siurec.inference.requests.pages import (
    choose_similarity,
    list_audience,
    make_cart_recommender,
)
from recbole_siurec.inference.requests.people import RequestPeople, UserGroup
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.inference.requests.rule_lookup import (
    resolve_added_columns,
    resolve_rules,
)
from recbole_siurec.inference.rules import Rules
from recbole_siurec.inference.runs.histories import ALL_SPLITS, Pairs, split_mask
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.scorers.base import mask_scores
from recbole_siurec.inference.shop_rules.resolved import ShopRules
from recbole_siurec.wording import pluralise, preview

_MAX_IDS_SEARCHED = 10_000  # for the suggestion that follows an unknown item
_NO_SPLITS = 0  # as a bit mask
# Stands in where there are no users, so that the answer still has its columns.
_EMPTY_BLOCK = ListBlock(
    users=slice(0),
    sources=np.zeros(0, object),
    scores=np.zeros((0, 1), np.float32),
    items=np.zeros((0, 1), np.int64),
    reasons=np.zeros((0, 1), np.int64),
)


class RequestHandler:
    """Answers one query from one run.

    Each answer has at least one block. A mistake in the query raises `InputError` before the first
    block, so that no caller has written half an answer by then.
    """

    def __init__(
        self,
        run: OpenRun,
        query: Query,
        warn: Warn,
        shop_rules: ShopRules | None = None,
        strangers: Collection[str] = (),
    ) -> None:
        """Look up the query's rules in the run.

        Args:
            run: The run that answers.
            query: The request.
            warn: Receives the warnings. Some come only once the last block has been made.
            shop_rules: Those of a rules file for this run, which hold beside the query's.
            strangers: The ids of people who are not to be taken for any of the run's users.
        """
        self._run = run
        self._vocabulary = run.vocabulary
        self._query = query
        self._warn = warn
        self._strangers = strangers
        self._live_items = run.session_scorer.live_items  # the same ones for the whole answer
        self._rules = resolve_rules(query, run.vocabulary, warn, self._live_items.indices)
        if shop_rules:
            self._rules = self._rules.under(shop_rules.rules)
        self._added_columns = resolve_added_columns(query, run.vocabulary)

    def recommend(self) -> Iterator[Columns]:
        """Return each user's best items: user_id, item_id, rank, score and source."""
        query = self._query
        excluded_splits = None if query.exclude is None else split_mask(query.exclude)
        people = RequestPeople(self._run, query, self._live_items, self._warn, self._strangers)
        as_tested = (
            people.history is None
            and excluded_splits == self._run.serving_arrays.test_excluded_splits
        )

        def make_recommender(group: UserGroup) -> BatchRecommender:
            liked, rejected = people.match_history(group)
            if excluded_splits in (None, ALL_SPLITS):
                rejected += people.find_stored_rejections(group)
            return BatchRecommender(
                group.scorer,
                group.users,
                excluded_splits,
                history=liked,
                rejected=rejected,
                as_tested=as_tested,
                attributes=group.attributes,
            )

        return self._list_items(people.group_users(query.users), make_recommender, self._rules)

    def rank(self) -> Iterator[Columns]:
        """Yield the query's items in its user's order, with the columns of `recommend`.

        The items that the user already has are ranked too. Those that the run lacks come last.
        """
        item_ids = read_distinct_ids(self._query.items, "item", self._vocabulary)
        items = self._vocabulary.items.indices_of(item_ids)
        people = RequestPeople(
            self._run, self._query, self._live_items, self._warn, self._strangers
        )

        def make_recommender(group: UserGroup) -> BatchRecommender:
            liked, _ = people.match_history(group)
            return BatchRecommender(
                group.scorer,
                group.users,
                _NO_SPLITS,
                history=liked,
                excludes_history=False,
                attributes=group.attributes,
            )

        groups = people.group_users([self._query.user])
        unknown_ids = [item_ids[row] for row in np.flatnonzero(items == 0)]
        rules = self._restrict_rules_to(items, unknown_ids)
        ranked_ids: set[str] = set()
        for block in self._list_items(groups, make_recommender, rules):
            ranked_ids.update(block["item_id"])
            yield block
        if unknown_ids := [item_id for item_id in unknown_ids if item_id not in ranked_ids]:
            self._warn(f"items: the run does not know {preview(unknown_ids)}.")
            yield self._list_unknown_items(unknown_ids, len(ranked_ids), column_names=block)

    def complete(self) -> Iterator[Columns]:
        """Yield the best items to add to the query's: item_id, rank and score."""
        id_map = self._vocabulary.items
        cart = look_up_items(as_id_texts(self._query.items, id_map), id_map, "items", self._warn)
        recommender = make_cart_recommender(self._run, cart[cart > 0])
        (lists,) = recommender.iter_blocks(self._rules, self._query.explain)
        for block in self._to_rows(np.array([""], object), lists):
            yield {name: block[name] for name in block if name not in ("user_id", "source")}

    def audience(self) -> Iterator[Columns]:
        """Yield the best users for the query's item: user_id, rank and score."""
        (item,) = self._find_item(self._query.item)
        yield list_audience(self._run, item, self._query.top)

    def similar(self) -> Iterator[Columns]:
        """Yield the items most like the query's item: item_id, rank and score.

        If the query has no item, yield those of all: item_id, similar_item_id, rank and score.
        """
        id_map = self._vocabulary.items
        scorer = self._run.scorer
        measure, lack = choose_similarity(self._run, self._query.by, self._warn)
        is_for_all = self._query.item is None
        subjects = np.arange(1, len(id_map)) if is_for_all else self._find_item(self._query.item)
        isolated_ids: list[str] = []
        step = scorer.users_per_block
        for start in range(0, len(subjects), step):
            batch = subjects[start : start + step]
            themselves = Pairs(np.arange(len(batch)), batch)
            similarity = mask_scores(measure(batch), themselves, None)
            isolated_ids += id_map.take_list(batch[similarity.max(1) == -np.inf].tolist())
            scores, items = pick_lists(self._rules, similarity, themselves, scorer.diversity_rows)

            rows, positions = items.nonzero()
            picks = items[rows, positions]
            block: Columns
            if is_for_all:
                block = {"item_id": id_map.take(batch)[rows], "similar_item_id": id_map.take(picks)}
            else:
                block = {"item_id": id_map.take(picks)}
            block["rank"] = positions + 1
            block["score"] = scores[rows, positions].astype(np.float64)
            yield from add_catalog_cells(block, picks, self._added_columns)
        if isolated_ids:
            self._warn(f"Nothing is known of {preview(isolated_ids)}: {lack}.")

    def _list_items(
        self,
        groups: list[UserGroup],
        make_recommender: Callable[[UserGroup], BatchRecommender],
        rules: Rules,
    ) -> Iterator[Columns]:
        """Yield the groups' lists with a row for each pick, in the user's ids."""
        explain = self._query.explain
        cold_user_ids: list[str] = []
        for group in groups:
            recommender = make_recommender(group)
            has_users = len(group.users) > 0
            group_rules = rules
            if self._live_items and group.scorer is self._run.session_scorer:
                group_rules = rules.over_live_items(self._live_items, len(self._vocabulary.items))
            blocks = recommender.iter_blocks(group_rules, explain) if has_users else [_EMPTY_BLOCK]
            for lists in blocks:
                if group.user_ids is None:
                    ids = self._vocabulary.users.take(group.users[lists.users])
                else:
                    ids = np.array(group.user_ids[lists.users], object)
                if group.has_sessions:
                    lists.sources[lists.sources == "history"] = "session"
                cold_user_ids += ids[lists.sources == "popular"].tolist()
                yield from self._to_rows(ids, lists)
        if cold_user_ids:
            self._warn(
                f"Popular items go to {pluralise(len(cold_user_ids), 'user')} with no known item: "
                f"{preview(cold_user_ids)}."
            )

    def _to_rows(self, user_ids: NDArray[np.object_], lists: ListBlock) -> Iterator[Columns]:
        """Yield the lists of the users with these ids, with a row for each pick."""
        item_map = self._vocabulary.items
        live_items = self._live_items
        rows, positions = lists.items.nonzero()
        picks = lists.items[rows, positions]
        block: Columns = {
            "user_id": user_ids[rows],
            "item_id": live_items.name_items(picks, item_map),
            "rank": positions + 1,
            "score": lists.scores[rows, positions].astype(np.float64),
            "source": lists.sources[rows],
        }
        if self._query.explain and lists.reasons is not None:
            reasons = lists.reasons[rows, positions]
            block["because"] = np.where(reasons > 0, live_items.name_items(reasons, item_map), "")
        yield from add_catalog_cells(block, live_items.without_live(picks), self._added_columns)

    def _restrict_rules_to(self, items: NDArray[np.int64], unknown_ids: list[str]) -> Rules:
        """Return the query's rules, with every item but these blocked as well."""
        rules = self._rules
        blocked = np.ones(len(self._vocabulary.items), bool)
        blocked[items] = False if rules.blocked is None else rules.blocked[items]
        only_unknown = frozenset(filter(rules.allows_unknown, unknown_ids))
        top = max(1, min(rules.top, len(items)))
        return replace(rules, blocked=blocked, only_unknown=only_unknown, top=top)

    def _list_unknown_items(
        self, item_ids: list[str], n_ranked: int, column_names: Iterable[str]
    ) -> Columns:
        """Return the rows without a score that follow the `n_ranked` known items of `rank`."""
        query = self._query
        item_ids = list(filter(self._rules.allows_unknown, item_ids))[: query.top - n_ranked]

        n_rows = len(item_ids)
        block: Columns = {name: np.full(n_rows, "", object) for name in column_names}
        block["user_id"][:] = str(query.user).strip()
        block["item_id"][:] = item_ids
        block["rank"] = n_ranked + 1 + np.arange(n_rows)
        block["score"] = np.full(n_rows, np.nan)
        block["source"][:] = "unknown"
        return block

    def _find_item(self, item: object) -> NDArray[np.int64]:
        """Return the item's index, as an array of one. Refuse an item that the run lacks."""
        id_map = self._vocabulary.items
        text = str(item).strip()
        indices = id_map.indices_of(as_id_texts(text, id_map))
        if not indices[0]:
            known_ids = id_map.take_list(range(1, min(len(id_map), _MAX_IDS_SEARCHED)))
            hint = suggestion(text[:80], known_ids)
            raise InputError(f"item: the run has no item {text[:80]!r}.{hint}")
        return indices
