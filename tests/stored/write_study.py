"""Writes a study over a list of data sets, and an `Auto` with every source of vectors.

Run it in a new folder under `tests/stored/`, as `write.py` is.
"""

import json
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import recbole_siurec
from tests.helpers import QUICK_AUTO, planted_frame

planted_frame(users=8, items=40, each=6).to_csv("tiny.csv", index=False)
Path("study.yaml").write_text(
    "datasets: [tiny.csv]\ntune: {max_evals: 2}\nreference: a+\nsweeps: {train_noise: [0.5]}\n"
    "models: {a+: {model: RP3beta}, a++: {model: Pop}}\n"
)
recbole_siurec.benchmark(study="study.yaml", output="study")
shutil.rmtree("study/figures")

sources = "item_item,graph,softmax,als,spectrum"
recbole_siurec.run("Auto", "tiny.csv", output="Auto", sources=sources, **QUICK_AUTO)
lists = recbole_siurec.load("Auto").recommend(history={"new": ["i1", "i5"]}, top=3).to_dict("list")
Path("expected-from-histories.json").write_text(json.dumps(lists, indent=1))

for pattern in (".lock", "*.png", "*.html"):
    for litter in Path().rglob(pattern):
        litter.unlink()
