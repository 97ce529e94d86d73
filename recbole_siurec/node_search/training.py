"""Training one architecture from fresh weights. No test label is read."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from recbole_siurec.errors import TrainingError
from recbole_siurec.node_search.networks import Network, Task, loss_on
from recbole_siurec.node_search.settings import NasSettings

_MOST_GRADIENT_NORM = 5


def descent(network: nn.Module, optimizer: Any, steps: int) -> Callable[[Tensor], None]:
    """A function that takes one clipped step on a loss, at a rate that decays as a cosine."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def descend(loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), _MOST_GRADIENT_NORM)
        optimizer.step()
        schedule.step()

    return descend


def accuracy_on(predictions: Tensor, labels: Tensor) -> Tensor:
    return 100 * (predictions == labels).sum() / (labels >= 0).sum()


class Training:
    """It can be paused, and goes on as if it had not been."""

    def __init__(
        self, task: Task, architecture: Sequence[str], settings: NasSettings, epochs: int
    ) -> None:
        torch.manual_seed(settings.seed)
        self.task, self.patience, self.epochs = task, settings.stopping_step or epochs, epochs
        self.net = Network(
            task, architecture, settings.width, settings.dropout, settings.standardise
        )
        self.net.to(task.labels.device)
        optimizer = torch.optim.Adam(
            self.net.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self.descend, self.epoch = descent(self.net, optimizer, epochs), 0
        self.best: dict[str, Any] = {"valid_accuracy": -1.0, "best_epoch": 0}
        self.generators = [torch.default_generator]
        if task.labels.is_cuda:
            self.generators.append(torch.cuda.default_generators[task.labels.device.index])
        self.states = [generator.get_state() for generator in self.generators]

    def until(self, epoch: int) -> dict[str, Any]:
        """The best validation epoch so far, its accuracy and its predictions."""
        for generator, state in zip(self.generators, self.states, strict=True):
            generator.set_state(state)
        train, valid = map(self.task.labels_of, ("train", "valid"))
        while self.epoch < min(epoch, self.epochs, self.best["best_epoch"] + self.patience):
            self.epoch += 1
            self.descend(loss_on(self.net.train()(self.task), train))
            with torch.no_grad():
                logits = self.net.eval()(self.task)
            if not logits.isfinite().all():
                raise TrainingError(
                    f"Epoch {self.epoch}: the scores are not finite. Lower learning_rate."
                )
            accuracy = accuracy_on(predictions := logits.argmax(1), valid).item()
            if accuracy > self.best["valid_accuracy"]:
                self.best = {
                    "valid_accuracy": accuracy,
                    "best_epoch": self.epoch,
                    "predictions": predictions,
                }
        self.states = [generator.get_state() for generator in self.generators]
        return dict(self.best)
