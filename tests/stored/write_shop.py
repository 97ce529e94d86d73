"""Writes what a shop stores: runs of `fit` and `update`, finished or not, and each kind of scorer.

Run it in a new folder under `tests/stored/`, as `write.py` is.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import recbole_siurec
from tests.helpers import QUICK_AUTO, planted_shop


def fit(output, sources="item_item,trends,repeats,transitions,catalog"):
    settings = QUICK_AUTO | {"item_neighbours": 4, "n_candidates": 12, "lesson_users": 20}
    return recbole_siurec.fit(
        "events.csv", catalog="items.csv", sources=sources, output=output, **settings
    )


def fit_until_written(name, output, **options):
    """Stop the run as soon as it has written the file `name`, and return how it would end."""
    replace = Path.replace

    def replace_and_stop(path, target):
        replace(path, target)
        if Path(target).name == name:
            raise KeyboardInterrupt

    with patch.object(Path, "replace", replace_and_stop), suppress(KeyboardInterrupt):
        fit(output, **options)
    Path(output, "weights.safetensors").unlink(missing_ok=True)
    result = fit("whole", **options)
    shutil.rmtree("whole")
    return result["test"]


def answers(name):
    run = recbole_siurec.load(name)
    lists = run.recommend(["u1", "new"], top=3, history={"new": ["i1", "i5"]}, explain=True)
    capped = run.recommend(["u1"], top=3, where={"price": "[0,5]"}, max_per={"category": 1})
    tables = {"lists": lists, "capped": capped, "similar": run.similar("i1", top=3)}
    return {key: table.to_dict("list") for key, table in tables.items()}


events, items = planted_shop(orders=200)
is_early = events["time"] < "2024-03-18"
events[is_early].to_csv("events.csv", index=False)
events[~is_early].to_csv("later.csv", index=False)
items.to_csv("items.csv", index=False)

fit("fit")
recbole_siurec.update("fit", "later.csv", output="updated")
endings = {
    "early": fit_until_written("checkpoint.safetensors", "early", sources="graph,trends"),
    "late": fit_until_written("weights.safetensors", "late"),
}
Path("expected-endings.json").write_text(json.dumps(endings, indent=1))

models = {
    "ChebyCF": {"svd_rank": 4},
    "RP3beta": {"item_neighbours": 8},
    "iALS": {"embedding_size": 3},
}
for model, settings in models.items():
    recbole_siurec.run(model, "events.csv", catalog="items.csv", output=model, **settings)

expected = {name: answers(name) for name in ("fit", "updated", *models)}
Path("expected.json").write_text(json.dumps(expected, indent=1))

for pattern in (".lock", "*.png", "*.html"):
    for litter in Path().rglob(pattern):
        litter.unlink()
