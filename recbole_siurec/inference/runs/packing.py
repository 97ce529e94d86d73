"""From a run's rows and its model to the arrays that it is served from. Training stores them."""

from typing import Any

import numpy as np

from recbole_siurec.config.settings import Settings, resolve, trained_splits
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.events import Events
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.inference.requests.resolving import bits_of
from recbole_siurec.inference.runs.catalog_index import Column
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.run_files import RunArrays
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary, ServingArrays
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.storage.run_data import SPLITS

_FIELD_KEYS = {
    "user": "USER_ID_FIELD",
    "item": "ITEM_ID_FIELD",
    "rating": "RATING_FIELD",
    "time": "TIME_FIELD",
}


def tested_without(settings: Settings) -> tuple[str, ...]:
    """The parts whose items the test's lists leave out."""
    if settings.data.allows_repeats or settings.data.repeatable:
        return ()
    masks_valid = settings.scoring.test_masks_valid or settings.training.refit == "valid"
    return SPLITS[: 1 + masks_valid]


def _records(by_part: list[Events], n_users: int, whole: bool) -> UserHistories:
    """`whole` events are in the order `by_user`; among other rows of one time, the file's stays."""
    every = Events.joined(*by_part)
    parts = np.repeat(np.array([1, 2, 4], np.uint8), list(map(len, by_part)))
    order = np.lexsort((*(every.weights, every.items) * whole, every.times, every.users))
    own = every[order]
    more = {"times": own.times, "weights": own.weights} if whole else {}
    return UserHistories.of(own.users, n_users, own.items, parts=parts[order], **more)


def _with_vectors(run: RunArrays, users: Any, items: Any) -> dict[str, Any]:
    users, items = (np.asarray(table, np.float32) for table in (users, items))
    return {"users": users, "fold_in": FoldIn.fitted(users, items, run.trained_pairs).to_stored()}


def _scoring(run: RunArrays, model: Any) -> dict[str, Any] | None:
    """Only our own models' arrays are trusted to give their scores: a subclass may differ."""
    entry = run.settings.model
    if entry.abilities.has_ranker:
        return {"kind": "engine", "engine": run.fitted["engine"]}
    if run.vectors:
        rows = model.similarity_rows() if entry.is_plugin and model is not None else None
        values = {
            "kind": "vectors",
            "similarity_rows": rows if rows is None else rows.numpy(force=True),
        }
        return values | _with_vectors(run, *run.vectors)
    if not (entry.ours and model is not None and (arrays := model.scoring_arrays())):
        return None
    vectors = [table.float().numpy(force=True) for table in model.vectors() or ()]
    return arrays | (_with_vectors(run, *vectors) if vectors else {})


def make_pack(run: RunArrays, model: Any = None) -> ServingArrays:
    scoring, trained, n_users = _scoring(run, model), trained_splits(run.settings), run.shape[0]
    counts, content, events = run.trained_pairs.sum(0), None, None
    described = counts > 0
    if kin := run.settings.model.is_plugin and getattr(model, "kin", None):
        described[kin.items] = True
    if scoring and "engine" in scoring:
        events = _records([run.events_of(part) for part in SPLITS], n_users, True)
        if own := scoring["engine"]["snapshot"]["content"]:
            described |= np.diff(own["tokens"].indptr) > 0
    elif run.catalog:
        content = Content.of(run.catalog, run.item_ids)
    if run.data.events:
        window = run.timeline.window if run.timeline else None
        counts = best_sellers(Events.joined(*map(run.events_of, trained)), len(counts), window)
    return ServingArrays(
        records=_records([run.rows_of(part) for part in SPLITS], n_users, False),
        events=events,
        is_trained=np.diff(run.trained_pairs.indptr) > 0,
        described=described,
        popularity=counts.astype(np.float32),
        content=content,
        model=scoring,
        repeats=run.settings.data.allows_repeats,
        trained_on=bits_of(trained),
        tested_without=bits_of(tested_without(run.settings)),
    )


def named_column(settings: Settings, role: str) -> str:
    chosen = getattr(settings.data, f"{role}_column")
    return chosen if isinstance(chosen, str) else getattr(settings.data, _FIELD_KEYS[role])


def reader_values(settings: Settings, columns: dict[str, Any]) -> dict[str, Any]:
    """For a history: the run's names for the columns, and its filters on rows."""
    data = settings.data
    names = {key: named_column(settings, role) for role, key in _FIELD_KEYS.items()}
    renamed = {getattr(data, key): name for key, name in names.items()}
    filters = {
        renamed.get(field, field): wanted
        for field, wanted in (data.val_interval or {}).items()
        if field not in columns or columns[field]["source"] == "interaction"
    }
    own: dict[str, Any] = {"val_interval": filters or None, "rm_dup_inter": data.rm_dup_inter}
    own |= {key: getattr(data, key) for key in ("weight_column", "event_column", "order_column")}
    own = {key: value for key, value in own.items() if not isinstance(value, int)}
    own |= {"dislikes": data.dislikes}
    own |= {"event_weights": data.event_weights, "split_dates": data.split_dates and "auto"}
    plain = resolve(None, "history", flags=names | own)[0]
    return {key: plain.values.get(key) for key in type(plain.data).model_fields}


def _shelf_values(run: RunArrays) -> dict[str, Any]:
    if not (catalog := run.catalog):
        return {}
    rows, values = catalog.rows_of(run.item_ids), {}  # the row -1 is that of an item that it lacks
    for name, column in catalog.columns.items():
        cells, numbers = np.array([*column.to_pylist(), ""], object), catalog.numbers.get(name)
        numbers = None if numbers is None else np.append(numbers, np.nan)[rows]
        is_text = catalog.kinds[name] in ("text", "number")
        values[name] = Column.arrays(cells[rows].tolist(), numbers, is_text)
    return values


def make_names(run: RunArrays) -> RunVocabulary:
    rejecters = list(run.data.rejected.get("users", ()))
    rows, items = run.data.rejected["items"].nonzero() if rejecters else np.zeros((2, 0), int)
    return RunVocabulary(
        users=IdMap.of(run.user_ids),
        items=IdMap.of(run.item_ids),
        filtered_users=IdMap.of(["", *rejecters]),
        rejected=UserHistories.of(rows + 1, len(rejecters) + 1, items),
        catalog=_shelf_values(run),
        reader=reader_values(run.settings, run.data.columns) | {"reading": run.data.reading},
        family=run.settings.model.family,
        latest_time=run.latest_time,
        calendar=run.timeline.calendar if run.timeline else None,
        source_heads=run.data.source_heads,
    )


def serving_values(run: RunArrays, model: Any = None) -> dict[str, Any]:
    return {"pack": make_pack(run, model).to_stored(), "names": make_names(run).to_stored()}
