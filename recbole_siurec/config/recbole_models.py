"""What RecBole's own models cannot declare for themselves, found without importing RecBole."""

import re
from pathlib import Path
from typing import Any

from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import recbole_root

PACKAGES = {
    "general": "general_recommender",
    "knowledge": "knowledge_aware_recommender",
    "sequential": "sequential_recommender",
    "context": "context_aware_recommender",
}
ITEM_BY_ITEM_MATRICES = {"EASE": 4, "ADMMSLIM": 7}  # dense, and held at once
# RecBole writes these into the Config itself, over whatever a user gave.
_SET_BY_RECBOLE = {
    *("device", "feature_num", "MASK_INDEX", "MASK_ITEM_SEQ", "POS_ITEMS", "NEG_ITEMS"),
    "INVERSE_ITEM_SEQ",
}
# Their YAML files list these keys, or their family has them, but no code of theirs reads them.
UNREAD_KEYS = {
    "DMF": "embedding_size",
    "RepeatNet": "loss_type",
    "KGAT": "train_rec_step train_kg_step",
    "MKR": "train_rec_step train_kg_step",
}
_NAMES_IN_PIP = {"community": "python-louvain", "faiss": "faiss-cpu", "sklearn": "scikit-learn"}


def install_hint(error: ModuleNotFoundError) -> str:
    module = str(error.name).partition(".")[0]
    package = _NAMES_IN_PIP.get(module, module.replace("_", "-"))
    return f"The model needs the package {module}. Install it: pip install {package}"


def optional_yaml(path: Path) -> dict[str, Any]:
    return read_yaml(path) if path.is_file() else {}


def model_defaults(model: str) -> dict[str, Any]:
    return optional_yaml(recbole_root() / "properties" / "model" / f"{model}.yaml")


def keys_read_in(module: str) -> list[str]:
    """Return the settings that a model's module reads, and that of a stock model that it extends.

    Some of them are missing from its YAML file.
    """
    source = (recbole_root().parent / (module.replace(".", "/") + ".py")).read_text("utf-8")
    keys = re.findall(r"""config\[\s*["']([\w-]+)["']\s*\]""", source)
    for parent in re.findall(r"(?m)^class \w+\((\w+)\):", source):
        sibling = f"{module.rpartition('.')[0]}.{parent.lower()}"
        if f"from {sibling} import" in source:
            keys += keys_read_in(sibling)
    return [key for key in keys if key not in _SET_BY_RECBOLE]


def recbole_defaults(model: str, family: str, dataset: str) -> dict[str, Any]:
    """RecBole's own layers of defaults, in its own order."""
    root, on_example = recbole_root() / "properties", dataset == "ml-100k"
    values = read_yaml(root / "overall.yaml") | model_defaults(model)
    files = ["dataset/sample"] + ["dataset/ml-100k"] * on_example
    files += [f"quick_start_config/{name}" for name in _family_files(model, family, on_example)]
    for file in files:
        values |= read_yaml(root / f"{file}.yaml")
    return values


def _family_files(model: str, family: str, on_example: bool) -> list[str]:
    if family == "knowledge":
        return ["knowledge_base"]
    if family == "context":
        return ["context-aware"] + ["context-aware_ml-100k"] * on_example
    if model in ("DIN", "DIEN"):
        return ["sequential_DIN"] + ["sequential_DIN_on_ml-100k"] * on_example
    if model in ("GRU4RecKG", "KSR"):
        return ["sequential_embedding_model"]
    if family == "sequential":
        featured = on_example and model in ("GRU4RecF", "SASRecF", "FDSA", "S3Rec")
        return ["sequential"] + ["special_sequential_on_ml-100k"] * featured
    return []
