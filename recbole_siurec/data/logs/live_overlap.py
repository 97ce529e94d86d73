"""The events that both an export and the store of live events have.

Two programs wrote their times, so those differ by some seconds, and by hours if the export has
local times.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Integers, Mask
from recbole_siurec.data.events import ORIGIN, SIGNAL
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import Log, Origin
from recbole_siurec.data.logs.overlap import (
    find_known_rows,
    find_partnered,
    find_precision,
    round_down,
)
from recbole_siurec.data.time_units import DAY, HOUR, MINUTE

_TOLERANCE = MINUTE
_ZONE_STEP = 15 * MINUTE  # every zone is a whole number of these from UTC
_MAX_ZONE_OFFSET = 14 * HOUR
_MIN_USERS_FOR_ZONE = 3
_MIN_SHARE_FOR_ZONE = 0.25  # of the live events that have an equal row within any zone's reach


def remove_overlap(log: Log, later: Log) -> tuple[Log, Log]:
    """Return a `log` and the `later` rows of one export or store, with each event in only one.

    Of a live event and its row in an export, the export's stays, as it says more: the order, the
    quantity, the status. If it is the later one, it has the origin `BOTH`.
    """
    is_unconfirmed = log.column(ORIGIN) == Origin.LIVE
    if later.is_live.any():
        return log, later[~_find_shared_events(log[~log.is_live], later)[1]]
    if not is_unconfirmed.any():
        return log, later[~find_known_rows(log, later)]

    later = later[~find_known_rows(log[~is_unconfirmed], later)]
    is_shared, is_confirmed = _find_shared_events(later, log[is_unconfirmed])
    origins = np.where(is_shared, Origin.BOTH, Origin.EXPORT)
    is_kept = np.ones(log.n_rows, bool)
    is_kept[is_unconfirmed] = ~is_confirmed
    return log[is_kept], replace(later, frame=later.frame.assign(**{ORIGIN: origins}))


def _find_shared_events(exported: Log, live: Log) -> tuple[Mask, Mask]:
    """Return which `exported` rows, and which `live` ones, have a partner among the others.

    Partners have the same user, item and signal, and nearly the same time if there are times. No
    row is the partner of two. Times that are plain numbers cannot be compared, and give none.
    """
    is_exported_shared = np.zeros(exported.n_rows, bool)
    is_live_shared = np.zeros(live.n_rows, bool)
    rows = np.flatnonzero(exported.has_ids_among(pd.unique(live.users), pd.unique(live.items)))
    if not len(rows):
        return is_exported_shared, is_live_shared
    groups = _group_alike(exported[rows], live)

    if exported.times is not None and live.times is not None:
        dates = exported.dates
        live_dates = live.dates
        if dates is None or live_dates is None:
            return is_exported_shared, is_live_shared
        step = find_precision(dates)
        moments = round_down(dates[rows], step) * step
        live_moments = round_down(live_dates, step) * step
        partners = pd.DataFrame({"group": groups[: len(rows)], "moment": moments})
        live_rows = pd.DataFrame({"group": groups[len(rows) :], "moment": live_moments})
        if step < DAY:
            live_rows["moment"] += _find_zone_offset(partners, live_rows, live)
        nearest = _find_nearest(partners, live_rows, _TOLERANCE)
        keys = pd.DataFrame({"group": groups, "moment": np.append(moments, nearest)})
        groups = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()

    exported_groups, live_groups = np.split(groups, [len(rows)])
    is_exported_shared[rows] = find_partnered(exported_groups, live_groups)
    return is_exported_shared, find_partnered(live_groups, exported_groups)


def _group_alike(exported: Log, live: Log) -> Integers:
    """Return a number for each row of both logs, equal for rows that differ only in their time."""
    signals = np.append(exported.column(SIGNAL), live.column(SIGNAL))
    # An export may show a purchase as cancelled, and a live event need not say its kind.
    signals[np.isin(signals, (Signal.LOOK, Signal.UNDONE))] = Signal.LIKE
    users = np.append(exported.users, live.users)
    items = np.append(exported.items, live.items)
    rows = pd.DataFrame({"user": users, "item": items, "signal": signals})
    return rows.groupby(list(rows), sort=False).ngroup().to_numpy()


def _find_nearest(partners: pd.DataFrame, rows: pd.DataFrame, tolerance: float) -> Floats:
    """Return for each row the nearest `moment` of a partner in its `group`, or else NaN."""
    rows = rows.sort_values("moment")
    partners = partners.sort_values("moment").assign(nearest=lambda frame: frame["moment"])
    merged = pd.merge_asof(
        rows, partners, on="moment", by="group", tolerance=float(tolerance), direction="nearest"
    )
    return merged["nearest"].set_axis(rows.index).sort_index().to_numpy()


def _find_zone_offset(partners: pd.DataFrame, live_rows: pd.DataFrame, live: Log) -> float:
    """Return how far the export's clock is ahead of UTC, if several users' events show that."""
    nearest = _find_nearest(partners, live_rows, _MAX_ZONE_OFFSET + _TOLERANCE)
    differences = nearest - live_rows["moment"].to_numpy()
    offsets = np.round(differences / _ZONE_STEP) * _ZONE_STEP
    fits = np.abs(differences - offsets) <= _TOLERANCE
    if not fits.any():
        return 0.0
    offset = pd.Series(offsets[fits]).mode()[0]
    agrees = fits & (offsets == offset)
    is_common = agrees.sum() >= _MIN_SHARE_FOR_ZONE * np.isfinite(differences).sum()
    return offset if is_common and len(set(live.users[agrees])) >= _MIN_USERS_FOR_ZONE else 0.0
