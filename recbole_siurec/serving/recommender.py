"""What `recbole_siurec.load(RUN)` returns."""

import logging
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_siurec.data.matrices import followed_by, pair_matrix
from recbole_siurec.data.report import counted, some
from recbole_siurec.data.source import PARTS
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.evaluation.ranking import top_items
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.functional import top_unseen, unit_rows
from recbole_siurec.models.base import VectorRecommender
from recbole_siurec.models.general.dpp import DPP
from recbole_siurec.models.history import HistoryRecommender
from recbole_siurec.serving import writers
from recbole_siurec.serving.requests import (
    History,
    Ids,
    Users,
    parse_exclude,
    places_of,
    read_history,
    read_users,
)
from recbole_siurec.serving.scoring.diversity import diversify, similarity_features
from recbole_siurec.serving.scoring.new_users import FoldIn
from recbole_siurec.serving.scoring.vectors import Vectors, stock_vectors
from recbole_siurec.serving.stored import StoredRun

logger = logging.getLogger(__name__)
_ROWS_PER_BLOCK = 200_000


class Recommender:
    def __init__(self, folder: Path, device: str) -> None:
        self._run = StoredRun(folder, device)
        self._kernels = choose("auto", self._run.device)
        self.result: dict[str, Any] = self._run.result
        self.settings: dict[str, Any] = self._run.settings.values

    @property
    def model(self) -> AbstractRecommender:
        """The trained RecBole model, rebuilt from the folder."""
        return self._run.model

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
        exclude: str | Iterable[str] = PARTS,
        *,
        diversity: float = 0.0,
        candidates: int = 100,
        **reader: Any,
    ) -> pd.DataFrame:
        """Each user's best items: user_id, item_id, rank, score and source.

        `users` is a list of ids or a file; by default everyone in `history`, or else in the run.
        `history` holds the items of people to serve from those alone. `source` is model, history,
        or popular for someone of whom no item is known. A `diversity` above 0, up to 1, picks
        items that differ from one another out of the best `candidates`.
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
        exclude: str | Iterable[str] = PARTS,
        *,
        diversity: float = 0.0,
        candidates: int = 100,
        **reader: Any,
    ) -> int:
        """`recommend` into a .csv, .parquet or .jsonl file, block by block. Returns the rows."""
        path, count = Path(output), 0
        for given in (users, history):
            if isinstance(given, str | os.PathLike) and Path(given).resolve() == path.resolve():
                raise InputError(f"output: {path} is also an input, and would be overwritten.")

        def counted_blocks() -> Iterator[pd.DataFrame]:
            nonlocal count
            for block in self._blocks(users, top, history, exclude, diversity, candidates, reader):
                count += len(block)
                yield block

        writers.write_lists(path, counted_blocks())
        return count

    def complete(self, basket: Iterable[object], top: int = 10) -> pd.DataFrame:
        """The best items to add to one basket: item_id, rank and score."""
        return self.recommend(history={"": basket}, top=top)[["item_id", "rank", "score"]]

    def similar(self, item: object, top: int = 10) -> pd.DataFrame:
        """The items whose vectors have the highest cosine with this item's."""
        ids = self._run.item_ids
        (place,) = places_of(np.array([str(item).strip()], object), ids)
        if not place:
            raise InputError(
                f"The run has no item {str(item)!r}.{suggestion(str(item), ids[1:10_000])}"
            )
        unit = unit_rows(self._vectors.items)
        itself = pair_matrix([0], [place], (1, len(ids)))
        scores, items = self._kernels.top_items(
            unit[place : place + 1], unit, itself, self._length(top)
        )
        return self._frame(ids[[place]], scores, items, np.array(["model"]))[
            ["item_id", "rank", "score"]
        ]

    def export(self, output: str | os.PathLike[str]) -> dict[str, Any]:
        """Write vectors and ids into a new folder, and return its `export.json`."""
        writers.check_export_folder(Path(output))
        ids = {"user": self.user_ids, "item": self.item_ids}
        return writers.write_export(
            Path(output), self._vectors, ids, self._run.settings.model.label
        )

    def _require_user_model(self) -> None:
        entry = self._run.settings.model
        if entry.family == "sequential":
            raise InputError(
                f"{entry.label} scores sequences, not users, so its run serves no lists or vectors."
            )

    @cached_property
    def _vectors(self) -> Vectors:
        self._require_user_model()
        if self._run.vectors:
            return Vectors(*self._run.vectors)
        if isinstance(self.model, VectorRecommender):  # a blend's graph part
            return Vectors(*self.model.vectors(), exact=False)
        vectors = stock_vectors(self.model, self._run.dataset)
        if not vectors.exact:
            logger.warning(
                "%s has no vectors of its own; these approximate its scores.",
                self._run.settings.model.label,
            )
        return vectors

    @cached_property
    def _history_model(self) -> HistoryRecommender | None:
        """The model, if it scores from a person's items rather than by stored vectors."""
        if self._run.vectors or not self._run.settings.model.ours:
            return None
        return self.model if isinstance(self.model, HistoryRecommender) else None

    @cached_property
    def _features(self) -> Tensor:
        if isinstance(model := self._history_model, DPP):
            return similarity_features(model.table.detach()[:, : model.rank], signs_matter=False)
        return similarity_features(self._vectors.items)

    @cached_property
    def _fold_in(self) -> FoldIn:
        return FoldIn(self._vectors.users, self._vectors.items, self._run.trained_pairs)

    def _length(self, top: int, key: str = "top") -> int:
        if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
            raise InputError(f"{key}: expected a whole number of at least 1, not {top!r}.")
        return min(int(top), len(self._run.item_ids) - 1)

    def _blocks(
        self,
        users: Users,
        top: int,
        history: History,
        exclude: str | Iterable[str],
        diversity: float,
        candidates: int,
        reader: dict[str, Any],
    ) -> Iterator[pd.DataFrame]:
        self._require_user_model()
        run, top = self._run, self._length(top)
        if not isinstance(diversity, Real) or not 0 <= float(diversity) <= 1:
            raise InputError(f"diversity: expected a number from 0 to 1, not {diversity!r}.")
        ranked = max(top, self._length(candidates, "candidates")) if diversity else top
        parts = parse_exclude(exclude)
        of_baskets = "baskets" in run.result
        people, histories = read_history(history, run.item_ids, run.settings, reader, of_baskets)
        if users is not None:
            ids = read_users(users, np.concatenate([run.user_ids, people]), run.settings)
        else:
            ids = run.user_ids[1:] if history is None else people
        places = places_of(ids, run.user_ids)
        if of_baskets:  # line 1 of a new file is not basket 1 of the old one
            places[pd.Index(ids).isin(people)] = 0
        nobody = sp.csr_array((1, len(run.item_ids)), dtype=bool)
        given = sp.vstack([nobody, histories], format="csr")[pd.Index(people).get_indexer(ids) + 1]
        if self._history_model is None:  # putting all the data in order is slow
            seen = run.pairs(parts)[places] + given.astype(bool)
        else:
            seen = followed_by(run.histories(parts)[places], given)
        trained = (np.diff(run.trained_pairs.indptr)[places] > 0) & (np.diff(given.indptr) == 0)
        sources = np.where(
            trained, "model", np.where(np.diff(seen.indptr) > 0, "history", "popular")
        )
        if len(cold := ids[sources == "popular"]):
            logger.warning(
                "Popular items go to %s with no known item: %s.",
                counted(len(cold), "user"),
                some(cold),
            )

        step = max(1, _ROWS_PER_BLOCK // ranked)
        for start in range(0, len(ids), step):
            block = slice(start, start + step)
            scores = torch.empty(len(ids[block]), top)
            items = torch.empty(scores.shape, dtype=torch.long)
            for source in np.unique(sources[block]):
                rows = np.flatnonzero(sources[block] == source)
                best, chosen = self._rank(source, places[block][rows], seen[start + rows], ranked)
                if diversity:
                    best, chosen = diversify(best, chosen, self._features, top, diversity)
                scores[rows], items[rows] = best.float().cpu(), chosen.cpu()
            yield self._frame(ids[block], scores, items, sources[block])

    def _rank(
        self, source: str, places: Any, seen: sp.csr_array, top: int
    ) -> tuple[Tensor, Tensor]:
        run = self._run
        if source == "popular":
            counts = torch.from_numpy(run.trained_pairs.sum(0)).float()[:, None].to(run.device)
            return self._kernels.top_items(counts.new_ones(len(places), 1), counts, seen, top)
        if source == "history" and self._history_model is not None:
            return self._rank_histories(self._history_model, seen, top)
        if source == "history":
            return self._kernels.top_items(self._new_vectors(seen), self._vectors.items, seen, top)
        if run.vectors:
            return self._kernels.top_items(run.vectors[0][places], run.vectors[1], seen, top)
        return top_items(self.model, run.dataset, torch.from_numpy(places), seen, top)

    def _new_vectors(self, histories: sp.csr_array) -> Tensor:
        return self._fold_in(histories.astype(bool)).to(self._run.device)

    @torch.no_grad()
    def _rank_histories(
        self, model: HistoryRecommender, histories: sp.csr_array, top: int
    ) -> tuple[Tensor, Tensor]:
        best = []
        for start in range(0, histories.shape[0], model.users_per_block):
            block = histories[start : start + model.users_per_block]
            vectors = self._new_vectors(block) if isinstance(model, VectorRecommender) else None
            best.append(top_unseen(model.score_histories(block, vectors), block, top))
        return torch.cat([each[0] for each in best]), torch.cat([each[1] for each in best])

    def _frame(self, ids: Ids, scores: Tensor, items: Tensor, sources: Any) -> pd.DataFrame:
        chosen = items.cpu().numpy()
        rows, ranks = np.nonzero(chosen)  # a list is short when the user has nearly every item
        columns = (
            ids[rows],
            self._run.item_ids[chosen[rows, ranks]],
            ranks + 1,
            scores.cpu().double().numpy()[rows, ranks],
            sources[rows],
        )
        return pd.DataFrame(dict(zip(writers.LIST_SCHEMA.names, columns, strict=True)))


def load(run: str | os.PathLike[str], device: str | None = None) -> Recommender:
    """Open a finished run folder, on the CPU unless `device` names another. No data is needed."""
    return Recommender(Path(run), device or "cpu")
