"""The epoch loop: validation, early stopping, and a state from which a run resumes exactly."""

import copy
import math
import time
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.trainer import Trainer
from recbole.utils import WandbLogger, early_stopping
from torch import Tensor

from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.config.settings import sampled_label
from recbole_siurec.devices import in_fixed_order
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.evaluation.baskets import BasketCases
from recbole_siurec.evaluation.full_ranking import FullRanking, pairs_of, top_lists_suffice
from recbole_siurec.evaluation.ranking import NonFiniteScoresError, require_finite
from recbole_siurec.recbole_adapter.checkpoint import (
    load_checkpoint,
    on_device,
    save_checkpoint,
    without_layers,
)
from recbole_siurec.recbole_adapter.training import NoLogger
from recbole_siurec.training import random_state
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.loaders import CandidateScorer
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.progress import epoch_bar

Metrics = dict[str, float]
Fit = TypeVar("Fit", bound=Callable[..., Any])


def repeatable(fit: Fit) -> Fit:
    """A trainer's `fit` that obeys `reproducibility` on a GPU."""

    @wraps(fit)
    def obeying(trainer: Trainer, *arguments: Any, **options: Any) -> Any:
        with in_fixed_order(trainer.device, trainer.config["reproducibility"]):
            return fit(trainer, *arguments, **options)

    return cast(Fit, obeying)


def _as_floats(result: dict[str, Any]) -> Metrics:
    return {name: float(value) for name, value in result.items()}


def named_losses(loss: Any) -> dict[str, Any]:
    """RecBole's models give one loss or a tuple of them."""
    if isinstance(loss, tuple):
        return {f"loss{number}": value for number, value in enumerate(loss, 1)}
    return {} if loss is None else {"loss": loss}


