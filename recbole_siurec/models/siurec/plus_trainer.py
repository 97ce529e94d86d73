"""The trainer that chooses SIURecPlus's settings on validation."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from typing_extensions import override

from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.kernels.functional import top_unseen
from recbole_siurec.models.normease.trainer import choose_item_settings
from recbole_siurec.models.siurec.plus_model import SIURecPlus
from recbole_siurec.models.siurec.trainer import SIURecTrainer
from recbole_siurec.models.trials import ValidationSample, format_settings
from recbole_siurec.recbole_adapter.checkpoint import load_checkpoint, save_checkpoint
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.interfaces import BatchSource, EvalData, TrainData
from recbole_siurec.training.loop import repeatable

logger = logging.getLogger(__name__)

_GRAPH_ALONE = 0.0
_ITEMS_ALONE = 1.0
_BLENDS = (_GRAPH_ALONE, 0.15, 0.3, 0.45, 0.6, 0.8, _ITEMS_ALONE)
_BLEND_WITHOUT_VALIDATION = 0.5


class SIURecPlusTrainer(SIURecTrainer):
    """Fits the item part first, and trains the graph part only if that adds to it.

    1. Trials choose the item part's settings.
    2. The graph part trains for a few epochs. If no blend gains enough from it, it stops there.
    3. Otherwise it starts afresh, and is probed and trained as SIURec is.
    4. One pass over all validation users chooses the blend.

    Attributes:
        graph_adds: The outcome of step 2, or `None` before it.
    """

    model: SIURecPlus
    graph_adds: bool | None = None

    @repeatable
    @override
    def fit(
        self,
        train_data: TrainData,
        valid_data: EvalData | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], None] | None = None,
    ) -> tuple[float, Metrics | None]:
        self.model.blend = _GRAPH_ALONE
        super().fit(train_data, valid_data, verbose, saved, show_progress, callback_fn)
        if self.best:
            self.load_weights(self.best)
        self._choose_blend(valid_data)
        logger.debug(f"Chosen: {format_settings(self.model.summary()['chosen'])}")
        if self.model.blend != _GRAPH_ALONE:
            self.model.item_part.fit_once()
        if self.best:
            self._add_blend_to_best(self.best["epoch"])
        return self.best_valid_score, self.best_valid_result

    def _add_blend_to_best(self, epoch: int) -> None:
        """Put the blend and the fitted item part into the best weights, and into their file."""
        self._keep_as_best(epoch)
        if self.saved_model_file and ranks.is_first():
            state = load_checkpoint(self.saved_model_file)
            save_checkpoint(state | self.weights(), self.saved_model_file)

    @override
    def _run_epoch(
        self, train_data: BatchSource, valid_data: EvalData | None, saved: bool
    ) -> dict[str, Any]:
        if valid_data and self.graph_adds is None and self.start_epoch == 0:
            validation = self._draw_probe_sample(valid_data)
            self._choose_item_settings(validation)
            self.graph_adds = self._try_graph_part(train_data, validation)
            if not self.graph_adds:
                return self._stop_graph_part(valid_data, saved)
        return super()._run_epoch(train_data, valid_data, saved)

    @override
    def _draw_probe_sample(self, valid_data: EvalData) -> ValidationSample:
        return ValidationSample(self, valid_data, self.model.settings.search_users)

    @override
    def _is_worth_probing(self) -> bool:
        return True

    def _choose_item_settings(self, validation: ValidationSample) -> None:
        self.model.blend = _ITEMS_ALONE
        choose_item_settings(self.model.item_part, validation)
        self.model.blend = _GRAPH_ALONE

    def _try_graph_part(self, train_data: BatchSource, validation: ValidationSample) -> bool:
        """Return whether the graph part is worth training, judged by its first epochs.

        If it is, those epochs are taken back. Otherwise they stay, as its whole training.
        """
        settings = self.model.settings
        min_gain = settings.least_graph_gain
        if min_gain is None or settings.blend is not None or self.epochs <= settings.probe_epochs:
            return True
        rewind = self._save_rewind_point()
        with self._fork_random_state():
            for _ in range(settings.probe_epochs):
                super()._run_epoch(train_data, None, False)
        gain = self._gain_of_graph_part(validation)
        self.logger.info(f"After {self.start_epoch} epochs the graph part adds {gain:.1%}.")
        if gain < min_gain:
            return False
        rewind()
        self.history = []
        self.steps = 0
        self.start_epoch = 0
        self.train_loss_dict.clear()
        return True

    def _gain_of_graph_part(self, validation: ValidationSample) -> float:
        """Return by what share the best blend with the graph part beats the item part alone."""
        self.model.item_part.is_trial = True
        metrics = self._validate_blends(_BLENDS, validation.data)
        self.model.item_part.is_trial = False
        self.model.blend = _GRAPH_ALONE
        alone = validation.objective(metrics.pop(_ITEMS_ALONE))
        blended = max(map(validation.objective, metrics.values()))
        return (blended - alone) / abs(alone) if alone else math.inf

    def _stop_graph_part(self, valid_data: EvalData, saved: bool) -> dict[str, Any]:
        """Make the epoch just trained the last and the best one, and return its record."""
        record = self.history[-1]
        self._validate_epoch(record, valid_data)
        self.stopped = True
        if saved:
            self._save_checkpoint(self.start_epoch - 1)
        return record

    def _choose_blend(self, valid_data: EvalData | None) -> None:
        """Set the model's blend, and record the validation scores of it and of both parts."""
        model = self.model
        user_blend = model.settings.blend
        if not valid_data:
            model.blend = _BLEND_WITHOUT_VALIDATION if user_blend is None else user_blend
            return
        validation = self._draw_probe_sample(valid_data)
        if self.graph_adds is None:
            self._choose_item_settings(validation)
        metrics = self._validate_blends(self._candidate_blends(), self._fastest_form(valid_data))
        best = max(metrics, key=lambda blend: validation.objective(metrics[blend]))
        model.blend = best if user_blend is None else user_blend

        self.best_valid_result = metrics[model.blend]
        self.best_valid_score = self.best_valid_result[self.valid_metric]
        model.part_scores = {
            "SIURec": metrics[_GRAPH_ALONE][self.valid_metric],
            "NormEASE": metrics[_ITEMS_ALONE][self.valid_metric],
            "blend": self.best_valid_score,
        }
        scores = ", ".join(f"{name} {score:.4f}" for name, score in model.part_scores.items())
        logger.debug(f"Validation {self.valid_metric}: {scores}")

    def _candidate_blends(self) -> Sequence[float]:
        """Return the blends to validate. Both parts alone are always among them."""
        if self.graph_adds is False:
            return [_GRAPH_ALONE, _ITEMS_ALONE]
        if self.model.settings.blend is not None:
            return sorted({_GRAPH_ALONE, self.model.settings.blend, _ITEMS_ALONE})
        return _BLENDS

    @torch.no_grad()
    def _validate_blends(
        self, blends: Sequence[float], valid_data: EvalData
    ) -> dict[float, Metrics]:
        """Return the metrics of each blend. This may leave the model at any of them."""
        self.model.eval()
        # Each part alone has a faster way of ranking, so only real mixtures share one pass.
        has_mixtures = any(_GRAPH_ALONE < blend < _ITEMS_ALONE for blend in blends)
        if has_mixtures and isinstance(valid_data, FullRanking):
            return ranks.run_on_first(lambda: self._validate_in_one_pass(blends, valid_data))
        metrics = {}
        for blend in blends:
            self.model.blend = blend
            _, metrics[blend] = self._valid_epoch(valid_data)
        return metrics

    def _validate_in_one_pass(
        self, blends: Sequence[float], valid_data: FullRanking
    ) -> dict[float, Metrics]:
        """Return the metrics of each blend, while computing each part's scores only once."""
        model = self.model
        k = max(self.settings.topk)
        user_vectors, _ = model.vectors()
        lists: dict[float, list[Tensor]] = {blend: [] for blend in blends}
        for start in range(0, len(valid_data), model.users_per_block):
            block = slice(start, start + model.users_per_block)
            users = valid_data.users[block]
            seen = valid_data.seen[block]
            histories = model.histories[users.numpy()]
            graph_scores, item_scores = model.score_both_parts(histories, user_vectors[users])
            for blend in blends:
                _, items = top_unseen(graph_scores.lerp(item_scores, blend), seen, k)
                lists[blend].append(items)
        metrics = {}
        for blend in blends:
            valid_data.collect_lists(torch.cat(lists[blend]), self.eval_collector)
            metrics[blend] = self._collected_metrics()
        return metrics

    @override
    def state(self) -> dict[str, Any]:
        return super().state() | {"graph_adds": self.graph_adds}

    @override
    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.graph_adds = state.get("graph_adds")
