"""`run()` trains and tests one model. The other commands find and read their data as it does."""

import logging
import os
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
import scipy.sparse as sp

from recbole_siurec.config.database_settings import ALL_TABLE_KEYS
from recbole_siurec.config.registry import Model
from recbole_siurec.config.settings import ConfigFiles, Settings, resolve
from recbole_siurec.database_urls import is_database_url
from recbole_siurec.errors import InputError
from recbole_siurec.io.databases.urls import take_tables
from recbole_siurec.io.datasets.source import DataSource, locate
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output

if TYPE_CHECKING:
    from recbole_siurec.data.loading import LoadedData
    from recbole_siurec.recbole_adapter.splits import Splits

logger = logging.getLogger(__name__)

# A data set's name, a path, a database's URL, a table, or a matrix of users by items.
DatasetLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame | sp.sparray | sp.spmatrix


def run(
    model: Model | None = None,
    dataset: DatasetLike | None = None,
    *,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train a model, test it, and write its run folder.

    Settings are layered, weakest first: the defaults, `recipe`, `config_files`, the keywords.

    Every command reads data alike, and knows a file's kind from its first bytes:

    - It reads RecBole's atomic files, delimited text, workbooks, JSON, JSON Lines, Parquet, Feather
      and Arrow, also compressed or in a zip or tar archive. `shop.zip/2024/orders.csv` names one
      file in an archive. Pickles are never opened.
    - Nested records become columns such as `details.Brand`, of which the 200 commonest are kept. An
      event that lists its `items` or `line_items` gives a row for each.
    - A folder of shards is one table, and a subfolder such as `store=007` adds a column. A folder
      whose files or subfolders are named for `train`, `valid` and `test` is already split.
    - Ids are text, so `007` is not `7`. Placeholders such as `NULL` are missing values, and so is a
      0 or -1 that stands apart from the other ids. To keep such ids, give the column RecBole's type
      in the header, as in `user_id:token`.
    - A line may have 16 MB, an id 1,000 characters, and an unpacked file or a database's table an
      eighth of the free memory.

    A resumed run ends as an unbroken one would, on the same machine and number of threads. `resume`
    also starts a run that does not exist yet, so a job script can always pass it. It refuses
    changed data, even in the order of its rows, and changed settings other than the devices, the
    processes, the logging and the paths of the data. A database is not read again.

    Example:
        >>> result = run("LightGCN", "ratings.csv", epochs=20, output="run")
        >>> result["test"]["ndcg@10"]

    Args:
        model: The name of one of this package's models or of RecBole's, a model class, or
            `FILE.py:Class` or `package.module:Class`. By default it is the model that
            `config_files` name, or else SIURec.
        dataset: A data set's name, the path of a file or folder, a database's URL with the
            setting `table` or `query`, a DataFrame, or a sparse matrix with a row for each user. By
            default it is the one that `config_files` name, or else ml-100k.
        recipe: A named set of settings: `paper`, `authors`, `table2` or `slides`.
        config_files: YAML files of settings: one path, several, or a text with spaces between them.
        output: The run folder, which must be new or empty unless `resume` is set. By default it is
            a new folder under the setting `checkpoint_dir`.
        resume: Whether to continue the run in `output`. The model, the settings and the data then
            default to the stored ones. A finished run is returned as it is.
        **settings: Any setting, such as `epochs=20`. A nested one is a dictionary, or has a dotted
            name, as in `**{"eval_args.order": "TO"}`.

    Returns:
        The content of `result.json`, with the run folder's path added as `output`. `valid` and
        `test` hold the best epoch's metrics, `baselines` those of popularity, and `history` each
        epoch's figures. A machine that only lends its processes to another one's training, by
        `group_offset`, returns an empty dictionary.

    Raises:
        InputError: A setting, the data or the output folder cannot be used, or a resumed run was
            started with other settings or data.
        TrainingError: Training could not go on, as after a loss that is not finite.
    """
    folder = JobFolder(run_folder.RUN, output, resume)
    require_command(folder, "train")
    run_settings, dataset = resolve(
        model, dataset, recipe, config_files, settings, folder.resumed_manifest
    )
    run_settings = run_settings.complete()
    if run_settings.machine.group_offset:
        _lend_processes(run_settings)
        return {}
    folder.check()
    source = None if uses_stored_data(folder, dataset) else find_data(run_settings, dataset)

    from recbole_siurec.commands.stages.run_folder import read_stored_splits, train_into
    from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused
    from recbole_siurec.training.setup import TrainingSetup

    started = time.perf_counter()
    splits = (
        read_splits(run_settings, source) if source else read_stored_splits(folder, run_settings)
    )
    warn_of_unused(find_unused_settings(run_settings, splits))
    return train_into(folder, TrainingSetup(run_settings, splits), splits, started)


def _lend_processes(settings: Settings) -> None:
    """Take part in the training of the machine with `group_offset` 0, until that has ended."""
    from recbole_siurec.training.distributed.process_group import process_group

    with process_group(settings):
        pass


def require_command(folder: JobFolder, command: str) -> None:
    """Refuse to resume a `folder` that was started by another command than `command`."""
    if not folder.resumed_manifest:
        return
    # A manifest without the key was written when only `train` wrote run folders.
    started_by = getattr(folder.resumed_manifest, "command", "train")
    if started_by != command:
        raise InputError(
            f"{folder.path} was started by {started_by}, so only that command resumes it."
        )


def uses_stored_data(folder: JobFolder, dataset: DatasetLike | None) -> bool:
    """Return whether the resumed `folder` holds the data, and no `dataset` is to be read instead.

    A database is not read again, since its rows come in no fixed order, and new ones keep coming.
    """
    if not folder.resumed_manifest or not (folder.path / run_folder.DATA).is_file():
        return False
    if is_database_url(dataset):
        logger.info("Resuming with the rows that %s read from the database.", folder.path)
        return True
    return dataset is None


def find_data(settings: Settings, dataset: DatasetLike | None) -> DataSource:
    """Find a data set's files, without reading them. A known one is downloaded if need be.

    Args:
        settings: Tell the folder of named data sets, the names of ready-made splits, and what
            to read from databases.
        dataset: The data set. By default it is the one that `settings` name.

    Returns:
        Where the data is.

    Raises:
        InputError: There is no such data set.
    """
    if dataset is None:
        dataset = settings.dataset
    side_tables = {key: settings.as_given(key) for key in ("catalog", "user_table")}
    names = {key: settings.as_given(key) for key in ALL_TABLE_KEYS}
    events, catalog, user_table = take_tables({"events": dataset, **side_tables}, names)
    source = locate(events, settings.data.data_path, settings.data.benchmark_filename)
    return replace(source, side_tables={"catalog": catalog, "user_table": user_table})


def read_splits(settings: Settings, source: "DataSource | LoadedData") -> "Splits":
    """Read, filter and split a data set.

    Args:
        settings: Tell how. Their `train_fraction` and `train_noise` are applied too.
        source: Where the data is.

    Returns:
        The training, validation and test splits.

    Raises:
        InputError: The data cannot be read, or leaves nothing to train or to test on.
    """
    # `fit` has loaded its source before it comes here.
    if isinstance(source, DataSource) and settings.data.requires_next_item:
        raise InputError("predict: only fit learns lists of the next item.")
    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits

    splits = Splits.read(build_config(settings), source)
    splits = splits.perturb(
        settings.data.train_fraction, settings.data.train_noise, settings["split_seed"]
    )
    # A split by date holds each pair once, so these counts are below those of the log's events.
    noun = "distinct pairs" if settings.data.split_dates else "interactions"
    logger.info(
        "{users:,} users, {items:,} items; {train:,} / {valid:,} / {test:,} {noun} in "
        "train / valid / test".format(noun=noun, **splits.counts())
    )
    return splits
