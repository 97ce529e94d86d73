"""The split of a whole log: by date or, without times, at random by order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import Events
from recbole_siurec.data.filters import kept_rows
from recbole_siurec.data.interactions import Interactions
from recbole_siurec.data.report import counted
from recbole_siurec.data.timeline import Timeline, plan_timeline
from recbole_siurec.errors import InputError

_RANDOM_CUTS = (0.8, 0.9)
_FEWEST_ROWS = 30
_COMMON_REPEATS = 0.2


def timeline_of(data: Interactions, settings: DataSettings) -> Timeline | None:
    """None for a log without times. It also refuses a log that cannot be split."""
    frame, report = data.frame[kept_rows(data.frame, settings)], data.report
    if data.part_sizes is not None:
        raise InputError(
            "The data came split into train, valid and test, so it cannot be split by date. Give "
            "one file of all events, or use train without --split_dates."
        )
    if len(frame) < _FEWEST_ROWS and settings.split_dates == "auto":
        raise InputError(
            f"The log is too short: {counted(len(frame), 'event')} cannot be split into training, "
            f"validation and test. It takes at least {_FEWEST_ROWS}."
        )
    _suggest_repeats(frame, settings, data)
    if settings.TIME_FIELD not in frame:
        report.warnings.append(
            "The log has no times, so it is split at random. The figures then say how well hidden "
            "events are found, not how well the next ones are foretold. See --time_column."
        )
        return None
    times = frame[settings.TIME_FIELD].to_numpy()
    if times.min() == times.max():
        raise InputError(
            "The log is too short: all events have the same time. To split them at random, pass "
            "--time_column=none."
        )
    timeline = plan_timeline(times, data.calendar, settings.split_dates or "", settings.horizon)
    report.decisions.append(timeline.describe(times))
    return timeline


def _suggest_repeats(frame: pd.DataFrame, settings: DataSettings, data: Interactions) -> None:
    pair = [settings.USER_ID_FIELD, settings.ITEM_ID_FIELD]
    if settings.allows_repeats or settings.repeatable or frame.empty:
        return
    moments = frame[[*pair, settings.TIME_FIELD]] if settings.TIME_FIELD in frame else None
    rows = frame[pair] if moments is None else moments.drop_duplicates()[pair]
    if (share := rows.duplicated().mean()) >= _COMMON_REPEATS:
        data.report.warnings.append(
            f"{share:.0%} of the events are of an item that the user already had. Lists leave such "
            "items out; to let people find them again, pass --repeats=allow."
        )


def random_parts(
    events: Events, orders: NDArray[Any] | None, settings: DataSettings
) -> NDArray[Any]:
    """An order stays whole; without repeats, so do the events of a pair."""
    units = np.arange(len(events)) if settings.allows_repeats else events.items
    units = units if orders is None else np.where(orders >= 0, -1 - orders, units)
    _, codes = np.unique((events.users.astype(np.int64) << 32) + units, return_inverse=True)
    drawn = np.random.default_rng(settings.split_seed).permutation(count := codes.max() + 1)
    return np.searchsorted(np.multiply(_RANDOM_CUTS, count), drawn, side="right")[codes]


def pair_rows(events: Events, parts: NDArray[Any], repeats: bool) -> NDArray[np.bool_]:
    """Each pair's last event in each part; without `repeats`, only in its first part."""
    keys = (events.users.astype(np.int64) << 32) + events.items
    order = np.lexsort((-events.times, parts, keys))
    opens = np.diff(keys[order], prepend=-1) != 0
    kept = np.zeros(len(events), bool)
    kept[order] = opens | (repeats & (np.diff(parts[order], prepend=-1) != 0))
    return kept
