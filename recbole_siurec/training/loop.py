"""The epoch loop, with validation and early stopping."""

import copy
import math
import time
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.trainer import Trainer
from recbole.utils import early_stopping
from torch import Tensor
from typing_extensions import override

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.devices import in_fixed_order
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.evaluation.ranking import NonFiniteScoresError
from recbole_siurec.recbole_adapter.training import NoLogger
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.evaluating import EvaluatingTrainer
from recbole_siurec.training.interfaces import (
    BatchSource,
    EpochLoss,
    EpochRecord,
    EvalData,
    TrainData,
    ValidationCallback,
    Weights,
)
from recbole_siurec.training.loaders import CandidateScorer
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.progress import epoch_bar

Fit = TypeVar("Fit", bound=Callable[..., Any])
Loss = TypeVar("Loss", float, Tensor)
LossFunction = Callable[[Interaction], Tensor | tuple[Tensor, ...]]

_NO_EPOCH = -1  # The best epoch, counted from 0, of a training that has run none.
_VALIDATION_TAG = "Vaild_score"  # RecBole spells it so.


def repeatable(fit: Fit) -> Fit:
    """Decorate a trainer's `fit`, so that it obeys the setting `reproducibility` on a GPU."""

    @wraps(fit)
    def fit_in_fixed_order(trainer: Trainer, *arguments: object, **options: object) -> object:
        with in_fixed_order(trainer.device, trainer.config["reproducibility"]):
            return fit(trainer, *arguments, **options)

    return cast(Fit, fit_in_fixed_order)


def name_losses(loss: Loss | tuple[Loss, ...] | None) -> dict[str, Loss]:
    """Return a RecBole model's `loss`, which is one value or a tuple of them, as named terms."""
    if loss is None:
        return {}
    if isinstance(loss, tuple):
        return {f"loss{number}": value for number, value in enumerate(loss, 1)}
    return {"loss": loss}


