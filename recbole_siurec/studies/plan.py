"""The plan of a benchmark on one data set: its models, and the runs that follow from them."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from recbole_siurec.commands.train import DatasetLike
from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.schema import MetricSettings
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.search.space import Dimension
from recbole_siurec.studies.labels import short_digest
from recbole_siurec.studies.study_file import Sweep, Tuning

# The settings that cannot differ between the models, or their figures could not be compared.
SHARED_KEYS = {*DataSettings.model_fields, *MetricSettings.model_fields, "seed"}

# The subfolders of a benchmark's folder.
RUNS_FOLDER = "runs"
SWEEPS_FOLDER = "sweeps"
TUNING_FOLDER = "tuning"

_MAX_TRAININGS = 10_000
_FIT_FOR_A_FOLDER_NAME = re.compile(r"[a-z\d.+-]{1,20}")


def run_folder_prefix(folder_name: str, parent: str = RUNS_FOLDER) -> str:
    """Return what precedes the seed in a run's path, for a model's `folder_name` under `parent`."""
    return f"{parent}/{folder_name}-seed-"


@dataclass(frozen=True)
class PlannedRun:
    """One training of one model with one seed.

    Attributes:
        label: The model's label.
        folder: Its run folder, as a path inside the benchmark's folder with forward slashes.
        settings: All its settings.
    """

    label: str
    folder: str
    settings: Settings

    @property
    def seed(self) -> int:
        """The seed of the training."""
        return self.settings.training.seed


@dataclass(frozen=True)
class SweepPoint:
    """One model at one value of a sweep.

    Attributes:
        key: The setting that is swept.
        value: Its value here.
        label: The model's label.
        runs: A run for each seed.
    """

    key: str
    value: Any
    label: str
    runs: list[PlannedRun]


@dataclass(frozen=True)
class Contender:
    """One of the models that are compared, which is one row of the table.

    Attributes:
        label: Its name in the table.
        folder_name: Its name in paths. Once it is tuned, `@` and the winning trial's number follow.
        settings: Its settings, with the first seed.
        n_seeds: How many seeds it is run with.
        space: The space in which it is tuned. It is empty if it is not tuned.
    """

    label: str
    folder_name: str
    settings: Settings
    n_seeds: int
    space: list[Dimension] = field(default_factory=list)

    def plan_run(self, seed_index: int, parent: str = RUNS_FOLDER) -> PlannedRun:
        """Return its run with the first seed plus `seed_index`, in the subfolder `parent`."""
        seed = self.settings.training.seed + seed_index
        folder = f"{run_folder_prefix(self.folder_name, parent)}{seed}"
        return PlannedRun(self.label, folder, self.settings.with_layer({"seed": seed}, "seeds"))

    def plan_sweep_point(self, key: str, value: Any, sweep: Sweep) -> SweepPoint:
        """Plan its runs at one value of a sweep.

        Args:
            key: The setting that is swept.
            value: The setting's value.
            sweep: The sweep, which may limit the seeds.

        Returns:
            The point. At the value that the model has anyway, its runs are those of the table.

        Raises:
            InputError: The setting cannot take the value.
        """
        settings = self.settings.with_layer({key: value}, f"sweeps: {key}").complete()
        contender = self
        parent = RUNS_FOLDER
        if settings.values != self.settings.values:
            contender = replace(self, settings=settings)
            parent = f"{SWEEPS_FOLDER}/{key}={_as_folder_name(value)}"
        runs = [contender.plan_run(index, parent) for index in range(self.count_seeds(sweep))]
        return SweepPoint(key, value, self.label, runs)

    def count_seeds(self, sweep: Sweep) -> int:
        """Return the number of its runs at each value of `sweep`."""
        return min(self.n_seeds, sweep.seeds or self.n_seeds)

    def count_trials(self, tuning: Tuning | None) -> int:
        """Return the most trials that it gets under `tuning`. A small grid needs fewer."""
        if not tuning or not self.space:
            return 0
        if not all(dimension.is_choice for dimension in self.space):
            return tuning.max_evals
        n_points = math.prod(len(dimension.arguments) for dimension in self.space)
        return min(tuning.max_evals, n_points)


def _as_folder_name(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=str).strip('"')
    return text if _FIT_FOR_A_FOLDER_NAME.fullmatch(text) else short_digest(text)


@dataclass(frozen=True)
class DatasetPlan:
    """All that a benchmark does on one data set.

    Attributes:
        dataset: The data set. `None` stands for the one that the settings name.
        contenders: The models that are compared.
        tuning: The budget for tuning, if there is any.
        sweeps: The sweeps by their settings' keys. Each lists all the labels that it is for.
    """

    dataset: DatasetLike | None
    contenders: list[Contender]
    tuning: Tuning | None
    sweeps: dict[str, Sweep]

    @property
    def shared_settings(self) -> Settings:
        """The first model's settings, from which to read the keys that all models share."""
        return self.contenders[0].settings

    def table_runs(self) -> list[PlannedRun]:
        """Return the runs of the main table, with one seed of every model before the next seed."""
        max_seeds = max((contender.n_seeds for contender in self.contenders), default=0)
        return [
            contender.plan_run(seed_index)
            for seed_index in range(max_seeds)
            for contender in self.contenders
            if seed_index < contender.n_seeds
        ]

    def sweep_points(self) -> list[SweepPoint]:
        """Return a point for each sweep, value and model.

        Raises:
            InputError: A setting cannot take one of its sweep's values.
        """
        return [
            contender.plan_sweep_point(key, value, sweep)
            for key, sweep in self.sweeps.items()
            for value in sweep.values
            for contender in self.contenders
            if contender.label in sweep.model
        ]


