"""A log's columns beyond who, what and when: quantities, kinds of event, and orders."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.columns import Table
from recbole_siurec.data.events import ORDER, WEIGHT
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, assign, key_of, rank_of
from recbole_siurec.data.timeline import DAY
from recbole_siurec.data.values import code_ids, read_numbers
from recbole_siurec.errors import InputError, suggestion

QUANTITY = re.compile(r"quantity|qty|^(units|menge|cantidad|quantité|quantite)$")
_KIND = re.compile(r"(event|action|behaviou?r|interaction|activity)(type|name|kind)?|type|kind")
_MOST_LONG_ORDERS = 0.05


def read_signals(
    table: Table, settings: DataSettings, required: bool, report: Report
) -> dict[str, NDArray[Any]]:
    """`WEIGHT` and `ORDER`, where there are any. A row whose weight is 0 counts for nothing."""

    def place_of(role: str) -> int | None:
        if (chosen := getattr(settings, f"{role}_column")) is None or str(chosen).lower() == "none":
            return None
        try:
            return assign(table.source, table.names, [Role(role, None, chosen)])[role]
        except InputError:
            if required:
                raise
            return None

    free = [place for place in range(len(table.names)) if place not in table.roles.values()]
    factors: list[NDArray[Any]] = []
    columns = {}
    if (place := place_of("weight")) is not None:
        factors.append(_amounts(table, place, report))
    if settings.split_dates:
        quantities = [p for p in free if p != place and QUANTITY.search(key_of(table.names[p]))]
        factors += [
            kept for p in quantities if (kept := _not_returned(table, p, report)) is not None
        ]
    kinds = [p for p in free if _KIND.fullmatch(key_of(table.names[p]))]
    kinds = kinds if settings.event_column is None else [place_of("event")]  # type: ignore[list-item]
    if settings.event_weights and len(kinds) == 1 and kinds[0] is not None:
        factors.append(_by_kind(table, kinds[0], settings.event_weights, required, report))
    elif settings.event_weights and required:
        raise InputError(
            f"{table.source}: event_weights needs the column of the events' kinds. Choose among "
            f"{', '.join(table.names)} with --event_column."
        )
    elif kinds and kinds[0] is not None and settings.split_dates and required:
        _suggest_weights(table, kinds[0], report)
    if factors:
        columns[WEIGHT] = np.prod(factors, axis=0, dtype=np.float64)
    if settings.split_dates:
        ranks = {p: rank for p in free if (rank := rank_of(Role("basket"), table.names[p]))}
        guess = min(ranks, key=ranks.__getitem__, default=None)
        if (place := guess if settings.order_column is None else place_of("order")) is not None:
            orders = code_ids(table, place, Report())
            numbers = orders.categories.argsort().argsort()[orders.codes]
            columns[ORDER] = np.where(orders == "", -1, numbers)
            report.decisions.append(f"{table.label}: order = {table.name_of(place)}")
    return columns


def _dropped(table: Table, rows: NDArray[np.bool_], reason: str, report: Report) -> None:
    if rows.any():
        report.warnings.append(
            f"{table.label}: left out {counted(rows.sum(), 'row')} {reason} ({table.at(rows)})."
        )


def _amounts(table: Table, place: int, report: Report) -> NDArray[np.float64]:
    """Ten of a thing are a stronger sign than one, but not ten times as strong."""
    amounts, name = read_numbers(table, place, "--weight_column"), table.name_of(place)
    if (blank := np.isnan(amounts)).any():
        report.warnings.append(f"{table.label}: no {name} on {table.at(blank)}; 1 stands in.")
    _dropped(table, amounts <= 0, f"whose {name} is not above 0, such as returns", report)
    return np.log2(1 + np.where(blank, 1, amounts).clip(0))


def _not_returned(table: Table, place: int, report: Report) -> NDArray[np.bool_] | None:
    with suppress(InputError):  # nobody asked for this column
        if (returned := read_numbers(table, place) < 0).any():
            _dropped(table, returned, f"as returns, with a negative {table.name_of(place)}", report)
            return ~returned
    return None


def _by_kind(
    table: Table, place: int, weights: dict[str, float], strict: bool, report: Report
) -> NDArray[np.float64]:
    kinds, name = code_ids(table, place, Report()), table.name_of(place)
    found = [kind.casefold() for kind in kinds.categories]
    unlisted = sorted(set(found) - set(weights))
    for kind in weights.keys() - set(found) if strict else ():
        if (hint := suggestion(kind, unlisted, 0.8)) or not weights.keys() & set(found):
            raise InputError(
                f"event_weights: column {name} of {table.label} has no kind {kind!r}.{hint} It has "
                f"{some(sorted(set(found)))}."
            )
    by_row = np.array([weights.get(kind, np.nan) for kind in found])[kinds.codes]
    reason = f"whose {name} is not in event_weights: {some(list(map(repr, unlisted)))}"
    _dropped(table, np.isnan(by_row), reason, report)
    return np.nan_to_num(by_row).clip(0)


def _suggest_weights(table: Table, place: int, report: Report) -> None:
    if 1 < len(kinds := sorted(set(filter(None, table.sample(place))))) <= 12:
        report.warnings.append(
            f"{table.label}: every {table.name_of(place)} counts alike ({some(kinds)}). "
            "--event_weights=KIND:WEIGHT,... weighs them, and leaves out the others."
        )


def times_of_orders(
    frame: pd.DataFrame, settings: DataSettings, calendar: bool, report: Report
) -> NDArray[np.float64]:
    """Each row gets the time at which its order began, so that no cut falls inside an order."""
    times, ordered = frame[settings.TIME_FIELD], frame[ORDER] >= 0
    starts = times.groupby([frame[settings.USER_ID_FIELD], frame[ORDER]]).transform("min")
    starts = starts.where(ordered, times)
    longest = DAY if calendar else (times.max() - times.min()) / 100
    if settings.order_column is None and ((times - starts) > longest).mean() > _MOST_LONG_ORDERS:
        report.warnings.append(
            "The orders last for days, so each row keeps its own time. If they are orders all the "
            "same, name their column with --order_column."
        )
        return times.to_numpy()
    return starts.to_numpy()
