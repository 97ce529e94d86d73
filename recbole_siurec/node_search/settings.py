"""The settings of `nas`. Their defaults are in `properties/nas/`."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from recbole_siurec.config.fields import Count, Positive, Seed, Weight, Whole, as_list, check
from recbole_siurec.config.schema import Backend
from recbole_siurec.config.settings import ConfigFiles, config_paths
from recbole_siurec.config.stock import optional_yaml
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.paths import PROPERTIES

logger = logging.getLogger(__name__)
METHODS = ("LNAC", "XNAC", "SANE", "random")
Aggregator = Literal[
    "mlp", "gcn", "sage", "sage_sum", "sage_max", "gin", "cheb", "geniepath",
    "gat", "gat_sym", "gat_linear", "gat_cos", "gat_gen_linear",
]  # fmt: skip
Dropout = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[Count, Field(multiple_of=8)]  # attention has eight heads


class NasSettings(BaseModel):
    seed: Seed
    use_gpu: bool
    gpu_id: Annotated[int, Field(ge=0)]
    backend: Backend
    state: str
    n_layers: Count
    architecture: Annotated[list[Aggregator], BeforeValidator(as_list), Field(min_length=1)] | None

    init: Literal["orthogonal", "normal", "uniform"]
    search_width: Width
    search_dropout: Dropout
    search_steps: Count
    search_rate: Positive
    search_weight_decay: Weight
    sparsity: Weight
    settled: Annotated[float, Field(ge=0, le=1)]
    random_trials: Count
    trial_epochs: Count

    width: Width
    dropout: Dropout
    learning_rate: Positive
    weight_decay: Weight
    standardise: bool
    epochs: Count
    stopping_step: Whole


def resolve(
    graph: str, method: str, config_files: ConfigFiles, flags: Mapping[str, Any]
) -> NasSettings:
    folder = PROPERTIES / "nas"
    published = optional_yaml(folder / f"{graph.lower()}.yaml") if graph != "overall" else {}
    if published:
        logger.info("The file is named %s, so that graph's settings apply.", graph)
    values = read_yaml(folder / "overall.yaml") | published
    values["sparsity"] = values["sparsity"].get(method, 0)
    for path in config_paths(config_files):
        values |= check(NasSettings, read_yaml(path), str(path))
    settings = NasSettings(**values | check(NasSettings, dict(flags), "settings"))
    if method == "SANE" and settings.sparsity:
        raise InputError("sparsity: SANE's weights are a softmax, whose L1 norm is constant.")
    return settings