class LoopTrainer(EvaluatingTrainer):
    """The epoch loop for any model, ours or RecBole's.

    A subclass may override these hooks, which `fit` calls in this order:

    - `_prepare` runs once, also on resuming, and returns the batches.
    - `_run_epoch` trains, validates and keeps the best weights. Override it to try something out
      before the first epoch.
    - `_train_epoch` makes one pass over the batches.
    - `_min_steps` says for how long early stopping waits.

    What a subclass finds out along the way belongs in `state` and `load_state`, so that a resumed
    run has it too.

    Attributes:
        epochs: The most epochs to run.
        valid_metric: The metric that chooses the best epoch.
        planned_rates: The learning rate of each epoch, if an earlier training is repeated.
        after_epoch: It is called after each epoch, when `state` can be saved.
        show_epochs_done: Moves the progress bar to a number of epochs, which may be a fraction.
    """

    epochs: int
    valid_metric: str

    def __init__(self, config: Config, model: AbstractRecommender) -> None:
        """Set up the training of this `model` under RecBole's `config`."""
        if not config["single_spec"]:
            raise InputError("nproc: call recbole_siurec.register() before making the Config.")
        super().__init__(config, model)
        self.planned_rates: list[float] | None = None
        self.after_epoch: Callable[[], None] = lambda: None
        self.show_epochs_done: Callable[[float], None] = lambda _: None

    def apply_plan(self, plan: Plan) -> None:
        """Make the next `fit` follow this `plan`.

        The plan is no argument of `fit`, because RecBole's trainers repeat that signature.
        """
        if plan.epochs is not None:
            self.epochs = plan.epochs
        self.valid_metric = plan.metric or self.valid_metric
        self.planned_rates = plan.rates or self.planned_rates
        self.after_epoch = plan.after_epoch or self.after_epoch
        if plan.state:
            self.load_state(plan.state)

    @override
    @repeatable
    def fit(
        self,
        train_data: TrainData,
        valid_data: EvalData | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: ValidationCallback | None = None,
    ) -> tuple[float, Metrics | None]:
        """Train until the last epoch, or until validation stops improving.

        The model is left with the last epoch's weights, and `best` holds the best epoch's.

        Args:
            train_data: The training split.
            valid_data: The validation split. Without it, the last epoch counts as the best.
            verbose: Whether to log a line for each epoch.
            saved: Whether to keep the best weights.
            show_progress: Whether to show a progress bar on a terminal.
            callback_fn: It is called after each validation.

        Returns:
            The best epoch's value of `valid_metric`, and all its validation metrics.
        """
        self._count_training_data(train_data)
        if not self.epochs:
            return self._finish_without_epochs(valid_data, saved, callback_fn)
        batches = self._start_training(train_data)
        valid_sample = self._sample_validation(valid_data, verbose) if saved else valid_data
        with epoch_bar(self.epochs, show_progress) as show_epochs_done:
            self.show_epochs_done = show_epochs_done
            while self.start_epoch < self.epochs and not self.stopped:
                record = self._run_epoch(batches, valid_sample, saved)
                self.show_epochs_done(self.start_epoch)
                self.after_epoch()
                self._log(record, verbose)
                if callback_fn and "valid" in record:
                    callback_fn(record["epoch"] - 1, record["valid"][self.valid_metric])
        if valid_sample is not valid_data and self.best and self.best_valid_result:
            self._validate_best(self.best, valid_data)
        self._add_hparam_to_tensorboard(self.best_valid_score)
        self.wandblogger.log_eval_metrics(self.best_valid_result or {}, head="valid")
        return self.best_valid_score, self.best_valid_result

    # Hooks

    def _prepare(self, train_data: TrainData) -> BatchSource:
        """Do what must precede the epochs, and return the batches to train on.

        A resumed run calls this too, with its weights loaded. Its random state is put back after.
        """
        return train_data

    def _run_epoch(
        self, train_data: BatchSource, valid_data: EvalData | None, saved: bool
    ) -> EpochRecord:
        """Train for one epoch, validate it if that is due, and add its record to `history`.

        Args:
            train_data: What `_prepare` returned.
            valid_data: The validation data that epochs are judged by, if any.
            saved: Whether to keep the weights if they are the best so far.

        Returns:
            The epoch's record.
        """
        epoch = self.start_epoch
        n_steps = len(train_data)
        started = time.perf_counter()
        record: EpochRecord = {
            "epoch": epoch + 1,
            "learning_rate": self.optimizer.param_groups[0]["lr"],
        }
        totals = self._name_totals(self._train_epoch(train_data, epoch))
        record["loss"] = {name: total / n_steps for name, total in totals.items()}
        record["seconds"] = time.perf_counter() - started
        self.train_loss_dict[epoch] = sum(record["loss"].values()) * n_steps
        self.steps += n_steps
        self.start_epoch += 1
        self.history.append(record)

        if self.eval_step <= 0 or not valid_data:
            is_best = True  # With nothing to go by, the last epoch is the best.
        elif self.start_epoch % self.eval_step == 0 or self.start_epoch == self.epochs:
            is_best = self._validate_epoch(record, valid_data)
        else:
            is_best = False
        if is_best and saved:
            self._save_checkpoint(epoch)
        return record

    @override
    def _train_epoch(
        self,
        train_data: BatchSource,
        epoch_idx: int,
        loss_func: LossFunction | None = None,
        show_progress: bool = False,
    ) -> EpochLoss:
        """Make one pass over the batches. Here that is RecBole's, on this rank's share of each.

        Args:
            train_data: The batches.
            epoch_idx: The epoch, counted from 0.
            loss_func: What to minimise in place of the model's `calculate_loss`.
            show_progress: Whether to show RecBole's progress bar.

        Returns:
            The loss, or each of its terms, summed over the steps.
        """
        self._synchronise_ranks()
        calculate_loss = loss_func or self.model.calculate_loss

        def loss_of_share(batch: Interaction) -> Tensor | tuple[Tensor, ...]:
            return calculate_loss(ranks.take_share(batch))

        with self.optimizer.register_step_pre_hook(lambda *_: self._average_gradients()):
            return super()._train_epoch(train_data, epoch_idx, loss_of_share, show_progress)

    def _min_steps(self) -> float:
        """Return the number of steps before which no validation counts as a miss."""
        return self.settings.min_steps or 0

    def _max_valid_users(self) -> int | None:
        """Return how many validation users the epochs are judged by, or `None` for all."""
        return None

    def _name_totals(self, totals: EpochLoss) -> Metrics:
        """Return what `_train_epoch` gave, by the names of the terms."""
        return name_losses(totals)

    def _describe_loss(self) -> str:
        """Return a sentence on the loss, for the error about scores that are not finite."""
        terms = self.history[-1]["loss"] if self.history else {}
        return f"Its mean loss was {sum(terms.values()):.3g}."

    # Training

    def _start_training(self, train_data: TrainData) -> BatchSource:
        """Prepare the batches, and bring the generators and all ranks to the same start."""
        batches = self._prepare(train_data)
        self._train_data = batches
        if self.config["train_neg_sample_args"].get("dynamic") and hasattr(batches, "get_model"):
            batches.get_model(CandidateScorer(self.model, self.device))  # It is a setter.
        self._restore_random_state()
        if ranks.count() > 1:
            self.optimizer.load_state_dict(ranks.run_on_first(self.optimizer.state_dict))
        return batches

    def _finish_without_epochs(
        self, valid_data: EvalData | None, saved: bool, callback_fn: ValidationCallback | None
    ) -> tuple[float, Metrics | None]:
        """Validate and keep the model as it is, and return what `fit` returns."""
        if valid_data:
            self.best_valid_score, self.best_valid_result = self._valid_epoch(valid_data)
            self.wandblogger.log_eval_metrics(self.best_valid_result, head="valid")
            if callback_fn:
                callback_fn(_NO_EPOCH, self.best_valid_score)
        if saved:
            self._save_checkpoint(_NO_EPOCH)
        return self.best_valid_score, self.best_valid_result

    def _average_gradients(self) -> None:
        ranks.average(parameter.grad for parameter in self.model.parameters())

    @override
    def _check_nan(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise TrainingError(
                f"Epoch {self.start_epoch + 1}: the loss is not finite. Lower learning_rate."
            )

    # Validation

    def _sample_validation(self, valid_data: EvalData | None, verbose: bool) -> EvalData | None:
        """Return the data that epochs are judged by: a sample if the users are many, or all."""
        max_users = self._max_valid_users()
        if not (max_users and valid_data):
            return valid_data
        ranking = self._fastest_form(valid_data)
        if not isinstance(ranking, FullRanking) or len(ranking) <= max_users:
            return valid_data
        if verbose:
            self.logger.info(
                f"Epochs are validated on {max_users:,} users, and the best one on all."
            )
        # A training that had ended holds its score on all users, which no sample compares with.
        scores = [record["valid"][self.valid_metric] for record in self._validated_epochs()]
        if scores:
            self.best_valid_score = max(scores) if self.valid_metric_bigger else min(scores)
        return ranking.sample(max_users)

    def _validated_epochs(self) -> list[EpochRecord]:
        return [record for record in self.history if "valid" in record]

    def _validate_best(self, best: Weights, valid_data: EvalData | None) -> None:
        """Score the best weights on all validation users, and leave the model as it was."""
        last = copy.deepcopy(self.weights())
        self.load_weights(best)
        self.best_valid_score, self.best_valid_result = self._valid_epoch(valid_data)
        self.load_weights(last)

    def _validate_epoch(self, record: EpochRecord, valid_data: EvalData | None) -> bool:
        """Add the validation metrics to the record, and return whether they are the best so far."""
        started = time.perf_counter()
        score, metrics = self._valid_epoch(valid_data)
        record["valid"] = metrics
        record["validation_seconds"] = time.perf_counter() - started
        return self._update_early_stopping(score, metrics)

    @override
    def _valid_epoch(
        self, valid_data: EvalData | None, show_progress: bool = False
    ) -> tuple[float, Metrics]:
        """Return the present model's `valid_metric` and all its metrics, as rank 0 finds them."""
        wandblogger = self.wandblogger
        self.wandblogger = NoLogger()  # `evaluate` would record these figures as the test's.
        try:
            return ranks.run_on_first(partial(super()._valid_epoch, valid_data, show_progress))
        except NonFiniteScoresError as error:
            if self._train_data is None:  # Nothing was trained, so the rate is not the cause.
                raise
            raise TrainingError(
                f"Epoch {self.start_epoch}: {error} {self._describe_loss()} Lower learning_rate."
            ) from None
        finally:
            self.wandblogger = wandblogger

    def _update_early_stopping(self, score: float, metrics: Metrics) -> bool:
        """Count a validation as a gain or a miss, and return whether it is the best so far."""
        if not math.isfinite(score):
            raise TrainingError(f"Epoch {self.start_epoch}: {self.valid_metric} is not finite.")
        self.best_valid_score, self.cur_step, self.stopped, is_best = early_stopping(
            score,
            self.best_valid_score,
            self.cur_step,
            self.stopping_step,
            self.valid_metric_bigger,
        )
        if self.steps < self._min_steps():
            self.cur_step = 0
            self.stopped = False
        if is_best:
            self.best_valid_result = metrics
        return is_best

    # Logging

    def _log(self, record: EpochRecord, verbose: bool) -> None:
        """Give an epoch to RecBole's TensorBoard and W&B, and to the log if `verbose`."""
        epoch = record["epoch"] - 1
        self._add_train_loss_to_tensorboard(epoch, self.train_loss_dict[epoch])
        self.wandblogger.log_metrics({"epoch": epoch, "train_step": epoch, **record["loss"]})
        if metrics := record.get("valid"):
            self.tensorboard.add_scalar(_VALIDATION_TAG, metrics[self.valid_metric], epoch)
            self.wandblogger.log_metrics({**metrics, "valid_step": epoch}, head="valid")
        if verbose:
            self.logger.info(self._format_epoch(record))

    def _format_epoch(self, record: EpochRecord) -> str:
        figures = dict(record["loss"])
        note = ""
        if metrics := record.get("valid"):
            figures[self.valid_metric] = metrics[self.valid_metric]
            note = sampled_label(self.settings.eval_args, "valid")
        digits = self.settings.loss_decimal_place
        text = "  ".join(f"{name} {value:.{digits}f}" for name, value in figures.items())
        return f"epoch {record['epoch']:>3}  {record['seconds']:5.1f} s  {text}  {note}".rstrip()
