"""The settings of DPP and Cooccurrence. They are checked before torch is imported."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from typing_extensions import override

from recbole_siurec.base.settings import ModelSettings
from recbole_siurec.config.fields import Count, Number, Share, Weight
from recbole_siurec.config.schema import RateSchedule

# The methods whose loss subtracts the likelihood of negative sets.
CONTRASTIVE_METHODS = ("DYN", "EXP", "PROD")


class DPPSettings(ModelSettings):
    """The settings of `DPP`."""

    method: Literal["LR", "DYN", "EXP", "NCE", "PROD", "NDPP"] = Field(
        description="LR fits a symmetric kernel by maximum likelihood, and NDPP one in which items "
        "can also attract. DYN, EXP and PROD contrast LR with three kinds of negative sets. NCE "
        "takes PROD's sets under a logistic loss."
    )
    embedding_size: Count = Field(description="The rank of the kernel: the columns of V (K).")
    skew_rank: Count = Field(description="For NDPP, the number of columns of U, and that of W.")
    max_basket_size: Count | None = Field(
        description="A longer history is trained on in random stretches of this length, and "
        "completed from its latest items. If it is empty, it is half the rank."
    )
    reg_weight: Weight = Field(
        description="The weight of the L2 term, which weighs most on rare items (α)."
    )
    negative_ratio: Annotated[float, Number, Field(gt=0, le=100)] = Field(
        description="How many negative sets are drawn for each basket (r)."
    )
    negative_weight: Share = Field(
        description="The weight of the negative sets' mean log-probability (β)."
    )
    lr_schedule: RateSchedule = Field(description="How the learning rate changes during training.")

    @override
    def idle(self) -> dict[str, str]:
        keys = []
        if self.method != "NDPP":
            keys.append("skew_rank")
        if self.method in ("LR", "NDPP"):
            keys.append("negative_ratio")
        if self.method not in CONTRASTIVE_METHODS:
            keys.append("negative_weight")
        return {
            f"the method is {self.method}": " ".join(keys),
            "baskets are always shuffled": "shuffle",
        }

    @model_validator(mode="after")
    def _check_basket_size(self) -> Self:
        if (self.max_basket_size or 1) >= self.embedding_size:
            raise ValueError(
                "max_basket_size must be below the rank (embedding_size, now "
                f"{self.embedding_size}), as a basket that large leaves no room for another "
                "item"
            )
        return self


class CooccurrenceSettings(ModelSettings):
    """The settings of `Cooccurrence`."""

    ignore_basket: bool = Field(
        False, description="Whether items are scored by plain popularity, whatever the basket."
    )
