"""A run's answers to `recommend`, `rank` and `similar`, as blocks of plain columns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.config.abilities import Abilities
from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.batch_recommender import BatchRecommender, Block, RequestHistories
from recbole_siurec.inference.requests import resolving
from recbole_siurec.inference.requests.resolving import History, Users, Warn
from recbole_siurec.inference.runs.catalog_index import Column
from recbole_siurec.inference.runs.histories import EVERY_PART, Pairs
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.scorers.base import masked
from recbole_siurec.wording import pluralise, preview

Columns = dict[str, NDArray[Any]]
_SUGGESTED_FROM = 10_000
_CELL_BYTES_PER_BLOCK = 2 << 20
_BYTES_OF_AN_EMPTY_CELL = 32
_RULES = ("top", "only", "block", "where", "max_per", "diversity", "candidates")
_NO_LISTS = Block(
    slice(0), np.zeros(0, object), np.zeros((0, 1), np.float32), *np.zeros((2, 0, 1), int)
)


class RequestHandler:
    """For one request. Each verb gives at least one block, and checks the request before it."""

    def __init__(self, run: OpenRun, warn: Warn, options: dict[str, Any]) -> None:
        """`options` holds the rules, `with`, and the reader's settings for a history."""
        self.run, self.names, self.warn = run, run.names, warn
        require_user_model(run)
        self.options = {key: options.pop(key) for key in _RULES if key in options}
        self.rules = resolving.rules_of(run.names, warn, **self.options)
        shown = options.pop("with", None), options.pop("with_", None)
        self.shown: list[Column] = resolving.shown_columns(run.names, shown[0] or shown[1])
        self.reader = options
        if options:
            from recbole_siurec.config.data_settings import READER_KEYS

            for key in options.keys() - READER_KEYS:
                raise InputError(
                    f"There is no option {key}.{suggestion(key, [*READER_KEYS, *_RULES])}"
                )

    def lister(
        self,
        users: Users,
        history: History,
        exclude: str | Iterable[str] | None,
        ranks: bool = False,
    ) -> tuple[list[str] | None, BatchRecommender]:
        """Also the users' ids, unless it is for everyone."""
        run, names, given, rejected = self.run, self.names, None, []
        parts = None if exclude is None else resolving.bits_of(resolving.parse_exclude(exclude))
        if self.reader and (history is None or isinstance(history, Mapping)):
            self.warn(
                f"{', '.join(self.reader)} has no effect: it is for reading a history's table."
            )
        found = None
        if history is not None:
            found = resolving.histories_of(history, names, run.of_baskets, self.reader, self.warn)
        ids = found.people if found else None
        if users is not None:
            ids = resolving.listed_ids(users, "user", names, ids or ())
        places = _everyone(names.users) if ids is None else names.users.places(ids)
        if found:
            rows = {person: row for row, person in enumerate(found.people, 1)}
            given = RequestHistories(
                found.liked, np.array([rows.get(each, 0) for each in ids or ()], int)
            )
            rejected += (
                [RequestHistories(found.rejected, given.places)]
                if found.rejected and not ranks
                else []
            )
            if run.of_baskets:  # line 1 of a new file is not basket 1 of the old one
                places[given.places > 0] = 0
        if len(names.filtered_users) > 1 and parts in (None, EVERY_PART) and not run.of_baskets:
            own = names.filtered_users.places(names.users.every[places] if ids is None else ids)
            rejected.append(RequestHistories(names.rejected, own))
        as_tested = parts == run.pack.tested_without and not found and not ranks
        return ids, BatchRecommender(
            run.scorer, places, parts, given, tuple(rejected), as_tested, not ranks
        )

    def recommend(
        self, users: Users, history: History, exclude: Any, explain: bool = False
    ) -> Iterator[Columns]:
        return self._lists(*self.lister(users, history, exclude), explain)

    def _lists(
        self, ids: list[str] | None, lister: BatchRecommender, explain: bool
    ) -> Iterator[Columns]:
        names, cold = self.names, []
        for block in lister.blocks(self.rules, explain) if len(lister.places) else [_NO_LISTS]:
            users = (
                names.users.take(lister.places[block.users])
                if ids is None
                else np.array(ids[block.users], object)
            )
            cold += users[block.sources == "popular"].tolist()
            at = block.items.nonzero()
            columns = {"user_id": users[at[0]]} | self._picks(
                "item_id", block.scores, block.items, at
            )
            columns["source"] = block.sources[at[0]]
            if explain and block.because is not None:
                columns["because"] = np.where(
                    block.because[at] > 0, names.items.take(block.because[at]), ""
                )
            yield from self._with_cells(columns, block.items[at])
        if cold:
            self.warn(
                f"Popular items go to {pluralise(len(cold), 'user')} with no known item: "
                f"{preview(cold)}."
            )

    def _picks(self, name: str, scores: Any, items: Any, at: tuple[Any, ...]) -> Columns:
        ids = self.names.items.take(items[at])
        return {name: ids, "rank": at[1] + 1, "score": scores[at].astype(np.float64)}

    def _with_cells(self, columns: Columns, items: NDArray[Any]) -> Iterator[Columns]:
        """Add the catalogue's cells, in blocks that stay small however long the cells are."""
        if not self.shown:
            yield columns
            return
        sizes = np.full(len(items), _BYTES_OF_AN_EMPTY_CELL * len(self.shown))
        for column in self.shown:
            sizes += column.cells.sizes(items)
        block_of_row = sizes.cumsum() // _CELL_BYTES_PER_BLOCK
        cuts = 1 + np.flatnonzero(block_of_row[1:] != block_of_row[:-1])
        for start, end in pairwise([0, *cuts.tolist(), len(items)]):
            block = {name: values[start:end] for name, values in columns.items()}
            for column in self.shown:
                name = f"catalog_{column.name}" if column.name in block else column.name
                block[name] = column.cells.take(items[start:end])
            yield block

    def rank(
        self, user: object, items: Users, history: History, explain: bool
    ) -> Iterator[Columns]:
        """Items that the run lacks follow without a score, unless a rule goes by what it knows."""
        wanted, rules = resolving.listed_ids(items, "item", self.names), self.rules
        places = self.names.items.places(wanted)
        barred = np.ones(len(self.names.items), bool)
        barred[places] = False if rules.blocked is None else rules.blocked[places]
        self.rules = replace(rules, blocked=barred, top=max(1, min(rules.top, len(wanted))))
        ids, lister = self.lister([user], history, "none", ranks=True)
        n_known = 0
        for known in self._lists(ids, lister, explain):
            n_known += len(known["rank"])
            yield known
        if not (unknown := [text for text, x in zip(wanted, places, strict=True) if not x]):
            return
        self.warn(f"items: the run does not know {preview(unknown)}.")
        only, block, where = (self.options.get(key) for key in ("only", "block", "where"))
        for given, stays in ((only, True), (block, False)):
            if given is not None:
                named = set(resolving.listed_ids(given, "item", self.names))
                unknown = [text for text in unknown if (text in named) == stays]
        unknown = [] if where else unknown[: self.options["top"] - n_known]
        rest: Columns = {name: np.full(len(unknown), "", object) for name in known}
        rest["user_id"][:], rest["item_id"][:], rest["source"][:] = (
            str(user).strip(),
            unknown,
            "unknown",
        )
        rest["rank"], rest["score"] = (
            n_known + 1 + np.arange(len(unknown)),
            np.full(len(unknown), np.nan),
        )
        yield rest

    def similar(self, items: list[str] | None) -> Iterator[Columns]:
        """Of these items, or of all."""
        known, scorer = self.names.items, self.run.scorer
        places = (
            np.arange(1, len(known))
            if items is None
            else known.places(resolving.as_ids(items, known))
        )
        for lacking in np.flatnonzero(places == 0):
            text = str((items or [])[lacking])[:80]
            hint = suggestion(text, known.listed(range(1, min(len(known), _SUGGESTED_FROM))))
            raise InputError(f"item: the run has no item {text!r}.{hint}")
        lonely: list[str] = []
        for some_places in np.split(
            places, range(step := scorer.users_per_block, len(places), step)
        ):
            alike = masked(
                scorer.similarity(some_places),
                Pairs(np.arange(len(some_places)), some_places),
                None,
            )
            lonely += known.take(some_places[alike.max(1) == -np.inf]).tolist()
            scores, best = self.rules.choose(
                masked(alike, Pairs(), self.rules.blocked), scorer.diversity_rows
            )
            at = best.nonzero()
            own = {"item_id": known.take(some_places)[at[0]]} if items is None else {}
            name = "similar_item_id" if items is None else "item_id"
            yield from self._with_cells(own | self._picks(name, scores, best, at), best[at])
        if lonely:
            self.warn(
                f"Nothing is known of {preview(lonely)}: no training event and no row of a catalogue "
                "gives a link to another item."
            )


def _everyone(users: IdMap) -> NDArray[np.int64]:
    """Return the indices of all users but the anonymous visits, whom no list could reach."""
    return np.flatnonzero(~users.start_with(GUEST_PREFIX))[1:]


def joined(blocks: Iterable[Columns]) -> Columns:
    first, *rest = blocks
    return (
        {x: np.concatenate([first[x], *(each[x] for each in rest)]) for x in first}
        if rest
        else first
    )


def require_user_model(run: OpenRun) -> None:
    if Abilities().with_family(run.names.family).needs_order:
        raise InputError(
            f"{run.manifest.model} scores sequences, not users, so its run serves no lists or "
            "vectors."
        )
