"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from recbole_siurec.config.fields import Count, Positive, Weight, Whole, as_list
from recbole_siurec.models.general.settings import LightGCNSettings
from recbole_siurec.models.nac.operator_names import Operator


class NACSettings(LightGCNSettings):
    """The settings of `NAC`."""

    architecture: Annotated[list[Operator], BeforeValidator(as_list), Field(min_length=1)] | None
    n_layers: Count
    search_rank: Count
    search_steps: Count
    search_rate: Positive
    sparsity: Weight
    check_epochs: Whole = Field(15, json_schema_extra={"before_it_existed": 0})

    def idle(self) -> dict[str, str]:
        keys = "search_rank search_steps search_rate sparsity check_epochs"
        return {"the architecture is given": keys} if self.architecture else {}

    @model_validator(mode="after")
    def _as_deep_as_its_architecture(self) -> Self:
        vars(self)["n_layers"] = len(self.architecture or ()) or self.n_layers
        return self
