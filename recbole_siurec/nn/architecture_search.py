"""Architecture search over a mixture of operators: the one loop, for any kind of graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from recbole_siurec.errors import TrainingError

_ADAM_BETAS = (0.5, 0.999)


class Coefficients(nn.Module):
    """The learned weight of each candidate operator in each layer."""

    def __init__(self, start: Tensor, softmax: bool = False, non_negative: bool = False) -> None:
        """Make the start values a parameter.

        Args:
            start: The start values, shaped (layers, operators).
            softmax: Whether a layer's mixture is the softmax of its row. Otherwise it is the row
                at unit length, which can hold zeros.
            non_negative: Whether `constrain` keeps the values from falling below zero.
        """
        super().__init__()
        self.values = nn.Parameter(start)
        self.softmax = softmax
        self.non_negative = non_negative

    def forward(self) -> Tensor:
        """Return the mixture's weights, shaped (layers, operators)."""
        if self.softmax:
            return self.values.softmax(1)
        return nn.functional.normalize(self.values)

    @torch.no_grad()
    def constrain(self) -> None:
        """Set negative values to zero, in place, if the coefficients are `non_negative`."""
        if not self.non_negative:
            return
        # A row's largest entry stays positive, so that no row becomes all zero.
        best_columns = self.values.argmax(1, keepdim=True)
        best_values = self.values.gather(1, best_columns).clamp_min(1e-6)
        self.values.clamp_min_(0).scatter_(1, best_columns, best_values)

    def architecture(self, names: Sequence[str]) -> list[str]:
        """Return the name of each layer's strongest operator, given the name of each column."""
        return [names[column] for column in self.values.argmax(1).tolist()]


def search(
    coefficients: Coefficients,
    compute_loss: Callable[[Tensor], Tensor],
    *,
    steps: int,
    rate: float,
    sparsity: float,
    weight_decay: float = 0.0,
    also_learned: Sequence[Tensor] = (),
    weight_step: Callable[[Tensor], None] | None = None,
    settled: float = 0.0,
) -> Tensor:
    """Train the coefficients with Adam, on the loss of their mixture plus an L1 penalty.

    Args:
        coefficients: What is trained, in place.
        compute_loss: Gives the loss of a mixture, which is shaped (layers, operators).
        steps: The most steps to take.
        rate: Adam's learning rate.
        sparsity: The weight of the L1 penalty on the mixture.
        weight_decay: Adam's weight decay.
        also_learned: Further tensors that are trained with the coefficients.
        weight_step: Trains the network's weights for one step under a mixture, after each step of
            the search. Without it they stay as they are.
        settled: The search ends early once every layer has a weight of at least this. With 0 it
            takes all its steps.

    Returns:
        The mixture after each step, shaped (steps taken, layers, operators).

    Raises:
        TrainingError: If the last mixture is not finite.
    """
    learned = [coefficients.values, *also_learned]
    optimizer = torch.optim.Adam(learned, rate, _ADAM_BETAS, weight_decay=weight_decay)
    mixtures = []
    for _ in range(steps):
        optimizer.zero_grad()
        mixture = coefficients()
        loss = compute_loss(mixture) + sparsity * mixture.abs().sum()
        torch.autograd.backward(loss, inputs=learned)
        optimizer.step()
        coefficients.constrain()
        mixture = coefficients().detach()
        mixtures.append(mixture)
        if weight_step:
            weight_step(mixture)
        if settled and mixture.amax(1).min() >= settled:
            break
    if not mixtures[-1].isfinite().all():
        raise TrainingError("The search's coefficients are not finite. Lower search_rate.")
    return torch.stack(mixtures)