def distinct_runs(table_runs: list[PlannedRun], points: list[SweepPoint]) -> list[PlannedRun]:
    """Return the `table_runs` and then the runs of the sweeps' `points`, each folder only once."""
    sweep_runs = [run for point in points for run in point.runs]
    runs_by_folder = {run.folder: run for run in table_runs + sweep_runs}
    return list(runs_by_folder.values())


class TrainingCounts(NamedTuple):
    """The most trainings that a benchmark makes.

    Attributes:
        trials: The trials of tuning.
        table_runs: The runs for the main table.
        sweep_runs: The runs for sweeps, some of which may turn out to be the table's.
    """

    trials: int
    table_runs: int
    sweep_runs: int

    def describe(self) -> str:
        """Return the sentence with which a benchmark announces its size."""
        counts = {
            "tuning trials": self.trials,
            "for the table": self.table_runs,
            "for sweeps": self.sweep_runs,
        }
        details = [f"{count:,} {purpose}" for purpose, count in counts.items() if count]
        bound = "at most " if self.sweep_runs else ""
        sentence = f"This benchmark makes {bound}{sum(self):,} runs"
        if len(details) > 1:
            sentence += ": " + ", ".join(details)
        return sentence + "."


def count_trainings(plans: Iterable[DatasetPlan]) -> TrainingCounts:
    """Count the trainings of all `plans`. It lists none, since the numbers may be absurd.

    Raises:
        InputError: There are more than a study may have.
    """
    trials = 0
    table_runs = 0
    sweep_runs = 0
    for plan in plans:
        for contender in plan.contenders:
            trials += contender.count_trials(plan.tuning)
            table_runs += contender.n_seeds
            for sweep in plan.sweeps.values():
                if contender.label in sweep.model:
                    sweep_runs += len(sweep.values) * contender.count_seeds(sweep)
    counts = TrainingCounts(trials, table_runs, sweep_runs)
    if sum(counts) > _MAX_TRAININGS:
        raise InputError(
            f"This would be {sum(counts):,} runs, and a study may have {_MAX_TRAININGS:,}. Lower "
            "seeds or tune's max_evals, or sweep fewer values."
        )
    return counts