class LoopTrainer(Trainer):
    """RecBole's trainer for any model. `start_epoch` counts the epochs done."""

    epochs: int
    valid_metric: str
    start_epoch: int
    cur_step: int
    best_valid_score: float
    best_valid_result: Metrics | None
    wandblogger: WandbLogger | NoLogger

    def __init__(self, config: Config, model: AbstractRecommender) -> None:
        if not config["single_spec"]:
            raise InputError("nproc: call recbole_siurec.register() before making the Config.")
        super().__init__(config, model)
        self.settings = CommonSettings.of(config)
        self.saved_model_file: str | None
        self.history: list[dict[str, Any]] = []
        self.steps = 0
        self.stopped = False
        self.best: dict[str, Any] | None = None
        self.after_epoch: Callable[[], None] = lambda: None
        self.planned_rates: list[float] | None = None
        self.show_epochs_done: Callable[[float], None] = lambda _: None
        self._train_data: Any = None
        self._random_state: dict[str, Any] | None = None
        self._rankings: dict[FullSortEvalDataLoader, FullRanking] = {}

    def follow(self, plan: Plan) -> None:
        """Apart from `fit`, whose signature RecBole's trainers repeat in their own."""
        self.epochs = self.epochs if plan.epochs is None else plan.epochs
        self.valid_metric = plan.metric or self.valid_metric
        self.planned_rates = plan.rates or self.planned_rates
        self.after_epoch = plan.after_epoch or self.after_epoch
        if plan.state:
            self.load_state(plan.state)

    @repeatable
    def fit(
        self,
        train_data: Any,
        valid_data: Any = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], None] | None = None,
    ) -> tuple[float, Metrics | None]:
        self._count_training_data(train_data)
        if not self.epochs:
            return self._conclude_without_epochs(valid_data, saved, callback_fn)
        self._train_data = train_data = self._prepare(train_data)
        if self.config["train_neg_sample_args"].get("dynamic") and hasattr(train_data, "get_model"):
            train_data.get_model(CandidateScorer(self.model, self.device))
        if self._random_state is not None:
            random_state.restore(self._random_state, train_data, self.device)
            self._random_state = None
        if ranks.count() > 1:
            self.optimizer.load_state_dict(ranks.from_first(self.optimizer.state_dict))
        watched = self._watched(valid_data, verbose) if saved else valid_data
        with epoch_bar(self.epochs, show_progress) as self.show_epochs_done:
            while self.start_epoch < self.epochs and not self.stopped:
                record = self._run_epoch(train_data, watched, saved)
                self.show_epochs_done(self.start_epoch)
                self.after_epoch()
                self._log(record, verbose)
                if callback_fn and "valid" in record:
                    callback_fn(record["epoch"] - 1, record["valid"][self.valid_metric])
        if watched is not valid_data and self.best and self.best_valid_result:
            self._validate_best(valid_data)
        self._add_hparam_to_tensorboard(self.best_valid_score)
        self.wandblogger.log_eval_metrics(self.best_valid_result or {}, head="valid")
        return self.best_valid_score, self.best_valid_result

    def _users_in_training(self) -> int | None:
        """How many of the validation users the epochs are judged by."""
        return None

    def _watched(self, valid_data: Any, verbose: bool) -> Any:
        most = self._users_in_training()
        whole = most and valid_data and self._fastest_form(valid_data)
        if not (most and isinstance(whole, FullRanking) and len(whole) > most):
            return valid_data
        if verbose:
            self.logger.info(f"Epochs are validated on {most:,} users, and the best one on all.")
        if scores := [x["valid"][self.valid_metric] for x in self.history if "valid" in x]:
            # A training that had ended holds its score on all users.
            self.best_valid_score = (max if self.valid_metric_bigger else min)(scores)
        return whole.sample(most)

    def _validate_best(self, valid_data: Any) -> None:
        last = copy.deepcopy(self.weights())
        self.load_weights(cast(dict[str, Any], self.best))
        self.best_valid_score, self.best_valid_result = self._valid_epoch(valid_data)
        self.load_weights(last)

    def _conclude_without_epochs(
        self, valid_data: Any, saved: bool, callback_fn: Callable[[int, float], None] | None
    ) -> tuple[float, Metrics | None]:
        if valid_data:
            self.best_valid_score, self.best_valid_result = self._valid_epoch(valid_data)
            self.wandblogger.log_eval_metrics(self.best_valid_result, head="valid")
            if callback_fn:
                callback_fn(-1, self.best_valid_score)
        if saved:
            self._save_checkpoint(-1)
        return self.best_valid_score, self.best_valid_result

    def _count_training_data(self, train_data: Any) -> None:
        """Metrics such as AveragePopularity need it."""
        self.eval_collector.data_collect(
            train_data if hasattr(train_data, "dataset") else train_data.general_dataloader
        )

    def _prepare(self, train_data: Any) -> Any:
        """The batches to train on."""
        return train_data

    def _agree(self) -> None:
        """Give every rank the weights of rank 0, solved ones included, and its random numbers."""
        if ranks.count() > 1:
            state = ranks.from_first(
                lambda: (
                    self.model.state_dict(),
                    random_state.capture(self._train_data, self.device),
                )
            )
            self.model.load_state_dict(state[0])
            random_state.restore(state[1], self._train_data, self.device)

    def _average_gradients(self, *_: Any) -> None:
        ranks.average(parameter.grad for parameter in self.model.parameters())

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> Any:
        """RecBole's epoch, for one of its own models, on this rank's share of each batch."""
        self._agree()
        whole = loss_func or self.model.calculate_loss
        with self.optimizer.register_step_pre_hook(self._average_gradients):
            return super()._train_epoch(
                train_data, epoch_idx, lambda batch: whole(ranks.own_share(batch)), show_progress
            )

    def _run_epoch(self, train_data: Any, valid_data: Any, saved: bool) -> dict[str, Any]:
        epoch, started = self.start_epoch, time.perf_counter()
        record: dict[str, Any] = {
            "epoch": epoch + 1,
            "learning_rate": self.optimizer.param_groups[0]["lr"],
        }
        record["loss"] = self._mean_terms(self._train_epoch(train_data, epoch), len(train_data))
        record["seconds"] = time.perf_counter() - started
        self.train_loss_dict[epoch] = sum(record["loss"].values()) * len(train_data)
        self.steps += len(train_data)
        self.start_epoch += 1
        self.history.append(record)
        improved = self.eval_step <= 0 or not valid_data  # with nothing to go by, the last is best
        if not improved and (
            self.start_epoch % self.eval_step == 0 or self.start_epoch == self.epochs
        ):
            improved = self._validate_epoch(record, valid_data)
        if improved and saved:
            self._save_checkpoint(epoch)
        return record

    def _validate_epoch(self, record: dict[str, Any], valid_data: Any) -> bool:
        """Whether it is the best so far."""
        started = time.perf_counter()
        score, record["valid"] = self._valid_epoch(valid_data)
        record["validation_seconds"] = time.perf_counter() - started
        return self._judge(score, record["valid"])

    def _valid_epoch(self, valid_data: Any, show_progress: bool = False) -> tuple[float, Metrics]:
        wandblogger = self.wandblogger
        self.wandblogger = NoLogger()  # `evaluate` would record these figures as the test's
        try:
            return ranks.from_first(partial(super()._valid_epoch, valid_data, show_progress))
        except NonFiniteScoresError as error:
            if self._train_data is None:  # nothing was trained
                raise
            raise TrainingError(
                f"Epoch {self.start_epoch}: {error} {self._state_of_loss()} Lower learning_rate."
            ) from None
        finally:
            self.wandblogger = wandblogger

    def _state_of_loss(self) -> str:
        terms = self.history[-1]["loss"] if self.history else {}
        return f"Its mean loss was {sum(terms.values()):.3g}."

    def _mean_terms(self, total: Any, steps: int) -> Metrics:
        """The mean of each loss term, from what `_train_epoch` returned."""
        return {name: value / steps for name, value in named_losses(total).items()}

    def _judge(self, score: float, result: Metrics) -> bool:
        if not math.isfinite(score):
            raise TrainingError(f"Epoch {self.start_epoch}: {self.valid_metric} is not finite.")
        self.best_valid_score, self.cur_step, self.stopped, improved = early_stopping(
            score,
            self.best_valid_score,
            self.cur_step,
            self.stopping_step,
            self.valid_metric_bigger,
        )
        if self.steps < self._fewest_steps():
            self.cur_step, self.stopped = 0, False
        if improved:
            self.best_valid_result = result
        return improved

    def _fewest_steps(self) -> float:
        """Early stopping waits for so many."""
        return self.settings.min_steps or 0

    def _log(self, record: dict[str, Any], verbose: bool) -> None:
        epoch, valid = record["epoch"] - 1, record.get("valid", {})
        self._add_train_loss_to_tensorboard(epoch, self.train_loss_dict[epoch])
        self.wandblogger.log_metrics({"epoch": epoch, "train_step": epoch, **record["loss"]})
        shown = record["loss"]
        if valid:
            shown = shown | {self.valid_metric: valid[self.valid_metric]}
            self.tensorboard.add_scalar(
                "Vaild_score", valid[self.valid_metric], epoch
            )  # RecBole's tag
            self.wandblogger.log_metrics({**valid, "valid_step": epoch}, head="valid")
        if verbose:
            digits = self.settings.loss_decimal_place
            figures = "  ".join(f"{name} {value:.{digits}f}" for name, value in shown.items())
            note = sampled_label(self.settings.eval_args, "valid") if valid else ""
            self.logger.info(
                f"epoch {epoch + 1:>3}  {record['seconds']:5.1f} s  {figures}  {note}".rstrip()
            )

    def _check_nan(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise TrainingError(
                f"Epoch {self.start_epoch + 1}: the loss is not finite. Lower learning_rate."
            )

    @torch.no_grad()
    def evaluate(
        self,
        eval_data: Any,
        load_best_model: bool = True,
        model_file: str | None = None,
        show_progress: bool = False,
    ) -> Metrics | None:
        if not eval_data:
            return None
        if load_best_model:
            self.load_weights(
                self.best
                if self.best and not model_file
                else load_checkpoint(Path(model_file or str(self.saved_model_file)))
            )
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

    def _collected_metrics(self) -> Metrics:
        return _as_floats(self.evaluator.evaluate(self.eval_collector.get_data_struct()))

    def _fastest_form(self, eval_data: Any) -> Any:
        """A `FullRanking` if the data can be one."""
        if not (isinstance(eval_data, FullSortEvalDataLoader) and top_lists_suffice(self.config)):
            return eval_data
        if eval_data not in self._rankings:
            self._rankings[eval_data] = self._ranking_of(eval_data)
        return self._rankings[eval_data]

    def _ranking_of(self, loader: FullSortEvalDataLoader) -> FullRanking:
        if (
            isinstance(self.model, PluginRecommender)
            and loader._sampler.phase == "test"
            and not self.settings.test_masks_valid
            and not self.settings.repeatable
        ):
            return FullRanking.of(loader._dataset, pairs_of(loader._sampler.datasets[0]))
        return FullRanking.of_loader(loader)

    def _full_sort_batch_eval(self, batched_data: Any) -> Any:
        return self._checked(super()._full_sort_batch_eval(batched_data))

    def _neg_sample_batch_eval(self, batched_data: Any) -> Any:
        return self._checked(super()._neg_sample_batch_eval(batched_data))

    @staticmethod
    def _checked(outputs: Any) -> Any:
        require_finite(outputs[1].max())  # hidden items are at minus infinity; a NaN spreads
        return outputs

    def refit_state(self) -> dict[str, Any]:
        """What a refit takes over, beyond the chosen settings, the epochs and their rates."""
        return {}

    def weights(self) -> dict[str, Any]:
        return {
            "state_dict": self.model.state_dict(),
            "other_parameter": without_layers(self.model.other_parameter()),
        }

    def load_weights(self, weights: dict[str, Any]) -> None:
        self.model.load_state_dict(weights["state_dict"])
        self.model.load_other_parameter(on_device(weights.get("other_parameter"), self.device))

    def _keep_as_best(self, epoch: int) -> None:
        weights = self.weights()
        self.best = {
            "epoch": epoch,
            "state_dict": {
                name: value.to("cpu", copy=True) for name, value in weights["state_dict"].items()
            },
            "other_parameter": {
                name: value.detach().clone() if isinstance(value, Tensor) else value
                for name, value in weights["other_parameter"].items()
            },
        }

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **options: Any) -> None:
        """Keep the present weights as the best, and on disk too if the trainer has a file."""
        self._keep_as_best(epoch)
        if (file := options.get("saved_model_file", self.saved_model_file)) and ranks.is_first():
            save_checkpoint(
                self.state() | {"config": self.config, "epoch": epoch, "best": None}, file
            )

    def state(self) -> dict[str, Any]:
        """RecBole's checkpoint fields, and all else that the next epoch depends on."""
        return self.weights() | {
            "epoch": self.start_epoch - 1,
            "cur_step": self.cur_step,
            "best_valid_score": self.best_valid_score,
            "optimizer": self.optimizer.state_dict(),
            "best_valid_result": self.best_valid_result,
            "best": self.best,
            "history": self.history,
            "steps": self.steps,
            "stopped": self.stopped,
            "random_state": random_state.capture(self._train_data, self.device),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.load_weights(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self.start_epoch, self.cur_step = state["epoch"] + 1, state["cur_step"]
        self.best_valid_score = state["best_valid_score"]
        # A checkpoint of RecBole's own trainer lacks the rest, and is itself the best so far.
        self.best = state.get("best") or {
            key: state[key] for key in ("epoch", "state_dict", "other_parameter")
        }
        self.best_valid_result = state.get("best_valid_result")
        self.history = copy.deepcopy(state.get("history", []))
        self.steps, self.stopped = state.get("steps", 0), state.get("stopped", False)
        self._random_state = state.get("random_state")

    def resume_checkpoint(self, resume_file: str | Path) -> None:
        self.saved_model_file = str(resume_file)
        self.load_state(load_checkpoint(Path(resume_file)))
        self.logger.info(f"Checkpoint loaded. Resume training from epoch {self.start_epoch}")
