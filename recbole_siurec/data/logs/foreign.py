"""Telling that a later file's ids are not those of the run that it is added to."""

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import TextIds
from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.logs.log import Log
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise, preview

_MIN_IDS = 5  # fewer may all be new by chance
_RARITY_FACTOR = 10  # times fewer known items than usual give a file away
_LATEST_SHARE = 0.05  # of the log, which shows how many items are usually known
_SWAP_MARGIN = 0.5  # by which the shares of known users and items must grow when they are swapped
_SAMPLE_IDS = 200
_ID_SHAPES = {"e-mail addresses": r"[^@\s]+@[^@\s]+", "numbers": r"[\d.]+", "names": r".*\s.*"}
_ADVICE = "Check that it is the right file, and its --user_column and --item_column"


def check_leading_zeros(source: str, role: str, known: TextIds, ids: TextIds) -> None:
    """Refuse ids that are the run's but for their leading zeros.

    Args:
        source: What the message calls the later file.
        role: "user" or "item".
        known: The run's distinct ids.
        ids: The later file's distinct ids.
    """
    known_ids = pd.Index(known, object)
    later_ids = pd.Index(ids, object)
    is_known = later_ids.isin(known_ids)
    unknown = later_ids[~is_known]
    unknown_numbers = unknown[unknown.str.fullmatch(r"\d+")]
    if not len(unknown_numbers):
        return
    known_numbers = known_ids[known_ids.str.fullmatch(r"\d+")]
    known_by_digits = dict(zip(known_numbers.str.lstrip("0"), known_numbers, strict=True))
    damaged = [text for text in unknown_numbers if text.lstrip("0") in known_by_digits]
    # Where 7 and 007 are different ids, a file has known ones of both forms.
    n_known_with_zeros = later_ids[is_known].str.match(r"0\d").sum()
    if len(damaged) > n_known_with_zeros:
        example = damaged[0]
        raise InputError(
            f"{source}: {pluralise(len(damaged), f'{role} id')} differ from the run's only in "
            f"leading zeros, such as {example!r} for {known_by_digits[example.lstrip('0')]!r}. One "
            "file has lost them, as happens in a spreadsheet. Export that column as text."
        )


def check_belongs(source: str, later: Log, earlier: Log, known_items: TextIds) -> None:
    """Refuse a file whose items, or whose users, are plainly not of the same shop or column.

    Args:
        source: What the message calls the later file.
        later: Its rows.
        earlier: The run's rows.
        known_items: The distinct items of the run and of its catalogue.
    """
    users = _users_without_guests(later)
    items = pd.Index(pd.unique(later.items))
    known_users = _users_without_guests(earlier)
    check_leading_zeros(source, "user", known_users.to_numpy(), users.to_numpy())
    check_leading_zeros(source, "item", known_items, items.to_numpy())

    known_share = items.isin(known_items).mean()
    if len(items) >= _MIN_IDS and known_share < _usual_known_share(earlier) / _RARITY_FACTOR:
        raise InputError(
            f"{source}: {known_share:.0%} of its items are known to the run. It has "
            f"{preview(items[:3])}; the run has {preview(known_items[:3])}. {_ADVICE}. If they are "
            "all new, give them with --catalog, or run fit."
        )
    if min(len(users), len(items)) >= _MIN_IDS:
        known_as_read = known_share + users.isin(known_users).mean()
        known_if_swapped = users.isin(known_items).mean() + items.isin(known_users).mean()
        if known_if_swapped > known_as_read + _SWAP_MARGIN:
            raise InputError(
                f"{source}: its users are known to the run as items, and its items as users. "
                f"{_ADVICE}."
            )
    if len(users) >= _MIN_IDS and len(known_users) and not users.isin(known_users).any():
        shape = _describe_ids(users)
        known_shape = _describe_ids(known_users)
        if shape != known_shape:
            raise InputError(
                f"{source}: none of its users is known to the run. They are {shape} such as "
                f"{users[0]!r}, and the run's are {known_shape} such as {known_users[0]!r}. "
                f"{_ADVICE}."
            )


def _users_without_guests(log: Log) -> pd.Index:
    users = pd.Index(pd.unique(log.users))
    return users[~users.str.startswith(GUEST_PREFIX)]


def _usual_known_share(log: Log) -> float:
    """Return the share of the latest rows' items that the log had before. A news site has few."""
    items = log.items
    if log.times is not None:
        items = items[np.argsort(np.nan_to_num(log.times))]
    n_earlier = len(items) - max(1, int(_LATEST_SHARE * len(items)))
    latest_items = pd.Index(pd.unique(items[n_earlier:]))
    return float(latest_items.isin(pd.unique(items[:n_earlier])).mean())


def _describe_ids(ids: pd.Index) -> str:
    """Return what most of the ids look like, as a plural noun."""
    for description, pattern in _ID_SHAPES.items():
        if ids[:_SAMPLE_IDS].str.fullmatch(pattern).mean() > 0.5:
            return description
    return "codes"
