"""The trainer that chooses SIURecPlus's settings on validation."""

import math
from typing import Any

import torch

from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.kernels.functional import top_unseen
from recbole_siurec.models.normease.trainer import Chooser, listed
from recbole_siurec.models.siurec.plus_model import SIURecPlus
from recbole_siurec.models.siurec.trainer import SIURecTrainer
from recbole_siurec.recbole_adapter.checkpoint import load_checkpoint, save_checkpoint
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.loop import Metrics, repeatable

_BLENDS = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)
_BLEND_WITHOUT_VALIDATION = 0.5


class SIURecPlusTrainer(SIURecTrainer):
    """The item part comes first. A graph part that adds to it is probed, trained and blended."""

    model: SIURecPlus
    graph_adds: bool | None = None  # unknown until the item part has its settings

    @repeatable
    def fit(
        self, train_data: Any, valid_data: Any = None, *arguments: Any, **options: Any
    ) -> tuple[float, Metrics | None]:
        self.model.blend = 0.0
        super().fit(train_data, valid_data, *arguments, **options)
        if self.best:
            self.load_weights(self.best)
        self._blend(valid_data)
        self.logger.info(f"Chosen: {listed(self.model.summary()['chosen'])}")
        if self.model.blend:
            self.model.item_part.fit_once()
        if self.best:
            self._keep_as_best(self.best["epoch"])
            if self.saved_model_file and ranks.is_first():
                state = load_checkpoint(self.saved_model_file)
                save_checkpoint(state | self.weights(), self.saved_model_file)
        return self.best_valid_score, self.best_valid_result

    def _run_epoch(self, train_data: Any, valid_data: Any, saved: bool) -> dict[str, Any]:
        if valid_data and self.graph_adds is None and not self.start_epoch:
            chooser = self._chooser(valid_data)
            self._choose_item_settings(chooser)
            self.graph_adds = self._try_graph(train_data, chooser)
            if not self.graph_adds:
                return self._end_graph(valid_data, saved)
        return super()._run_epoch(train_data, valid_data, saved)

    def _chooser(self, valid_data: Any) -> Chooser:
        return Chooser(self, valid_data, self.model.settings.search_users)

    def _is_worth_probing(self) -> bool:
        return True

    def _choose_item_settings(self, chooser: Chooser) -> None:
        self.model.blend = 1.0
        chooser.choose_item_settings(self.model.item_part)
        self.model.blend = 0.0

    def _try_graph(self, train_data: Any, chooser: Chooser) -> bool:
        """Train the first epochs, and take them back if the graph part is worth more."""
        model, settings = self.model, self.model.settings
        least = settings.least_graph_gain
        if least is None or settings.blend is not None or self.epochs <= settings.probe_epochs:
            return True
        rewind = self._rewinder()
        with self._aside():
            for _ in range(settings.probe_epochs):
                super()._run_epoch(train_data, None, False)
        model.item_part.is_trial = True
        *blended, alone = map(chooser.merit, self._validate([0.0, *_BLENDS], chooser.sample))
        model.item_part.is_trial, model.blend = False, 0.0
        gain = (max(blended) - alone) / abs(alone) if alone else math.inf
        self.logger.info(f"After {self.start_epoch} epochs the graph part adds {gain:.1%}.")
        if gain < least:
            return False
        rewind()
        self.history, self.steps, self.start_epoch = [], 0, 0
        self.train_loss_dict.clear()
        return True

    def _end_graph(self, valid_data: Any, saved: bool) -> dict[str, Any]:
        self._validate_epoch(self.history[-1], valid_data)
        self.stopped = True
        if saved:
            self._save_checkpoint(self.start_epoch - 1)
        return self.history[-1]

    def state(self) -> dict[str, Any]:
        return super().state() | {"graph_adds": self.graph_adds}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.graph_adds = state.get("graph_adds")

    def _blend(self, valid_data: Any) -> None:
        model, given = self.model, self.model.settings.blend
        if not valid_data:
            model.blend = _BLEND_WITHOUT_VALIDATION if given is None else given
            return
        chooser = self._chooser(valid_data)
        if self.graph_adds is None:
            self._choose_item_settings(chooser)
        blends = [0.0, *_BLENDS] if given is None else sorted({0.0, given, 1.0})
        blends = [0.0, 1.0] if self.graph_adds is False else blends
        results = dict(
            zip(blends, self._validate(blends, self._fastest_form(valid_data)), strict=True)
        )
        best = max(blends, key=lambda blend: chooser.merit(results[blend]))
        model.blend = best if given is None else given
        self.best_valid_result = results[model.blend]
        self.best_valid_score = self.best_valid_result[self.valid_metric]
        named = {"SIURec": 0.0, "NormEASE": 1.0, "blend": model.blend}
        model.part_scores = {name: results[at][self.valid_metric] for name, at in named.items()}
        scores = ", ".join(f"{name} {score:.4f}" for name, score in model.part_scores.items())
        self.logger.info(f"Validation {self.valid_metric}: {scores}")

    @torch.no_grad()
    def _validate(self, blends: list[float], valid_data: Any) -> list[Metrics]:
        """Each blend's metrics; for a full ranking, from one pass over the two parts' scores."""
        model, results = self.model.eval(), []
        if not isinstance(valid_data, FullRanking) or len(blends) == 2:
            for model.blend in blends:
                results.append(self._valid_epoch(valid_data)[1])
            return results
        return ranks.from_first(lambda: self._rank_under(blends, valid_data))

    def _rank_under(self, blends: list[float], valid_data: FullRanking) -> list[Metrics]:
        model, results = self.model, []
        k, lists = max(self.settings.topk), []
        for start in range(0, len(valid_data), model.users_per_block):
            block = slice(start, start + model.users_per_block)
            users, seen = valid_data.users[block], valid_data.seen[block]
            graph, items = model.parts(model.histories[users.numpy()], model.vectors()[0][users])
            lists.append(
                torch.stack([top_unseen(graph.lerp(items, w), seen, k)[1] for w in blends])
            )
        for each in torch.cat(lists, dim=1):
            valid_data.collect_lists(each, self.eval_collector)
            results.append(self._collected_metrics())
        return results
