"""Which events are likes, once each user's dislikes, removals and returns have been applied."""

from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class Signal(IntEnum):
    """What a row says of its item. Where several columns speak, the highest counts.

    Run folders store these numbers.
    """

    LIKE = 0  # a purchase, a good rating, or any row of a log without kinds
    LOOK = 1  # a view, a cart, or a kind of unknown meaning
    NOTHING = 2  # an impression, a failed payment, or a kind without weight
    FILTERED = 3  # it fails `val_interval`
    REMOVAL = 4  # taken out of a cart or a list
    UNDONE = 5  # a purchase that is itself marked as refunded or cancelled
    RETURN = 6  # it undoes an earlier purchase
    DISLIKE = 7


def pair_keys(users: Any, items: Any) -> NDArray[np.int64]:
    """Return a number for each row that is the same for rows of one user and one item."""
    user_codes = pd.factorize(users)[0]
    item_codes, distinct = pd.factorize(items)
    return user_codes.astype(np.int64) * len(distinct) + item_codes


def standing_likes(
    pairs: NDArray[np.int64],
    signals: NDArray[np.int8],
    times: NDArray[Any] | None = None,
    amounts: NDArray[Any] | None = None,
    orders: NDArray[Any] | None = None,
) -> Mask:
    """Return which rows are likes or looks that nothing has taken back.

    All arrays have an entry for each row. Within one moment, and in a log without times, the
    negative rows count as the later ones.
    """
    stands = signals <= Signal.LOOK
    is_negative = signals >= Signal.REMOVAL
    if not is_negative.any():
        return stands
    affected = np.flatnonzero(pd.Index(pairs).isin(pairs[is_negative]) & (stands | is_negative))
    rows = pd.DataFrame(
        {
            "pair": pairs[affected],
            "signal": signals[affected],
            "time": 0.0 if times is None else np.nan_to_num(times[affected], nan=-np.inf),
            "amount": 1.0 if amounts is None else amounts[affected],
            "order": -1 if orders is None else orders[affected],
        },
        index=affected,
    ).sort_values(["pair", "time", "signal", "amount"], ascending=[True, False, False, True])
    stands[rows.index] = _standing(rows)
    return stands


def _standing(rows: pd.DataFrame) -> Mask:
    """Decide for rows that are sorted by pair, the latest first."""
    signal = rows["signal"]

    def is_followed_by(*kinds: Signal) -> pd.Series:
        return signal.isin(kinds).groupby(rows["pair"]).cummax()

    def in_pair(marked: pd.Series) -> pd.Series:
        return marked.groupby(rows["pair"]).transform("any")

    is_open = ~is_followed_by(Signal.DISLIKE) & ~_is_marked_undone(rows)
    likes = (signal == Signal.LIKE) & is_open
    likes &= ~_is_returned(rows, likes)
    # Looks lead up to a purchase, and fall with it. They also fall when the cart is emptied.
    is_regretted = in_pair(signal >= Signal.UNDONE) | is_followed_by(Signal.REMOVAL)
    looks = (signal == Signal.LOOK) & is_open & (in_pair(likes) | ~is_regretted)
    return (likes | looks).to_numpy()


def _is_marked_undone(rows: pd.DataFrame) -> pd.Series:
    """An earlier export, or another line of the order, may show the same purchase as paid."""
    is_undone = rows["signal"] == Signal.UNDONE
    by_order = is_undone.groupby([rows["pair"], rows["order"]]).transform("any")
    by_time = is_undone.groupby([rows["pair"], rows["time"]]).transform("any")
    return by_order.where(rows["order"] >= 0, by_time & (rows["time"] != 0))


def _is_returned(rows: pd.DataFrame, purchases: pd.Series) -> pd.Series:
    """A return undoes the latest purchases before it, each only if it covers all that was bought.

    Going back in time, what is owed grows with each return, and shrinks with each purchase, though
    never below zero. That is a running sum less its running minimum.
    """
    steps = rows["amount"] * (rows["signal"] == Signal.RETURN) - rows["amount"] * purchases
    balance = steps.groupby(rows["pair"]).cumsum()
    owed_after = balance - balance.groupby(rows["pair"]).cummin().clip(upper=0)
    owed_before = owed_after.groupby(rows["pair"]).shift(fill_value=0)
    return owed_before >= rows["amount"] - 1e-6


def rejected_rows(pairs: NDArray[np.int64], is_against: Mask, is_kept: Mask) -> NDArray[np.int64]:
    """Return one row of each pair that has a row against it, and no row that is kept."""
    rows = np.flatnonzero(is_against & ~is_kept)
    if not len(rows):
        return rows
    candidates = pd.Index(pairs[rows])
    return rows[~candidates.duplicated() & ~candidates.isin(pairs[is_kept])]
