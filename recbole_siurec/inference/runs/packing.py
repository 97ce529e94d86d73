"""Making the arrays that a run is served from, out of its data and its model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.settings import Settings, resolve, trained_splits
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import Events
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.histories import UserHistories, split_mask
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary, ServingArrays
from recbole_siurec.inference.runs.user_index import UserIndex
from recbole_siurec.inference.scorers import RANKER_KIND, VECTORS_KIND, find_scorer_class
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.storage.run_data import SPLITS

if TYPE_CHECKING:
    from recbole.model.abstract_recommender import AbstractRecommender

# For each role of a column, the setting that holds RecBole's name for it.
_FIELD_KEYS = {
    "user": "USER_ID_FIELD",
    "item": "ITEM_ID_FIELD",
    "rating": "RATING_FIELD",
    "time": "TIME_FIELD",
}


def make_serving_values(run: RunArrays, model: "AbstractRecommender | None") -> dict[str, Any]:
    """Return what the weights' file holds under `serving`.

    Args:
        run: The run's data, with its vectors and what its model fitted.
        model: The trained model, if it is at hand.
    """
    return {
        "pack": make_serving_arrays(run, model).to_stored(),
        "names": _make_vocabulary(run).to_stored(),
    }


def make_serving_arrays(run: RunArrays, model: "AbstractRecommender | None") -> ServingArrays:
    """Return the arrays that a run's lists are computed from.

    Args:
        run: The run's data, with its vectors and what its model fitted.
        model: The trained model, if it is at hand. Without it, only a run with vectors or with a
            ranker gets a NumPy scorer.
    """
    scorer_arrays = _make_scorer_arrays(run, model)
    scorer_cls = find_scorer_class(scorer_arrays) if scorer_arrays else Scorer
    is_known_item = _find_items_known_to_model(run, model)
    if scorer_arrays:
        is_known_item[scorer_cls.find_items_known_by_content(scorer_arrays)] = True
    content = None
    if run.catalog and not scorer_cls.find_content(scorer_arrays or {}):
        content = Content.from_catalog(run.catalog, run.item_ids)
    arrays = ServingArrays(
        histories=_make_item_histories(run),
        event_histories=_make_event_histories(run) if scorer_cls.reads_events else None,
        is_trained_user=np.diff(run.trained_pairs.indptr) > 0,
        is_known_item=is_known_item,
        popularity=_count_popularity(run).astype(np.float32),
        content=content,
        scorer_arrays=scorer_arrays,
        allows_repeats=run.settings.data.allows_repeats,
        trained_splits=split_mask(trained_splits(run.settings)),
        test_excluded_splits=split_mask(_splits_excluded_in_test(run.settings)),
        user_attributes=run.user_table.attributes_of(run.user_ids) if run.user_table else None,
        next_item=run.next_item,
    )
    if run.next_item and run.settings.data.predicts_next_item_only:
        return arrays.serving_next_item(run.next_item)
    return arrays


def _make_scorer_arrays(
    run: RunArrays, model: "AbstractRecommender | None"
) -> dict[str, Any] | None:
    """Return the arrays and the `kind` of the NumPy scorer, or None if torch has to score."""
    entry = run.settings.model
    if run.settings.data.predicts_next_item_only:
        return run.next_item
    if entry.abilities.has_ranker:
        header = {"kind": RANKER_KIND}
        return header | find_scorer_class(header).select_fitted_arrays(run.fitted)
    if run.vectors:
        similarity_rows = None
        if entry.is_plugin and model is not None:
            similarity_rows = model.similarity_rows()
        if similarity_rows is not None:
            similarity_rows = similarity_rows.numpy(force=True)
        arrays = {"kind": VECTORS_KIND, "similarity_rows": similarity_rows}
        return arrays | _make_vector_arrays(run, *run.vectors)
    # Only a built-in model's arrays are trusted to give its scores: a subclass may score otherwise.
    if not entry.is_builtin or model is None:
        return None
    arrays = model.scoring_arrays()
    if not arrays:
        return None
    if vectors := model.vectors():
        users, items = (table.float().numpy(force=True) for table in vectors)
        return arrays | _make_vector_arrays(run, users, items)
    return arrays


def _make_vector_arrays(
    run: RunArrays, users: NDArray[np.floating], items: NDArray[np.floating]
) -> dict[str, Any]:
    """Return what `VectorScorer` needs. The item vectors are a part of the fold-in."""
    user_vectors = np.asarray(users, np.float32)
    item_vectors = np.asarray(items, np.float32)
    fold_in = FoldIn.fit(user_vectors, item_vectors, run.trained_pairs)
    return {"users": user_vectors, "fold_in": fold_in.to_stored()}


def _find_items_known_to_model(
    run: RunArrays, model: "AbstractRecommender | None"
) -> NDArray[np.bool_]:
    """Return which items have training events, or get a vector from the knowledge graph."""
    is_known = run.trained_pairs.sum(0) > 0
    if model is not None and run.settings.model.is_plugin and hasattr(model, "cold_items"):
        is_known[model.cold_items.items] = True
    return is_known


def _count_popularity(run: RunArrays) -> NDArray[np.number]:
    """Return each item's training events. Under a split by date, the recent ones decide."""
    if not run.data.events:
        return run.trained_pairs.sum(0)
    events = Events.concatenate(*map(run.split_events, trained_splits(run.settings)))
    window = run.timeline.window if run.timeline else None
    return best_sellers(events, len(run.item_ids), window)


