"""`fit()`: a run that is chosen on a log's past, tested on its end, and trained on all of it."""

import time
from typing import Any

import pandas as pd

from recbole_siurec.commands.live_inputs import as_store
from recbole_siurec.commands.train import (
    DatasetLike,
    find_data,
    read_splits,
    require_command,
    uses_stored_data,
)
from recbole_siurec.config.registry import Model
from recbole_siurec.config.schema import METRICS_WITHOUT_CUTOFF
from recbole_siurec.config.settings import (
    ConfigFiles,
    Settings,
    evaluation_modes,
    read_files,
    require_no_perturbation,
    require_one_process,
    resolve,
)
from recbole_siurec.data.loading import TableLike, load_source
from recbole_siurec.data.splits.backtest import plan_backtest
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.query import check_count
from recbole_siurec.live.first_log import FirstLog
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output

DEFAULT_MODEL = "Auto"


def fit(
    events: DatasetLike | None = None,
    *,
    catalog: TableLike = None,
    user_table: TableLike = None,
    model: Model | None = None,
    backtest: int | None = None,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Make a run that is ready to serve from a log of events.

    It trains three times. All choices are made on the period before the last, the last period tests
    them, and the stored model learns from all the events. A log without times is split at random.

    The test scores the lists that would have been served to everyone who came in the last period,
    new users included. Three baselines stand beside them:

    - `popularity` lists the items with most events.
    - `recent_popularity` counts only a recent window, such as the last day. It takes the window
      that did best on validation and the three periods before it, and the run keeps that one.
    - `buy_again` lists the user's own items by a count that halves in four periods, and then the
      recent best sellers. If lists hold no repeats, only the latter are left.

    The lead over the best baseline has a paired 95% t-interval over users. It speaks of other users
    in the same period; `backtest` tests other periods.

    Only likes are learned from and tested on; the settings `dislikes` and `outliers` say what is
    left out. Likes are settled over the whole log, so a purchase that is returned during the test
    is missing from the training too.

    Lists of the next item (see the setting `predict`) have a test of their own. It holds out the
    last 10,000 events, or the last sixteenth if that is less. Without times it holds out each
    user's last event, or several if the users are few; a log of sessions alone gives whole sessions
    at random. Each event but the first of a visit is predicted from those before it. The baselines
    are `recent_popularity` and `followed`, which lists what most often came right after the last
    item.

    Example:
        >>> result = fit("events.csv", catalog="items.csv", output="run")
        >>> print(result["comparison"]["sentence"])

    Args:
        events: The path of a file or folder, a database's URL, or a DataFrame, with a user, an item
            and a time in each row; or a store of live events. Only `resume` needs none.
        catalog: A path or a DataFrame with a row for each item: its text, categories and numbers.
            Columns of embeddings are used too. An item without events can be recommended.
        user_table: A path or a DataFrame with a row for each user: attributes such as a country or
            an age, by which Auto tells newcomers apart. Columns that look personal, hold dates, or
            are named like totals are left out. Remove any other that follows from later events,
            such as a loyalty tier: it flatters the test. The test gives new users their rows, so
            its figure holds only if you send a newcomer's `attributes` when you serve them.
        model: Any general, knowledge-graph or sequential model, as a name, a class or
            `FILE.py:Class`. By default it is the one that `config_files` name, or else Auto.
        backtest: How many of the last periods are also tested, each by a `fit` of its own on the
            rows before it. Each takes about as long as the run itself. Only the period's length,
            the way in which files are read, and the cells of the catalogue and the user table are
            today's.
        config_files: YAML files of settings: one path, several, or a text with spaces between them.
        output: The run folder, which must be new or empty unless `resume` is set. By default it is
            a new folder under the setting `checkpoint_dir`.
        resume: Whether to continue the run in `output`, with its stored settings and data.
        **settings: Any setting. Those for a log are `horizon`, the length of a period, such as
            `14d`; `split_dates`; `repeats`, which is `allow`, `never` or `auto`; and
            `weight_column`, `event_column` and `event_weights`, which give events their strength.
            `predict` is `next_period`, `next_item` or both, and `session_column` names the visits.
            `table` or `query` says what is read from a URL, as `catalog_table`, `catalog_query`,
            `user_table_name` and `user_table_query` do for the other two tables.
            `filter_only` names columns of the catalogue that serve rules and affect no score.

    Returns:
        The content of `result.json`, with the run folder's path added as `output`. `test` holds the
        last period's metrics and `baselines` those of three simple lists. `known_users` and
        `new_users` hold both for each group, and `comparison` the lead over the best baseline.
        `next_item` holds the same for the lists of the next item, if those were learned.
        `concentration` holds the most listed items, and `backtest` each period's figures with the
        overall lead.

    Raises:
        InputError: A setting, a file or the output folder cannot be used, the log is too short for
            its periods, or the model makes no list for a user.
        TrainingError: Training could not go on, as after a loss that is not finite.
    """
    started = time.perf_counter()
    folder = JobFolder(run_folder.RUN, output, resume)
    require_command(folder, "fit")
    if events is None and not folder.resumed_manifest:
        raise InputError("fit needs the file of events, as in: fit events.csv --output=run")
    n_periods = getattr(folder.resumed_manifest, "backtest", 0)
    if backtest is not None:
        n_periods = check_count(backtest, "backtest")
    frames = {}
    for key, table in {"catalog": catalog, "user_table": user_table}.items():
        if isinstance(table, pd.DataFrame):
            frames[key] = table
        elif table is not None:
            settings[key] = table
    if not (model or folder.resumed_manifest or _names_a_model(config_files)):
        model = DEFAULT_MODEL
    run_settings, events = resolve(
        model, events, None, config_files, settings, folder.resumed_manifest
    )
    run_settings = settings_for_fit(run_settings)
    folder.check()
    source = None
    job_entries: dict[str, object] = {"backtest": n_periods}
    store = None if run_settings.data.table or run_settings.data.query else as_store(events)
    # A store keeps growing, so a resumed run goes on with the events that it has read.
    if not uses_stored_data(folder, None if store else events):
        # Reading needs no torch, so a mistake in the log is told before that slow import.
        first_log = FirstLog.read(store) if store else None
        data = find_data(run_settings, first_log.frame if first_log else events)
        source = load_source(data, run_settings.data, **frames)
        if first_log:
            source = first_log.complete(source)
            job_entries[run_folder.MARKS] = first_log.marks
        if n_periods:
            plan_backtest(source.interactions, n_periods)
        del first_log, data

    from recbole_siurec.commands.stages.backtest import BacktestStages
    from recbole_siurec.commands.stages.fit import FitStages
    from recbole_siurec.commands.stages.run_folder import read_stored_splits, train_into
    from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused
    from recbole_siurec.training.setup import TrainingSetup

    splits = (
        read_splits(run_settings, source) if source else read_stored_splits(folder, run_settings)
    )
    del source  # it holds the whole log, whose memory the training needs
    warn_of_unused(find_unused_settings(run_settings, splits))
    options: dict[str, Any] = {"stages": FitStages, "job_entries": job_entries}
    if n_periods:
        options |= {"stages": BacktestStages, "n_periods": n_periods}
    return train_into(folder, TrainingSetup(run_settings, splits), splits, started, **options)


def _names_a_model(config_files: ConfigFiles) -> bool:
    return any("model" in content for content in read_files(config_files).values())


def settings_for_fit(settings: Settings) -> Settings:
    """Return `settings` as `fit` reads and trains under them: split by date, and refitted.

    Raises:
        InputError: `fit` cannot follow one of the settings.
    """
    if "refit" in settings.chosen and settings.training.refit is not True:
        raise InputError("refit: fit always ends on all the events. train --split_dates does not.")
    if settings.data.repeatable:
        raise InputError("repeatable: fit has --repeats=allow for that.")
    required = {"split_dates": settings.data.split_dates or "auto", "refit": True}
    if settings.model.abilities.needs_order and settings.data.requires_next_item:
        required["predict"] = "auto"  # its one kind of list is that of the next item
    settings = settings.with_layer(required, "fit").complete()
    require_top_lists(settings, "fit")
    if settings.data.requires_next_item and not settings.model.abilities.has_ranker:
        raise InputError(
            "predict: next_item is learned by Auto and by sequential models. Leave it out for "
            f"{settings.model.label}, which serves a session as the latest part of a history."
        )
    require_no_perturbation(settings, "fit makes lists for real use")
    require_one_process(settings, "fit")
    return settings


def require_top_lists(settings: Settings, command: str) -> None:
    """Refuse settings under which a user's top list out of all items cannot be scored.

    Args:
        settings: The run's settings.
        command: The name of the command that scores such lists, for the message.

    Raises:
        InputError: The model makes no list for a user, the evaluation samples its negatives, or a
            metric needs more than a top list.
    """
    model = settings.model
    if model.abilities.needs_features:
        raise InputError(
            f"{command} takes general, knowledge-graph and sequential models, and {model.label} "
            f"is a {model.family} one. train --split_dates takes any."
        )
    if any(mode != "full" for mode in evaluation_modes(settings.data.eval_args).values()):
        raise InputError(f"eval_args.mode: {command} scores the lists that are served: only full.")
    for name in settings.scoring.metrics:
        if name.lower() in METRICS_WITHOUT_CUTOFF:
            raise InputError(
                f"metrics: {command} scores top lists, and {name} is no metric of one."
            )
