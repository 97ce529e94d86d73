"""The models that exist, ours and RecBole's, and the files that hold their defaults."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.paths import PROPERTIES, recbole_root

STOCK_PREFIX = "recbole."
_STOCK_FAMILIES = {
    "general_recommender": "general",
    "knowledge_aware_recommender": "knowledge",
    "sequential_recommender": "sequential",
    "context_aware_recommender": "context",
}


@dataclass(frozen=True)
class ModelEntry:
    name: str
    family: str  # general, knowledge, sequential or context
    module: str
    ours: bool

    @property
    def label(self) -> str:
        """The name by which `--model` finds this entry."""
        shadowed = not self.ours and self.name in our_models()
        return STOCK_PREFIX + self.name if shadowed else self.name

    @property
    def name_in_recbole(self) -> str:
        """The name under which `register()` offers this model."""
        return "Fast" + self.name if self.ours and self.name in stock_models() else self.name

    def defaults(self) -> dict[str, Any]:
        root = PROPERTIES if self.ours else recbole_root() / "properties"
        values = optional_yaml(root / "model" / f"{self.name}.yaml")
        values.pop("search_space", None)
        return values

    def search_space(self) -> str | None:
        """The default search space, in the format of `hyper.test`."""
        if not self.ours:
            return None
        return read_yaml(PROPERTIES / "model" / f"{self.name}.yaml").get("search_space")

    @cached_property
    def own_keys(self) -> set[str]:
        """The settings that this model reads, beyond those of every model."""
        keys = set(self.defaults())
        if not self.ours:  # some stock models read keys that their YAML file leaves out
            source = recbole_root().parent / (self.module.replace(".", "/") + ".py")
            keys.update(re.findall(r"""config\[["'](\w+)["']\]""", source.read_text("utf-8")))
            if self.family == "knowledge":
                keys.update(("train_rec_step", "train_kg_step"))
        return keys


def optional_yaml(path: Path) -> dict[str, Any]:
    return read_yaml(path) if path.is_file() else {}


@cache
def our_models() -> dict[str, ModelEntry]:
    sources = Path(__file__).parents[1] / "models"
    return {
        file.stem: ModelEntry(
            file.stem,
            source.parent.name,
            f"recbole_siurec.models.{source.parent.name}.{source.stem}",
            True,
        )
        for file in sorted((PROPERTIES / "model").glob("*.yaml"))
        for source in sources.glob(f"*/{file.stem.lower()}.py")
    }


@cache
def stock_models() -> dict[str, ModelEntry]:
    models = {}
    for folder, family in _STOCK_FAMILIES.items():
        for source in sorted((recbole_root() / "model" / folder).glob("[!_]*.py")):
            found = re.search(rf"(?mi)^class ({source.stem})\(", source.read_text("utf-8"))
            if found:
                module = f"recbole.model.{folder}.{source.stem}"
                models[found[1]] = ModelEntry(found[1], family, module, False)
    return models


def find_model(name: str) -> ModelEntry:
    known = {
        **stock_models(),
        **{STOCK_PREFIX + key: entry for key, entry in stock_models().items()},
        **{entry.name_in_recbole: entry for entry in our_models().values()},
        **our_models(),
    }
    if name not in known:
        hint = suggestion(name, {entry.label for entry in known.values()})
        raise InputError(
            f"Unknown model {name!r}.{hint} This package has {', '.join(our_models())}; "
            "RecBole's own models work too."
        )
    return known[name]


def recbole_defaults(model: ModelEntry, dataset: str) -> dict[str, Any]:
    """RecBole's own layers of defaults, in its own order."""
    root = recbole_root() / "properties"
    values = read_yaml(root / "overall.yaml") | ({} if model.ours else model.defaults())
    files = ["dataset/sample"] + (["dataset/ml-100k"] if dataset == "ml-100k" else [])
    files += [f"quick_start_config/{name}" for name in _family_files(model, dataset == "ml-100k")]
    for file in files:
        values |= read_yaml(root / f"{file}.yaml")
    return values


def _family_files(model: ModelEntry, on_example: bool) -> list[str]:
    if model.family == "knowledge":
        return ["knowledge_base"]
    if model.family == "context":
        return ["context-aware"] + ["context-aware_ml-100k"] * on_example
    if model.name in ("DIN", "DIEN"):
        return ["sequential_DIN"] + ["sequential_DIN_on_ml-100k"] * on_example
    if model.name in ("GRU4RecKG", "KSR"):
        return ["sequential_embedding_model"]
    if model.family == "sequential":
        featured = on_example and model.name in ("GRU4RecF", "SASRecF", "FDSA", "S3Rec")
        return ["sequential"] + ["special_sequential_on_ml-100k"] * featured
    return []


def recipe_files(recipe: str, model: ModelEntry, dataset: str) -> list[Path]:
    """A recipe's files for this model and data set, weakest first."""
    recipes = {path.name: path for path in (PROPERTIES / "recipe").iterdir() if path.is_dir()}
    if recipe not in recipes:
        raise InputError(
            f"Unknown recipe {recipe!r}.{suggestion(recipe, recipes)} "
            f"The recipes are {', '.join(sorted(recipes))}."
        )
    root, own = recipes[recipe], f"{model.label}.yaml"
    datasets = sorted(path.name for path in root.iterdir() if path.is_dir())
    if dataset not in datasets and not (root / own).is_file():
        raise InputError(
            f"The recipe {recipe} has no settings for {model.label} on {dataset}. "
            f"It covers {', '.join(datasets)}."
        )
    files = [folder / name for folder in (root, root / dataset) for name in ("overall.yaml", own)]
    return [file for file in files if file.is_file()]
