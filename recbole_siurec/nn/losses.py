"""Loss terms that are cheap enough to need no kernel of their own."""

from torch import Tensor
from torch.nn.functional import softplus

from recbole_siurec.kernels.reference import unit_rows


def alignment(x: Tensor, y: Tensor) -> Tensor:
    """The mean squared distance between matching unit rows."""
    return (unit_rows(x) - unit_rows(y)).square().sum(1).mean()


def knowledge_loss(
    *,
    true_distances: Tensor,
    corrupt_distances: Tensor,
    positive_scores: Tensor,
    negative_scores: Tensor,
    mean_squares: Tensor,
    margin: float,
    alpha: float,
    reg_weight: float,
    kg_weight: float,
) -> dict[str, Tensor]:
    """The one loss of the knowledge-graph models: a margin on triples, BPR and L2."""
    return {
        "kg": kg_weight * (margin + true_distances - corrupt_distances).relu().mean(),
        "bpr": alpha * softplus(negative_scores - positive_scores).mean(),
        "l2": reg_weight * mean_squares,
    }
