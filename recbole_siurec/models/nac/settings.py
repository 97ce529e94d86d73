"""The settings of NAC. They are checked before torch is imported."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import override

from recbole_siurec.config.fields import Count, Positive, Weight, Whole, as_list
from recbole_siurec.models.general.settings import LightGCNSettings
from recbole_siurec.models.nac.operator_names import Operator

_Architecture = Annotated[list[Operator], BeforeValidator(as_list), Field(min_length=1)]


class NACSettings(LightGCNSettings):
    """The settings of `NAC`."""

    architecture: _Architecture | None = Field(
        description="The operator of each layer, such as sym,self,high. If it is empty, the "
        "operators are searched."
    )
    n_layers: Count = Field(
        description="How many layers are searched. A given architecture sets their number itself."
    )
    search_rank: Count = Field(description="How many SVD features the search filters.")
    search_steps: Count = Field(description="The number of the search's steps.")
    search_rate: Positive = Field(description="The learning rate of the operators' coefficients.")
    sparsity: Weight = Field(description="The weight of the L1 penalty on the coefficients (ρ).")
    check_epochs: Whole = Field(
        15,
        description="The length, in epochs of 20 steps, of the two short trainings that check the "
        "search's result against LightGCN. 0 skips the check.",
        json_schema_extra={"before_it_existed": 0},
    )

    @override
    def idle(self) -> dict[str, str]:
        keys = "search_rank search_steps search_rate sparsity check_epochs"
        return {"the architecture is given": keys} if self.architecture else {}

    @model_validator(mode="after")
    def _take_depth_from_architecture(self) -> Self:
        if self.architecture:
            vars(self)["n_layers"] = len(self.architecture)  # the model is frozen
        return self
