"""Checks of the user and item columns against what they hold."""

import re
import unicodedata
from collections.abc import Container

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.data.cells import SEPARATORS
from recbole_siurec.data.columns import Table
from recbole_siurec.data.kinds import DATED, NUMERIC, kind_of_values, numbers_in
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import key_of, split_type
from recbole_siurec.errors import InputError

_LEAST_ROWS = 20  # fewer show no pattern
_MEASURE = re.compile(r"quantity|qty|price|amount|count$|weight|label|duration|rating|score|plays")
_PREFIXES = {
    "user": r"(?i:u|usr|user|cust|customer)[-_ ]?\d+|A[0-9A-Z]{11,20}",
    "item": r"(?i:i|item|movie|prod|product|sku)[-_ ]?\d+|B0[0-9A-Z]{8}|tt\d{7,8}",
}
_COLUMN_FLAGS = "Number the columns from 1 with --user_column and --item_column"
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\xad"))


def check_ids(
    table: Table, ids: dict[str, pd.Categorical], chosen: Container[str], report: Report
) -> None:
    """Stop at a reading that cannot be right, and warn of a doubtful one or of damaged ids.

    The `chosen` roles were named by the user, and are taken as they are.
    """
    _check_unsplit_rows(table, (ids["user"] == "") | (ids["item"] == ""))
    for role, column in ids.items():
        if role not in chosen:
            _check_separators(table, role, report)
        if role in table.guessed:
            _check_kind(table, role)
        _warn_of_damage(table, role, column, report)
    if "item" in table.guessed and len(table.lines) >= _LEAST_ROWS and _is_small(table, report):
        return
    if {"user", "item"} <= table.guessed:
        _warn_of_swap(table, ids["user"], ids["item"], report)


def _check_unsplit_rows(table: Table, blank: NDArray[np.bool_]) -> None:
    """A row that is whole in its first cell came from a file with another separator."""
    if blank.any() and table.unit == "line" and pa.types.is_string(table.column(0).type):
        firsts = table.column(0).filter(blank).fill_null("")
        for mark in SEPARATORS:
            whole = pc.count_substring(firsts, mark).to_numpy() == len(table.names) - 1
            if mark == ",":  # not "Smith, Anna"
                whole &= ~pc.match_substring(firsts, ", ").to_numpy()
            if whole.any():
                raise InputError(
                    f"{table.source}, {table.at(np.flatnonzero(blank)[whole])}: separated by "
                    f"{mark!r}, unlike the rest. Save all rows with one --field_separator."
                )


def _check_separators(table: Table, role: str, report: Report) -> None:
    """Ids that are lists, or several columns in one."""
    place = table.roles[role]
    texts = list(dict.fromkeys(filter(None, table.sample(place))))
    declared = split_type(table.names[place])[1]
    joined = [text for text in texts if re.fullmatch(r"\[(.*,.*|['\"].*)\]", text)]
    is_list, cause = len(joined) * 2 > len(texts) or declared == "token_seq", "holds lists"
    for mark in () if is_list else (*SEPARATORS, " "):
        # A title may have ", " or " " in it.
        part = r"(\d[\d.]*|[a-zA-Z]{1,4}_?\d+)" if mark == " " else r"( ?\d+|[^\s,;|][^,;|]*)"
        pattern = re.compile(rf"{part}({re.escape(mark)}{part})+")
        joined = [text for text in texts if mark in text and pattern.fullmatch(text)]
        if len(joined) * 2 > max(len(texts), 4):
            is_list = len({text.count(mark) for text in joined}) > 1
            cause = f"holds several values with {mark!r} between them"
            break
    else:
        if not is_list:
            return
    message = (
        f"column {table.name_of(place)} {cause}, such as {(joined or texts or [''])[0][:40]!r}. "
        f"Give each {role} a row of its own, or name the separator with --field_separator. If "
        f"these are the ids, say so with --{role}_column={place + 1}."
    )
    if declared != "token" and (is_list or role in table.guessed):
        raise InputError(f"{table.source}: {message}")
    report.warnings.append(f"{table.label}: {message}")


def _check_kind(table: Table, role: str) -> None:
    place = table.roles[role]
    kind = kind_of_values(texts := table.sample(place))
    held = "times" if kind in (*DATED, "clock") else "fractions" if kind == "fraction" else None
    if held or (table.named and kind in NUMERIC and _MEASURE.search(key_of(table.names[place]))):
        raise InputError(
            f"{table.source}: by its place, {table.name_of(place)} would be the {role}, but it "
            f"holds {held or 'amounts'} such as {next(filter(None, texts))!r}. {_COLUMN_FLAGS}."
        )


