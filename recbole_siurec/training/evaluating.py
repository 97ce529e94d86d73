"""A trainer's metrics on held-out data, by the fastest way that gives RecBole's figures."""

from collections.abc import Mapping
from pathlib import Path
from typing import SupportsFloat

import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import WandbLogger
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.evaluation.baskets import BasketCases
from recbole_siurec.evaluation.full_ranking import FullRanking, gather_pairs, top_lists_suffice
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.evaluation.ranking import require_finite
from recbole_siurec.recbole_adapter.checkpoint import load_checkpoint
from recbole_siurec.recbole_adapter.training import NoLogger
from recbole_siurec.training.interfaces import EvalData, TrainData
from recbole_siurec.training.state import StatefulTrainer

# What RecBole makes of a batch: its rows, their scores, and the held-out pairs' users and items.
_ScoredBatch = tuple[Interaction, Tensor, Tensor, Tensor]


def _as_floats(result: Mapping[str, SupportsFloat]) -> Metrics:
    return {name: float(value) for name, value in result.items()}


def _require_finite_scores(batch: _ScoredBatch) -> _ScoredBatch:
    scores = batch[1]
    # Hidden items are at minus infinity, so only the maximum is checked. A NaN spreads to it.
    require_finite(scores.max())
    return batch


class EvaluatingTrainer(StatefulTrainer):
    """A trainer that ranks all users at once where it can, and refuses non-finite scores."""

    wandblogger: WandbLogger | NoLogger

    def __init__(self, config: Config, model: AbstractRecommender) -> None:
        """Set up the evaluation of this `model` under RecBole's `config`."""
        super().__init__(config, model)
        self._ranking_by_loader: dict[FullSortEvalDataLoader, FullRanking] = {}

    @override
    @torch.no_grad()
    def evaluate(
        self,
        eval_data: EvalData | None,
        load_best_model: bool = True,
        model_file: str | None = None,
        show_progress: bool = False,
    ) -> Metrics | None:
        """Return the model's metrics, or `None` if there is no data.

        Args:
            eval_data: The validation or test split.
            load_best_model: Whether to put the best weights into the model first.
            model_file: A checkpoint to take those weights from.
            show_progress: It is ignored, and there for RecBole's callers.
        """
        if not eval_data:
            return None
        if load_best_model:
            self._load_best(model_file)
        if isinstance(eval_data, BasketCases):
            return eval_data.metrics(self.model.eval())
        eval_data = self._fastest_form(eval_data)
        if not isinstance(eval_data, FullRanking):
            return _as_floats(super().evaluate(eval_data, load_best_model=False))
        self.model.eval()
        eval_data.collect(self.model, self.eval_collector)
        result = self._collected_metrics()
        self.wandblogger.log_eval_metrics(result, head="eval")
        return result

    def _load_best(self, model_file: str | None) -> None:
        if self.best and not model_file:
            self.load_weights(self.best)
        else:
            self.load_weights(load_checkpoint(Path(model_file or str(self.saved_model_file))))

    def _count_training_data(self, train_data: TrainData) -> None:
        """Give the collector the training split's counts, for metrics such as AveragePopularity."""
        pairs = getattr(train_data, "general_dataloader", train_data)
        self.eval_collector.data_collect(pairs)

    def _collected_metrics(self) -> Metrics:
        """Return the metrics of what `eval_collector` has been given, and empty it."""
        return _as_floats(self.evaluator.evaluate(self.eval_collector.get_data_struct()))

    def _fastest_form(self, eval_data: EvalData) -> EvalData:
        """Return the data as a `FullRanking` if it can be one, and otherwise as it is."""
        if not (isinstance(eval_data, FullSortEvalDataLoader) and top_lists_suffice(self.config)):
            return eval_data
        if eval_data.is_sequential:  # It scores each row's own sequence, and no users.
            return eval_data
        if eval_data not in self._ranking_by_loader:
            self._ranking_by_loader[eval_data] = self._build_ranking(eval_data)
        return self._ranking_by_loader[eval_data]

    def _build_ranking(self, loader: FullSortEvalDataLoader) -> FullRanking:
        hides_only_training_items = (
            isinstance(self.model, PluginRecommender)
            and loader._sampler.phase == "test"
            and not self.settings.test_masks_valid
            and not self.settings.repeatable
        )
        if hides_only_training_items:
            train_split = loader._sampler.datasets[0]
            return FullRanking.from_split(loader._dataset, gather_pairs(train_split))
        return FullRanking.from_loader(loader)

    @override
    def _full_sort_batch_eval(self, batched_data: tuple[object, ...]) -> _ScoredBatch:
        return _require_finite_scores(super()._full_sort_batch_eval(batched_data))

    @override
    def _neg_sample_batch_eval(self, batched_data: tuple[object, ...]) -> _ScoredBatch:
        return _require_finite_scores(super()._neg_sample_batch_eval(batched_data))
