"""A reading: what the reader worked out about a log, kept so that later files are read alike."""

from dataclasses import dataclass, field
from typing import Any, Literal

Meaning = Literal[
    "event", "status", "quantity", "total", "verdict", "complaint", "undone", "response"
]
ColumnName = str | int  # a number from 1, in a file without a header


@dataclass(frozen=True)
class RatingScale:
    """Which ratings are dislikes."""

    lowest_like: float | None  # None if the numbers are no ratings, but counts or the like
    unrated: tuple[float, ...] = ()  # the numbers that stand for no rating


@dataclass(frozen=True)
class Reading:
    # The user, the item and, where the file has them: rating, time, clock, order and visit.
    columns: dict[str, ColumnName]
    signals: list[tuple[ColumnName, Meaning]] = field(default_factory=list)
    # For the user and the item, which of 0 and -1 are ids. Any other stands for a missing one.
    real_zeros: dict[str, list[str]] = field(default_factory=dict)
    rating_scale: RatingScale | None = None
    day_first: bool | None = None  # if dates are written like 01/02/2024
    zones: Literal["none", "utc", "offsets"] | None = None  # if times are text with a clock
    calendar: bool | None = None  # whether the times are dates; None unless the split is by date
    repeats: Literal["never", "allow"] | None = None  # whether lists may hold a user's own items

    def to_stored(self) -> dict[str, Any]:
        """Return plain values, under the keys of the run folder's format."""
        scale = self.rating_scale
        return {
            "columns": self.columns,
            "signals": [list(pair) for pair in self.signals],
            "real_zeros": self.real_zeros,
            "ratings": scale and {"lowest_like": scale.lowest_like, "unrated": [*scale.unrated]},
            "day_first": self.day_first,
            "zones": self.zones,
            "calendar": self.calendar,
            "repeats": self.repeats,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any] | None) -> "Reading | None":
        """Return None for a run of a format that kept no reading."""
        if not stored:
            return None
        ratings = stored["ratings"]
        return cls(
            columns=stored["columns"],
            signals=[(name, meaning) for name, meaning in stored["signals"]],
            real_zeros=stored["real_zeros"],
            rating_scale=ratings and RatingScale(ratings["lowest_like"], (*ratings["unrated"],)),
            day_first=stored["day_first"],
            zones=stored["zones"],
            calendar=stored["calendar"],
            repeats=stored["repeats"],
        )
