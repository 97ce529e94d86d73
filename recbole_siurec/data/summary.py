"""What `inspect` tells about a data set."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import GUEST_PREFIX, ORDER, Events
from recbole_siurec.data.interactions.features import read_features
from recbole_siurec.data.interactions.filters import KEEP_ALL
from recbole_siurec.data.interactions.reader import splits_by_time
from recbole_siurec.data.knowledge import read_knowledge
from recbole_siurec.data.loading import Loaded, load_source
from recbole_siurec.data.splits.by_date import random_parts
from recbole_siurec.data.splits.by_ratio import (
    leave_one_out_sizes,
    ratio_sizes,
    split_warnings,
    tie_warnings,
    time_sizes,
)
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.storage.run_data import SPLITS


def _log_sizes(loaded: Loaded, users: NDArray[Any], settings: DataSettings) -> list[int]:
    """Return the size of each part in events, repeats included."""
    frame, reading = loaded.interactions.frame, loaded.interactions.reading
    if loaded.timeline:
        parts = loaded.timeline.parts_of(frame[settings.TIME_FIELD].to_numpy())
    else:
        events = Events.of(users, pd.factorize(frame[settings.ITEM_ID_FIELD])[0])
        orders = frame[ORDER].to_numpy() if ORDER in frame else None
        repeats = reading.repeats == "allow"
        parts = random_parts(events, orders, repeats, settings.split_seed)
    return np.bincount(parts, minlength=len(SPLITS)).tolist()


def summarise(source: Source, settings: DataSettings) -> dict[str, Any]:
    """Counts before RecBole's filters, the split's sizes, and the reader's report."""
    loaded = load_source(source, settings)
    data = loaded.interactions
    frame, report = data.frame, data.report
    users, user_ids = pd.factorize(frame[settings.USER_ID_FIELD].to_numpy())
    per_user = np.bincount(users)
    items = frame[settings.ITEM_ID_FIELD].unique()
    ((method, shares),) = settings.eval_args["split"].items()
    split = _log_sizes(loaded, users, settings) if settings.split_dates else data.part_sizes
    if split is None:
        by_user = method != "RS" or settings.eval_args["group_by"] == "user"
        totals = per_user if by_user else np.array([len(frame)])
        times = np.zeros(0)
        if splits_by_time(settings):
            times = frame[settings.TIME_FIELD].to_numpy()
            times = times[np.lexsort([times, users] if by_user else [times])]
        if method == "TS":
            sizes = time_sizes(times, totals, shares)
        else:
            sizes = (leave_one_out_sizes if method == "LS" else ratio_sizes)(totals, shares)
            report.warnings += split_warnings(sizes, len(items)) if by_user else []
        split = sizes.sum(0).tolist()
        report.warnings += tie_warnings(times, sizes) if len(times) else []
        limits = settings.user_inter_num_interval, settings.item_inter_num_interval
        if settings.val_interval or settings.rm_dup_inter or set(limits) - set(KEEP_ALL):
            report.decisions.append(
                "the counts are before val_interval and the other filters, which training applies"
            )
    for suffix, known in (("user", user_ids), ("item", items)):
        read_features(source, suffix, known, settings, report)
    summary = {
        "users": len(per_user),
        "items": len(items),
        "interactions": len(frame),
        "density": len(frame) / (len(per_user) * len(items)),
        "split": dict(zip(SPLITS, split, strict=True)),
    }
    if guests := int(pd.Index(user_ids).str.startswith(GUEST_PREFIX).sum()):
        summary["guests"] = guests
    summary["reading"] = data.reading.to_stored()
    if loaded.timeline:
        summary["horizon"] = loaded.timeline.length(loaded.timeline.period)
    if loaded.catalog:
        unsold = ~pd.Index(loaded.catalog.id_list).isin(items)
        summary["catalog"] = {"items": len(unsold), "without_events": int(unsold.sum())}
    if source.side_file("kg") or source.side_file("link"):
        knowledge = read_knowledge(source, items, settings, report)
        summary |= {"triples": len(knowledge.triples), "linked_items": len(knowledge.links)}
    return summary | {"decisions": report.decisions, "warnings": report.warnings}
