"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from recbole_siurec.base.settings import ModelSettings
from recbole_siurec.config.fields import Count, Number, Share, Weight
from recbole_siurec.config.schema import RateSchedule


class DPPSettings(ModelSettings):
    """The settings of `DPP`."""

    method: Literal["LR", "DYN", "EXP", "NCE", "PROD", "NDPP"]
    embedding_size: Count
    skew_rank: Count
    max_basket_size: Count | None
    reg_weight: Weight
    negative_ratio: Annotated[float, Number, Field(gt=0, le=100)]
    negative_weight: Share
    lr_schedule: RateSchedule

    def idle(self) -> dict[str, str]:
        keys = "skew_rank" if self.method != "NDPP" else ""
        keys += " negative_ratio" * (self.method in ("LR", "NDPP"))
        keys += " negative_weight" * (self.method in ("LR", "NDPP", "NCE"))
        return {f"the method is {self.method}": keys, "baskets are always shuffled": "shuffle"}

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if (self.max_basket_size or 1) >= self.embedding_size:
            raise ValueError(
                "max_basket_size must be below the rank (embedding_size, now "
                f"{self.embedding_size}), as a basket that large leaves no room for another "
                "item"
            )
        return self


class CooccurrenceSettings(ModelSettings):
    """The settings of `Cooccurrence`."""

    ignore_basket: bool = False
