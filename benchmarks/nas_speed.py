"""The searches of `nas` against one another, taking turns in one process.

python -m benchmarks.nas_speed --data=DIR
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import torch

from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser, machine, parse_with_threads, take_turns
from recbole_siurec.node_search.graph import read_node_graph
from recbole_siurec.node_search.methods import search_mixture
from recbole_siurec.node_search.networks import Supernet
from recbole_siurec.node_search.settings import resolve_nas_settings
from recbole_siurec.node_search.task import NodeTask

SEARCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "SANE": ("SANE", {}),
    "LNAC": ("LNAC", {}),
    "LNAC, all steps": ("LNAC", {"settled": 0}),
}


def searcher(
    task: NodeTask, graph: str, method: str, flags: dict[str, Any]
) -> Callable[[], object]:
    """Each call has another seed, as the step at which LNAC settles depends on it."""
    settings = resolve_nas_settings(graph, method, None, flags)
    seeds = count()

    def search() -> object:
        torch.manual_seed(next(seeds))
        return search_mixture(task, Supernet(task, settings), method, settings)

    return search


def main() -> None:
    options = parse_with_threads(data_parser(__doc__))
    rows = []
    for graph in ("cora", "citeseer"):
        task = NodeTask(read_node_graph(options.data / graph / f"{graph}.npz"), 1, "auto")
        times = take_turns(
            {label: searcher(task, graph, *search) for label, search in SEARCHES.items()}, rounds=3
        )
        rows.append([graph, *(f"{t:.1f} s ({times['SANE'] / t:.1f}×)" for t in times.values())])
    print(machine())
    print_markdown(["graph", *SEARCHES], rows)


if __name__ == "__main__":
    main()
