"""The trainer of `Auto`. docs/auto.md gives the method."""

import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import Events
from recbole_siurec.data.splits.timeline import after
from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.auto import choices, inner_models
from recbole_siurec.models.auto.candidates import Candidates
from recbole_siurec.models.auto.cross_fitting import CrossFitted
from recbole_siurec.models.auto.engine import RANKER, USERS_PER_BLOCK, Engine
from recbole_siurec.models.auto.lessons import RankerFold, exercise_of, taken
from recbole_siurec.models.auto.model import Auto
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.ranker_training import taught, untaught
from recbole_siurec.models.auto.snapshot import Snapshot, source_of, stored_vectors, vectors_in
from recbole_siurec.models.auto.spaces import SOURCES
from recbole_siurec.models.normease.solver import ItemSettings
from recbole_siurec.recbole_adapter.dataset import events_of
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.loop import Metrics
from recbole_siurec.training.plan import Plan

_GRAPH_EPOCHS = {True: 5, False: 10}  # by whether the split is by date
_FOLDS = 5  # of the validation users, when the ranker learns from them
_LEAST_CHECKED_USERS = 2000  # in a fold; with fewer, chance would decide which vectors go
_OF_DEGREES = re.compile(r"popularity\..*|user\.(items|moments)|.*\.length")


