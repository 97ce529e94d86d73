"""What `recbole_siurec.load(RUN)` returns."""

import logging
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from os.path import exists
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.handler import (
    Columns,
    RequestHandler,
    joined,
    require_user_model,
)
from recbole_siurec.inference.requests.resolving import History, Users
from recbole_siurec.inference.runs.open_run import OpenRun

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)
Exclude = str | Iterable[str] | None
Output = str | os.PathLike[str]


@lru_cache(64)
def _labels(*names: str) -> "pd.Index":
    import pandas as pd  # here and below: it takes longer than all the rest of loading

    return pd.Index(names)


def _frame(columns: Columns) -> "pd.DataFrame":
    """The usual constructor takes as long as a list does."""
    import pandas as pd

    labels, rows = _labels(*columns).view(), pd.RangeIndex(len(columns["rank"]))
    return pd.DataFrame._from_arrays(list(columns.values()), labels, rows, verify_integrity=False)


class Recommender:
    """Threads may share one, and it survives a fork. Every verb takes `recommend`'s rules."""

    def __init__(self, folder: Path, device: str, model: str | type | None = None) -> None:
        self._opened = OpenRun(folder, device, model)
        self.result: dict[str, Any] = self._run.result
        self.settings: dict[str, Any] = self._run.settings

    @property
    def _run(self) -> OpenRun:
        self._opened.require_unchanged()
        return self._opened

    @property
    def model(self) -> Any:
        """The trained RecBole model, rebuilt from the folder."""
        return self._run.rebuilt.model

    @property
    def user_ids(self) -> list[str]:
        return self._run.names.users.every[1:].tolist()

    @property
    def item_ids(self) -> list[str]:
        return self._run.names.items.every[1:].tolist()

    def _answers(self, **options: Any) -> RequestHandler:
        return RequestHandler(self._run, logger.warning, options)

    def recommend(
        self,
        users: Users = None,
        top: int = 10,
        history: History = None,
        exclude: Exclude = None,
        *,
        only: Users = None,
        block: Users = None,
        where: Mapping[str, Any] | None = None,
        max_per: Mapping[str, int] | None = None,
        with_: str | Iterable[str] | None = None,
        explain: bool = False,
        diversity: float = 0.0,
        candidates: int = 100,
        **reader: Any,
    ) -> "pd.DataFrame":
        """Each user's best items: user_id, item_id, rank, score and source.

        `users` is an id, a list of ids or a file; by default everyone in `history`, or else in the
        run. Lists leave out the user's own items, unless the run allows repeats; `exclude` names
        the parts whose items are left out instead. `history` holds the items of people to serve
        from those. `source` is model, history, or popular for someone of whom no item is known.

        `only` and `block` name items. `where={"category": "bags"}` and `max_per={"brand": 2}` go
        by the catalogue, and `with_` adds its columns. `explain` adds the column `because`. A
        `diversity` above 0, up to 1, picks unlike items out of the best `candidates`.
        """
        answers = self._answers(
            top=top, only=only, block=block, where=where, max_per=max_per, with_=with_,
            diversity=diversity, candidates=candidates, **reader,
        )  # fmt: skip
        return _frame(joined(answers.recommend(users, history, exclude, explain)))

    def top(
        self, user: object, top: int = 10, history: Iterable[object] | None = None, **rules: Any
    ) -> tuple[list[str], list[float]]:
        """One user's item ids and scores, without the cost of a DataFrame."""
        given = None if history is None else {user: history}
        exclude = rules.pop("exclude", None)
        found = joined(self._answers(top=top, **rules).recommend([user], given, exclude))
        return found["item_id"].tolist(), found["score"].tolist()

    def rank(
        self,
        user: object,
        items: Users,
        history: History = None,
        *,
        explain: bool = False,
        **rules: Any,
    ) -> "pd.DataFrame":
        """These items in the user's order, their own included. Unknown ones come last."""
        answers = self._answers(**{"top": 2**31} | rules)
        return _frame(joined(answers.rank(user, items, history, explain)))

    def complete(self, basket: Iterable[object], top: int = 10, **rules: Any) -> "pd.DataFrame":
        """The best items to add to one basket: item_id, rank and score. Its own are left out."""
        rules["exclude"] = "train,valid,test"  # also where repeats are allowed
        lists = self.recommend(history={"": basket}, top=top, **rules)
        return lists.drop(columns=["user_id", "source"])

    def similar(
        self, item: object = None, top: int = 10, *, all: bool = False, **rules: Any
    ) -> "pd.DataFrame":
        """The items most like this one; with `all`, like each item."""
        return _frame(joined(self._answers(top=top, **rules).similar(_one_or_all(item, all))))

    def write_recommendations(
        self,
        output: Output,
        users: Users = None,
        top: int = 10,
        history: History = None,
        exclude: Exclude = None,
        *,
        explain: bool = False,
        **rules: Any,
    ) -> int:
        """`recommend` into a file, a pipe or `-`, block by block. Returns the number of rows."""
        self._refuse_inputs(Path(output), users, history, rules.get("only"), rules.get("block"))
        answers = self._answers(top=top, **rules)
        return _written(Path(output), answers.recommend(users, history, exclude, explain))

    def write_similar(
        self, output: Output, item: object = None, top: int = 10, **rules: Any
    ) -> int:
        """`similar` likewise; by default for all items."""
        self._refuse_inputs(Path(output), rules.get("only"), rules.get("block"))
        answers = self._answers(top=top, **rules)
        return _written(Path(output), answers.similar(_one_or_all(item, item is None)))

    def _refuse_inputs(self, path: Path, *inputs: Any) -> None:
        if not path.is_file():
            return
        from recbole_siurec.config.settings import dataset_name
        from recbole_siurec.inference.writers import holds_lists
        from recbole_siurec.io.files import head_digest

        for given in (*inputs, self.settings.get("catalog")):
            if isinstance(given, str | os.PathLike) and exists(given) and path.samefile(given):  # noqa: PTH110
                raise InputError(f"output: {path} is also an input, and would be overwritten.")
        # The name also finds a file that has grown since, and is all that format 1 has.
        real, heads = path.resolve(), self._run.names.source_heads
        names = dataset_name(real), *[real.parent.name] * (not heads)
        named = self._run.manifest.dataset in names and not holds_lists(real)
        if named or head_digest(real) in heads:
            raise InputError(
                f"output: {path} looks like the data that this run was trained on, and would be "
                "overwritten. Choose another name."
            )

    def export(self, output: Output) -> dict[str, Any]:
        """Write vectors and ids into a new folder, and return its `export.json`."""
        from recbole_siurec.inference import writers

        writers.check_export_folder(Path(output))
        require_user_model(run := self._run)
        found = run.scorer.vectors() or run.by_model.vectors()
        assert found
        tables, ids = (
            {"user": found[0], "item": found[1]},
            {"user": self.user_ids, "item": self.item_ids},
        )
        return writers.write_export(Path(output), tables, ids, run.manifest.model, found[2])


def _one_or_all(item: object, every: bool) -> list[str] | None:
    if every == (item is not None):
        raise InputError("similar takes one item, or --all.")
    return None if every else [str(item).strip()]


def _written(path: Path, blocks: Iterable[Columns]) -> int:
    from recbole_siurec.inference.writers import write_lists

    return write_lists(path, map(_frame, blocks))


def load(
    run: str | os.PathLike[str], device: str | None = None, *, model: str | type | None = None
) -> Recommender:
    """Open a finished run folder, on the CPU unless `device` names another. No data is needed.

    The run of an outside model serves from its stored vectors; `model` brings back its code.
    """
    return Recommender(Path(run), device or "cpu", model)
