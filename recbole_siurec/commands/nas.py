"""`nas()`: search, retrain and report. Torch is imported only once the input has been checked."""

import logging
import os
import time
from pathlib import Path
from typing import Any

from recbole_siurec.config.settings import ConfigFiles
from recbole_siurec.errors import one_of
from recbole_siurec.node_search.graph import NodeGraph, read_node_graph
from recbole_siurec.node_search.settings import FREE_ON_RESUME, METHODS, NasSettings, resolve
from recbole_siurec.storage.atomic import read_json, write_json
from recbole_siurec.storage.folder import JobFolder, Kind, Output

logger = logging.getLogger(__name__)
NAS = Kind("nas.json", 1)


def nas(
    graph: str | os.PathLike[str],
    method: str = "LNAC",
    *,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Find and test an architecture, write a folder, and return its `result.json` with `output`."""
    path, method = Path(graph), one_of("method", method, METHODS)
    folder = JobFolder(NAS, output, resume)
    resolved = resolve(path.stem, method, config_files, settings, folder.stored)
    folder.check()
    data, named = read_node_graph(path), {"graph": path.stem, "method": method}
    job = named | {"fingerprint": data.fingerprint(), "settings": resolved.model_dump()}
    with folder.claimed(job, FREE_ON_RESUME, Path("saved", f"nas-{method}-{path.stem}")):
        if finished := folder.result():
            return finished
        found = _search_and_retrain(folder.path, data, method, resolved, f"{method} on {path.stem}")
        return folder.finish(named | {"seed": resolved.seed} | found)


def _search_and_retrain(
    folder: Path, data: NodeGraph, method: str, settings: NasSettings, title: str
) -> dict[str, Any]:
    from recbole_siurec.devices import in_fixed_order, training_device

    device = training_device(settings.use_gpu, settings.gpu_id)
    with in_fixed_order(device):
        return _on_device(device, folder, data, method, settings, title)


def _on_device(
    device: Any, folder: Path, data: NodeGraph, method: str, settings: NasSettings, title: str
) -> dict[str, Any]:
    import torch

    from recbole_siurec.node_search import drawing, halving, methods
    from recbole_siurec.node_search.networks import Task
    from recbole_siurec.node_search.training import accuracy_on

    task = Task(data, settings.seed, settings.backend, settings.softmax_over).to(device)
    torch.manual_seed(settings.seed)
    if not (folder / "search.json").is_file():
        started = time.perf_counter()
        found: dict[str, Any] = {"architecture": settings.architecture}
        if method == "random" and not settings.architecture:
            found = methods.search_randomly(task, settings)
        elif not settings.architecture:
            net = methods.build_supernet(task, settings)
            found = methods.search_mixture(task, net, method.replace("halving", "LNAC"), settings)
            if method == "halving":
                listed = halving.shortlist(found["path"], settings.shortlist)
                found |= halving.halve(task, listed, settings)
        found["seconds"] = time.perf_counter() - started
        if found.get("trials"):
            drawing.draw_trials(folder / "trials.png", title, found["trials"])
        if (weights := found.pop("path", None)) is not None:
            drawing.draw_coefficients(folder / "coefficients.png", title, weights)
            names = methods.AGGREGATORS
            found["coefficients"] = [
                dict(zip(names, row, strict=True)) for row in weights[-1].tolist()
            ]
        write_json(folder / "search.json", found)
    found = read_json(folder / "search.json")
    logger.info("Training %s for %d epochs", ", ".join(found["architecture"]), settings.epochs)
    started = time.perf_counter()
    best = methods.retrain(task, found["architecture"], settings, settings.epochs)
    accuracy = accuracy_on(best.pop("predictions"), task.labels_of("test")).item()
    seconds = {"search": found["seconds"], "retrain": time.perf_counter() - started}
    return found | best | {"test_accuracy": accuracy, "seconds": seconds}
