"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Annotated, Literal

from pydantic import Field

from recbole_siurec.base.settings import ModelSettings
from recbole_siurec.config.fields import Count, Fraction, Number, Positive, Weight, Whole


class NormEASESettings(ModelSettings):
    """The settings of `NormEASE`."""

    item_l2: Positive | None
    user_power: Annotated[float, Number, Field(ge=-2, le=2)] | None
    item_power: Annotated[float, Number, Field(ge=-2, le=2)] | None
    item_dropout: Fraction | None
    half_life: Weight | None
    item_solver: Literal["auto", "dense", "iterative"]
    item_neighbours: Count | None = None
    item_trials: Whole
    search_users: Count

    def idle(self) -> dict[str, str]:
        given = (
            self.item_l2,
            self.user_power,
            self.item_power,
            self.item_dropout,
            self.half_life,
        )
        reason = "every item-item setting is given"
        return super().idle() | ({} if None in given else {reason: "item_trials"})
