"""Loss terms that are cheap enough to need no kernel of their own."""

from torch import Tensor

from recbole_siurec.kernels.reference import unit_rows


def alignment(x: Tensor, y: Tensor) -> Tensor:
    """The mean squared distance between matching unit rows."""
    return (unit_rows(x) - unit_rows(y)).square().sum(1).mean()
