"""A benchmark's work on one data set: tuning, the table's runs, and the sweeps."""

import logging
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused
from recbole_siurec.config.data_settings import DISTURBANCES
from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.search import running
from recbole_siurec.search.study import Study
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.studies.plan import Comparison, Contender, Job
from recbole_siurec.studies.result import conclude
from recbole_siurec.studies.runs import Errors, run_here, run_on_ray
from recbole_siurec.studies.study_file import StudyFile
from recbole_siurec.training.wandb_run import RunName

logger = logging.getLogger(__name__)
Data = dict[str, Splits]  # by family of model
Level = tuple[float, float]  # train_fraction and train_noise


def _level(settings: Settings) -> Level:
    return settings.data.train_fraction, settings.data.train_noise


class SetRunner:
    """Making one reads the data and checks it; nothing is written before `claim`."""

    folder: JobFolder

    def __init__(self, plan: Comparison, study: StudyFile) -> None:
        self.study, self.first = study, plan.contenders[0].settings
        self.clean = _one_split(plan)
        self.data, self.prints = self._at(_level(self.first))
        self.plan = replace(plan, contenders=[self._fitted(each) for each in plan.contenders])
        self.searches: dict[str, Study] = {}
        parts = self.data[self.first.model.family]
        if any(each.space for each in plan.contenders) and not len(parts.valid):
            raise InputError("Trials are ranked on validation data, and this split has none.")
        for level in {_level(jobs[0].settings) for *_, jobs in plan.points()}:
            self._disturbed(level)  # refuses what the data cannot give
        self._warn_of_idle_keys()

    def _fitted(self, contender: Contender) -> Contender:
        train = self.data[contender.settings.model.family].train
        n_items = train.item_num - 1
        settings = contender.settings.for_log(train.reading).for_catalogue(n_items)
        for column in self.study.columns:
            if int(column.partition("@")[2] or 0) > n_items:
                raise InputError(f"columns: {column} is more than the data's {n_items} items.")
        return replace(contender, settings=settings)

    def _disturbed(self, level: Level) -> Data:
        seed = self.first["split_seed"]
        return {family: parts.disturbed(*level, seed) for family, parts in self.clean.items()}

    def _at(self, level: Level) -> tuple[Data, dict[str, str]]:
        """The data, and each family's fingerprint of it."""
        data = self._disturbed(level)
        return data, {family: parts.fingerprint() for family, parts in data.items()}

    def _warn_of_idle_keys(self) -> None:
        """A flag is for every model, so it is enough that one of them takes up its value."""
        idle, plan = [], self.plan
        for each in plan.contenders:
            swept = [key for key, sweep in plan.sweeps.items() if each.label in sweep.model]
            varied, own = [*swept, *(d.key for d in each.space)], each.settings
            with suppress(InputError):  # a model that lacks a package fails alone, when it is run
                reasons = find_unused_settings(own, self.data[own.model.family], varied)
                warn_of_unused(
                    {f"{each.label}: {key}": reasons.pop(key) for key in reasons.keys() & varied}
                )
                idle.append((own, reasons))
        for own, reasons in idle:
            for key, reason in reasons.items():
                outer = key.partition(".")[0]
                alike = (
                    keys
                    for other, keys in idle
                    if outer in other.chosen and other[outer] == own[outer]
                )
                if all(key in keys for keys in alike):
                    warn_of_unused({key: reason})

    def claim(self, folder: JobFolder, held: ExitStack) -> None:
        """Lock the folders, and refuse any that was started with other settings."""
        self.folder, first, plan = folder, self.first, self.plan
        names = getattr(folder.stored, "names", {}) | {x.label: x.name for x in plan.contenders}
        manifest = {
            "fingerprint": self.data[first.model.family].split_digest(),
            "runs": {job.folder: self._manifest(job, self.prints) for job in plan.jobs()},
            "names": names,
        }
        name = Path(first.machine.checkpoint_dir, f"benchmark-{first.dataset}")
        held.enter_context(folder.claimed(manifest, {"runs", "names"}, name))
        untuned = replace(plan, contenders=[each for each in plan.contenders if not each.space])
        self._pending(untuned.jobs(), self.prints)
        for each in plan.contenders:
            if each.space and plan.tuning:
                inner = JobFolder(running.SEARCH, folder.path / "tuning" / each.name, True)
                budget = each.space, plan.tuning.algo, each.most_trials(plan.tuning)
                fingerprint = self.prints[each.settings.model.family]
                search = running.opened(inner, each.settings, fingerprint, *budget)
                self.searches[each.label] = held.enter_context(search)
        folder.record(names=names)

    def is_done(self) -> bool:
        plan = self.plan
        return not (plan.tuning or plan.sweeps or self._pending(plan.jobs(), self.prints))

    @staticmethod
    def _manifest(job: Job, prints: dict[str, str]) -> dict[str, Any]:
        return job.settings.manifest(prints[job.settings.model.family])

    def _pending(self, jobs: list[Job], prints: dict[str, str]) -> list[Job]:
        """Also refuses a run that was started with other settings, before any run goes on."""
        pending = []
        for job in jobs:
            if (run := JobFolder(run_folder.RUN, self.folder.path / job.folder, True)).stored:
                with run.claimed(self._manifest(job, prints), FREE_ON_RESUME):
                    if run.result():
                        continue
            pending.append(job)
        return pending

    def _logged(self, settings: Settings, place: str) -> Settings:
        """TensorBoard's folders mirror the benchmark's."""
        root = settings.machine.tensorboard
        inner = root and {"tensorboard": Path(root, self.folder.path.resolve().name, place)}
        return settings.updated(inner or {}, "tensorboard")

    def run(self, ray: running.OnRay | None, group: str) -> dict[str, Any]:
        """Tune and train what is left, and return the result. `group` is the benchmark's in W&B."""
        winners, contenders = {}, []
        errors: Errors = {}
        for each in self.plan.contenders:
            try:
                if each.label in self.searches:
                    winners[each.label], each = self._tuned(each, ray, group)
            except TrainingError as error:
                errors |= {each.job(n).folder: str(error) for n in range(each.seeds)}
            contenders.append(each)
        plan = replace(self.plan, contenders=contenders)
        usable = replace(plan, contenders=[x for x in contenders if x.job(0).folder not in errors])
        points = usable.points()
        jobs = {job.folder: job for job in [*usable.jobs(), *(j for *_, x in points for j in x)]}
        for level in dict.fromkeys(_level(job.settings) for job in jobs.values()):
            at_level = [job for job in jobs.values() if _level(job.settings) == level]
            errors |= self._train(at_level, ray, group)
        result = conclude(self.folder, plan, self.study, points, winners, errors)
        return result | {"protocol": self._protocol()}

    def _protocol(self) -> dict[str, Any]:
        first, keys = self.first, ["valid_metric", "test_masks_valid", "split_seed", *DISTURBANCES]
        if self.clean[first.model.family].train.benchmark_filename_list is not None:
            split = {"split": "as given"}
        else:
            key = "split_dates" if first.data.split_dates else "eval_args"
            split = {key: first[key]}
        return split | {key: first[key] for key in keys}

    def _tuned(
        self, contender: Contender, ray: running.OnRay | None, group: str
    ) -> tuple[dict[str, Any], Contender]:
        search, base, tuning = self.searches[contender.label], contender.settings, self.plan.tuning
        assert tuning
        search.start_near(base)
        search.boards = self._logged(base, f"tuning/{contender.name}").machine.tensorboard
        search.wandb_name = RunName(f"{contender.label}-{base.dataset}", "trial", group)
        if len(search.trials) < search.size:
            logger.info("Tuning %s on %s.", contender.label, base.dataset)
        running.run_trials(search, base, self.data[base.model.family], ray, tuning.prune_after)
        winner, settings = running.winner_of(search, base, contender.label)
        seconds = sum(trial.get("seconds", 0) for trial in search.trials)
        failed = sum(trial["status"] == "failed" for trial in search.trials)
        spent = {"trials": len(search.trials), "failed_trials": failed, "seconds": seconds}
        name = f"{contender.name}@{winner['number']}"  # a longer search may find another winner
        return winner | spent, replace(contender, name=name, settings=settings)

    def _train(self, jobs: list[Job], ray: running.OnRay | None, group: str) -> Errors:
        """These jobs have the same training pairs."""
        level = _level(jobs[0].settings)
        data, prints = (self.data, self.prints) if level == _level(self.first) else self._at(level)
        pending = [
            replace(job, settings=self._logged(job.settings, job.folder.rpartition("/")[0]))
            for job in self._pending(jobs, prints)
        ]
        if ray and pending:
            return run_on_ray(self.folder.path, pending, data, group, *ray)
        return run_here(self.folder.path, pending, data, group)


def _one_split(plan: Comparison) -> Data:
    """The undisturbed data, as each family of models reads it."""
    readers = {
        each.settings.model.family: each.settings.updated(DISTURBANCES, "benchmark")
        for each in plan.contenders
    }
    data = {
        family: read_splits(own, find_data(own, plan.dataset)) for family, own in readers.items()
    }
    if len({parts.split_digest() for parts in data.values()}) > 1:
        raise InputError(
            "The general and the knowledge-graph models would get different splits. Set "
            "keep_unlinked_items to true, or benchmark them apart."
        )
    if not all(len(parts.test) for parts in data.values()):
        raise InputError("A benchmark compares on test data, and this split has none.")
    return data
