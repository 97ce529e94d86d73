"""A reading: what the reader worked out about a log, kept so that later files are read alike."""

from dataclasses import dataclass, field
from typing import Any, Literal

# What a column without a role can say about the events. Run folders store these words.
Meaning = Literal[
    "event",  # the type of event, such as view, purchase or refund
    "status",  # an order's state, such as paid or cancelled
    "quantity",  # how many; a negative number is a return
    "total",  # how much money; a negative number is a return
    "verdict",  # yes or no, where no is a dislike
    "complaint",  # yes or no, where yes is a dislike
    "undone",  # yes, or a date, if the purchase was cancelled
    "response",  # yes or no, where no means that the item was only shown
]
ColumnName = str | int  # a number from 1, in a file without a header
Zones = Literal["none", "utc", "offsets"]  # how times say their zone
Repeats = Literal["never", "allow"]  # whether lists may hold items that the user already has


@dataclass(frozen=True)
class RatingScale:
    """Which ratings are dislikes.

    Attributes:
        lowest_like: Ratings below it are dislikes. None if the numbers are counts or the like.
        unrated: The numbers that stand for no rating.
    """

    lowest_like: float | None
    unrated: tuple[float, ...] = ()


@dataclass(frozen=True)
class Reading:
    """How a log's file is read. It holds no rows: those are in a `Log`.

    Attributes:
        columns: The column of the user and of the item and, where the file has them, of the
            rating, time, clock, order, session and visit. It has a position only if that
            stands in for the time.
        signals: Each further column that speaks of the events, with its meaning.
        real_zeros: For the user and the item, which of 0 and -1 are ids. Otherwise such a cell
            stands for a missing id.
        rating_scale: Which ratings are dislikes, if the ratings are used for that.
        day_first: Whether the day comes first, if dates are written like 01/02/2024.
        zones: How the times say their zone, if they are text with a clock.
        calendar: Whether the times are dates. None unless the split is by date.
        repeats: Whether lists may hold items that the user already has. None until the events
            have been selected.
    """

    columns: dict[str, ColumnName]
    signals: list[tuple[ColumnName, Meaning]] = field(default_factory=list)
    real_zeros: dict[str, list[str]] = field(default_factory=dict)
    rating_scale: RatingScale | None = None
    day_first: bool | None = None
    zones: Zones | None = None
    calendar: bool | None = None
    repeats: Repeats | None = None

    @property
    def users_are_sessions(self) -> bool:
        """Whether the file named sessions and no users, so that each visit stands in for one."""
        from recbole_siurec.io.column_names import names_session  # late, to keep `load` quick

        user_column = self.columns.get("user", "")
        return user_column == self.columns.get("session") or names_session(str(user_column))

    def to_stored(self) -> dict[str, Any]:
        """Return plain values, under the keys that run folders hold. Those keys never change."""
        ratings = None
        if scale := self.rating_scale:
            ratings = {"lowest_like": scale.lowest_like, "unrated": list(scale.unrated)}
        return {
            "columns": self.columns,
            "signals": [list(pair) for pair in self.signals],
            "real_zeros": self.real_zeros,
            "ratings": ratings,
            "day_first": self.day_first,
            "zones": self.zones,
            "calendar": self.calendar,
            "repeats": self.repeats,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any] | None) -> "Reading | None":
        """Return the `stored` reading, or None for a run of a format that kept none."""
        if not stored:
            return None
        scale = None
        if ratings := stored["ratings"]:
            scale = RatingScale(ratings["lowest_like"], tuple(ratings["unrated"]))
        return cls(
            columns=stored["columns"],
            signals=[(name, meaning) for name, meaning in stored["signals"]],
            real_zeros=stored["real_zeros"],
            rating_scale=scale,
            day_first=stored["day_first"],
            zones=stored["zones"],
            calendar=stored["calendar"],
            repeats=stored["repeats"],
        )
