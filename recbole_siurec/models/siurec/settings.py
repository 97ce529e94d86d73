"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from recbole_siurec.base.settings import GraphSettings
from recbole_siurec.config.fields import (
    Count,
    Fraction,
    Positive,
    SeveralRows,
    Share,
    Weight,
    Whole,
    as_list,
)
from recbole_siurec.config.schema import ContrastSettings
from recbole_siurec.models.normease.settings import NormEASESettings


class SIURecSettings(GraphSettings):
    """The settings of `SIURec`."""

    n_layers: Count
    variant: Literal["full", "FSI", "CSI", "UU", "CW", "AO"]
    reg_form: Literal["table", "batch"]
    reg_weight: Weight | None
    uniformity_rows: SeveralRows | None
    alpha_u: Weight | None
    omega: Annotated[list[Weight], BeforeValidator(as_list)] | None
    alpha_factor: Weight | None
    full_alpha_pairs: Count
    initial_alpha_u: Weight
    loss_ranges: Literal["code", "paper"]
    window_steps: Count
    window_batch_size: SeveralRows
    window_learning_rate: Positive
    keep_moments: bool = True
    reach_weight: Weight | None = Field(None, json_schema_extra={"before_it_existed": 0})
    hide_batch: bool | None = Field(None, json_schema_extra={"before_it_existed": False})
    graph_trials: Whole = Field(0, json_schema_extra={"before_it_existed": 0})
    probe_epochs: Count = 4

    @property
    def probed(self) -> list[str]:
        """The settings that are left for validation to choose."""
        is_open = {
            "reg_weight": self.reg_weight is None,
            "hide_batch": self.hide_batch is None and self.reg_weight is None,
            "alpha_factor": self.alpha_factor is None and self.solves_alpha,
            "reach_weight": self.reach_weight is None and self.reg_weight is None,
        }
        return [name for name in is_open if is_open[name] and self.graph_trials > 1]

    @property
    def n_terms(self) -> int:
        return {"FSI": 0, "UU": 1}.get(self.variant, self.n_layers)

    @property
    def solves_alpha(self) -> bool:
        return self.alpha_u is None and self.n_terms > 0

    @property
    def solves_omega(self) -> bool:
        return self.omega is None and self.n_terms > 1 and self.variant != "AO"

    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if not self.n_terms:
            idle["the variant FSI has no uniformity"] = "alpha_u uniformity_rows"
        if not self.solves_alpha:
            keys = "alpha_factor full_alpha_pairs initial_alpha_u loss_ranges"
            if not self.solves_omega:
                keys += " window_steps window_batch_size window_learning_rate keep_moments"
            idle["alpha_u is not solved"] = keys
        if not self.probed:
            idle["nothing is probed"] = "probe_epochs"
        return idle

    @model_validator(mode="after")
    def _weights_each_term(self) -> Self:
        if self.omega and len(self.omega) != self.n_terms:
            raise ValueError(
                f"omega: this model has {self.n_terms} uniformity terms, not {len(self.omega)}"
            )
        return self


class SIURecPlusSettings(ContrastSettings, SIURecSettings, NormEASESettings):
    """The settings of `SIURecPlus`."""

    blend: Share | None
    least_graph_gain: Fraction | None = Field(None, json_schema_extra={"before_it_existed": None})

    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if self.blend is not None:
            idle["blend is given"] = "least_graph_gain"
        elif self.least_graph_gain is not None:  # the graph part is tried for so many epochs
            idle.pop("nothing is probed", None)
        return idle
