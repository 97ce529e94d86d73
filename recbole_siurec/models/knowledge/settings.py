"""The settings of TransE and CompGCN. They are checked before torch is imported."""

from typing import Literal

from pydantic import Field

from recbole_siurec.base.settings import TripleSettings
from recbole_siurec.config.fields import Count, Fraction


class CompGCNSettings(TripleSettings):
    """The settings of `CompGCN`."""

    n_layers: Count = Field(description="The number of convolutions over the knowledge graph.")
    comp_op: Literal["sub", "add", "mult", "ccorr"] = Field(
        description="How an entity is composed with a relation: by their difference, their sum, "
        "their entry-wise product or their circular correlation."
    )
    num_bases: Count = Field(description="How many basis vectors the relations are mixed from.")
    dropout: Fraction = Field(
        description="The share of each layer's output that is dropped during training."
    )
    residual: bool = Field(
        description="Whether an entity's row of the table is added to the last layer's output, "
        "which then has no ReLU."
    )


class TransESettings(TripleSettings):
    """The settings of `TransE`."""
