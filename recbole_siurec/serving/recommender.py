"""What `recbole_siurec.load(RUN)` returns."""

import logging
import os
from collections.abc import Iterable, Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.catalog import Model
from recbole_siurec.config.settings import dataset_name
from recbole_siurec.data.files import head_digest
from recbole_siurec.data.report import counted, some
from recbole_siurec.data.source import PARTS
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.serving import writers
from recbole_siurec.serving.lister import Given, Lister
from recbole_siurec.serving.requests import (
    History,
    Ids,
    Users,
    parse_exclude,
    places_of,
    read_history,
    read_users,
    rows_for,
)
from recbole_siurec.serving.run_files import RunFiles

logger = logging.getLogger(__name__)


class Recommender:
    def __init__(self, folder: Path, device: str, model: Model | None = None) -> None:
        self._run = RunFiles(folder, model)
        from recbole_siurec.serving.scoring.scorers import scorer_for

        self._scorer = scorer_for(self._run, device)
        self.result: dict[str, Any] = self._run.result
        self.settings: dict[str, Any] = self._run.settings.values

    @property
    def model(self) -> Any:
        """The trained RecBole model, rebuilt from the folder."""
        return self._scorer.model

    @property
    def user_ids(self) -> list[str]:
        return self._run.user_ids[1:].tolist()

    @property
    def item_ids(self) -> list[str]:
        return self._run.item_ids[1:].tolist()

    def recommend(
        self,
        users: Users = None,
        top: int = 10,
        history: History = None,
        exclude: str | Iterable[str] | None = None,
        *,
        diversity: float = 0.0,
        candidates: int = 100,
        **reader: Any,
    ) -> pd.DataFrame:
        """Each user's best items: user_id, item_id, rank, score and source.

        `users` is a list of ids or a file; by default everyone in `history`, or else in the run.
        Lists leave out the user's own items, unless the run allows repeats; `exclude` names the
        parts whose items are left out instead. `history` holds the items of people to serve from
        those alone. `source` is model, history, or popular for someone of whom no item is known.
        A `diversity` above 0, up to 1, picks items that differ from one another out of the best
        `candidates`.
        """
        blocks = list(self._blocks(users, top, history, exclude, diversity, candidates, reader))
        return (
            pd.concat(blocks, ignore_index=True)
            if blocks
            else writers.LIST_SCHEMA.empty_table().to_pandas()
        )

    def write_recommendations(
        self,
        output: str | os.PathLike[str],
        users: Users = None,
        top: int = 10,
        history: History = None,
        exclude: str | Iterable[str] | None = None,
        *,
        diversity: float = 0.0,
        candidates: int = 100,
        **reader: Any,
    ) -> int:
        """`recommend` into a file, a pipe or `-`, block by block. Returns the number of rows."""
        path, count = Path(output), 0
        if path.is_file():
            self._refuse_inputs(path, users, history)

        def counted_blocks() -> Iterator[pd.DataFrame]:
            nonlocal count
            for block in self._blocks(users, top, history, exclude, diversity, candidates, reader):
                count += len(block)
                yield block

        writers.write_lists(path, counted_blocks())
        return count

    def _refuse_inputs(self, path: Path, *inputs: Any) -> None:
        for given in inputs:
            if (
                isinstance(given, str | os.PathLike)
                and Path(given).exists()
                and path.samefile(given)
            ):
                raise InputError(f"output: {path} is also an input, and would be overwritten.")
        # The name also finds a file that has grown since, and is all that format 1 has.
        real, dataset = path.resolve(), self._run.settings.dataset
        names = dataset_name(real), *[real.parent.name] * (not self._run.data.source_heads)
        named = dataset in names and not writers.holds_lists(real)
        if named or head_digest(real) in self._run.data.source_heads:
            raise InputError(
                f"output: {path} looks like the data that this run was trained on, and would be "
                "overwritten. Choose another name."
            )

    def complete(self, basket: Iterable[object], top: int = 10) -> pd.DataFrame:
        """The best items to add to one basket: item_id, rank and score."""
        return self.recommend(history={"": basket}, top=top)[["item_id", "rank", "score"]]

    def similar(self, item: object, top: int = 10) -> pd.DataFrame:
        """The items most like this one: by their vectors' cosine, or else by the catalogue."""
        ids = self._run.item_ids
        (place,) = places_of(np.array([str(item).strip()], object), ids)
        if not place:
            raise InputError(
                f"The run has no item {str(item)!r}.{suggestion(str(item), ids[1:10_000])}"
            )
        self._require_user_model()
        scores = self._scorer.likeness(place).astype(np.float64)
        scores[[0, place]] = -np.inf
        best = np.argsort(-scores, kind="stable")[: self._length(top)]
        if not len(best := best[np.isfinite(scores[best])]):
            logger.warning(
                "Nothing is known of %s: no training event and no row of a catalogue links it to "
                "another item.",
                ids[place],
            )
        ranks = np.arange(1, len(best) + 1)
        return pd.DataFrame({"item_id": ids[best], "rank": ranks, "score": scores[best]})

    def export(self, output: str | os.PathLike[str]) -> dict[str, Any]:
        """Write vectors and ids into a new folder, and return its `export.json`."""
        writers.check_export_folder(Path(output))
        ids = {"user": self.user_ids, "item": self.item_ids}
        self._require_user_model()
        vectors, label = self._scorer.vectors, self._run.settings.model.label
        tables = {"user": vectors.users.numpy(force=True), "item": vectors.items.numpy(force=True)}
        return writers.write_export(Path(output), tables, ids, label, vectors.exact)

    def _require_user_model(self) -> None:
        entry = self._run.settings.model
        if entry.family == "sequential":
            raise InputError(
                f"{entry.label} scores sequences, not users, so its run serves no lists or vectors."
            )

    def _length(self, top: int, key: str = "top") -> int:
        if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
            raise InputError(f"{key}: expected a whole number of at least 1, not {top!r}.")
        return min(int(top), len(self._run.item_ids) - 1)

    def _blocks(
        self,
        users: Users,
        top: int,
        history: History,
        exclude: str | Iterable[str] | None,
        diversity: float,
        candidates: int,
        reader: dict[str, Any],
    ) -> Iterator[pd.DataFrame]:
        self._require_user_model()
        run, top = self._run, self._length(top)
        if not isinstance(diversity, Real) or not 0 <= float(diversity) <= 1:
            raise InputError(f"diversity: expected a number from 0 to 1, not {diversity!r}.")
        ranked = max(top, self._length(candidates, "candidates")) if diversity else top
        parts = None if exclude is None else parse_exclude(exclude)
        of_baskets = "baskets" in run.result
        people, histories, disliked, events = read_history(history, run, reader)
        if users is not None:
            ids = read_users(users, pd.unique(np.concatenate([run.user_ids, people])), run.settings)
        else:
            ids = run.user_ids[1:] if history is None else people
        places = places_of(ids, run.user_ids)
        if of_baskets:  # line 1 of a new file is not basket 1 of the old one
            places[pd.Index(ids).isin(people)] = 0
        rejected = rows_for(ids, people, disliked)
        if (
            run.data.rejected
            and set(PARTS if parts is None else parts) == set(PARTS)
            and not of_baskets
        ):
            rejected += rows_for(ids, run.data.rejected["users"], run.data.rejected["items"])
        events = events.of_users(pd.Index(people).get_indexer(ids))
        given = Given(rows_for(ids, people, histories), rejected, events)
        lister = Lister(run, self._scorer, places, parts, given)
        if len(cold := ids[lister.sources == "popular"]):
            logger.warning(
                "Popular items go to %s with no known item: %s.",
                counted(len(cold), "user"),
                some(cold),
            )
        for block, scores, items in lister.blocks(top, ranked, diversity):
            yield self._frame(ids[block], scores, items, lister.sources[block])

    def _frame(self, ids: Ids, scores: Any, chosen: Any, sources: Any) -> pd.DataFrame:
        rows, ranks = np.nonzero(chosen)  # a list is short when the user has nearly every item
        columns = (
            ids[rows],
            self._run.item_ids[chosen[rows, ranks]],
            ranks + 1,
            scores[rows, ranks].astype(np.float64),
            sources[rows],
        )
        return pd.DataFrame(dict(zip(writers.LIST_SCHEMA.names, columns, strict=True)))


def load(
    run: str | os.PathLike[str], device: str | None = None, *, model: Model | None = None
) -> Recommender:
    """Open a finished run folder, on the CPU unless `device` names another. No data is needed.

    The run of an outside model serves from its stored vectors; `model` brings back its code.
    """
    return Recommender(Path(run), device or "cpu", model)
