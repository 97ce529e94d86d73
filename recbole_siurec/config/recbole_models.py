"""What is known of RecBole's own models without importing RecBole.

It comes from RecBole's YAML files, and from `properties/recbole_models.yaml`.
"""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import PROPERTIES, recbole_root

# Each of RecBole's families of models, and its package in `recbole.model`.
PACKAGES = {
    "general": "general_recommender",
    "knowledge": "knowledge_aware_recommender",
    "sequential": "sequential_recommender",
    "context": "context_aware_recommender",
}
# How many dense item-by-item matrices a model holds at once, for the estimate of memory.
ITEM_BY_ITEM_MATRICES = {"EASE": 4, "ADMMSLIM": 7}
# RecBole writes these into the Config itself, over whatever a user gave.
SET_BY_RECBOLE = {
    "device",
    "feature_num",
    "MASK_INDEX",
    "MASK_ITEM_SEQ",
    "POS_ITEMS",
    "NEG_ITEMS",
    "INVERSE_ITEM_SEQ",
}
EXAMPLE_DATASET = "ml-100k"  # RecBole ships it, and has defaults of its own for it
# The files in RecBole's `quick_start_config` for a family: for any data, and for the example.
_FAMILY_FILES = {
    "knowledge": "knowledge_base",
    "context": "context-aware",
    "sequential": "sequential",
}
_FAMILY_EXAMPLE_FILES = {"context": "context-aware_ml-100k"}
_NAMES_IN_PIP = {"community": "python-louvain", "faiss": "faiss-cpu", "sklearn": "scikit-learn"}


@dataclass(frozen=True)
class RecboleModel:
    """One row of `properties/recbole_models.yaml`.

    Attributes:
        name: The class's name.
        family: A key of `PACKAGES`.
        unlisted_keys: The settings that its code reads, and that its YAML file lacks.
        unread_keys: The settings of its YAML file or its family that no code of its reads.
        defaults_file: The file in RecBole's `quick_start_config` that replaces its family's.
        example_file: The file there that is added for the example data set.
    """

    name: str
    family: str
    unlisted_keys: list[str] = field(default_factory=list)
    unread_keys: list[str] = field(default_factory=list)
    defaults_file: str | None = None
    example_file: str | None = None

    @property
    def module(self) -> str:
        """The module that defines the class."""
        return f"recbole.model.{PACKAGES[self.family]}.{self.name.lower()}"

    def setting_keys(self) -> set[str]:
        """Return the keys that its YAML file lists or its code reads."""
        return {*model_defaults(self.name), *self.unlisted_keys}


@cache
def recbole_model_table() -> dict[str, RecboleModel]:
    """Return the models of the installed version of RecBole, by name."""
    models = {}
    model_root = recbole_root() / "model"
    for family, rows in read_yaml(PROPERTIES / "recbole_models.yaml").items():
        for name, row in rows.items():
            if (model_root / PACKAGES[family] / f"{name.lower()}.py").is_file():
                models[name] = RecboleModel(name, family, **(row or {}))
    return models


def install_hint(error: ModuleNotFoundError) -> str:
    """Return two sentences that say how to install the package whose import raised `error`."""
    module = str(error.name).partition(".")[0]
    package = _NAMES_IN_PIP.get(module, module.replace("_", "-"))
    return f"The model needs the package {module}. Install it: pip install {package}"


def read_optional_yaml(path: Path) -> dict[str, Any]:
    """Return the content of the YAML file at `path`, or nothing if there is no such file."""
    return read_yaml(path) if path.is_file() else {}


def model_defaults(model: str) -> dict[str, Any]:
    """Return the content of RecBole's YAML file for the name `model`, or nothing if it has none."""
    return read_optional_yaml(recbole_root() / "properties" / "model" / f"{model}.yaml")


def recbole_defaults(model: str, family: str, dataset: str) -> dict[str, Any]:
    """Return RecBole's defaults, with its files merged in its own order.

    Args:
        model: The name of RecBole's model whose files apply, or an empty text for none.
        family: A key of `PACKAGES`.
        dataset: The data set's name.
    """
    row = recbole_model_table().get(model) or RecboleModel(model, family)
    quick_start_files = [row.defaults_file or _FAMILY_FILES.get(family)]
    dataset_files = ["sample"]
    if dataset == EXAMPLE_DATASET:
        quick_start_files.append(row.example_file or _FAMILY_EXAMPLE_FILES.get(family))
        dataset_files.append(EXAMPLE_DATASET)

    root = recbole_root() / "properties"
    values = read_yaml(root / "overall.yaml") | model_defaults(model)
    for name in dataset_files:
        values |= read_yaml(root / "dataset" / f"{name}.yaml")
    for name in filter(None, quick_start_files):
        values |= read_yaml(root / "quick_start_config" / f"{name}.yaml")
    return values
