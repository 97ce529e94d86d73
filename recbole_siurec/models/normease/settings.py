"""The settings of NormEASE. They are checked before torch is imported."""

from typing import Literal

from pydantic import Field
from typing_extensions import override

from recbole_siurec.base.settings import DegreePower, ModelSettings
from recbole_siurec.config.fields import Count, Fraction, Positive, Weight, Whole


class NormEASESettings(ModelSettings):
    """The settings of `NormEASE`."""

    item_l2: Positive | None = Field(
        description="The weight of the L2 term on the item-item weights (λ). If it is empty, it is "
        "chosen on validation."
    )
    user_power: DegreePower | None = Field(
        description="In the Gram matrix, a user's pairs are divided by this power of their number "
        "(b). If it is empty, it is chosen on validation."
    )
    item_power: DegreePower | None = Field(
        description="An item's score is divided by this power of its degree (a), so more favours "
        "rare items. If it is empty, it is chosen on validation."
    )
    item_dropout: Fraction | None = Field(
        description="The dropout rate (p) whose effect is added to the L2 term, where it weighs "
        "most on popular items. If it is empty, it is chosen on validation."
    )
    half_life: Weight | None = Field(
        description="An item's weight in a history about halves with this many later interactions. "
        "0 weights all alike. If it is empty, it is chosen on validation for a split by time."
    )
    item_solver: Literal["auto", "dense", "iterative"] = Field(
        description="Whether the inverse is held as a `dense` matrix, or applied as a polynomial "
        "in little memory (`iterative`). `auto` takes the faster way that fits."
    )
    item_neighbours: Count | Literal["auto"] | None = Field(
        None,
        description="How many of each item's largest weights are kept, which makes lists quick. If "
        "it is empty, all are kept. `auto` keeps 512 in place of the polynomial, up to 50,000 "
        "items, and otherwise all.",
    )
    item_trials: Whole = Field(
        description="The most trials in which the empty item-item settings are chosen."
    )
    search_users: Count = Field(description="The most validation users that a trial ranks.")

    @override
    def idle(self) -> dict[str, str]:
        idle = super().idle()
        values = (self.item_l2, self.user_power, self.item_power, self.item_dropout, self.half_life)
        if None not in values:
            idle["every item-item setting is given"] = "item_trials"
        return idle
