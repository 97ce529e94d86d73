"""The trainer of this package's models: fast batches, named loss terms and a rate schedule."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, cast

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.utils import ModelType
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from typing_extensions import override

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.config.schema import ScheduleSettings
from recbole_siurec.errors import TrainingError
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.recbole_adapter.checkpoint import move_to_device
from recbole_siurec.training.batches import Batches, samples_uniformly
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.interfaces import BatchSource, EpochLoss, LossTerms, TrainData
from recbole_siurec.training.loaders import resize_batches
from recbole_siurec.training.loop import LoopTrainer, LossFunction, name_losses
from recbole_siurec.training.schedule import MISSES_TO_STOP, Schedule, count_misses, scale_min_gain
from recbole_siurec.training.windows import SequenceBatches

_FUSED_OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


class GradientTrainer(LoopTrainer):
    """The trainer of a model that has `loss_terms`.

    Beyond the hooks of `LoopTrainer`, a subclass may override:

    - `_parameter_groups`, to give some parameters other options of the optimiser.
    - `_step`, to make other updates for a batch. It is built from `_loss_terms`, `_descend` and
      `_term_values`.

    To try something out and take it back, it has `_save_rewind_point` and `_fork_random_state`.

    Attributes:
        schedule_settings: The settings of the schedule, of the batch's growth and of validation.
        schedule: Gives the learning rate at each step.
        term_names: The names of the loss terms, in the order in which `_step` returns them.
    """

    model: PluginRecommender

    def __init__(self, config: Config, model: PluginRecommender) -> None:
        """Set up the training of this `model` under RecBole's `config`."""
        super().__init__(config, model)
        self.schedule_settings = ScheduleSettings.from_values(config)
        self.schedule = Schedule(
            self.schedule_settings.lr_schedule, self.learning_rate, self.epochs
        )
        self.term_names: list[str] = []
        self._n_pairs = 0

    @property
    def rate(self) -> float:
        """The optimiser's present learning rate. Setting another changes it for all groups."""
        return self.optimizer.param_groups[0]["lr"]

    @rate.setter
    def rate(self, rate: float) -> None:
        # Groups with rates of their own keep them, for as long as the schedule changes nothing.
        if rate != self.rate:
            for group in self.optimizer.param_groups:
                group["lr"] = rate

    # Hooks

    def _parameter_groups(self) -> list[dict[str, Any]]:
        """Return the groups for Adam or AdamW, in torch's form. `__init__` calls this."""
        return [{"params": list(self.model.parameters())}]

    def _step(self, interaction: Interaction, step: int) -> Tensor:
        """Update the model on one batch.

        Args:
            interaction: This rank's share of the batch, on the model's device.
            step: The batch's index in the epoch.

        Returns:
            The values of the loss terms, as from `_term_values`.
        """
        return self._term_values(self._descend(self._loss_terms(interaction)))

    # What hooks are built from

    def _loss_terms(self, interaction: Interaction) -> LossTerms:
        """Return the model's loss terms on a batch.

        A user's subclass that is written RecBole's way overrides `calculate_loss`, and that counts.
        """
        if not is_custom(type(self.model).calculate_loss):
            return self.model.loss_terms(interaction)
        # The inherited `calculate_loss` refuses to run until it is told that the trainer is here.
        self.model.needs_trainer = False
        return name_losses(self.model.calculate_loss(interaction))

    def _descend(self, terms: LossTerms) -> LossTerms:
        """Make one step of the optimiser down the sum of the terms, and return them."""
        self.optimizer.zero_grad()
        with (
            nullcontext()
            if self._needs_gradients()
            else self.model.kernels.stepping(self.optimizer)
        ):
            torch.stack(list(terms.values())).sum().backward()
        self._average_gradients()
        if self.clip_grad_norm:
            clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        self.model.after_step()
        return terms

    def _term_values(self, terms: LossTerms) -> Tensor:
        """Note the names of the terms, and return their values, detached and shaped (terms,)."""
        self.term_names = list(terms)
        return torch.stack(list(terms.values())).detach()

    def _save_rewind_point(self) -> Callable[[], None]:
        """Return a function that puts back the weights and the optimiser as they are at present."""
        weights, optimizer_state = copy.deepcopy((self.weights(), self.optimizer.state_dict()))

        def rewind() -> None:
            self.load_weights(weights)
            self.optimizer.load_state_dict(copy.deepcopy(optimizer_state))

        return rewind

    def _fork_random_state(self) -> AbstractContextManager[None]:
        """Return a context after which torch's generators are as they were before it."""
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])

    # Before the epochs

    @override
    def _build_optimizer(self, **options: Any) -> torch.optim.Optimizer:
        optimizer_cls = _FUSED_OPTIMIZERS.get(self.learner.lower())
        if optimizer_cls is None or options:
            return super()._build_optimizer(**options)
        return optimizer_cls(
            self._parameter_groups(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )

    @override
    def _prepare(self, train_data: TrainData) -> BatchSource:
        batches, batch_size = self._choose_batches(train_data)
        self._scale_schedule(batch_size)
        self.model.fit_once()
        if ranks.count() > 1:
            fitted = ranks.run_on_first(self.model.other_parameter)
            self.model.load_other_parameter(move_to_device(fitted, self.device))
        return batches

    def _choose_batches(self, train_data: TrainData) -> tuple[BatchSource, int]:
        """Return the batches and their size. `Batches` replaces RecBole's loader where it can."""
        if isinstance(train_data, Batches | SequenceBatches):
            self._n_pairs = len(train_data.dataset)
            return train_data, train_data.size
        self._n_pairs = len(train_data._dataset)
        if samples_uniformly(self.config) and self.model.type != ModelType.SEQUENTIAL:
            batches = Batches(self.config, train_data._dataset)
            return batches, batches.size
        return resize_batches(self.config, train_data)

    def _scale_schedule(self, batch_size: int) -> None:
        self.schedule = replace(
            self.schedule, peak=self.learning_rate, planned_rates=self.planned_rates
        )
        if self.schedule_settings.rate_batch_size:
            self.schedule = self.schedule.for_larger_batch(
                batch_size / self.schedule_settings.rate_batch_size
            )
            if not self.start_epoch:  # A resumed optimiser has its rate already.
                self.rate = self.schedule.peak

    # An epoch

    @override
    def _train_epoch(
        self,
        train_data: BatchSource,
        epoch_idx: int,
        loss_func: LossFunction | None = None,
        show_progress: bool = False,
    ) -> tuple[float, ...]:
        self._synchronise_ranks()
        self.model.train()
        for module in self.model.modules():
            if isinstance(module, PluginRecommender):
                module.n_ranks = ranks.count()
        n_steps = len(train_data)
        step_values = []
        for step, interaction in enumerate(train_data):
            epochs_done = epoch_idx + step / n_steps
            self.rate = self.schedule.before_step(self.rate, epochs_done)
            values = self._step(ranks.take_share(interaction).to(self.device), step)
            if self.device.type == "cpu":  # On a GPU, looking at a value would stall the step.
                self._require_finite(values[None])
            step_values.append(values)
            self.show_epochs_done(epochs_done)
        epoch_values = torch.stack(step_values)
        ranks.average([epoch_values])
        self._require_finite(epoch_values)
        return tuple(epoch_values.sum(0).tolist())

    def _needs_gradients(self) -> bool:
        """Return whether anything but the optimiser may read the gradients."""
        optimizer = self.optimizer
        has_hooks = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
        has_custom_code = is_custom(type(self)) or is_custom(type(self.model).after_step)
        return bool(self.clip_grad_norm or ranks.count() > 1 or has_hooks or has_custom_code)

    def _require_finite(self, values: Tensor) -> None:
        """Name the first terms that are not finite, if any, in values shaped (steps, terms)."""
        failed = ~values.isfinite()
        if not failed.any():
            return
        first_failed_step = failed[failed.any(1)][0]
        flags = zip(self.term_names, first_failed_step, strict=True)
        names = " and ".join(repr(name) for name, has_failed in flags if has_failed)
        raise TrainingError(
            f"Epoch {self.start_epoch + 1}: the loss term {names} is not finite. Lower "
            "learning_rate."
        )

    @override
    def _name_totals(self, totals: EpochLoss) -> Metrics:
        return dict(zip(self.term_names, cast(tuple[float, ...], totals), strict=True))

    @override
    @torch.no_grad()
    def _describe_loss(self) -> str:
        assert self._train_data is not None
        terms = self._loss_terms(next(iter(self._train_data)).to(self.device))
        figures = ", ".join(f"{name} = {value:.3g}" for name, value in terms.items())
        return f"The loss terms are now {figures}."

    # After a validation

    @override
    def _max_valid_users(self) -> int | None:
        return self.schedule_settings.valid_users

    @override
    def _update_early_stopping(self, score: float, metrics: Metrics) -> bool:
        is_best = super()._update_early_stopping(score, metrics)
        if self.schedule.shape == "plateau" and self.schedule_settings.min_gain:
            self.cur_step = self._count_misses(self.schedule_settings.min_gain)
            self.stopped = self.cur_step >= min(self.stopping_step + 1, MISSES_TO_STOP)
        self.rate = self.schedule.after_validation(self.rate, self.cur_step)
        return is_best

    def _count_misses(self, min_gain: float) -> int:
        assert self._train_data is not None
        records = self._validated_epochs()
        sign = 1 if self.valid_metric_bigger else -1
        steps_per_epoch = len(self._train_data)
        return count_misses(
            scores=[sign * record["valid"][self.valid_metric] for record in records],
            losses=[sum(record["loss"].values()) for record in records],
            min_gain=scale_min_gain(min_gain, self._n_pairs),
            n_exempt=sum(
                record["epoch"] * steps_per_epoch < self._min_steps() for record in records
            ),
        )
