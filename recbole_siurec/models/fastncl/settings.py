"""The settings of FastNCL. They are checked before torch is imported."""

from typing import Literal

from pydantic import Field

from recbole_siurec.base.settings import SomeLayers, Temperature
from recbole_siurec.config.fields import Count, SeveralRows, Weight, Whole
from recbole_siurec.models.general.settings import LightGCNSettings


class FastNCLSettings(LightGCNSettings):
    """The settings of `FastNCL`."""

    n_layers: SomeLayers
    variant: Literal["authors", "selfrec"] = Field(
        description="Whose loss is taken: that of the `authors`, or that of the library SELFRec."
    )
    temperature: Temperature
    contrast_rows: SeveralRows | None = Field(
        description="The two contrasts are sums over this many of a batch's first pairs, so their "
        "weights hold for this number. If it is empty, they take all."
    )
    structure_weight: Weight = Field(
        description="The weight of the contrast between the table and layer 2 (λ_s)."
    )
    item_weight: Weight = Field(
        description="The weight of the items in that contrast, against the users' 1 (α)."
    )
    prototype_weight: Weight = Field(
        description="The weight of the contrast between the table and its cluster centres (λ_p)."
    )
    n_prototypes: Count = Field(
        description="The number of clusters of the users, and that of the items (k)."
    )
    warm_up_epochs: Whole = Field(description="How many epochs pass before the clusters count.")
