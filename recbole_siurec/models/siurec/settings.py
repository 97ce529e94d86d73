"""The settings of SIURec and SIURecPlus. They are checked before torch is imported."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import override

from recbole_siurec.base.settings import GraphSettings, SomeLayers, UniformityRows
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

_NOTHING_PROBED = "nothing is probed"


class SIURecSettings(GraphSettings):
    """The settings of `SIURec`."""

    n_layers: SomeLayers
    variant: Literal["full", "FSI", "CSI", "UU", "CW", "AO"] = Field(
        description="The full model, or one of the paper's ablations. FSI has no uniformity. CSI "
        "has no fine branch, and takes the uniformity of the coarse one. UU takes that of the "
        "output. CW solves the weights again after each epoch. AO sets every ω to 1."
    )
    reg_form: Literal["table", "batch"] = Field(
        description="Whether the L2 term sums over the whole `table`, as in the paper, or over the "
        "`batch`'s rows, as in the authors' code. The latter is a sum, so lower reg_weight as the "
        "batch grows."
    )
    reg_weight: Weight | None = Field(
        description="The weight of the L2 term (the paper's α_R). If it is empty, it is probed, or "
        "else scaled to the data: min(1e-4, 32 / (pairs · √d)), where d is the mean degree up to "
        "32. With n > 8 negative candidates, that is multiplied by ∛(8 / n)."
    )
    degree_share: Share | None = Field(
        0,
        description="The share of the table's L2 that is spread over the users and items in "
        "proportion to their degrees. The paper has 0. If it is empty, it is 0 after a random "
        "start, and otherwise grows with the data.",
        json_schema_extra={"before_it_existed": 0},
    )
    negative_candidates: Count | None = Field(
        1,
        description="A pair's negative is the highest scored of this many random items. The paper "
        "has 1. If it is empty, it is 1 after a random start, and otherwise grows with the data.",
        json_schema_extra={"before_it_existed": 1},
    )
    start_sweeps: Whole | None = Field(
        0,
        description="Training starts from this many sweeps of ALS. With 0 it goes on from the "
        "random table that the window has trained, as in the paper. If it is empty, it is "
        "8, unless probes prefer the random table.",
        json_schema_extra={"before_it_existed": 0},
    )
    short_steps: Count | None = Field(
        None,
        description="After a start from ALS, the training is a cosine of about this many steps, or "
        "on large data down to a sixth of them. Setting epochs, lr_schedule, learning_rate or the "
        "size of the batches switches this off, and lr_schedule and early stopping then hold.",
        json_schema_extra={"before_it_existed": None},
    )
    uniformity_rows: UniformityRows
    alpha_u: Weight | None = Field(
        description="The weight of the uniformity (α_U). If it is empty, it is solved."
    )
    omega: Annotated[list[Weight], BeforeValidator(as_list)] | None = Field(
        description="A weight for each layer's uniformity (ω). If it is empty, they are solved."
    )
    alpha_factor: Weight | None = Field(
        description="The solved α_U is multiplied by this. If it is empty, it is probed. Without "
        "probes it is 1, or after a start from ALS whatever keeps α_U below a limit."
    )
    full_alpha_pairs: Count = Field(
        description="With fewer training pairs than this, the solved α_U is multiplied by the cube "
        "of their ratio to it. 1 switches that off."
    )
    initial_alpha_u: Weight = Field(description="The value of α_U while the weights are solved.")
    loss_ranges: Literal["code", "paper"] = Field(
        description="The ranges of BPR and of the uniformity with which α_U is solved: the "
        "`code`'s 0.6943 and 7.48 a layer, or the `paper`'s 2 and 8."
    )
    window_steps: Count = Field(
        description="How many steps the window has, from whose gradients the weights are solved."
    )
    window_batch_size: SeveralRows = Field(description="The number of pairs in a window's batch.")
    window_learning_rate: Positive = Field(description="The learning rate during the window.")
    keep_moments: bool = Field(
        True,
        description="Whether training goes on with the optimiser's state from the window. After "
        "probes it does not, as the window's huge gradients would damp the next thousand steps.",
    )
    reach_weight: Weight | None = Field(
        None,
        description="The weight of a further L2 term on the users and items whose neighbours have "
        "few others, since such a row can memorise all those pairs. If it is empty, it is probed, "
        "or else 0.",
        json_schema_extra={"before_it_existed": 0},
    )
    hide_batch: bool | None = Field(
        None,
        description="Whether each batch is trained on the graph without its own pairs. If it is "
        "empty, it is true after a start from ALS, and otherwise probed, or else false.",
        json_schema_extra={"before_it_existed": False},
    )
    graph_trials: Whole | None = Field(
        0,
        description="The most probes, which are short trainings that choose the penalties on "
        "validation. With 0 or 1 nothing is probed. If it is empty, it is 12 after a random start "
        "and on small or thin data. Other data then tries two first epochs instead. Above 400,000 "
        "pairs the number falls with the square root of the size.",
        json_schema_extra={"before_it_existed": 0},
    )
    probe_epochs: Count = Field(4, description="The length of a probe, in epochs of 20 steps.")

    @property
    def probed(self) -> list[str]:
        """The settings that probes choose, in the order in which they are tried.

        A user who gives `reg_weight` keeps that L2 term, so then only α_U's factor is left.
        """
        if self.graph_trials is not None and self.graph_trials <= 1:
            return []
        probes_l2 = self.reg_weight is None
        is_probed = {
            "reg_weight": probes_l2,
            "hide_batch": probes_l2 and self.hide_batch is None,
            "alpha_factor": self.solves_alpha and self.alpha_factor is None,
            "reach_weight": probes_l2 and self.reach_weight is None,
        }
        return [name for name in is_probed if is_probed[name]]

    @property
    def n_terms(self) -> int:
        """The number of uniformity terms."""
        return {"FSI": 0, "UU": 1}.get(self.variant, self.n_layers)

    @property
    def solves_alpha(self) -> bool:
        """Whether α_U comes from the window."""
        return self.alpha_u is None and self.n_terms > 0

    @property
    def solves_omega(self) -> bool:
        """Whether ω comes from the window."""
        return self.omega is None and self.n_terms > 1 and self.variant != "AO"

    @property
    def solves_weights(self) -> bool:
        """Whether the window runs."""
        return self.solves_alpha or self.solves_omega

    @override
    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if self.reg_form == "batch":
            idle["reg_form is batch"] = "degree_share"
        if self.start_sweeps != 0:
            idle["start_sweeps is not 0"] = "keep_moments"
        else:
            idle["start_sweeps is 0"] = "short_steps"
        if not self.n_terms:
            idle["the variant FSI has no uniformity"] = "alpha_u uniformity_rows"
        if not self.solves_alpha:
            keys = "alpha_factor full_alpha_pairs initial_alpha_u loss_ranges"
            if not self.solves_omega:
                keys += " window_steps window_batch_size window_learning_rate keep_moments"
            idle["alpha_u is not solved"] = keys
        if not self.probed:
            idle[_NOTHING_PROBED] = "probe_epochs"
        return idle

    @model_validator(mode="after")
    def _check_length_of_omega(self) -> Self:
        if self.omega and len(self.omega) != self.n_terms:
            raise ValueError(
                f"omega: this model has {self.n_terms} uniformity terms, not {len(self.omega)}"
            )
        return self


class SIURecPlusSettings(ContrastSettings, SIURecSettings, NormEASESettings):
    """The settings of `SIURecPlus`."""

    blend: Share | None = Field(
        description="The item-item part's share of the score. If it is empty, it is chosen on "
        "validation."
    )
    least_graph_gain: Fraction | None = Field(
        None,
        description="The graph part stops after probe_epochs epochs unless it adds this share to "
        "the item-item part's validation score. If it is empty, it always trains on. Setting "
        "epochs, graph_trials or blend switches this off.",
        json_schema_extra={"before_it_existed": None},
    )

    @override
    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if self.blend is not None:
            idle["blend is given"] = "least_graph_gain"
        elif self.least_graph_gain is not None:  # the graph part is tried for probe_epochs epochs
            idle.pop(_NOTHING_PROBED, None)
        return idle
