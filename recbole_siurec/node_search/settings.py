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
    check,
    earlier_values,
    validated,
)
from recbole_siurec.config.recbole_models import optional_yaml
from recbole_siurec.config.schema import Backend
from recbole_siurec.config.settings import ConfigFiles, read_files
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.storage.folder import Manifest

logger = logging.getLogger(__name__)
METHODS = ("LNAC", "XNAC", "SANE", "random", "halving")
FREE_ON_RESUME = {"use_gpu", "gpu_id", "state"}
Aggregator = Literal[
    "mlp", "gcn", "sage", "sage_sum", "sage_max", "gin", "cheb", "geniepath",
    "gat", "gat_sym", "gat_linear", "gat_cos", "gat_gen_linear",
]  # fmt: skip
Width = Annotated[Count, Field(multiple_of=8)]  # attention has eight heads


class NasSettings(Section):
    seed: Seed
    use_gpu: bool
    gpu_id: Annotated[int, Field(ge=0)]
    backend: Backend
    state: str
    n_layers: Count
    architecture: Annotated[list[Aggregator], BeforeValidator(as_list), Field(min_length=1)] | None
    softmax_over: Literal["receiver", "sender"] = Field(
        "receiver", json_schema_extra={"before_it_existed": "receiver"}
    )

    init: Literal["orthogonal", "normal", "uniform"]
    search_width: Width
    search_dropout: Fraction
    search_steps: Count
    search_rate: Positive
    search_weight_decay: Weight
    sparsity: Weight
    settled: Annotated[float, Field(ge=0, le=1)]
    search_on_valid: bool = False
    shortlist: Annotated[int, Field(ge=2)] = 12
    halving_epochs: Count = 25
    random_trials: Count
    trial_epochs: Count

    width: Width
    dropout: Fraction
    learning_rate: Positive
    weight_decay: Weight
    standardise: bool
    epochs: Count
    stopping_step: Whole


def resolve(
    graph: str,
    method: str,
    config_files: ConfigFiles,
    flags: Mapping[str, Any],
    stored: Manifest | None = None,
) -> NasSettings:
    folder = PROPERTIES / "nas"
    published = optional_yaml(folder / f"{graph.lower()}.yaml") if graph != "overall" else {}
    if published:
        logger.info("The file is named %s, so that graph's settings apply.", graph)
    values = read_yaml(folder / "overall.yaml") | published
    values["sparsity"] = values["sparsity"].get("LNAC" if method == "halving" else method, 0)
    before = earlier_values(NasSettings) | stored.settings if stored else {}
    kept = {key: value for key, value in before.items() if key not in FREE_ON_RESUME}
    layers = {"the stored settings": kept, **read_files(config_files), "settings": flags}
    for origin, layer in layers.items():
        values |= check(NasSettings, layer, origin)
    settings = validated(NasSettings, values, "nas")
    if method == "SANE" and settings.sparsity:
        raise InputError("sparsity: SANE's weights are a softmax, whose L1 norm is constant.")
    return settings
