"""`nas()`: search, retrain and report. Torch is imported only once the input has been checked."""

import os
from pathlib import Path
from typing import Any

from recbole_siurec.config.settings import ConfigFiles
from recbole_siurec.errors import match_choice
from recbole_siurec.node_search.graph import read_node_graph
from recbole_siurec.node_search.settings import FREE_ON_RESUME, METHODS, resolve_nas_settings
from recbole_siurec.storage.folder import FolderFormat, JobFolder, Output

NAS = FolderFormat("nas.json", 1)


def nas(
    graph: str | os.PathLike[str],
    method: str = "LNAC",
    *,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Search a graph network for node classification, train it, and write a folder.

    Args:
        graph: An .npz file of features, edges and labels.
        method: `LNAC`, `XNAC`, `SANE`, `random` or `halving`.
        config_files: YAML files of settings.
        output: The folder to write. By default it is a new one under `saved/`.
        resume: Whether to go on with the job in `output`. A finished search is kept.
        **settings: Any of the job's settings, such as `seed` or `n_layers`.

    Returns:
        The folder's `result.json`, with its path as `output`.

    Raises:
        InputError: The file or a setting is wrong.
    """
    path = Path(graph)
    method = match_choice("method", method, METHODS)
    folder = JobFolder(NAS, output, resume)
    resolved = resolve_nas_settings(
        path.stem, method, config_files, settings, folder.resumed_manifest
    )
    folder.check()
    data = read_node_graph(path)

    names = {"graph": path.stem, "method": method}
    job = names | {"fingerprint": data.fingerprint(), "settings": resolved.model_dump()}
    with folder.claim(job, FREE_ON_RESUME, Path("saved", f"nas-{method}-{path.stem}")):
        if finished := folder.result():
            return finished
        from recbole_siurec.node_search.job import search_and_retrain

        result = search_and_retrain(folder.path, data, method, resolved, f"{method} on {path.stem}")
        return folder.finish(names | {"seed": resolved.seed} | result)
