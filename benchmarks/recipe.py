"""Write a finished study's winners as a recipe.

python -m benchmarks.recipe STUDY_FOLDER properties/recipe/table2
"""

import argparse
from pathlib import Path

import yaml

from recbole_siurec.storage.atomic import read_json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("recipe", type=Path)
    options = parser.parse_args()
    for result in read_json(options.study / "result.json")["datasets"].values():
        (folder := options.recipe / result["dataset"]).mkdir(parents=True, exist_ok=True)
        for model in result["models"].values():
            if model["settings"]:
                (folder / f"{model['model']}.yaml").write_text(yaml.safe_dump(model["settings"]))


if __name__ == "__main__":
    main()