def _splits_excluded_in_test(settings: Settings) -> tuple[str, ...]:
    """Return the splits whose items the test's lists leave out."""
    if settings.data.allows_repeats or settings.data.repeatable:
        return ()
    if settings.scoring.test_masks_valid or settings.training.refit == "valid":
        return ("train", "valid")
    return ("train",)


def _join_splits(events_by_split: list[Events]) -> tuple[Events, NDArray[np.uint8]]:
    """Return the events of train, valid and test as one, and the `split_mask` of each event."""
    masks = np.array([split_mask([split]) for split in SPLITS], np.uint8)
    sizes = [len(events) for events in events_by_split]
    return Events.concatenate(*events_by_split), np.repeat(masks, sizes)


def _make_item_histories(run: RunArrays) -> UserHistories:
    """Return each user's items, oldest first. Rows of the same time keep the file's order."""
    data = run.settings.data
    # A sequence keeps its repeats, of which a split by date has only one as a row.
    keeps_repeats = run.settings.model.abilities.needs_order and data.allows_repeats
    read_split = run.split_events if keeps_repeats else run.split_rows
    rows, masks = _join_splits([read_split(split) for split in SPLITS])
    order = np.lexsort((rows.times, rows.users))
    n_users = len(run.user_ids)
    return UserHistories.from_sorted(
        rows.users[order], n_users, rows.items[order], splits=masks[order]
    )


def _make_event_histories(run: RunArrays) -> UserHistories:
    """Return each user's events with times and weights, in the order of `Events.sort_by_user`."""
    events, masks = _join_splits([run.split_events(split) for split in SPLITS])
    order = np.lexsort((events.weights, events.items, events.times, events.users))
    events = events[order]
    return UserHistories.from_sorted(
        events.users,
        len(run.user_ids),
        events.items,
        splits=masks[order],
        times=events.times,
        weights=events.weights,
    )


def _make_vocabulary(run: RunArrays) -> RunVocabulary:
    filtered_users = list(run.data.rejected.get("users", ()))
    if filtered_users:
        rows, items = run.data.rejected["items"].nonzero()
    else:
        rows, items = np.zeros((2, 0), int)
    return RunVocabulary(
        users=IdMap.from_texts(run.user_ids),
        items=IdMap.from_texts(run.item_ids),
        filtered_users=IdMap.from_texts(["", *filtered_users]),  # index 0 is the padding
        rejected=UserHistories.from_sorted(rows + 1, len(filtered_users) + 1, items),
        catalog=make_catalog_columns(run.catalog, run.item_ids) if run.catalog else {},
        history_settings=_make_history_settings(run) | {"reading": run.data.reading},
        family=run.settings.model.family,
        latest_time=run.latest_time,
        calendar=run.reading.calendar,
        source_heads=run.data.source_heads,
        user_index=_make_user_index(run),
        first_times=run.first_item_times,
    )


def _make_user_index(run: RunArrays) -> UserIndex | None:
    table = run.user_table
    if not table:
        return None
    ids = table.id_list
    newcomers = np.append("", ids[~pd.Index(ids).isin(run.user_ids)])  # index 0 is the padding
    return UserIndex(table.labels, IdMap.from_texts(newcomers), table.attributes_of(newcomers))


def make_catalog_columns(catalog: Catalog, item_ids: NDArray[np.object_]) -> dict[str, Any]:
    """Return the stored arrays of each column of `catalog`, with a row for each of `item_ids`."""
    # An item that the catalogue lacks has the row -1, and so gets the blank that is appended.
    rows = catalog.find_rows(item_ids)
    columns = {}
    for name, column in catalog.columns.items():
        cells = np.array([*column.to_pylist(), ""], object)[rows]
        numbers = None
        if name in catalog.numbers:
            numbers = np.append(catalog.numbers[name], np.nan)[rows]
        is_text = catalog.column_types[name] in ("text", "number")
        columns[name] = CatalogColumn.make_stored(cells.tolist(), numbers, is_text)
        if name in catalog.read_at:
            columns[name]["read_at"] = np.append(catalog.read_at[name], 0)[rows]
    return columns


def _make_history_settings(run: RunArrays) -> dict[str, Any]:
    """Return the data settings for a table of histories: the run's column names and row filters."""
    data = run.settings.data
    flags: dict[str, Any] = {}
    column_by_field = {}
    for role, key in _FIELD_KEYS.items():
        field = getattr(data, key)
        chosen_column = getattr(data, f"{role}_column")
        flags[key] = chosen_column if isinstance(chosen_column, str) else field
        column_by_field[field] = flags[key]

    columns = run.data.columns
    row_filters = {
        column_by_field.get(field, field): interval
        for field, interval in (data.val_interval or {}).items()
        if field not in columns or columns[field]["source"] == "interaction"
    }
    flags["val_interval"] = row_filters or None
    for key in ("rm_dup_inter", "weight_column", "event_column", "order_column", "session_column"):
        # A column's number holds only for the run's file.
        if not isinstance(getattr(data, key), int):
            flags[key] = getattr(data, key)
    flags["dislikes"] = data.dislikes
    flags["event_weights"] = data.event_weights
    flags["split_dates"] = data.split_dates and "auto"

    settings, _ = resolve(None, "history", flags=flags)
    return {key: settings.values.get(key) for key in type(settings.data).model_fields}
