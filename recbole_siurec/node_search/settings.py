"""The settings of `nas`. Their defaults are in `properties/nas/`."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from recbole_siurec.config.fields import (
    Count,
    Fraction,
    Positive,
    Section,
    Seed,
    Weight,
    Whole,
    as_list,
    check_values,
    validate_section,
    values_before_keys_existed,
)
from recbole_siurec.config.recbole_models import read_optional_yaml
from recbole_siurec.config.schema import Backend
from recbole_siurec.config.settings import ConfigFiles, read_files
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.storage.folder import Manifest

logger = logging.getLogger(__name__)
METHODS = ("LNAC", "XNAC", "SANE", "random", "halving")
FREE_ON_RESUME = {"use_gpu", "gpu_id", "state"}
AggregatorName = Literal[
    "mlp", "gcn", "sage", "sage_sum", "sage_max", "gin", "cheb", "geniepath",
    "gat", "gat_sym", "gat_linear", "gat_cos", "gat_gen_linear",
]  # fmt: skip
AggregatorNames = Annotated[list[AggregatorName], BeforeValidator(as_list), Field(min_length=1)]
Width = Annotated[Count, Field(multiple_of=8)]  # Attention has eight heads.


class NasSettings(Section):
    """The settings of the search, and of the training that follows it."""

    seed: Seed = Field(description="Draws the split of the nodes, the weights and the dropout.")
    use_gpu: bool = Field(description="Whether to use a GPU if there is one.")
    gpu_id: int = Field(ge=0, description="The GPU to use, counted from 0.")
    backend: Backend = Field(description="Which kernels compute the heavy operations.")
    state: str = Field(description="The level of logging, such as INFO or WARNING.")
    n_layers: Count = Field(description="The number of layers to find an aggregator for.")
    architecture: AggregatorNames | None = Field(
        description="An aggregator for each layer, such as gcn,gcn,gcn, to train without a search."
    )
    softmax_over: Literal["receiver", "sender"] = Field(
        "receiver",
        description="Whose edges the four variants of GAT normalise their attention over: the "
        "`receiver`'s, as is usual, or the `sender`'s, as in the authors' code.",
        json_schema_extra={"before_it_existed": "receiver"},
    )

    init: Literal["orthogonal", "normal", "uniform"] = Field(
        description="How the weights of the search's network are drawn."
    )
    search_width: Width = Field(description="The width of the search's network, a multiple of 8.")
    search_dropout: Fraction = Field(description="The rate of dropout during the search.")
    search_steps: Count = Field(description="The most steps that the search takes.")
    search_rate: Positive = Field(description="The learning rate of the mixture's coefficients.")
    search_weight_decay: Weight = Field(description="The weight decay of the coefficients.")
    sparsity: Weight = Field(description="The weight of the L1 penalty on the coefficients.")
    settled: float = Field(
        ge=0,
        le=1,
        description="LNAC ends once every layer has a coefficient this large. 0 runs all steps.",
    )
    search_on_valid: bool = Field(
        False,
        description="Whether to fit the coefficients on validation nodes alone, without dropout. "
        "This is a second reading of the authors' code.",
    )
    shortlist: int = Field(12, ge=2, description="The number of architectures that halving races.")
    halving_epochs: Count = Field(25, description="The epochs of halving's first round.")
    random_trials: Count = Field(description="How many architectures random search tries.")
    trial_epochs: Count = Field(description="The epochs for which random search trains each.")

    width: Width = Field(description="The width of the trained network, a multiple of 8.")
    dropout: Fraction = Field(description="The rate of dropout in training.")
    learning_rate: Positive = Field(description="Adam's learning rate, which decays as a cosine.")
    weight_decay: Weight = Field(description="Adam's weight decay.")
    standardise: bool = Field(
        description="Whether each layer's whole output gets mean 0 and variance 1."
    )
    epochs: Count = Field(description="The most epochs to train.")
    stopping_step: Whole = Field(
        description="Training stops after this many epochs without a gain. 0 never stops early."
    )


def resolve_nas_settings(
    graph: str,
    method: str,
    config_files: ConfigFiles,
    flags: Mapping[str, Any],
    stored: Manifest | None = None,
) -> NasSettings:
    """Merge the defaults, a known graph's published settings, and the user's own.

    Args:
        graph: The stem of the graph's file, such as `cora`.
        method: One of `METHODS`, each of which has its own default for `sparsity`.
        config_files: The user's YAML files.
        flags: The user's flags, which win over all else.
        stored: The manifest of a folder that is resumed.
    """
    folder = PROPERTIES / "nas"
    published = read_optional_yaml(folder / f"{graph.lower()}.yaml") if graph != "overall" else {}
    if published:
        logger.info("The file is named %s, so that graph's settings apply.", graph)
    values = read_yaml(folder / "overall.yaml") | published
    values["sparsity"] = values["sparsity"].get("LNAC" if method == "halving" else method, 0)

    earlier = values_before_keys_existed(NasSettings) | stored.settings if stored else {}
    kept = {key: value for key, value in earlier.items() if key not in FREE_ON_RESUME}
    layers = {"the stored settings": kept, **read_files(config_files), "settings": flags}
    for origin, layer in layers.items():
        values |= check_values(NasSettings, layer, origin)
    settings = validate_section(NasSettings, values, "nas")
    if method == "SANE" and settings.sparsity:
        raise InputError("sparsity: SANE's weights are a softmax, whose L1 norm is constant.")
    return settings