class AutoTrainer(FitTrainer):
    model: Auto

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.settings.nproc and self.settings.nproc > 1:
            raise InputError("nproc: Auto is trained by one process.")
        self.exercises: list[RankerFold] = []
        self.periods_done = 0
        self.vectors: dict[str, FoldIn] = {}
        self.earlier: dict[str, Any] | None = None
        self.cross_fitted: CrossFitted | None = None  # if the ranker learned from validation
        self._valid_data: Any = None
        counts = np.bincount(self.model.events.items, minlength=self.model.n_items)
        self.judge = ListMetrics(self.config, counts)

    def _build_optimizer(self, **_: Any) -> Any:
        """It needs none, and making one takes seconds: torch then imports its compiler."""
        return SimpleNamespace(state_dict=dict)

    def follow(self, plan: Plan) -> None:
        if plan.earlier:
            self.earlier = dict(plan.earlier)
            self.exercises = list(map(RankerFold.from_stored, self.earlier.pop("exercises", [])))
        super().follow(plan)

    def refit_state(self) -> dict[str, Any]:
        return self.model.fitted | {"exercises": [each.to_stored() for each in self.exercises]}

    def state(self) -> dict[str, Any]:
        if self.model._fitted:
            return super().state()
        return {
            "earlier": self.earlier,
            "exercises": [each.to_stored() for each in self.exercises],
            "periods_done": self.periods_done,
            "vectors": stored_vectors(self.vectors),
            "item_settings": self.model.item_settings and self.model.item_settings.to_stored(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        if "exercises" not in state:
            return super().load_state(state)
        self.exercises = list(map(RankerFold.from_stored, state["exercises"]))
        self.periods_done, self.earlier = state["periods_done"], state["earlier"]
        self.vectors = vectors_in(state)
        self.model.item_settings = state["item_settings"] and ItemSettings.from_stored(
            state["item_settings"]
        )
        return None

    def evaluate(
        self,
        eval_data: Any,
        load_best_model: bool = True,
        model_file: str | None = None,
        show_progress: bool = False,
    ) -> Metrics | None:
        """Score the data. No validation user is scored by a ranker that learned from them."""
        if not self.cross_fitted or eval_data is not self._valid_data or model_file:
            return super().evaluate(eval_data, load_best_model, model_file, show_progress)
        with self.model.scoring_with(self.cross_fitted):
            return super().evaluate(eval_data, load_best_model, model_file, show_progress)

    def _choose_settings(self, valid_data: Any) -> None:
        self._valid_data = valid_data
        self.cross_fitted = None
        if self.earlier:
            if self.exercises:
                self.after_epoch()
            self.model.use(self._carried_on(self.earlier))
            return
        part = valid_data and getattr(valid_data, "_dataset", None)
        later = events_of(part or valid_data.dataset) if valid_data else Events.of()
        self.model.use(self._taught_anew(later))

    def _snapshot(self, past: Events) -> Snapshot:
        """Vectors are trained once, on the first past that is asked for, which is the oldest."""
        model = self.model
        epochs = model.settings.graph_epochs or _GRAPH_EPOCHS[bool(model.setup.period)]
        for source in (x for x in model.setup.sources if x in SOURCES and x not in self.vectors):
            self.logger.info(f"Making the source {source}")
            if source == "spectrum":
                self.vectors |= inner_models.spectrum(model, past)
            else:
                given = source, self.config, past, model.n_items, epochs
                self.vectors[source] = inner_models.learned_vectors(*given)
        return replace(model.snapshot(past), vectors=dict(self.vectors))

    def _exercise(self, snapshot: Snapshot, past: Events, later: Events, share: int = 1) -> Any:
        most = self.model.settings.lesson_users * share
        found = exercise_of(snapshot, past, later, self.judge, most)
        if not found or self.model.settings.degree_features:
            return found
        names = [name for name in found.lesson.names if not _OF_DEGREES.fullmatch(name)]
        return replace(found, lesson=found.lesson.with_names(names))

    def _go_through_periods(self, period: float) -> None:
        """Oldest first. Each needs half a period of events before it.

        If the training events are too short for that, their later half is the one lesson.
        """
        events, settings = self.model.events, self.model.settings
        first, last = events.times.min(), events.times.max()
        if last - first < 1.5 * period:
            period = (last - first) / 2
        for place in range(self.periods_done, settings.n_periods):
            start = last - (settings.n_periods - place) * period
            is_past = events.times < after(start)
            later = events[~is_past & (events.times < after(start + period))]
            if start - first >= period / 2 and len(later):
                self.logger.info(f"Period {place + 1} of {settings.n_periods}")
                past = events[is_past]
                self.exercises += filter(None, [self._exercise(self._snapshot(past), past, later)])
            self.periods_done = place + 1
            self.after_epoch()

    def _taught_anew(self, later: Events) -> Engine:
        model, settings, events = self.model, self.model.settings, self.model.events
        if model.setup.period:
            self._go_through_periods(model.setup.period)
        searches = not model.setup.period and "item_item" in model.setup.sources and len(later)
        if searches and not model.item_settings:
            active = events[np.isin(events.items, model.active_items(events))]
            model.item_settings = inner_models.item_settings(
                self.config, active, later, settings.item_trials
            )
            self.after_epoch()
        snapshot = self._snapshot(events)
        if any(each.lesson.gains.any() for each in self.exercises):
            return self._teach_on_periods(snapshot, later)
        self.exercises = []
        whole = self._exercise(snapshot, events, later, settings.n_periods)
        if whole and len(whole.users) > 1 and whole.lesson.gains.any():
            return self._teach_on_validation(snapshot, whole)
        self.logger.warning("Auto has nothing to teach its ranker with, and goes without.")
        engine = Engine.untaught(snapshot)
        return replace(engine, choice=self._confirmed(engine, later)) if whole else engine

    def _teach_on_periods(self, snapshot: Snapshot, later: Events) -> Engine:
        """Teach the ranker on the periods before validation, which only makes the choices."""
        model = self.model
        check = self._exercise(snapshot, model.events, later)
        weighed = self._weigh_sources(self.exercises, check or self.exercises[-1], bool(check))
        self.exercises = [self._drop_skipped_sources(each) for each in self.exercises]
        ranker, merits = self._walk(self.exercises)
        choice = dict.fromkeys(("known_users", "new_users"), RANKER)
        engine = Engine(snapshot.with_sources(model.setup.sources), ranker, choice)
        if check:
            engine = replace(engine, choice=self._confirmed(engine, later))
        model.findings = {
            "sources": weighed,
            "ranked_by": engine.choice,
            "periods": [
                self._period(each, own, engine.choice)
                for each, own in zip(self.exercises[1:], merits, strict=True)
            ],
        }
        return engine

    def _teach_on_validation(self, snapshot: Snapshot, whole: RankerFold) -> Engine:
        """Teach the stored ranker on all the users of `whole`, and one more without each fold.

        The latter make the choices, and stand in for the former whenever validation is scored.
        """
        model = self.model
        folds = np.arange(len(whole.users)) % _FOLDS
        weighed = self._weigh_sources([whole[folds != 0]], whole[folds == 0], choose=True)
        whole = self._drop_skipped_sources(whole)
        rankers = []
        held_out = np.zeros(len(folds))
        for fold in np.unique(folds):
            rows = folds == fold
            rankers.append(self._teach_without(whole, rows))
            held_out[rows] = whole[rows].merits(rankers[-1], self.judge)
        merits = self._contenders(whole.alone) | {RANKER: held_out}
        choice = choices.best_of(merits, whole.is_new)
        engine = Engine(snapshot.with_sources(model.setup.sources), self._walk([whole])[0], choice)
        # Users outside the lesson are new to the stored ranker too, which comes last.
        user_folds = np.full(model.n_users, len(rankers))
        user_folds[whole.users] = folds
        stand_ins = [replace(engine, ranker=ranker) for ranker in rankers]
        self.cross_fitted = CrossFitted([*stand_ins, engine], user_folds)
        model.findings = {
            "sources": weighed,
            "ranked_by": choice,
            "checked": {self.judge.metric: choices.as_chosen(merits, whole.is_new, choice)},
            "periods": [],
        }
        return engine

    def _teach_without(self, exercise: RankerFold, rows: NDArray[np.bool_]) -> Ranker:
        """Teach a ranker that sees no label of these users. Their features need not be copied."""
        lesson = replace(exercise.lesson, gains=exercise.lesson.gains * ~rows[:, None])
        return self._walk([replace(exercise, lesson=lesson)])[0]

    def _drop_skipped_sources(self, exercise: RankerFold) -> RankerFold:
        names = list(self._contenders(dict.fromkeys(exercise.lesson.names)))
        return replace(exercise, lesson=exercise.lesson.with_names(names))

    def _contenders(self, alone: dict[str, Any]) -> dict[str, Any]:
        gone = choices.PRICES.keys() - set(self.model.setup.sources)
        return {name: values for name, values in alone.items() if source_of(name) not in gone}

    def _untaught(self, exercise: RankerFold) -> Ranker:
        return untaught(exercise.lesson, self.model.settings.ranker_units, self.settings.seed)

    def _weigh_sources(self, exercises: list[RankerFold], check: RankerFold, choose: bool) -> Any:
        model, steps, seed = self.model, self.model.settings.ranker_steps, self.settings.seed
        lessons = [each.lesson for each in exercises]
        ranker = taught(self._untaught(exercises[-1]), lessons, 2 * steps, seed)
        weighed = choices.weigh_sources(
            ranker, model.setup.sources, lessons, check, self.judge, max(1, steps // 2)
        )
        for source, found in weighed.items():
            is_unsure = not model.setup.period and len(check.users) < _LEAST_CHECKED_USERS
            if model.settings.sources is not None or (is_unsure and source in SOURCES):
                found["kept"] = True
            elif not choose:  # the figures are those of a period that the ranker has seen
                found["kept"] = source != "graph"
        model.keep_sources([source for source, found in weighed.items() if found["kept"]])
        return weighed

    def _walk(self, exercises: list[RankerFold]) -> tuple[Ranker, list[Any]]:
        """Period by period, so that each but the first is scored before it is learned from."""
        ranker, merits = self._untaught(exercises[-1]), []
        lessons, settings = [each.lesson for each in exercises], self.model.settings
        for place, each in enumerate(exercises):
            merits += [each.merits(ranker, self.judge)] if place else []
            # However few the lessons are, the steps add up to the same.
            share = 1 + (settings.n_periods - len(lessons)) * (place == len(lessons) - 1)
            steps = settings.ranker_steps * max(1, share)
            ranker = taught(ranker, lessons[: place + 1], steps, self.settings.seed + place)
        return ranker, merits

    def _confirmed(self, engine: Engine, later: Events) -> dict[str, str]:
        """The choice, unless a plain list does better on the validation users at large."""
        model, judge, events = self.model, self.judge, self.model.events
        truth = taken(events, later, (model.n_users, model.n_items), model.setup.repeats)
        users, is_new = np.flatnonzero(np.diff(truth.indptr)), []
        merits: dict[str, list[Any]] = {}
        for block in np.split(users, range(USERS_PER_BLOCK, len(users), USERS_PER_BLOCK)):
            found = Candidates(engine.snapshot, events.of_users(block), len(block))
            lists = {name: found.alone(name, judge.length) for name in found.contenders}
            is_new.append(found.users.sizes == 0)
            for name, own in (lists | {RANKER: engine.best(found, judge.length)}).items():
                merits.setdefault(name, []).append(judge.per_user(own, truth[block].astype(bool)))
        joined = {name: np.concatenate(each) for name, each in merits.items()}
        best = choices.best_of(joined, np.concatenate(is_new))
        return {group: engine.choice[group] if x == RANKER else x for group, x in best.items()}

    def _period(self, exercise: RankerFold, merits: Any, choice: dict[str, str]) -> dict[str, Any]:
        served = choices.as_chosen(exercise.alone | {RANKER: merits}, exercise.is_new, choice)
        plain = ("popularity", "recent_popularity", "buy_again")
        alone = {name: exercise.alone.get(name, exercise.alone[plain[1]]).mean() for name in plain}
        return exercise.facts | {"model": served, "baselines": alone}

    def _carried_on(self, earlier: dict[str, Any]) -> Engine:
        """With an earlier training's choices. If its lessons came too, one more is learned."""
        model, events, engine = self.model, self.model.events, Engine.from_stored(earlier["engine"])
        model.keep_sources(engine.snapshot.setup.sources)
        model.item_settings = earlier["item_settings"] and ItemSettings.from_stored(
            earlier["item_settings"]
        )
        ranker, is_past = engine.ranker, events.times <= engine.snapshot.now
        if ranker and self.exercises and not is_past.all():
            newest = self._exercise(engine.snapshot, events[is_past], events[~is_past])
            self.exercises += filter(None, [newest])
            lessons = [each.lesson for each in self.exercises]
            ranker = taught(ranker, lessons, model.settings.ranker_steps, self.settings.seed)
        return Engine(self._snapshot(events), ranker, engine.choice)
