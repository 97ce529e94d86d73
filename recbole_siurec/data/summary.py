"""What `inspect` tells about a data set."""

from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.features import read_features
from recbole_siurec.data.filters import KEEP_ALL
from recbole_siurec.data.interactions import read_interactions, splits_by_time
from recbole_siurec.data.knowledge import read_knowledge
from recbole_siurec.data.source import PARTS, Source
from recbole_siurec.data.splits import (
    leave_one_out_sizes,
    ratio_sizes,
    split_warnings,
    tie_warnings,
    time_sizes,
)


def summarise(source: Source, settings: DataSettings) -> dict[str, Any]:
    """Counts before RecBole's filters, the split's sizes, and the reader's report."""
    data = read_interactions(source, settings)
    frame, report = data.frame, data.report
    users, user_ids = pd.factorize(frame[settings.USER_ID_FIELD].to_numpy())
    per_user = np.bincount(users)
    items = frame[settings.ITEM_ID_FIELD].unique()
    ((method, shares),) = settings.eval_args["split"].items()
    split = data.part_sizes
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
        "split": dict(zip(PARTS, split, strict=True)),
    }
    if source.side_file("kg") or source.side_file("link"):
        knowledge = read_knowledge(source, items, settings, report)
        summary |= {"triples": len(knowledge.triples), "linked_items": len(knowledge.links)}
    return summary | {"decisions": report.decisions, "warnings": report.warnings}
