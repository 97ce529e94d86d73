"""A trainer's weights, the best ones so far, and the state from which a run resumes exactly."""

import copy
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.trainer import Trainer
from torch import Tensor
from typing_extensions import override

from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.recbole_adapter.checkpoint import (
    load_checkpoint,
    move_to_device,
    save_checkpoint,
    without_layers,
)
from recbole_siurec.training import random_state
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.interfaces import BatchSource, EpochRecord, TrainerState, Weights
from recbole_siurec.training.random_state import RandomState


class StatefulTrainer(Trainer):
    """RecBole's trainer, with all of its progress in one state that can be saved and loaded.

    Attributes:
        settings: The settings that all models share.
        start_epoch: The number of epochs done. The name is RecBole's.
        steps: The number of training steps done.
        cur_step: The number of validations since the last gain. The name is RecBole's.
        stopped: Whether early stopping has ended the training.
        history: A record of each epoch done.
        best: A copy of the best epoch's weights, if there is one yet.
        best_valid_score: That epoch's value of `valid_metric`.
        best_valid_result: All its validation metrics.
        saved_model_file: Where the best weights are also written, if anywhere.
    """

    start_epoch: int
    cur_step: int
    best_valid_score: float
    best_valid_result: Metrics | None
    saved_model_file: str | None

    def __init__(self, config: Config, model: AbstractRecommender) -> None:
        """Start with no progress, for this `model` under RecBole's `config`."""
        super().__init__(config, model)
        self.settings = CommonSettings.from_values(config)
        self.steps = 0
        self.stopped = False
        self.history: list[EpochRecord] = []
        self.best: Weights | None = None
        self._train_data: BatchSource | None = None  # It is set when `fit` has prepared it.
        # A loaded random state waits here, since part of it belongs to the training data's loader.
        self._loaded_random_state: RandomState | None = None

    def weights(self) -> Weights:
        """Return the model's present weights. The tensors are not copies."""
        return {
            "state_dict": self.model.state_dict(),
            "other_parameter": without_layers(self.model.other_parameter()),
        }

    def load_weights(self, weights: Weights) -> None:
        """Put these `weights` into the model."""
        self.model.load_state_dict(weights["state_dict"])
        self.model.load_other_parameter(move_to_device(weights.get("other_parameter"), self.device))

    def state(self) -> TrainerState:
        """Return RecBole's checkpoint fields, and all else that the next epoch depends on."""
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

    def load_state(self, state: TrainerState) -> None:
        """Make the next `fit` go on from this `state`."""
        self.load_weights(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self.start_epoch = state["epoch"] + 1
        self.cur_step = state["cur_step"]
        self.best_valid_score = state["best_valid_score"]
        # A checkpoint of RecBole's own trainer lacks the rest, and is itself the best so far.
        self.best = state.get("best") or {
            key: state[key] for key in ("epoch", "state_dict", "other_parameter")
        }
        self.best_valid_result = state.get("best_valid_result")
        self.history = copy.deepcopy(state.get("history", []))
        self.steps = state.get("steps", 0)
        self.stopped = state.get("stopped", False)
        self._loaded_random_state = state.get("random_state")

    def refit_state(self) -> TrainerState:
        """Return what a refit takes over, beyond the chosen settings, the epochs and their rates.

        The refit's trainer gets it as `Plan.refit_state`.
        """
        return {}

    @override
    def resume_checkpoint(self, resume_file: str | Path) -> None:
        self.saved_model_file = str(resume_file)
        self.load_state(load_checkpoint(Path(resume_file)))
        self.logger.info(f"Checkpoint loaded. Resume training from epoch {self.start_epoch}")

    @override
    def _save_checkpoint(self, epoch: int, verbose: bool = True, **options: Any) -> None:
        """Keep the present weights as the best, and on disk too if the trainer has a file."""
        self._keep_as_best(epoch)
        file = options.get("saved_model_file", self.saved_model_file)
        if file and ranks.is_first():
            checkpoint = self.state() | {"config": self.config, "epoch": epoch, "best": None}
            save_checkpoint(checkpoint, file)

    def _keep_as_best(self, epoch: int) -> None:
        """Copy the present weights to `best`, as those of this epoch, which counts from 0."""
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

    def _restore_random_state(self) -> None:
        """Put back the generators of a state that was loaded, once the training data is there."""
        if self._loaded_random_state is not None:
            random_state.restore(self._loaded_random_state, self._train_data, self.device)
            self._loaded_random_state = None

    def _synchronise_ranks(self) -> None:
        """Give every rank the weights of rank 0, solved ones included, and its random state."""
        if ranks.count() == 1:
            return
        state_dict, generators = ranks.run_on_first(
            lambda: (self.model.state_dict(), random_state.capture(self._train_data, self.device))
        )
        self.model.load_state_dict(state_dict)
        random_state.restore(generators, self._train_data, self.device)
