"""The trainer of this package's models: fast batches, named loss terms, a rate schedule."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.config.schema import ScheduleSettings
from recbole_siurec.errors import TrainingError
from recbole_siurec.recbole_adapter.checkpoint import on_device
from recbole_siurec.training.batches import Batches, samples_plainly
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.loaders import paced
from recbole_siurec.training.loop import LoopTrainer, Metrics, named_losses
from recbole_siurec.training.schedule import FRUITLESS_CUT, Schedule, gain_worth_having, misses


class GradientTrainer(LoopTrainer):
    model: PluginRecommender
    _n_pairs = 0

    def __init__(self, config: Config, model: PluginRecommender) -> None:
        super().__init__(config, model)
        self.term_names: list[str] = []
        self.pace = ScheduleSettings.of(config)
        self.schedule = Schedule(self.pace.lr_schedule, self.learning_rate, self.epochs)

    def _build_optimizer(self, **options: Any) -> torch.optim.Optimizer:
        fused = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner.lower())
        if fused is None or options:
            return super()._build_optimizer(**options)
        return fused(
            self._parameter_groups(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )

    def _users_in_training(self) -> int | None:
        return self.pace.valid_users

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.model.parameters())}]

    def _prepare(self, train_data: Any) -> Any:
        self._n_pairs = len(getattr(train_data, "_dataset", None) or train_data.dataset)
        if not isinstance(train_data, Batches) and samples_plainly(self.config):
            train_data = Batches(self.config, train_data._dataset)
        if isinstance(train_data, Batches):
            size = train_data.size
        else:
            train_data, size = paced(self.config, train_data)
        self.schedule = replace(self.schedule, peak=self.learning_rate, repeated=self.planned_rates)
        if self.pace.rate_batch_size:
            self.schedule = self.schedule.for_batch(size / self.pace.rate_batch_size)
            if not self.start_epoch:  # a resumed optimiser has its rate already
                self.rate = self.schedule.peak
        self.model.fit_once()
        if ranks.count() > 1:
            fitted = ranks.from_first(self.model.other_parameter)
            self.model.load_other_parameter(on_device(fitted, self.device))
        return train_data

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> tuple[float, ...]:
        self._agree()
        for part in self.model.train().modules():
            if isinstance(part, PluginRecommender):
                part.n_ranks = ranks.count()
        steps, values = len(train_data), []
        for step, interaction in enumerate(train_data):
            self.rate = self.schedule.before_step(self.rate, epoch_idx + step / steps)
            values.append(self._step(ranks.own_share(interaction).to(self.device), step))
            if self.device.type == "cpu":  # on a GPU, looking at a value would stall the step
                self._require_finite(values[-1][None])
            self.show_epochs_done(epoch_idx + step / steps)
        ranks.average([stacked := torch.stack(values)])
        self._require_finite(stacked)
        return tuple(stacked.sum(0).tolist())

    def _step(self, interaction: Interaction, step: int) -> Tensor:
        """One update; returns the loss terms."""
        return self._values(self._descend(self._terms(interaction)))

    def _terms(self, interaction: Interaction) -> dict[str, Tensor]:
        """A subclass written RecBole's way overrides `calculate_loss`, and that then counts."""
        if not is_custom(type(self.model).calculate_loss):
            return self.model.loss_terms(interaction)
        self.model.needs_trainer = False  # it has it
        return named_losses(self.model.calculate_loss(interaction))

    def _descend(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        with (
            nullcontext() if self._reads_gradients else self.model.kernels.stepping(self.optimizer)
        ):
            torch.stack(list(terms.values())).sum().backward()
        self._average_gradients()
        if self.clip_grad_norm:
            clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        self.model.after_step()
        return terms

    @property
    def _reads_gradients(self) -> bool:
        """Whether anything but the optimiser may want them."""
        hooked = (
            self.optimizer._optimizer_step_pre_hooks or self.optimizer._optimizer_step_post_hooks
        )
        outside = is_custom(type(self)) or is_custom(type(self.model).after_step)
        return bool(self.clip_grad_norm or ranks.count() > 1 or hooked or outside)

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
        terms = self._terms(next(iter(self._train_data)).to(self.device))
        figures = ", ".join(f"{name} = {value:.3g}" for name, value in terms.items())
        return f"The loss terms are now {figures}."

    def _mean_terms(self, total: Any, steps: int) -> Metrics:
        return {name: value / steps for name, value in zip(self.term_names, total, strict=True)}

    def _rewinder(self) -> Callable[[], None]:
        """Each call puts back the weights and the optimiser as they are now."""
        weights, moments = copy.deepcopy((self.weights(), self.optimizer.state_dict()))

        def rewind() -> None:
            self.load_weights(weights)
            self.optimizer.load_state_dict(copy.deepcopy(moments))

        return rewind

    def _aside(self) -> AbstractContextManager[None]:
        """What is drawn inside leaves the training's own random numbers as they were."""
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])

    @property
    def rate(self) -> float:
        return self.optimizer.param_groups[0]["lr"]

    @rate.setter
    def rate(self, rate: float) -> None:
        # Groups with rates of their own keep them, for as long as the schedule changes nothing.
        for group in self.optimizer.param_groups if rate != self.rate else ():
            group["lr"] = rate

    def _judge(self, score: float, result: Metrics) -> bool:
        improved = super()._judge(score, result)
        if self.schedule.kind == "plateau" and self.pace.min_gain:
            self.cur_step = self._misses(self.pace.min_gain)
            self.stopped = self.cur_step >= min(self.stopping_step + 1, FRUITLESS_CUT)
        self.rate = self.schedule.after_validation(self.rate, self.cur_step)
        return improved

    def _misses(self, min_gain: float) -> int:
        judged = [record for record in self.history if "valid" in record]
        sign, steps = 1 if self.valid_metric_bigger else -1, len(self._train_data)
        return misses(
            [sign * record["valid"][self.valid_metric] for record in judged],
            [sum(record["loss"].values()) for record in judged],
            gain_worth_having(min_gain, self._n_pairs),
            sum(record["epoch"] * steps < self._fewest_steps() for record in judged),
        )
