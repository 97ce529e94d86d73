"""Writes what a release offers, and what a few seeded runs gave, into a JSON file.

Run it with that release importable: `python record.py vN.json`. Old files stay as they are.
"""

import inspect
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import recbole_siurec
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.config.settings import resolve
from tests.helpers import write_planted

QUICK = {"embedding_size": 16, "epochs": 4, "train_batch_size": 256, "use_gpu": False}
RUNS = {
    "SIURec": QUICK | {"window_steps": 4},
    "SIURecPlus": QUICK | {"window_steps": 4, "graph_trials": 0, "item_trials": 0, "blend": 0.5},
    "NormEASE": {"item_trials": 4, "refit": "valid"},
    "XSimGCL": QUICK | {"learning_rate": 0.02},
    "TransE": QUICK,
    "DPP": QUICK,
    "BPR": QUICK | {"learning_rate": 0.02},
    "Auto": {"ranker_steps": 20, "n_candidates": 32, "sources": "item_item,als"},
}
METHODS = ["recommend", "top", "rank", "similar", "complete", "export"]
METHODS += ["write_recommendations", "write_similar"]


def signature(function):
    """The parameters in their order, as `name` or `name=default`. A `*` precedes keywords."""
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare))[1:-1].split(", ")


def recorded(model, data):
    result = recbole_siurec.run(model, data, enable_amp=False, **RUNS[model])
    losses = [record["loss"] for record in result["history"] if record["loss"]]
    return {"settings": RUNS[model], "losses": losses, "test": result["test"]}


target = Path(sys.argv.pop()).resolve()
os.chdir(tempfile.mkdtemp())
planted = write_planted(Path("planted"))
functions = {name: getattr(recbole_siurec, name) for name in recbole_siurec.__all__}
loaded_run = type(recbole_siurec.load(recbole_siurec.run("RP3beta", planted)["output"]))
functions |= {f"run.{name}": getattr(loaded_run, name) for name in METHODS}
record = {
    "signatures": {name: signature(f) for name, f in functions.items() if inspect.isfunction(f)},
    "keys": {"BPR": " ".join(sorted(resolve("BPR", "x")[0].known_keys()))}
    | {name: " ".join(sorted(entry.setting_keys)) for name, entry in builtin_models().items()},
    "runs": {model: recorded(model, planted) for model in RUNS},
}
target.write_text(json.dumps(record, indent=1) + "\n")
