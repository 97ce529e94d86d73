"""Architecture search over a mixture of operators: the one loop, for any kind of graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from recbole_siurec.errors import TrainingError

_BETAS = (0.5, 0.999)


class Coefficients(nn.Module):
    """A row for each layer and a column for each candidate operator."""

    def __init__(self, start: Tensor, softmax: bool = False, non_negative: bool = False) -> None:
        super().__init__()
        self.values, self.softmax, self.non_negative = nn.Parameter(start), softmax, non_negative

    def forward(self) -> Tensor:
        """The mixture's weights: rows of unit length, which can hold zeros, or else a softmax."""
        return self.values.softmax(1) if self.softmax else nn.functional.normalize(self.values)

    @torch.no_grad()
    def constrain(self) -> None:
        if self.non_negative:  # a row's largest entry survives, so that no row becomes all zero
            largest = self.values.argmax(1, keepdim=True)
            kept = self.values.gather(1, largest).clamp_min(1e-6)
            self.values.clamp_min_(0).scatter_(1, largest, kept)

    def architecture(self, names: Sequence[str]) -> list[str]:
        return [names[place] for place in self.values.argmax(1).tolist()]


def search(
    coefficients: Coefficients,
    loss_of: Callable[[Tensor], Tensor],
    *,
    steps: int,
    rate: float,
    sparsity: float,
    weight_decay: float = 0.0,
    also_learned: Sequence[Tensor] = (),
    weight_step: Callable[[Tensor], None] | None = None,
    settled: float = 0.0,
) -> Tensor:
    """Minimise the loss of the mixture plus an L1 penalty. Returns its weights after each step.

    The network's own weights stay as they are, unless `weight_step` trains them between steps.
    It ends early once every layer has a weight of at least `settled`, unless that is 0.
    """
    learned = [coefficients.values, *also_learned]
    optimizer, path = torch.optim.Adam(learned, rate, _BETAS, weight_decay=weight_decay), []
    for _ in range(steps):
        optimizer.zero_grad()
        mixture = coefficients()
        torch.autograd.backward(loss_of(mixture) + sparsity * mixture.abs().sum(), inputs=learned)
        optimizer.step()
        coefficients.constrain()
        path.append(coefficients().detach())
        if weight_step:
            weight_step(path[-1])
        if settled and path[-1].amax(1).min() >= settled:
            break
    if not path[-1].isfinite().all():
        raise TrainingError("The search's coefficients are not finite. Lower search_rate.")
    return torch.stack(path)
