"""Telling that a later file's ids are not those of the run that it is added to."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.logs.log import Log
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise, preview

Ids = NDArray[np.object_]
_FEWEST_IDS = 5  # fewer may all be new by chance
_RARER = 10  # times fewer known items than usual
_LATEST_SHARE = 0.05  # of the log, which shows what is usual
_SHAPES = {"e-mail addresses": r"[^@\s]+@[^@\s]+", "numbers": r"[\d.]+", "names": r".*\s.*"}


def check_leading_zeros(source: str, role: str, known: Ids, ids: Ids) -> None:
    """Refuse distinct ids that are the run's but for their leading zeros."""
    own, later = pd.Index(known, object), pd.Index(ids, object)
    is_known = later.isin(own)
    unknown = later[~is_known]
    unknown = unknown[unknown.str.fullmatch(r"\d+")]
    if not len(unknown):
        return
    numbers = own[own.str.fullmatch(r"\d+")]
    twins = dict(zip(numbers.str.lstrip("0"), numbers, strict=True))
    matched = [text for text in unknown if text.lstrip("0") in twins]
    # Where 7 and 007 are different ids, a file has known ones of both forms.
    if len(matched) > later[is_known].str.match(r"0\d").sum():
        raise InputError(
            f"{source}: {pluralise(len(matched), f'{role} id')} differ from the run's only in "
            f"leading zeros, such as {matched[0]!r} for {twins[matched[0].lstrip('0')]!r}. One "
            "file has lost them, as happens in a spreadsheet. Export that column as text."
        )


def check_belongs(source: str, later: Log, earlier: Log, known_items: Ids) -> None:
    """Refuse a file whose items, or whose users, are plainly not of the same shop or column."""
    users = pd.Index(pd.unique(later.users))
    users = users[~users.str.startswith(GUEST_PREFIX)]
    items = pd.Index(pd.unique(later.items))
    known_users = pd.Index(pd.unique(earlier.users))
    known_users = known_users[~known_users.str.startswith(GUEST_PREFIX)]
    check_leading_zeros(source, "user", known_users.to_numpy(), users.to_numpy())
    check_leading_zeros(source, "item", known_items, items.to_numpy())
    advice = "Check that it is the right file, and its --user_column and --item_column"

    share = items.isin(known_items).mean()
    if len(items) >= _FEWEST_IDS and share < _usually_known(earlier) / _RARER:
        raise InputError(
            f"{source}: {share:.0%} of its items are known to the run. It has {preview(items[:3])}; "
            f"the run has {preview(known_items[:3])}. {advice}. If they are all new, give them with "
            "--catalog, or run fit."
        )
    if min(len(users), len(items)) >= _FEWEST_IDS:
        as_read = share + users.isin(known_users).mean()
        as_swapped = users.isin(known_items).mean() + items.isin(known_users).mean()
        if as_swapped > as_read + 0.5:
            raise InputError(
                f"{source}: its users are known to the run as items, and its items as users. "
                f"{advice}."
            )
    if len(users) >= _FEWEST_IDS and len(known_users) and not users.isin(known_users).any():
        shapes = _shape_of(users), _shape_of(known_users)
        if shapes[0] != shapes[1]:
            raise InputError(
                f"{source}: none of its users is known to the run. They are {shapes[0]} such as "
                f"{users[0]!r}, and the run's are {shapes[1]} such as {known_users[0]!r}. {advice}."
            )


def _usually_known(log: Log) -> float:
    """Return the share of the latest rows' items that the log had before. News has few."""
    order: Any = slice(None) if log.times is None else np.argsort(np.nan_to_num(log.times))
    items = log.items[order]
    cut = len(items) - max(1, int(_LATEST_SHARE * len(items)))
    return float(pd.Index(pd.unique(items[cut:])).isin(pd.unique(items[:cut])).mean())


def _shape_of(ids: pd.Index) -> str:
    sample = ids[:200]
    found = (name for name, shape in _SHAPES.items() if sample.str.fullmatch(shape).mean() > 0.5)
    return next(found, "codes")
