"""RecBole's `HyperTuning`, in a user's RecBole code. Hyperopt is imported only for a search."""

import itertools
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from recbole.trainer import HyperTuning, hyper_tuning

if TYPE_CHECKING:
    from hyperopt import Domain, Trials


def _grid_axes(space: object) -> dict[str, range]:
    """Return the indices of the options of each `choice` in a Hyperopt space, by its key."""
    from hyperopt.pyll import as_apply, dfs

    axes = {}
    for node in dfs(as_apply(space)):
        if node.name == "switch":  # what `hp.choice` builds
            parameter, *options = node.pos_args
            key = parameter.pos_args[0].obj
            axes[key] = range(len(options))
    return axes


def _suggest_grid_points(
    new_ids: list[int], domain: "Domain", trials: "Trials", seed: int, **_: object
) -> list[dict[str, Any]]:
    """Return Hyperopt's records of the trials at the next points of the grid.

    Each starts as a random trial, so a continuous setting is drawn anew for each point, as in
    RecBole.
    """
    from hyperopt import rand

    axes = _grid_axes(domain.expr)
    points_left = itertools.islice(itertools.product(*axes.values()), len(trials), None)
    random_records = rand.suggest(new_ids, domain, trials, seed)
    records = []
    for record, point in zip(random_records, points_left, strict=False):
        for key, option_index in zip(axes, point, strict=True):
            record["misc"]["idxs"][key] = [record["tid"]]
            record["misc"]["vals"][key] = [option_index]
        records.append(record)
    return records


def visit_every_point() -> None:
    """Have an exhaustive search visit every point of its grid.

    RecBole draws the points with a generator that Hyperopt refuses, and stops a grid early.
    """
    original = HyperTuning.__init__

    @wraps(original)
    def init_without_early_stop(self: HyperTuning, *arguments: object, **options: object) -> None:
        original(self, *arguments, **options)
        if getattr(self.algo, "func", None) is _suggest_grid_points:
            self.early_stop_fn = None
            self.max_evals = int(self.max_evals)

    hyper_tuning.exhaustive_search = _suggest_grid_points
    hyper_tuning._parameters = _grid_axes
    HyperTuning.__init__ = init_without_early_stop


def read_spaces_with(read: Callable[[str], dict[str, Any]]) -> None:
    """Replace RecBole's parser of search files, which calls `eval` and skips lines with tabs.

    Args:
        read: Gives the Hyperopt space in the file at a path.
    """
    HyperTuning._build_space_from_file = staticmethod(read)
