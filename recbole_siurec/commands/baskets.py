"""`baskets()`: a run whose users are baskets, split and scored as in the DPP paper."""

import time
from collections.abc import Iterable
from typing import Any

import pandas as pd

from recbole_siurec.commands.train import find_data
from recbole_siurec.config.settings import ConfigFiles, require_one_process, resolve
from recbole_siurec.data.interactions.baskets import basket_settings
from recbole_siurec.errors import InputError, one_of
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output

_METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: ("DPP", {"method": name}) for name in ("LR", "DYN", "EXP", "NCE", "PROD", "NDPP")},
    "popularity": ("Cooccurrence", {"ignore_basket": True}),
    "cooccurrence": ("Cooccurrence", {"ignore_basket": False}),
}
_UNSPLIT = {"eval_args": {"split": {"RS": [1, 0, 0]}, "group_by": "none"}}
_NOT_APPLICABLE = (
    *("eval_args", "metrics", "topk", "valid_metric", "refit", "repeatable"),
    *("split_dates", "repeats", "train_fraction", "train_noise"),
)


def _as_table(lists: Iterable[Iterable[object]]) -> pd.DataFrame:
    pairs = []
    for number, basket in enumerate(lists, 1):
        if isinstance(basket, str) or not isinstance(basket, Iterable):
            raise InputError(f"baskets: entry {number} is {basket!r}, not a list of items.")
        pairs += [(number, str(item)) for item in basket]
    return pd.DataFrame(pairs, columns=["basket", "item"])


def baskets(
    data: Any,
    method: str = "NDPP",
    *,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train and test basket completion, write a run folder, and return its `result.json`.

    `data` is a file of baskets or of orders, a DataFrame of orders, or a list of lists of items.
    """
    method = one_of("method", method, _METHODS)
    model, own = _METHODS[method]
    data = _as_table(data) if isinstance(data, list | tuple) else data
    folder = JobFolder(run_folder.RUN, output, resume)
    for key in resolve(model, data, None, config_files, settings)[0].chosen.intersection(
        _NOT_APPLICABLE
    ):
        raise InputError(f"{key}: baskets has its own split and metrics.")
    resolved, data = resolve(model, data, None, config_files, settings | own, folder.stored)
    resolved = resolved.updated(_UNSPLIT, "baskets").completed()
    require_one_process(resolved, "baskets")
    folder.check()
    source = find_data(resolved, data)
    resolved = resolved.updated(basket_settings(source, resolved.data), "baskets")

    from recbole_siurec.commands.basket_run import BasketSetup, read_baskets
    from recbole_siurec.commands.stages.run_folder import train_into
    from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused

    started = time.perf_counter()
    parts = read_baskets(resolved, source)
    own_split = {*_NOT_APPLICABLE, "split_seed"}
    idle = find_unused_settings(resolved, parts)
    warn_of_unused({key: idle[key] for key in idle if key.partition(".")[0] not in own_split})
    return train_into(folder, BasketSetup(resolved, parts, method), parts, started, method)
