"""Recipes: named sets of settings in `properties/recipe/`."""

from pathlib import Path

from recbole_siurec.config.registry import ModelEntry
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.paths import PROPERTIES


def recipe_files(recipe: str, model: ModelEntry, dataset: str) -> list[Path]:
    """Return the files of a recipe that apply to a run, weakest first.

    Args:
        recipe: The recipe's name.
        model: The run's model. A user's class takes the files of the model that it extends.
        dataset: The data set's name.

    Raises:
        InputError: There is no such recipe, or it covers neither the model nor the data set.
    """
    recipes = _subfolder_names(PROPERTIES / "recipe")
    if recipe not in recipes:
        raise InputError(
            f"Unknown recipe {recipe!r}.{suggestion(recipe, recipes)} "
            f"The recipes are {', '.join(recipes)}."
        )
    root = PROPERTIES / "recipe" / recipe
    model_file = f"{(model.ancestor or model).label}.yaml"
    datasets = _subfolder_names(root)
    if dataset not in datasets and not (root / model_file).is_file():
        covered = datasets or sorted({file.stem for file in root.glob("*.yaml")} - {"overall"})
        raise InputError(
            f"The recipe {recipe} has no settings for {model.label} on {dataset}. "
            f"It covers {', '.join(covered)}."
        )
    files = [
        root / "overall.yaml",
        root / model_file,
        root / dataset / "overall.yaml",
        root / dataset / model_file,
    ]
    return [file for file in files if file.is_file()]


def _subfolder_names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_dir())
