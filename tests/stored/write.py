"""Writes a small example of everything that users store, in today's formats.

Run it in a new folder, `tests/stored/vN`, whenever a format version changes. Old folders stay.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import numpy as np

import recbole_siurec
from recbole_siurec.training.loop import LoopTrainer
from tests.helpers import QUICK_AUTO, ROOT, planted_frame, planted_graph, planted_shop, write_atomic

TINY = {"embedding_size": 3, "epochs": 3}

folder = Path("dataset/tiny")
folder.mkdir(parents=True)
write_atomic(folder / "tiny.inter", planted_frame(users=8, items=40, each=6))
(folder / "tiny.kg").write_text("head\trelation\ttail\na\tlike\tb\nb\tlike\tc\n")
(folder / "tiny.link").write_text("item\tentity\n" + "i0\ta\ni1\tb\ni2\tc\n")

expected = {}
for model in ("SIURec", "CompGCN", "BPR"):
    recbole_siurec.run(model, "tiny", output=model, **TINY)
    expected[model] = recbole_siurec.load(model).recommend(["u1"], top=3).to_dict("list")
Path("expected.json").write_text(json.dumps(expected, indent=1))
recbole_siurec.load("SIURec").export("export")
recbole_siurec.run("Cooccurrence", "tiny", output="filtered", val_interval={"rating": "[2,inf)"})

with patch.object(LoopTrainer, "_log", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
    recbole_siurec.run("SIURec", "tiny", output="unfinished", **TINY)

Path("space.test").write_text("n_layers choice [1, 2]\n")
with patch("recbole_siurec.search.state.logger.info", side_effect=KeyboardInterrupt):  # noqa: SIM117
    with suppress(KeyboardInterrupt):
        recbole_siurec.tune("SIURec", "tiny", params_file="space.test", output="search", **TINY)

recbole_siurec.benchmark("Pop", "tiny", output="benchmark")
Path("benchmark/report.html").unlink()

# Models that also serve from a history, and the folders of `baskets` and `nas`.
recbole_siurec.run("SIURecPlus", "tiny", output="SIURecPlus", blend=0.5, **TINY)
recbole_siurec.run("NormEASE", "tiny", output="NormEASE")
recbole_siurec.run("NAC", "tiny", output="NAC", search_rank=3, **TINY)
recbole_siurec.baskets("dataset/tiny/tiny.inter", output="baskets", skew_rank=1, **TINY)
from_histories = {
    name: recbole_siurec.load(name).recommend(history={"new": ["i1", "i5"]}, top=3).to_dict("list")
    for name in ("SIURecPlus", "NormEASE", "NAC", "baskets")
}
Path("expected-from-histories.json").write_text(json.dumps(from_histories, indent=1))
sys.path.append(str(ROOT / "examples"))
recbole_siurec.run("new_loss:Pulled", "tiny", output="outside", **TINY)
np.savez_compressed("graph.npz", **planted_graph(24))
recbole_siurec.nas("graph.npz", output="nas", search_steps=2, width=16, epochs=2)
Path("nas/result.json").unlink()

events, items = planted_shop(orders=150)
small = QUICK_AUTO | {"item_neighbours": 4, "sources": "item_item,trends,repeats,catalog"}
recbole_siurec.fit(events, catalog=items, repeats="allow", output="fit", **small)
lists = recbole_siurec.load("fit").recommend(["u1", "new"], top=3).to_dict("list")
Path("expected-of-fit.json").write_text(json.dumps(lists, indent=1))
Path("fit/report.html").unlink()

recbole_siurec.register()
from recbole.quick_start import run_recbole  # noqa: E402

run_recbole("SIURec", "tiny", config_dict=TINY)
next(Path("saved").iterdir()).rename("dropin.pth")

for litter in ("saved", "log", "log_tensorboard"):
    shutil.rmtree(litter)
for litter in [*Path().rglob(".lock"), *Path().rglob("*.png")]:
    litter.unlink()