def _is_small(table: Table, report: Report) -> bool:
    """Tell if the item column has so few values that it looks like relations or like ratings."""
    users, items = (table.sample(table.roles[role]) for role in ("user", "item"))
    few = len(set(items))
    taken = [table.roles[role] for role in ("user", "item", "time") if role in table.roles]
    others = [table.sample(place) for place in range(len(table.names)) if place not in taken]
    wider = [
        texts
        for texts in others
        if len(set(texts)) > max(10, 3 * few) and kind_of_values(texts) in ("whole", "text")
    ]
    rated = kind_of_values(items) == "whole" and max(numbers_in(items)) <= 5
    if wider and len(table.names) == 3 and len(set(users)) > 2 * few and not rated:
        cause = "the rows look like a knowledge graph's triples: head, relation and tail"
        like_heads = set(users) & set(wider[0]) or kind_of_values(users) == kind_of_values(wider[0])
        certain = kind_of_values(items) == "text" and bool(like_heads)
    elif rated:
        cause = f"{table.name_of(table.roles['item'])} looks like ratings or relations, not items"
        certain = bool(wider)
    else:
        return False
    if certain:
        raise InputError(f"{table.source}: {cause}. {_COLUMN_FLAGS}.")
    report.warnings.append(f"{table.label}: {cause}. {_COLUMN_FLAGS}.")
    return True


def _warn_of_swap(
    table: Table, users: pd.Categorical, items: pd.Categorical, report: Report
) -> None:
    def looks_like(role: str, ids: pd.Categorical) -> bool:
        return ids.categories[:100].str.fullmatch(_PREFIXES[role]).mean() > 0.5

    n_users, n_items = len(users.categories), len(items.categories)
    flags = f"--user_column={table.roles['item'] + 1} --item_column={table.roles['user'] + 1}"
    advice = f"If the item comes before the user, pass {flags}"
    if looks_like("user", users) or looks_like("item", items):
        return
    if looks_like("item", users) or looks_like("user", items):
        cause = f"the users are named like {users[0]!r} and the items like {items[0]!r}"
    elif len(items) < _LEAST_ROWS:
        return
    elif n_users > 1 and n_items > max(4 * n_users, len(items) / 2):
        cause = f"most items occur once, and there are {counted(n_users, 'user')} for {n_items:,}"
    elif len(table.names) > 2 and _numbers_the_rows(users):
        cause, advice = "the first column numbers the rows, and is taken as the user", _COLUMN_FLAGS
    else:
        return
    report.warnings.append(f"{table.label}: {cause}. {advice}.")


def _numbers_the_rows(ids: pd.Categorical) -> bool:
    start = int(ids[0] == "1")
    first = list(ids.categories[:100])
    return len(ids.categories) == len(ids) and first == [str(start + n) for n in range(len(first))]


def _warn_of_damage(table: Table, role: str, ids: pd.Categorical, report: Report) -> None:
    place = table.roles[role]
    texts, column = pa.array(ids.categories, pa.large_string()), table.column(place)

    def warn(damaged: NDArray[np.bool_], cause: str) -> None:
        if damaged.any():
            report.warnings.append(
                f"{table.label}: column {table.name_of(place)} has {counted(damaged.sum(), 'id')} "
                f"{cause}: {some([repr(text[:40]) for text in ids.categories[damaged]])} "
                f"({table.at(damaged[ids.codes])})."
            )

    def matching(pattern: str) -> NDArray[np.bool_]:
        return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)

    warn(
        matching(r"^\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"),
        f"rounded as by a spreadsheet, which merges different {role}s. Export them as text",
    )
    warn(matching(r"\n"), "with a line break, as when a stray quote swallows the next rows")
    if pa.types.is_floating(column.type):
        exact = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        warn(
            np.abs(pd.to_numeric(ids.categories, errors="coerce").to_numpy(float)) >= exact,
            f"too large for a float, so digits are lost and {role}s may merge. Store them as text",
        )
    if (accented := matching(r"[^\x00-\x7f]")).any():
        spelt = ids.categories.to_numpy().copy()
        spelt[accented] = [
            unicodedata.normalize("NFC", text).translate(_INVISIBLE) for text in spelt[accented]
        ]
        warn(
            pd.Index(spelt).duplicated(keep=False),
            "that look alike but are spelt with other Unicode characters, and stay apart",
        )
