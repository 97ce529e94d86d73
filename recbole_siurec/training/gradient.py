"""The trainer of this package's models: fast batches, named loss terms, a rate schedule."""

import math
from contextlib import AbstractContextManager
from typing import Any

import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader, KnowledgeBasedDataLoader
from recbole.data.interaction import Interaction
from recbole.utils import KGDataLoaderState
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from recbole_siurec.errors import TrainingError
from recbole_siurec.evaluation.full_ranking import FullRanking, pairs_of
from recbole_siurec.models.base import PluginRecommender
from recbole_siurec.training.batches import Batches, samples_plainly
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.loop import LoopTrainer, Metrics

_MOST_RATE_FACTOR = 12
_PLATEAU_FACTOR = 0.3
_PLATEAU_PATIENCE = 2


class GradientTrainer(LoopTrainer):
    model: PluginRecommender

    def __init__(self, config: Config, model: PluginRecommender) -> None:
        super().__init__(config, model)
        self.term_names: list[str] = []
        self.peak_rate: float = self.learning_rate
        self.planned_rates: list[float] | None = None  # a refit repeats the first run's schedule

    def _build_optimizer(self, **options: Any) -> torch.optim.Optimizer:
        fused = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner.lower())
        if fused is None or options:
            return super()._build_optimizer(**options)
        return fused(
            self._parameter_groups(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.model.parameters())}]

    def _prepare(self, train_data: Any) -> Any:
        if not isinstance(train_data, Batches) and samples_plainly(self.config):
            train_data = Batches(self.config, train_data._dataset)
        if isinstance(train_data, KnowledgeBasedDataLoader):
            train_data.set_mode(KGDataLoaderState.RSKG)
        if isinstance(train_data, Batches) and self.config["rate_batch_size"]:
            growth = train_data.size / self.config["rate_batch_size"]
            factor = min(_MOST_RATE_FACTOR, max(1.0, growth) ** 2)
            self.peak_rate = self.learning_rate * factor
            if not self.start_epoch:  # a resumed optimiser has its rate already
                self._set_rate(self.peak_rate)
        return train_data

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> tuple[float, ...]:
        self._agree()
        self.model.train().n_ranks = ranks.count()
        steps, values = len(train_data), []
        for step, interaction in enumerate(train_data):
            self._schedule(epoch_idx + step / steps)
            values.append(self._step(ranks.own_share(interaction).to(self.device), step))
            if self.device.type == "cpu":  # on a GPU, looking at a value would stall the step
                self._require_finite(values[-1][None])
            self.show_epochs_done(epoch_idx + step / steps)
        ranks.average([stacked := torch.stack(values)])
        self._require_finite(stacked)
        return tuple(stacked.sum(0).tolist())

    def _step(self, interaction: Interaction, step: int) -> Tensor:
        """One update; returns the loss terms."""
        return self._values(self._descend(self.model.loss_terms(interaction)))

    def _descend(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        self._average_gradients()
        if self.clip_grad_norm:
            clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        self.model.after_step()
        return terms

    def _values(self, terms: dict[str, Tensor]) -> Tensor:
        self.term_names = list(terms)
        return torch.stack(list(terms.values())).detach()

    def _require_finite(self, values: Tensor) -> None:
        """Name the terms of the first step, among these rows, at which any is not finite."""
        failed = ~values.isfinite()
        if failed.any():
            first = failed[failed.any(1)][0]
            names = " and ".join(
                repr(name) for name, bad in zip(self.term_names, first, strict=True) if bad
            )
            raise TrainingError(
                f"Epoch {self.start_epoch + 1}: the loss term {names} is not finite. Lower "
                "learning_rate."
            )

    @torch.no_grad()
    def _state_of_loss(self) -> str:
        terms = self.model.loss_terms(next(iter(self._train_data)).to(self.device))
        figures = ", ".join(f"{name} = {value:.3g}" for name, value in terms.items())
        return f"The loss terms are now {figures}."

    def _mean_terms(self, total: Any, steps: int) -> Metrics:
        return {name: value / steps for name, value in zip(self.term_names, total, strict=True)}

    def _aside(self) -> AbstractContextManager[None]:
        """What is drawn inside leaves the training's own random numbers as they were."""
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])

    def _set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    def _decay_rate(self, epochs_done: float, epochs: int) -> None:
        self._set_rate(self.peak_rate * (1 + math.cos(math.pi * epochs_done / epochs)) / 2)

    def _schedule(self, epochs_done: float) -> None:
        if self.config["lr_schedule"] == "cosine":
            self._decay_rate(epochs_done, self.config["epochs"])
        elif self.planned_rates:
            self._set_rate(self.planned_rates[int(epochs_done)])

    def _judge(self, score: float, result: Metrics) -> bool:
        improved = super()._judge(score, result)
        stalled = self.cur_step > 0 and self.cur_step % _PLATEAU_PATIENCE == 0
        if stalled and self.config["lr_schedule"] == "plateau":
            self._set_rate(_PLATEAU_FACTOR * self.optimizer.param_groups[0]["lr"])
        return improved

    def _ranking_of(self, loader: FullSortEvalDataLoader) -> FullRanking:
        if (
            loader._sampler.phase == "test"
            and not self.config["test_masks_valid"]
            and not self.config["repeatable"]
        ):
            return FullRanking.of(loader._dataset, pairs_of(loader._sampler.datasets[0]))
        return super()._ranking_of(loader)
