import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from recbole.data.interaction import Interaction

from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.data.loading import load_source
from recbole_siurec.training.setup import TrainingSetup

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = [sys.executable, str(ROOT / "run_recbole_siurec.py")]
WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "recbole", "numba", "sklearn", "matplotlib"]))
"""
FITTED = {"NormEASE", "Cooccurrence", "Auto", "ChebyCF", "RP3beta", "WeightedItemKNN", "iALS"}
SEQUENTIAL = {"FastSASRec"}
SMALL = {"embedding_size": 16}
EXACT = SMALL | {"enable_amp": False}
# What some models do before their first epoch, cut short.
BRIEF = {"graph_trials": 2, "probe_epochs": 1, "item_trials": 3, "window_steps": 2}
BRIEF |= {"warm_up_epochs": 1, "svd_rank": 4, "sweeps": 3}
BRIEF |= {"search_steps": 2, "search_rank": 16, "n_prototypes": 32}
QUICK_AUTO = {"ranker_steps": 20, "n_candidates": 32, "n_periods": 3, "graph_epochs": 1}
BRIEF |= QUICK_AUTO


def planted_frame(users=120, items=80, each=12, seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"i{item}", float(rng.integers(1, 6)), int(rng.integers(10**6)))
        for user in range(users)
        for item in rng.choice(
            np.arange(user % 4, items, 4), rng.integers(each - 4, each + 4), False
        )
    ]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])
    return frame.sample(frac=1, random_state=seed, ignore_index=True)


def planted_shop(orders=1500, seed=0):
    """Twelve weeks of orders, and the catalogue. A user keeps to one of four kinds of item.

    Each week has its own hit, users keep arriving, and the last eight items were never sold.
    """
    rng, kinds, rows = np.random.default_rng(seed), ["tea", "jam", "hat", "pen"], []
    for order, minute in enumerate(np.sort(rng.integers(84 * 1440, size=orders))):
        user, week = rng.integers(40 + minute // 400), minute // (7 * 1440)
        items = {*rng.choice(np.arange(user % 4, 120, 4), rng.integers(1, 4)), 9 * week}
        time = pd.Timestamp("2024-01-01") + pd.Timedelta(minutes=int(minute))
        rows += [(f"u{user}", f"i{item}", f"o{order}", rng.integers(1, 9), time) for item in items]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "order_id", "quantity", "time"])
    items = [
        (f"i{n}", f"{['red', 'big', 'old'][n % 3]} {kinds[n % 4]} x{n}", kinds[n % 4], n % 7 + 0.5)
        for n in range(128)
    ]
    return events, pd.DataFrame(items, columns=["item_id", "title", "category", "price"])


def write_atomic(path, frame):
    header = [f"{name}:{'token' if frame[name].dtype == object else 'float'}" for name in frame]
    frame.to_csv(path, sep="\t", index=False, header=header)


def write_planted(folder, linked=80):
    folder.mkdir()
    write_atomic(folder / f"{folder.name}.inter", planted_frame())
    triples = [(f"e{item}", "genre", f"g{item % 4}") for item in range(80)]
    triples += [(f"e{item}", "maker", f"m{item % 12}") for item in range(80)]
    columns = ["head_id", "relation_id", "tail_id"]
    write_atomic(folder / f"{folder.name}.kg", pd.DataFrame(triples, columns=columns))
    links = pd.DataFrame(
        [(f"i{n}", f"e{n}") for n in range(linked)], columns=["item_id", "entity_id"]
    )
    write_atomic(folder / f"{folder.name}.link", links)
    return folder


def planted_graph(nodes=123):
    """The arrays of a graph whose edges and features mostly follow three classes."""
    rng = np.random.default_rng(0)
    labels = np.arange(nodes) % 3
    features = sp.csr_array(
        rng.random((nodes, 12)) < 0.1 + 0.6 * (np.arange(12) % 3 == labels[:, None])
    )
    linked = rng.random((nodes, nodes)) < 0.002 + 0.1 * (labels == labels[:, None])
    labels[:3] = -1
    parts = {
        f"x_{name}": np.array(getattr(features, name))
        for name in ("data", "indices", "indptr", "shape")
    }
    return parts | {"edges": np.argwhere(np.triu(linked, 1)), "labels": labels}


def known_to(model, settings):
    """Those of the settings that this model has."""
    keys = resolve(model, "data")[0].known_keys()
    return {key: value for key, value in settings.items() if key in keys}


def scores_of(model):
    users = torch.arange(1, 6, device=model.device)
    lists = {"item_id_list": users[:, None], "item_length": torch.ones_like(users)}
    return model.eval().full_sort_predict(Interaction({model.USER_ID: users} | lists)).view(5, -1)


def read_rows(source, **flags):
    """The reader's rows and warnings."""
    settings, _ = resolve(None, source, flags=flags)
    data = read_interactions(find_data(settings, source), settings.data)
    return data.frame, data.report.warnings


def load_log(events, catalog=None, **flags):
    """What `fit` would learn from."""
    settings, _ = resolve(None, events, flags={"split_dates": "auto"} | flags)
    return load_source(find_data(settings, events), settings.data, catalog)


def prepare(model, dataset, recipe=None, **flags):
    settings, dataset = resolve(model, dataset, recipe, None, flags)
    settings = settings.complete()
    return settings, read_splits(settings, find_data(settings, dataset))


def assemble(model, dataset, **flags):
    return TrainingSetup(*prepare(model, dataset, **flags))


def python(code, *arguments, **environment):
    """Run code in a fresh interpreter that imports this checkout, and return its output."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, process, seconds=300):
    """Poll until `condition()` holds, while `process` is alive."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline
        time.sleep(0.005)
