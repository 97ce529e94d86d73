"""Stock RecBole's LightGCN on this package's kernels, for training it to the end in minutes.

It has stock's start values, penalty and defaults. A test holds its loss and gradients equal to
stock's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.nn.losses import norm_sum
from recbole_siurec.nn.propagation import layer_mean

STOCK_DEFAULTS = {
    "n_layers": 2,
    "enable_amp": False,
    "reg_weight": 1e-5,
    "train_batch_size": 2048,
    "epochs": 300,
    "stopping_step": 10,
    "valid_metric": "MRR@10",
}


def _loss_terms(self: LightGCN, interaction: Interaction) -> dict[str, Tensor]:
    batch, kernels = self.batch(interaction), self.kernels
    layers = self.layers(batch.rows)
    triple = (batch.users, batch.positives, batch.negatives)
    norms = norm_sum(kernels, layers[0], *triple)
    return {
        "bpr": kernels.bpr(layer_mean(layers), *triple),
        "l2": self.settings.reg_weight * norms / len(batch.users),
    }


@contextmanager
def as_stock() -> Iterator[None]:
    with patch.multiple(
        LightGCN, loss_terms=_loss_terms, initialise=lambda _, side: nn.init.xavier_uniform_(side)
    ):
        yield
