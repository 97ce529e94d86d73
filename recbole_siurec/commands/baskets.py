"""`baskets()`: a run whose users are baskets, split and scored as in the DPP paper."""

import time
from collections.abc import Iterable
from typing import Any

import pandas as pd

from recbole_siurec.commands.train import DatasetLike, find_data
from recbole_siurec.config.settings import ConfigFiles, Settings, require_one_process, resolve
from recbole_siurec.data.interactions.baskets import basket_settings
from recbole_siurec.errors import InputError, match_choice
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output

# Each method is a model under certain settings.
_METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "LR": ("DPP", {"method": "LR"}),
    "DYN": ("DPP", {"method": "DYN"}),
    "EXP": ("DPP", {"method": "EXP"}),
    "NCE": ("DPP", {"method": "NCE"}),
    "PROD": ("DPP", {"method": "PROD"}),
    "NDPP": ("DPP", {"method": "NDPP"}),
    "popularity": ("Cooccurrence", {"ignore_basket": True}),
    "cooccurrence": ("Cooccurrence", {"ignore_basket": False}),
}
# RecBole reads all rows as training data, and whole baskets are held out afterwards.
_UNSPLIT = {"eval_args": {"split": {"RS": [1, 0, 0]}, "group_by": "none"}}
_REFUSED_KEYS = (
    "eval_args",
    "metrics",
    "topk",
    "valid_metric",
    "refit",
    "repeatable",
    "split_dates",
    "repeats",
    "train_fraction",
    "train_noise",
)


def baskets(
    data: DatasetLike | list[list[Any]] | tuple[Iterable[Any], ...],
    method: str = "NDPP",
    *,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Learn to complete baskets, test that on held-out baskets, and write a run folder.

    Baskets of one item are left out. A fifth of the rest are the test, and a tenth of the others
    choose the epoch. Each item of a test basket is ranked, given the basket's other items.

    Popularity and co-occurrence are always reported too. The metrics are:

    - `mpr`: the item's mean percentile rank among all items outside the rest of its basket. Chance
      is 50, and ties share their mean rank.
    - `p@1`, `p@5`, `p@10` and `p@20`: how often the item is among the first k, in per cent. Like
      `mpr`, they are averaged within a basket first.
    - `auc`: the ROC area of the test baskets' scores against those of random sets of the same
      sizes. It moves with the kernel's scale, even when no ranking does.
    - `pair_wins`: how often a basket beats its own random set, which no scale changes.

    The model `DPP` explains the methods. The negatives of `DYN`, `EXP`, `NCE` and `PROD`, and the
    way in which `auc` and `p@k` are averaged, are a reconstruction of Mariet, Gartrell and Sra
    (AISTATS 2019).

    Beside a customer column, the order makes the basket. A table without a header needs
    `format="table"`.

    Example:
        >>> baskets([["tea", "jam"], ["tea", "milk"], ["jam", "bread"]], "LR", output="run")
        >>> recbole_siurec.load("run").complete(["tea"], top=2)

    Args:
        data: The path of a file with one basket a line; a path or a DataFrame of a table with an
            order column and an item column; or a list of lists of items.
        method: A determinantal point process: `NDPP`, in which items can attract one another, or
            `LR`, `DYN`, `EXP`, `NCE` or `PROD`, in which they only repel. Or one of the counting
            baselines, `popularity` and `cooccurrence`.
        config_files: YAML files of settings: one path, several, or a text with spaces between them.
        output: The run folder, which must be new or empty unless `resume` is set. By default it is
            a new folder under the setting `checkpoint_dir`.
        resume: Whether to continue the run in `output`.
        **settings: The model's settings, such as `embedding_size`, and the reader's, such as
            `format`. Those of the split and of the metrics are refused, but for `split_seed`.

    Returns:
        The content of `result.json`, with the run folder's path added as `output`. `test` holds
        `mpr`, `p@1` to `p@20`, `auc` and `pair_wins`, and `baselines` holds the same for popularity
        and co-occurrence. `baskets` counts the baskets in each split.

    Raises:
        InputError: The method, a setting, the data or the output folder cannot be used, or there
            are fewer than three baskets of two or more items.
        TrainingError: Training could not go on, as after a loss that is not finite.
    """
    method = match_choice("method", method, _METHODS)
    model, method_settings = _METHODS[method]
    dataset = _as_table(data) if isinstance(data, list | tuple) else data
    folder = JobFolder(run_folder.RUN, output, resume)
    # Without the stored settings, among which this command's split would look like the user's.
    user_settings, _ = resolve(model, dataset, None, config_files, settings)
    _refuse_other_protocols(user_settings)
    run_settings, dataset = resolve(
        model, dataset, None, config_files, settings | method_settings, folder.resumed_manifest
    )
    run_settings = run_settings.with_layer(_UNSPLIT, "baskets").complete()
    require_one_process(run_settings, "baskets")
    folder.check()
    source = find_data(run_settings, dataset)
    run_settings = run_settings.with_layer(basket_settings(source, run_settings.data), "baskets")

    from recbole_siurec.commands.basket_run import BasketSetup, read_baskets
    from recbole_siurec.commands.stages.run_folder import train_into
    from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused

    started = time.perf_counter()
    splits = read_baskets(run_settings, source)
    warn_of_unused(_without_protocol_keys(find_unused_settings(run_settings, splits)))
    return train_into(folder, BasketSetup(run_settings, splits, method), splits, started, method)


def _as_table(lists: Iterable[object]) -> pd.DataFrame:
    """Return a row for each item of each basket. The baskets are numbered from 1."""
    rows = []
    for number, basket in enumerate(lists, 1):
        if isinstance(basket, str) or not isinstance(basket, Iterable):
            raise InputError(f"baskets: entry {number} is {basket!r}, not a list of items.")
        rows += [(number, str(item)) for item in basket]
    return pd.DataFrame(rows, columns=["basket", "item"])


def _refuse_other_protocols(settings: Settings) -> None:
    for key in _REFUSED_KEYS:
        if key in settings.chosen:
            raise InputError(f"{key}: baskets has its own split and metrics.")


def _without_protocol_keys(reasons: dict[str, str]) -> dict[str, str]:
    """Drop the warnings about the split: they are made for RecBole's, which is not used here."""
    protocol_keys = {*_REFUSED_KEYS, "split_seed"}
    return {
        key: reason for key, reason in reasons.items() if key.partition(".")[0] not in protocol_keys
    }
