"""The trainer of `Auto`: it picks a protocol, and saves and restores the work in between."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader
from typing_extensions import override

from recbole_siurec.data.events import Events
from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.list_metrics import ListMetrics, Metrics
from recbole_siurec.models.auto.cross_fitting import CrossFitted
from recbole_siurec.models.auto.embedding import read_stored_vectors, vectors_to_stored
from recbole_siurec.models.auto.folds import RankerFold
from recbole_siurec.models.auto.model import Auto
from recbole_siurec.models.auto.pipeline import Pipeline
from recbole_siurec.models.auto.protocols import ByPeriods, ByValidation
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.recbole_adapter.dataset import extract_events
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.plan import Plan


class AutoTrainer(FitTrainer):
    """Fits the sources and trains the ranker, anew or from where an earlier training ended.

    Attributes:
        by_periods: The protocol of a split by date. It holds the periods that are done.
        earlier: What an earlier training has fitted, if this one is a refit or an update.
        cross_fitted: The stand-ins for validation, if the ranker has learned from that.
    """

    model: Auto

    def __init__(self, config: Config, model: Auto) -> None:
        super().__init__(config, model)
        if self.settings.nproc and self.settings.nproc > 1:
            raise InputError("nproc: Auto is trained by one process.")
        item_counts = np.bincount(model.events.items, minlength=model.n_items)
        self._metrics = ListMetrics(config, item_counts)
        self.by_periods = ByPeriods(model, self._metrics, self.settings.seed)
        self.earlier: dict[str, Any] | None = None
        self.cross_fitted: CrossFitted | None = None
        self._valid_data: AbstractDataLoader | None = None

    def _build_optimizer(self, **options: object) -> SimpleNamespace:
        """Return a stand-in. None is needed, and for one torch takes seconds to import more."""
        return SimpleNamespace(state_dict=dict)

    @override
    def apply_plan(self, plan: Plan) -> None:
        if plan.refit_state:
            self.earlier = dict(plan.refit_state)
            self._load_folds(self.earlier.pop("exercises", []))
        super().apply_plan(plan)

    def _stored_folds(self) -> list[dict[str, Any]]:
        return [fold.to_stored() for fold in self.by_periods.folds]

    def _load_folds(self, stored: list[dict[str, Any]]) -> None:
        self.by_periods.folds = [RankerFold.from_stored(fold) for fold in stored]

    @override
    def refit_state(self) -> dict[str, Any]:
        return self.model.fitted | {"exercises": self._stored_folds()}

    @override
    def state(self) -> dict[str, Any]:
        if self.model.is_fitted:
            return super().state()
        memory = self.model.source_memory
        return {
            "earlier": self.earlier,
            "exercises": self._stored_folds(),
            "periods_done": self.by_periods.periods_done,
            "vectors": vectors_to_stored(memory.vectors),
            "item_settings": memory.item_settings,
        }

    @override
    def load_state(self, state: dict[str, Any]) -> None:
        if "exercises" not in state:  # it is that of a fitted model
            super().load_state(state)
            return
        self.earlier = state["earlier"]
        self._load_folds(state["exercises"])
        if self.by_periods.folds:  # the later periods must have the features of the earlier ones
            names = self.by_periods.folds[0].dataset.names
            begun = [source.name for source in self.model.sources if any(map(source.owns, names))]
            self.model.keep_sources(begun)
        self.by_periods.periods_done = state["periods_done"]
        self.model.source_memory.vectors = read_stored_vectors(state)
        self.model.source_memory.item_settings = state["item_settings"]

    @override
    def evaluate(
        self,
        eval_data: AbstractDataLoader,
        load_best_model: bool = True,
        model_file: str | None = None,
        show_progress: bool = False,
    ) -> Metrics | None:
        # No validation user is scored by a ranker that learned from them.
        is_validation = eval_data is self._valid_data and not model_file
        with self.model.scoring_with(self.cross_fitted if is_validation else None):
            return super().evaluate(eval_data, load_best_model, model_file, show_progress)

    @override
    def _choose_settings(self, valid_data: AbstractDataLoader | None) -> None:
        self._valid_data = valid_data
        self.cross_fitted = None
        if self.earlier:
            pipeline = self._train_further(self.earlier)
        else:
            pipeline = self._train_anew(_validation_events(valid_data))
        self.model.use(pipeline)

    def _train_anew(self, validation: Events) -> Pipeline:
        model = self.model
        if model.context.period:
            self.by_periods.build_folds(model.context.period, self.after_epoch)
        if len(validation):
            self._tune_sources(validation)
        state = model.fit_sources(model.events)
        if any(fold.has_hits for fold in self.by_periods.folds):
            return self.by_periods.train(state, validation)

        self.by_periods.folds = []
        by_validation = ByValidation(model, self._metrics, self.settings.seed)
        pipeline = by_validation.train(state, validation)
        self.cross_fitted = by_validation.cross_fitted
        return pipeline

    def _tune_sources(self, validation: Events) -> None:
        past = Past(self.model, self.model.events)
        for source in self.model.sources:
            if source.tune(past, validation):
                self.after_epoch()

    def _train_further(self, earlier: dict[str, Any]) -> Pipeline:
        """Fit the sources to all events, under the choices of the earlier training."""
        if self.by_periods.folds:
            self.after_epoch()  # a checkpoint, since the folds are stored nowhere else
        model = self.model
        pipeline = Pipeline.from_stored(earlier["engine"])
        model.keep_sources(pipeline.state.context.sources)
        model.source_memory.item_settings = earlier["item_settings"]
        ranker = self.by_periods.continue_training(pipeline)
        return Pipeline(model.fit_sources(model.events), ranker, pipeline.ranked_by)


def _validation_events(valid_data: AbstractDataLoader | None) -> Events:
    if not valid_data:
        return Events.from_arrays()
    # RecBole's loaders hold their split as `_dataset`, and this package's as `dataset`.
    return extract_events(getattr(valid_data, "_dataset", None) or valid_data.dataset)
