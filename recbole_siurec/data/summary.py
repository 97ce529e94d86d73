"""What `inspect` tells about a data set."""

from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Integers
from recbole_siurec.data.events import GUEST_PREFIX, ORDER, Events
from recbole_siurec.data.interactions.features import read_features
from recbole_siurec.data.interactions.filters import UNLIMITED_COUNTS
from recbole_siurec.data.interactions.reader import splits_by_time
from recbole_siurec.data.knowledge import read_knowledge
from recbole_siurec.data.loading import LoadedData, load_source
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.splits import by_ratio
from recbole_siurec.data.splits.by_date import split_at_random
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.storage.run_data import SPLITS


def summarise(source: DataSource, settings: DataSettings) -> dict[str, Any]:
    """Read a data set as training would, and describe it.

    Args:
        source: Where the data set is.
        settings: How to read and split it.

    Returns:
        What `inspect --json` prints: the counts before RecBole's filters, the size of each split,
        the reading, and the reader's decisions and warnings.
    """
    loaded = load_source(source, settings)
    log = loaded.interactions
    report = log.report
    users, user_ids = pd.factorize(log.users)
    item_ids = pd.unique(log.items)
    if loaded.is_final:
        split_sizes = [log.n_rows, 0, 0]
        report.decisions.append("the next item is tested on events that fit holds out later")
    elif settings.split_dates:
        split_sizes = _sizes_by_date(loaded, users)
    elif log.split_sizes is not None:
        split_sizes = log.split_sizes
    else:
        split_sizes = _sizes_by_ratio(log, users, len(item_ids))
        if _has_filters(settings):
            report.decisions.append(
                "the counts are before val_interval and the other filters, which training applies"
            )
    # The side files are read only for their faults.
    read_features(source, "user", user_ids, settings, report)
    read_features(source, "item", item_ids, settings, report)

    summary: dict[str, Any] = {
        "users": len(user_ids),
        "items": len(item_ids),
        "interactions": log.n_rows,
        "density": log.n_rows / (len(user_ids) * len(item_ids)),
        "split": dict(zip(SPLITS, split_sizes, strict=True)),
    }
    if n_guests := int(pd.Index(user_ids).str.startswith(GUEST_PREFIX).sum()):
        summary["guests"] = n_guests
    summary["reading"] = log.reading.to_stored()
    if loaded.timeline:
        summary["horizon"] = loaded.timeline.format_duration(loaded.timeline.period)
    if loaded.catalog:
        is_unsold = ~pd.Index(loaded.catalog.id_list).isin(item_ids)
        summary["catalog"] = {"items": len(is_unsold), "without_events": int(is_unsold.sum())}
    if loaded.user_table:
        is_idle = ~pd.Index(loaded.user_table.id_list).isin(user_ids)
        summary["user_table"] = {"users": len(is_idle), "without_events": int(is_idle.sum())}
    if source.side_file("kg") or source.side_file("link"):
        knowledge = read_knowledge(source, item_ids, settings, report)
        summary["triples"] = len(knowledge.triples)
        summary["linked_items"] = len(knowledge.links)
    summary["decisions"] = report.decisions + report.notices
    summary["warnings"] = report.warnings
    return summary


def _sizes_by_date(loaded: LoadedData, users: Integers) -> list[int]:
    """Return the number of events in each split under `split_dates`, repeats included."""
    log = loaded.interactions
    if loaded.timeline and log.times is not None:
        splits = loaded.timeline.split_times(log.times)
    else:
        events = Events.from_arrays(users, pd.factorize(log.items)[0])
        orders = log.frame[ORDER].to_numpy() if ORDER in log.frame else None
        allows_repeats = log.reading.repeats == "allow"
        splits = split_at_random(events, orders, allows_repeats, log.settings.split_seed)
    return np.bincount(splits, minlength=len(SPLITS)).tolist()


def _sizes_by_ratio(log: Log, users: Integers, n_items: int) -> list[int]:
    """Return the number of rows in each split under `eval_args`, and warn as training would."""
    eval_args = log.settings.eval_args
    ((method, argument),) = eval_args["split"].items()
    is_by_user = method != "RS" or eval_args["group_by"] == "user"
    group_sizes = np.bincount(users) if is_by_user else np.array([log.n_rows])
    times = np.zeros(0)
    if splits_by_time(log.settings) and log.times is not None:
        times = log.times[np.lexsort([log.times, users] if is_by_user else [log.times])]

    if method == "TS":
        sizes = by_ratio.time_sizes(times, group_sizes, argument)
    elif method == "LS":
        sizes = by_ratio.leave_one_out_sizes(group_sizes, argument)
    else:
        sizes = by_ratio.ratio_sizes(group_sizes, argument)
    if is_by_user and method != "TS":
        log.report.warnings += by_ratio.user_warnings(sizes, n_items)
    if len(times):
        log.report.warnings += by_ratio.tie_warnings(times, sizes)
    return sizes.sum(0).tolist()


def _has_filters(settings: DataSettings) -> bool:
    """Return whether training may drop rows that the reader has kept."""
    limits = (settings.user_inter_num_interval, settings.item_inter_num_interval)
    limits_counts = any(limit not in UNLIMITED_COUNTS for limit in limits)
    return bool(settings.val_interval or settings.rm_dup_inter or limits_counts)
