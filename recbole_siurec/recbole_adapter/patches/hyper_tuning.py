"""RecBole's `HyperTuning`."""

import itertools
from collections.abc import Callable
from functools import wraps
from typing import Any

from recbole.trainer import HyperTuning, hyper_tuning


def _choices(space: Any) -> dict[str, range]:
    from hyperopt.pyll import as_apply, dfs

    switches = (node.pos_args for node in dfs(as_apply(space)) if node.name == "switch")
    return {param.pos_args[0].obj: range(len(options)) for param, *options in switches}


def _next_grid_point(
    new_ids: list[int], domain: Any, trials: Any, seed: int, **_: Any
) -> list[Any]:
    """As in RecBole, a continuous setting is drawn anew for each point."""
    from hyperopt import rand

    axes = _choices(domain.expr)
    points = itertools.islice(itertools.product(*axes.values()), len(trials), None)
    drawn = list(zip(rand.suggest(new_ids, domain, trials, seed), points, strict=False))
    for document, point in drawn:
        for key, place in zip(axes, point, strict=True):
            document["misc"]["idxs"][key], document["misc"]["vals"][key] = (
                [document["tid"]],
                [place],
            )
    return [document for document, _ in drawn]


def visit_every_point() -> None:
    """RecBole draws grid points with a generator that Hyperopt refuses, and stops a grid early."""
    construct = HyperTuning.__init__

    @wraps(construct)
    def without_early_stop(self: HyperTuning, *arguments: Any, **options: Any) -> None:
        construct(self, *arguments, **options)
        if getattr(self.algo, "func", None) is _next_grid_point:
            self.early_stop_fn, self.max_evals = None, int(self.max_evals)

    hyper_tuning.exhaustive_search, hyper_tuning._parameters = _next_grid_point, _choices
    HyperTuning.__init__ = without_early_stop


def read_spaces_with(read: Callable[[str], dict[str, Any]]) -> None:
    """RecBole's parser calls `eval`, and skips lines with tabs."""
    HyperTuning._build_space_from_file = staticmethod(read)
