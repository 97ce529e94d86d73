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

    It is after Xu et al., "Do Not Train It: A Linear Neural Architecture Search of Graph Neural
    Networks" (NAC, ICML 2023). Each layer mixes all aggregators. The mixture's coefficients are
    learned under an L1 penalty, and each layer then keeps its largest.

    The labelled nodes are cut 6:2:2 by class, and the search sees no test label. The architecture
    is then trained from fresh weights, and tested at its best validation epoch. The methods are:

    - `LNAC`: the weights are random and frozen. So the first layer's outputs are computed once,
      without the dropout before and inside it. Its loss favours the aggregators with the smallest
      outputs, whatever they say about the labels.
    - `XNAC`: a step on the weights follows each step on the coefficients.
    - `SANE`: a softmax mixture is fitted on the validation nodes, and the weights on the training
      nodes (Zhao, Yao and Tu, ICDE 2021).
    - `halving`: this is the project's own, and the one to take on your graph. The `shortlist` holds
      plain GCN, LNAC's choice, and then each layer's first aggregator, its second, and so on. All
      train for `halving_epochs`. The better half on validation then doubles its epochs, until two
      are left. GCN is never dropped.
    - `random`: the best on validation of `random_trials` architectures.

    The aggregators are `mlp`, `gcn`, `sage`, `sage_sum`, `sage_max`, `gin`, `cheb`, `geniepath`,
    `gat`, `gat_sym`, `gat_linear`, `gat_cos` and `gat_gen_linear`. Those that the authors' code
    takes from PyTorch Geometric follow the usual formulas, and are not tested against that library.

    Write the graph with `numpy.savez`. Nothing in it is unpickled. A file named `cora`, `citeseer`
    or `pubmed` gets that graph's published settings. Its arrays are:

    - `x`: the nodes' features. As CSR they are `x_data`, `x_indices`, `x_indptr` and `x_shape`.
    - `edges`: pairs of node numbers from 0, shaped (E, 2) or (2, E). They are undirected, and
      repeats and self-loops are dropped.
    - `labels`: a class from 0 for each node, or −1 if it is unknown.

    Args:
        graph: An .npz file of features, edges and labels.
        method: `LNAC`, `XNAC`, `SANE`, `random` or `halving`.
        config_files: YAML files of settings.
        output: The folder to write. By default it is a new one under `saved/`.
        resume: Whether to go on with the job in `output`. A finished search is kept.
        **settings: Any of the job's settings, such as `seed` or `n_layers`.

    Returns:
        The folder's `result.json`, with its path as `output`. It holds `architecture`,
        `valid_accuracy`, `test_accuracy`, `best_epoch` and `seconds`. A search of a mixture adds
        `coefficients`, `search_steps` and the picture `coefficients.png`. `random` and `halving`
        add `trials` and `trials.png`.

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
