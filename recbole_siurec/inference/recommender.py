"""The `Recommender` that `load` returns: Python's way to ask a finished run."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.errors import InputError
from recbole_siurec.inference.export import export_vectors
from recbole_siurec.inference.requests.columns import Columns, join_blocks
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.inference.requests.plain import (
    list_for_only_person,
    make_plain_list,
    sets_no_option,
)
from recbole_siurec.inference.requests.query import (
    ALL_ITEMS,
    DEFAULT_AUDIENCE,
    DEFAULT_CANDIDATES,
    DEFAULT_TOP,
    Boost,
    History,
    Ids,
    MaxPer,
    Names,
    Pins,
    Query,
    RulesPath,
    Sessions,
    SimilarBy,
    UserValues,
    Where,
    build_query,
)
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.shop_rules.resolved import RulesFileCache
from recbole_siurec.io.databases.urls import DatabaseTable, take_destination

if TYPE_CHECKING:
    import pandas as pd
    from recbole.model.abstract_recommender import AbstractRecommender

logger = logging.getLogger(__name__)


class Recommender:
    """A finished run that gives lists in the ids of its data.

    Threads may share one, it survives a fork, and it leaves the caller's random state alone. A
    model that needs torch scores for one thread at a time.

    `recommend` gives the forms of the rules, which the other methods take too, and `Query` says how
    they work together. A mistake in a call raises `InputError`. Ids and values that match nothing
    are logged as warnings.

    Attributes:
        result: What the run's `result.json` holds.
        settings: The settings that the run was trained with.
    """

    def __init__(self, run: OpenRun) -> None:
        """Answer from a run that `load` has opened."""
        self._open_run = run
        self._rules_files = RulesFileCache(self._open_run)
        self.result: dict[str, Any] = self._run.result
        self.settings: dict[str, Any] = self._run.settings

    @property
    def _run(self) -> OpenRun:
        """The open run, once it is clear that its mapped files have not been overwritten."""
        self._open_run.require_unchanged()
        return self._open_run

    @property
    def model(self) -> "AbstractRecommender":
        """The trained RecBole model, rebuilt from the folder. It needs torch and RecBole."""
        return self._run.torch_model.model

    @property
    def user_ids(self) -> list[str]:
        """The ids of the run's users, in the order of their vectors."""
        return self._run.vocabulary.users.all_texts[1:].tolist()

    @property
    def item_ids(self) -> list[str]:
        """The ids of the run's items, in the order of their vectors."""
        return self._run.vocabulary.items.all_texts[1:].tolist()

    def recommend(
        self,
        users: Ids | None = None,
        top: int = DEFAULT_TOP,
        history: History | None = None,
        exclude: Names | None = None,
        *,
        session: Sessions | None = None,
        attributes: UserValues | None = None,
        only: Ids | None = None,
        block: Ids | None = None,
        where: Where | None = None,
        where_not: Where | None = None,
        max_per: MaxPer | None = None,
        boost: Boost | None = None,
        pin: Pins | None = None,
        rules: RulesPath | None = None,
        with_: Names | None = None,
        explain: bool = False,
        diversity: float = 0.0,
        candidates: int = DEFAULT_CANDIDATES,
        **reader: object,
    ) -> "pd.DataFrame":
        """Return each user's best items.

        A list leaves out what the user has, unless the run allows repeats. It also leaves out what
        they rejected: what they disliked or returned, and what `val_interval` removed. If `exclude`
        names fewer than all three splits, the run's rejections are not hidden. `train,valid` gives
        the lists behind the test's metrics; that is `train` if `test_masks_valid` was false, and
        `none` if the run allows repeats. `none` still hides the items of `history`, unless the run
        allows repeats.

        Nothing is trained for a `history`. A model of vectors maps the person's items to a user
        vector, by a ridge regression that was fitted to the run's own users. `Auto`, the DPP,
        item-item models and sequential models score the items directly. A sequential model reads
        all of a user's items in the run, the held-out ones too, then `history`, and then `session`.

        A `session` is read in this way:

        - A run with lists of the next item answers from those. Any other takes the session as the
          latest part of the history.
        - If every event has a time, they are sorted by it. A time without a zone is in UTC. In a
          run with dates, what came before a pause of over 30 minutes is an earlier visit.
        - A kind of event means what it does in the log. An impression counts for nothing, and an
          item that is disliked, returned or taken out of the cart is not listed.
        - A key that is a user's id brings in that user's history, so give anonymous visitors keys
          that no user has. If the log had only sessions, a key is a new visit unless `users` names
          it.
        - A table gives a list for each user, and for each session without a user.

        With `explain`, `because` is one of the user's items, or empty if none speaks for the pick:

        - For an item-item model and SIURecPlus, it is the one that adds most to the item-item
          score.
        - For `Auto`, it is the pick itself if that is taken again, or else the item with the
          strongest link to it. Lists for the next period fall back on the most similar one in the
          catalogue.
        - For any other model, it is the one whose vector is nearest to the pick's, by cosine.

        Args:
            users: One id, several ids, or a file of ids, which has one a line or is a table with a
                column of users. By default it is everyone in `history`, `session` and `attributes`,
                or else everyone in the run and its user table.
            top: How many items each user gets.
            history: Interactions that count beside the run's, also of people whom it has never
                seen: `{person: [item, ...]}` with the latest item last, a file, or a DataFrame.
            exclude: The splits whose items a user's list leaves out, such as `"train,valid"`, or
                `"none"`. By default it leaves out all of their items, unless the run allows
                repeats.
            session: What people are doing now, on top of all else that is known of them:
                `{person: [item, ...]}` with the latest item last, a file, or a DataFrame. An item
                may also be an event: `{"item_id": "tea", "time": "2024-03-01T14:05", "event":
                "view"}`. A plain list is the session of the only person who is served.
            attributes: What is known of people beside their events, as the run's user table has it:
                `{person: {"country": "FR"}}`, or `{"country": "FR"}` for everyone who is served, or
                a file or a DataFrame of users. A value counts in place of the table's.
            only: The only items that may be listed: one id, several ids, or a file of ids.
            block: Items that are never listed, in the same forms.
            where: The values that a listed item must have in the catalogue, such as
                `{"category": ["bags", "hats"], "price": "[5,20)"}`. Any one of a column's values
                will do, and every column must hold.
            where_not: The values that it must not have, in the same form. Any one of them rules an
                item out.
            max_per: How many items of a list may share a value in the catalogue, such as
                `{"brand": 2}`.
            boost: Factors for values in the catalogue, such as `{"brand": {"acme": 2}}`. An item's
                rank is divided by its factor, so that 2 moves the 20th item up to about the 10th.
                The column `item_id` names single items.
            pin: Items with the ranks at which they are put, such as `{"tea": 1}`. An item that the
                list may not hold is not pinned.
            rules: A YAML file of rules, which hold beside these and are never lifted by them.
            with_: Catalogue columns to add, such as `["title", "price"]`.
            explain: Whether to add the column `because`, with the user's item that did most for
                each pick.
            diversity: How much score is traded for items that differ from one another, from 0 to 1.
                Each pick adds most to (1 - diversity) Σ y + diversity · log det S, where y is the
                score, scaled from 0 to 1, and S holds the similarities of the picks.
            candidates: How many of the best items `diversity` picks from.
            **reader: Settings for reading a table in `history`, such as `encoding` or
                `item_column`. By default it is read as the run's data was.

        Returns:
            A row for each pick, with user_id, item_id, rank, score and source. Ranks count from 1,
            and scores compare within one user only. The source is `model`, `history` for someone
            who is served from their items, or `session` for someone whose list follows their
            session. It is `popular` for someone of whom no item is known, who gets the best sellers
            or `Auto`'s order for newcomers, or `attributes` if those made such a person's list.
        """
        arguments = locals()
        is_plain = not reader and sets_no_option(arguments)
        if is_plain and (plain := list_for_only_person(self._run, users, top, history)):
            return _as_frame(plain.to_columns())
        query = build_query(arguments, reader)
        return _as_frame(join_blocks(self._handler(query).recommend()))

    def top(
        self,
        user: object,
        top: int = DEFAULT_TOP,
        history: Iterable[object] | None = None,
        *,
        exclude: Names | None = None,
        session: Sequence[object] | None = None,
        attributes: UserValues | None = None,
        only: Ids | None = None,
        block: Ids | None = None,
        where: Where | None = None,
        where_not: Where | None = None,
        max_per: MaxPer | None = None,
        boost: Boost | None = None,
        pin: Pins | None = None,
        rules: RulesPath | None = None,
        with_: Names | None = None,
        diversity: float = 0.0,
        candidates: int = DEFAULT_CANDIDATES,
        **aliases: object,
    ) -> tuple[list[str], list[float]]:
        """Return one user's best items as `recommend` does, without the cost of a DataFrame.

        Args:
            user: The user's id. With a `history`, the run need not know it.
            top: How many items to list.
            history: Items of this user that count beside the run's, with the latest last.
            exclude: The splits whose items the list leaves out.
            session: What this user is doing now: items or events, with the latest last.
            attributes: Values of this user, such as `{"country": "FR"}`, as in `recommend`.
            only: The only items that may be listed.
            block: Items that are never listed.
            where: The values that a listed item must have in the catalogue.
            where_not: The values that it must not have.
            max_per: How many items of a list may share a value in the catalogue.
            boost: Factors that move the items with some values up or down.
            pin: Items with the ranks at which they are put.
            rules: A rules file.
            with_: Catalogue columns. They are checked, but this method returns no cells.
            diversity: How much score is traded for items that differ, from 0 to 1.
            candidates: How many of the best items `diversity` picks from.
            **aliases: `with`, as JSON spells `with_`.

        Returns:
            The items' ids and their scores.
        """
        arguments = locals()
        is_plain = not aliases and sets_no_option(arguments)
        if is_plain and (plain := make_plain_list(self._run, user, top, history)):
            return plain.item_ids, plain.scores
        history_by_user = None if history is None else {user: history}
        query = build_query(arguments, aliases, users=[user], history=history_by_user)
        columns = join_blocks(self._handler(query).recommend())
        return columns["item_id"].tolist(), columns["score"].tolist()

    def rank(
        self,
        user: object,
        items: Ids,
        history: History | None = None,
        *,
        top: int = ALL_ITEMS,
        session: Sessions | None = None,
        attributes: UserValues | None = None,
        only: Ids | None = None,
        block: Ids | None = None,
        where: Where | None = None,
        where_not: Where | None = None,
        max_per: MaxPer | None = None,
        boost: Boost | None = None,
        pin: Pins | None = None,
        rules: RulesPath | None = None,
        with_: Names | None = None,
        explain: bool = False,
        diversity: float = 0.0,
        candidates: int = DEFAULT_CANDIDATES,
        **reader: object,
    ) -> "pd.DataFrame":
        """Return some items in one user's order, including any that the user already has.

        Args:
            user: The user's id.
            items: The items to order: one id, several ids, or a file of ids.
            history: Interactions that count beside the run's, as in `recommend`.
            top: How many of the items to return. The default is all.
            session: What this user is doing now: items or events, with the latest last.
            attributes: Values of this user, such as `{"country": "FR"}`, as in `recommend`.
            only: The only items that may be listed.
            block: Items that are never listed.
            where: The values that a listed item must have in the catalogue.
            where_not: The values that it must not have.
            max_per: How many items of a list may share a value in the catalogue.
            boost: Factors that move the items with some values up or down.
            pin: Items with the ranks at which they are put.
            rules: A rules file.
            with_: Catalogue columns to add.
            explain: Whether to add the column `because`.
            diversity: How much score is traded for items that differ, from 0 to 1.
            candidates: How many of the best items `diversity` picks from.
            **reader: Settings for reading a table in `history`.

        Returns:
            A row for each item, with the columns of `recommend`. Items that the run lacks come
            last, without a score and with the source `unknown`.
        """
        query = build_query(locals(), reader)
        return _as_frame(join_blocks(self._handler(query).rank()))

    def complete(
        self,
        basket: Iterable[object],
        top: int = DEFAULT_TOP,
        *,
        only: Ids | None = None,
        block: Ids | None = None,
        where: Where | None = None,
        where_not: Where | None = None,
        max_per: MaxPer | None = None,
        boost: Boost | None = None,
        pin: Pins | None = None,
        rules: RulesPath | None = None,
        with_: Names | None = None,
        explain: bool = False,
        diversity: float = 0.0,
        candidates: int = DEFAULT_CANDIDATES,
        **aliases: object,
    ) -> "pd.DataFrame":
        """Return the best items to add to one basket.

        A run that was split by date, as one of `fit` is, goes by its orders or visits. Half of a
        score comes from the strongest links of the basket's single items, and half from the past
        baskets that are most like the whole. Items that sell better than they used to are raised.
        The fewer past baskets hold these items, the more the run's model counts too, and best
        sellers fill the rest. Of a very long basket, the last 100 items count.

        The model alone answers in any other run, if the log has no orders or visits, and if no past
        basket holds any of the items. Live events count only after the next `update`.

        Args:
            basket: The ids of the items in it. They are never listed, even if the run allows
                repeats.
            top: How many items to list.
            only: The only items that may be listed.
            block: Items that are never listed.
            where: The values that a listed item must have in the catalogue.
            where_not: The values that it must not have.
            max_per: How many items of a list may share a value in the catalogue.
            boost: Factors that move the items with some values up or down.
            pin: Items with the ranks at which they are put.
            rules: A rules file.
            with_: Catalogue columns to add.
            explain: Whether to add the column `because`.
            diversity: How much score is traded for items that differ, from 0 to 1.
            candidates: How many of the best items `diversity` picks from.
            **aliases: `with`, as JSON spells `with_`.

        Returns:
            A row for each pick, with item_id, rank and score.
        """
        query = build_query(locals(), aliases, items=basket)
        return _as_frame(join_blocks(self._handler(query).complete()))

    def similar(
        self,
        item: object = None,
        top: int = DEFAULT_TOP,
        *,
        all: bool = False,
        by: SimilarBy | None = None,
        only: Ids | None = None,
        block: Ids | None = None,
        where: Where | None = None,
        where_not: Where | None = None,
        max_per: MaxPer | None = None,
        boost: Boost | None = None,
        pin: Pins | None = None,
        rules: RulesPath | None = None,
        with_: Names | None = None,
        diversity: float = 0.0,
        candidates: int = DEFAULT_CANDIDATES,
        **aliases: object,
    ) -> "pd.DataFrame":
        """Return the items that are most like one item, or like each item.

        By default the run's model compares the items:

        - An item-item model goes by the item's weights on the others.
        - `Auto` goes by its links between items, together with the catalogue.
        - Any other model goes by the cosine of the vectors that `export` describes.
        - An item without events is compared by the catalogue.

        `by="together"` lists only items that shared a basket with this one, so its list may be
        short or empty. A basket is an order, or else a session, or else a visit that ends at a
        pause of 30 minutes. Views count only if few purchases share a basket. If few events do even
        then, or the run has kept neither orders nor times, it means taken by the same user.

        `by="content"` goes by the catalogue's words, labels, numbers and vectors, whatever has been
        sold. It is an error in a run without a catalogue.

        Args:
            item: The item's id. Leave it out with `all`.
            top: How many similar items to list for an item.
            all: Whether to make a list for each item of the run.
            by: `together` for what is taken in the same order or visit, or `content` for what the
                catalogue alone says. By default the run's model compares the items.
            only: The only items that may be listed.
            block: Items that are never listed.
            where: The values that a listed item must have in the catalogue.
            where_not: The values that it must not have.
            max_per: How many items of a list may share a value in the catalogue.
            boost: Factors that move the items with some values up or down.
            pin: Items with the ranks at which they are put.
            rules: A rules file.
            with_: Catalogue columns to add.
            diversity: How much score is traded for items that differ, from 0 to 1.
            candidates: How many of the best items `diversity` picks from.
            **aliases: `with`, as JSON spells `with_`.

        Returns:
            A row for each pick, with item_id, rank and score. With `all`, the columns are item_id,
            similar_item_id, rank and score.
        """
        query = build_query(locals(), aliases)
        if all == (item is not None):
            raise InputError("similar takes one item, or --all.")
        return _as_frame(join_blocks(self._handler(query).similar()))

    def audience(self, item: object, top: int = DEFAULT_AUDIENCE) -> "pd.DataFrame":
        """Return the users who are likeliest to take an item next.

        Guests are never listed, nor those who rejected the item. Those who have it are listed only
        if the run allows repeats. Someone who asked to be forgotten is listed until the next
        `update`. A run whose users are sessions, orders or baskets has no audience.

        The run's model plays no part. The order goes by how often and how lately a user came,
        whether and when they bought or viewed the item, and how like it their other items are. The
        weights of these are fitted to the log's last six periods at the first call. That takes up
        to a few seconds, so ask one loaded run for many items.

        Args:
            item: The item's id.
            top: How many users to list.

        Returns:
            A row for each user, with user_id, rank and score. The score is the user's expected
            share of the item's next buyers, among all who could be listed.
        """
        return _as_frame(join_blocks(self._handler(build_query(locals(), {})).audience()))

    def write_recommendations(
        self,
        output: str | os.PathLike[str],
        users: Ids | None = None,
        top: int = DEFAULT_TOP,
        history: History | None = None,
        exclude: Names | None = None,
        *,
        session: Sessions | None = None,
        attributes: UserValues | None = None,
        only: Ids | None = None,
        block: Ids | None = None,
        where: Where | None = None,
        where_not: Where | None = None,
        max_per: MaxPer | None = None,
        boost: Boost | None = None,
        pin: Pins | None = None,
        rules: RulesPath | None = None,
        with_: Names | None = None,
        explain: bool = False,
        diversity: float = 0.0,
        candidates: int = DEFAULT_CANDIDATES,
        **reader: object,
    ) -> int:
        """Write the rows of `recommend` block by block, so that memory does not limit them.

        A file appears whole or not at all. It keeps its mode, and a link is followed. The run's
        training data and the files that the call reads are never overwritten.

        In CSV and TSV, a text that a spreadsheet would run as a formula gets a leading apostrophe:
        `=1+1` is written `'=1+1`, and means the same id when it is given back. Parquet and JSON
        Lines hold every id unchanged, so prefer them for other programs.

        A database's table is created if it does not exist, with ids as text. Otherwise its rows are
        replaced in one transaction:

        - Readers see the old lists until all new ones are there, and a failure leaves the old ones.
          Of two writers at once, the second waits, and its lists stay.
        - The table keeps its indexes, grants, column types and views, so you may create it
          yourself. The writer then needs the rights to `INSERT` and `DELETE`.
        - Only a table with exactly the lists' columns is replaced, since any other may hold other
          data. So alter or drop it when you change `with_` or `explain`.

        Args:
            output: A .csv, .tsv, .parquet or .jsonl file, with or without .gz. A pipe gets CSV,
                and so does `-`, which is standard output. A database's URL needs the keyword
                `table`, which names the table whose rows are replaced.
            users: One id, several ids, or a file of ids. The default is everyone.
            top: How many items each user gets.
            history: Interactions that count beside the run's, as in `recommend`.
            exclude: The splits whose items a user's list leaves out.
            session: What people are doing now, as in `recommend`.
            attributes: Values that count in place of the user table's, as in `recommend`.
            only: The only items that may be listed.
            block: Items that are never listed.
            where: The values that a listed item must have in the catalogue.
            where_not: The values that it must not have.
            max_per: How many items of a list may share a value in the catalogue.
            boost: Factors that move the items with some values up or down.
            pin: Items with the ranks at which they are put.
            rules: A rules file.
            with_: Catalogue columns to add.
            explain: Whether to add the column `because`.
            diversity: How much score is traded for items that differ, from 0 to 1.
            candidates: How many of the best items `diversity` picks from.
            **reader: Settings for reading a table in `history`.

        Returns:
            The number of rows written.
        """
        destination = take_destination(output, reader)
        query = build_query(locals(), reader)
        return self._write(destination, query, RequestHandler.recommend)

    def write_similar(
        self,
        output: str | os.PathLike[str],
        item: object = None,
        top: int = DEFAULT_TOP,
        *,
        by: SimilarBy | None = None,
        only: Ids | None = None,
        block: Ids | None = None,
        where: Where | None = None,
        where_not: Where | None = None,
        max_per: MaxPer | None = None,
        boost: Boost | None = None,
        pin: Pins | None = None,
        rules: RulesPath | None = None,
        with_: Names | None = None,
        diversity: float = 0.0,
        candidates: int = DEFAULT_CANDIDATES,
        **aliases: object,
    ) -> int:
        """Write the rows of `similar` block by block, so that memory does not limit them.

        Args:
            output: A file, a pipe, `-` or a database, as in `write_recommendations`.
            item: The item's id. By default each item of the run gets a list.
            top: How many similar items to list for an item.
            by: `together` or `content`, as in `similar`.
            only: The only items that may be listed.
            block: Items that are never listed.
            where: The values that a listed item must have in the catalogue.
            where_not: The values that it must not have.
            max_per: How many items of a list may share a value in the catalogue.
            boost: Factors that move the items with some values up or down.
            pin: Items with the ranks at which they are put.
            rules: A rules file.
            with_: Catalogue columns to add.
            diversity: How much score is traded for items that differ, from 0 to 1.
            candidates: How many of the best items `diversity` picks from.
            **aliases: `with`, as JSON spells `with_`.

        Returns:
            The number of rows written.
        """
        destination = take_destination(output, aliases)
        query = build_query(locals(), aliases)
        return self._write(destination, query, RequestHandler.similar)

    def write_audience(
        self,
        output: str | os.PathLike[str],
        item: object,
        top: int = DEFAULT_AUDIENCE,
        *,
        table: str | None = None,
    ) -> int:
        """Write the rows of `audience`.

        Args:
            output: A file, a pipe, `-` or a database, as in `write_recommendations`.
            item: The item's id.
            top: How many users to list.
            table: The table whose rows are replaced, if `output` is a database's URL.

        Returns:
            The number of rows written.
        """
        keywords = {"table": table}
        destination = take_destination(output, keywords)
        return self._write(destination, build_query(locals(), keywords), RequestHandler.audience)

    def export(self, output: str | os.PathLike[str]) -> dict[str, Any]:
        """Write the user and item vectors with their ids, for a nearest-neighbour index.

        The folder gets `user_vectors.npy` and `item_vectors.npy` in float32, `user_ids.json` and
        `item_ids.json` with the id of each row, and `export.json`. A score is an inner product, so
        build an inner-product index. `exact` in `export.json` says whether those are the model's
        own scores:

        - They are for a model that scores by vectors, such as LightGCN. For FastSASRec, a user's
          vector is the one after their last event.
        - SIURecPlus gives the vectors of its graph part, which are not exact.
        - A model without such vectors, such as `Auto`, NormEASE, the DPP, EASE or NeuMF, gives a
          rank-256 SVD of its scores, with a warning. That needs torch and RecBole. Such a model of
          RecBole's also uses the SVD for `similar` and `history`.

        Args:
            output: A new or empty folder.

        Returns:
            What the folder's `export.json` holds.
        """
        return export_vectors(self._run, Path(output))

    def _handler(self, query: Query) -> RequestHandler:
        run = self._run
        shop_rules = None
        if query.rules is not None:
            shop_rules = self._rules_files.get(query.rules, logger.warning)
        return RequestHandler(run, query, logger.warning, shop_rules)

    def _write(
        self,
        output: Path | DatabaseTable,
        query: Query,
        answer: Callable[[RequestHandler], Iterable[Columns]],
    ) -> int:
        """Write the blocks that `answer` gives for the query, and return the number of rows."""
        # Imported late, so that `load` and `top` need neither pandas nor pyarrow.
        from recbole_siurec.inference.overwriting import refuse_to_overwrite_inputs
        from recbole_siurec.inference.writers import write_lists

        if isinstance(output, Path):
            refuse_to_overwrite_inputs(output, query, self._run)
        return write_lists(output, map(_as_frame, answer(self._handler(query))))


def _as_frame(columns: Columns) -> "pd.DataFrame":
    from recbole_siurec.inference.frames import to_frame  # late, since it imports pandas

    return to_frame(columns)
