"""A benchmark's work on one data set: the tuning, the table's runs, and the sweeps."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_siurec.config.data_settings import PERTURBATIONS
from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.search.running import (
    SEARCH,
    finish_search,
    open_search,
    require_validation_data,
    run_trials,
)
from recbole_siurec.search.state import Search
from recbole_siurec.search.workers import RayOptions
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.studies.plan import (
    TUNING_FOLDER,
    Contender,
    DatasetPlan,
    PlannedRun,
    distinct_runs,
)
from recbole_siurec.studies.result import TuningRecord, gather_result
from recbole_siurec.studies.runs import Errors, train_here, train_on_ray
from recbole_siurec.studies.shared_data import Perturbation, SharedData
from recbole_siurec.studies.study_file import StudyFile
from recbole_siurec.studies.unused_settings import warn_of_unused_in_plan
from recbole_siurec.training.wandb_run import RunName

logger = logging.getLogger(__name__)


class DatasetRunner:
    """Carries out the plan for one data set, in three steps.

    Making one reads the data and checks the plan against it, and writes nothing. `claim` then locks
    the folders, and `run` does the work. A benchmark takes each step for all its data sets before
    the next step, so that a mistake in the last one shows before the first training.

    Attributes:
        folder: The folder for this data set, from `claim` on.
    """

    folder: JobFolder

    def __init__(self, plan: DatasetPlan, study: StudyFile, ray_options: RayOptions | None) -> None:
        """Read the data.

        Args:
            plan: The work to do.
            study: The study, whose `columns` and `reference` shape the result.
            ray_options: How to train on Ray. Without them, all is trained in this process.

        Raises:
            InputError: The data cannot be read, or does not allow all that is planned.
        """
        self._study = study
        self._ray_options = ray_options
        self._shared_settings = plan.shared_settings
        self._unperturbed_data = SharedData.read(plan)
        self._perturbation = Perturbation.from_settings(self._shared_settings)
        self._data = self._perturb_data(self._perturbation)
        contenders = [self._adapt_to_data(contender) for contender in plan.contenders]
        self._plan = replace(plan, contenders=contenders)
        self._searches: dict[str, Search] = {}

        if any(contender.space for contender in contenders):
            require_validation_data(self._data.splits_for(self._shared_settings))
        sweep_runs = [point.runs[0] for point in plan.sweep_points()]
        for perturbation in _group_by_perturbation(sweep_runs):
            self._perturb_data(perturbation)  # raises if the data cannot give it
        warn_of_unused_in_plan(self._plan, self._data)

    def claim(self, folder: JobFolder, locks: ExitStack) -> None:
        """Lock the data set's folder and those of its searches.

        Args:
            folder: The folder for this data set.
            locks: Holds the locks until the benchmark ends.

        Raises:
            InputError: A folder is in use, or was started with other settings or data.
        """
        self.folder = folder
        plan = self._plan
        settings = self._shared_settings
        names = getattr(folder.resumed_manifest, "names", {}) | {
            contender.label: contender.folder_name for contender in plan.contenders
        }
        manifest = {
            "fingerprint": self._data.splits_for(settings).split_digest(),
            "runs": {run.folder: _manifest_of(run, self._data) for run in plan.table_runs()},
            "names": names,
        }
        default_path = Path(settings.machine.checkpoint_dir, f"benchmark-{settings.dataset}")
        locks.enter_context(folder.claim(manifest, {"runs", "names"}, default_path))

        # A tuned model's runs have their settings only after its search, which is checked instead.
        untuned = [contender for contender in plan.contenders if not contender.space]
        self._find_unfinished(replace(plan, contenders=untuned).table_runs(), self._data)
        self._open_searches(locks)
        folder.record(names=names)

    def has_work_left(self) -> bool:
        """Return whether a training may be left. With tuning or sweeps, that is taken to be so."""
        plan = self._plan
        if plan.tuning or plan.sweeps:
            return True
        return bool(self._find_unfinished(plan.table_runs(), self._data))

    def run(self, wandb_group: str) -> dict[str, Any]:
        """Tune and train what is left, and gather the figures.

        Args:
            wandb_group: The benchmark's name in W&B.

        Returns:
            The content of this data set's `result.json`.

        Raises:
            TrainingError: No model has finished all its runs.
        """
        contenders = []
        usable_contenders = []
        tuning_records = {}
        errors: Errors = {}
        for contender in self._plan.contenders:
            try:
                if contender.label in self._searches:
                    contender, tuning_records[contender.label] = self._tune(contender, wandb_group)
            except TrainingError as error:  # every trial failed, which fails all its runs
                for seed_index in range(contender.n_seeds):
                    errors[contender.plan_run(seed_index).folder] = str(error)
            else:
                usable_contenders.append(contender)
            contenders.append(contender)

        usable_plan = replace(self._plan, contenders=usable_contenders)
        points = usable_plan.sweep_points()
        all_runs = distinct_runs(usable_plan.table_runs(), points)
        for perturbation, runs in _group_by_perturbation(all_runs).items():
            errors |= self._train(runs, perturbation, wandb_group)

        tuned_plan = replace(self._plan, contenders=contenders)
        result = gather_result(self.folder, tuned_plan, self._study, points, tuning_records, errors)
        return result | {"protocol": self._describe_protocol()}

    def _perturb_data(self, perturbation: Perturbation) -> SharedData:
        return self._unperturbed_data.perturb(perturbation, self._shared_settings["split_seed"])

    def _adapt_to_data(self, contender: Contender) -> Contender:
        """Settle the settings that depend on the data: repeats, and the largest cut-off."""
        train = self._data.splits_for(contender.settings).train
        n_items = train.item_num - 1
        settings = contender.settings.for_log(train.reading).limit_cutoffs(n_items)
        for column in self._study.columns:
            cutoff = column.partition("@")[2]
            if cutoff and int(cutoff) > n_items:
                raise InputError(f"columns: {column} is more than the data's {n_items} items.")
        return replace(contender, settings=settings)

    def _open_searches(self, locks: ExitStack) -> None:
        tuning = self._plan.tuning
        if tuning is None:
            return
        for contender in self._plan.contenders:
            if not contender.space:
                continue
            path = self.folder.path / TUNING_FOLDER / contender.folder_name
            search = open_search(
                JobFolder(SEARCH, path, resume=True),
                contender.settings,
                self._data.fingerprint_for(contender.settings),
                contender.space,
                tuning.algo,
                contender.count_trials(tuning),
            )
            self._searches[contender.label] = locks.enter_context(search)

    def _find_unfinished(self, runs: list[PlannedRun], data: SharedData) -> list[PlannedRun]:
        """Return the runs without a result. Raise if any was started with other settings."""
        unfinished = []
        for run in runs:
            folder = JobFolder(run_folder.RUN, self.folder.path / run.folder, resume=True)
            if folder.resumed_manifest:
                with folder.claim(_manifest_of(run, data), FREE_ON_RESUME):
                    if folder.result():
                        continue
            unfinished.append(run)
        return unfinished

    def _with_log_folder(self, settings: Settings, subfolder: str) -> Settings:
        """Let TensorBoard's folders mirror those of the benchmark."""
        root = settings.machine.tensorboard
        if not root:
            return settings
        log_folder = Path(root, self.folder.path.resolve().name, subfolder)
        return settings.with_layer({"tensorboard": log_folder}, "tensorboard")

    def _tune(self, contender: Contender, wandb_group: str) -> tuple[Contender, TuningRecord]:
        """Finish a model's search. Return the model with the winner's settings, and the record."""
        assert self._plan.tuning is not None
        settings = contender.settings
        search = self._searches[contender.label]
        search.start_near_settings()
        subfolder = f"{TUNING_FOLDER}/{contender.folder_name}"
        search.tensorboard_dir = self._with_log_folder(settings, subfolder).machine.tensorboard
        search.wandb_name = RunName(f"{contender.label}-{settings.dataset}", "trial", wandb_group)
        if search.has_trials_left:
            logger.info("Tuning %s on %s.", contender.label, settings.dataset)
        splits = self._data.splits_for(settings)
        run_trials(search, splits, self._ray_options, self._plan.tuning.prune_after)
        winner = finish_search(search, contender.label)
        record = TuningRecord(
            n_trials=len(search.trials),
            n_failed=sum(trial["status"] == "failed" for trial in search.trials),
            seconds=sum(trial.get("seconds", 0) for trial in search.trials),
            chosen=winner.params,
            at_edge=winner.at_edge,
        )
        # A search that is extended may find another winner, whose runs need other folders.
        folder_name = f"{contender.folder_name}@{winner.number}"
        return replace(contender, folder_name=folder_name, settings=winner.settings), record

    def _train(
        self, runs: list[PlannedRun], perturbation: Perturbation, wandb_group: str
    ) -> Errors:
        """Train those of the runs that are unfinished. All of them have this perturbation."""
        is_usual = perturbation == self._perturbation
        data = self._data if is_usual else self._perturb_data(perturbation)
        unfinished = []
        for run in self._find_unfinished(runs, data):
            parent = run.folder.rpartition("/")[0]
            unfinished.append(replace(run, settings=self._with_log_folder(run.settings, parent)))
        if self._ray_options and unfinished:
            return train_on_ray(self.folder.path, unfinished, data, wandb_group, self._ray_options)
        return train_here(self.folder.path, unfinished, data, wandb_group)

    def _describe_protocol(self) -> dict[str, Any]:
        """Return the settings that say how the data was split and how the models were chosen."""
        settings = self._shared_settings
        protocol: dict[str, Any] = {}
        if self._unperturbed_data.splits_for(settings).train.benchmark_filename_list is not None:
            protocol["split"] = "as given"
        elif settings.data.split_dates:
            protocol["split_dates"] = settings["split_dates"]
        else:
            protocol["eval_args"] = settings["eval_args"]
        for key in ("valid_metric", "test_masks_valid", "split_seed", *PERTURBATIONS):
            protocol[key] = settings[key]
        return protocol


def _manifest_of(run: PlannedRun, data: SharedData) -> dict[str, Any]:
    return run.settings.manifest(data.fingerprint_for(run.settings))


def _group_by_perturbation(runs: list[PlannedRun]) -> dict[Perturbation, list[PlannedRun]]:
    """Gather the runs that have the same training pairs, so that those are made only once."""
    groups: dict[Perturbation, list[PlannedRun]] = {}
    for run in runs:
        groups.setdefault(Perturbation.from_settings(run.settings), []).append(run)
    return groups
