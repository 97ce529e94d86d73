"""Training one architecture from fresh weights. No test label is read."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recbole_siurec.errors import TrainingError
from recbole_siurec.node_search.networks import Architecture, Network
from recbole_siurec.node_search.settings import NasSettings
from recbole_siurec.node_search.task import NodeTask, accuracy_percent, classification_loss

_MAX_GRADIENT_NORM = 5


class CosineDescent:
    """Gradient descent with clipped steps, at a rate that decays as a cosine."""

    def __init__(self, network: nn.Module, optimizer: torch.optim.Optimizer, steps: int) -> None:
        """Wrap a network's optimizer, whose rate reaches zero after this many `steps`."""
        self._network = network
        self._optimizer = optimizer
        self._schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def step(self, loss: Tensor) -> None:
        """Take one step that lowers the loss."""
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        self._optimizer.step()
        self._schedule.step()


@dataclass(frozen=True)
class BestEpoch:
    """The epoch of a training that did best on validation.

    Attributes:
        epoch: Its number, from 1. It is 0 before the first.
        valid_accuracy: Its accuracy on the validation nodes, in percent.
        predictions: The class that it gives every node.
    """

    epoch: int
    valid_accuracy: float
    predictions: Tensor


class NetworkTraining:
    """The training of one network. It can be paused, and goes on as if it had not been.

    Attributes:
        network: The network.
        epoch: The number of epochs trained so far.
    """

    def __init__(
        self, task: NodeTask, architecture: Architecture, settings: NasSettings, epochs: int
    ) -> None:
        """Build the network from the settings' seed.

        Args:
            task: The graph and its split.
            architecture: Each layer's aggregator.
            settings: The network's width, its learning rate and so on.
            epochs: The length of the whole training, over which the rate decays.
        """
        torch.manual_seed(settings.seed)
        self.network = Network(task, architecture, settings)
        self.epoch = 0
        self._task = task
        self._epochs = epochs
        self._patience = settings.stopping_step or epochs
        optimizer = torch.optim.Adam(
            self.network.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._descent = CosineDescent(self.network, optimizer, epochs)
        self._best = BestEpoch(epoch=0, valid_accuracy=-1.0, predictions=torch.empty(0))
        # Other trainings run during a pause, so this one keeps its own random state.
        self._generators = [torch.default_generator]
        if task.labels.is_cuda:
            self._generators.append(torch.cuda.default_generators[task.labels.device.index])
        self._random_states = [generator.get_state() for generator in self._generators]

    def train_until(self, epoch: int) -> BestEpoch:
        """Train up to this epoch, unless early stopping comes first, and return the best so far."""
        for generator, state in zip(self._generators, self._random_states, strict=True):
            generator.set_state(state)
        train_labels = self._task.labels_of("train")
        valid_labels = self._task.labels_of("valid")
        while self.epoch < min(epoch, self._epochs, self._best.epoch + self._patience):
            self.epoch += 1
            self._descent.step(classification_loss(self.network.train()(self._task), train_labels))
            predictions = self._predict()
            accuracy = accuracy_percent(predictions, valid_labels)
            if accuracy > self._best.valid_accuracy:
                self._best = BestEpoch(self.epoch, accuracy, predictions)
        self._random_states = [generator.get_state() for generator in self._generators]
        return self._best

    @torch.no_grad()
    def _predict(self) -> Tensor:
        logits = self.network.eval()(self._task)
        if not logits.isfinite().all():
            raise TrainingError(
                f"Epoch {self.epoch}: the scores are not finite. Lower learning_rate."
            )
        return logits.argmax(1)


def train_network(
    task: NodeTask, architecture: Architecture, settings: NasSettings, epochs: int
) -> BestEpoch:
    """Run a whole `NetworkTraining`, which explains the arguments, and return its best epoch."""
    return NetworkTraining(task, architecture, settings, epochs).train_until(epochs)
