"""FastSASRec: SASRec, trained on every step of a sequence at once under a sampled softmax."""

from typing import Any, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.blocks import dense_block_size
from recbole_siurec.base.plugin import BYTES_PER_INTERACTION, PluginRecommender
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.inference.scorers import SEQUENCE_KIND
from recbole_siurec.models.sequential.network import CausalNetwork
from recbole_siurec.models.sequential.settings import FastSASRecSettings
from recbole_siurec.training.windows import NEXT_ITEMS

_MAX_USERS_PER_BLOCK = 512
# The item table, its gradient, Adam's two moments, the best copy, and the unit vectors.
_TABLE_COPIES = 6
_STATES_PER_LAYER = 20  # about how many tensors of shape (entries, width) a block keeps
_BYTES_PER_FLOAT = 4


class FastSASRec(PluginRecommender, SequentialRecommender):
    """SASRec (Kang and McAuley, ICDM 2018) under a sampled softmax of cosines.

    A causal transformer gives a state h_t at each item i_t of a sequence, from the items up to it.
    With E the item vectors and s_tj = cos(h_t, E_j) / τ,

        loss = mean_t −log (exp(s_t,i_{t+1}) / (exp(s_t,i_{t+1}) + Σ_{j ∈ N} exp(s_tj)))

    N is a uniform draw of items, which all steps of a batch share. It may hold a step's own next
    item. An item's score is its cosine with the last state.

    It is trained in another way than RecBole's `SASRec`, which makes a row of every prefix and
    takes a softmax over all items. Here one causal pass over a sequence trains all of its steps, so
    `train_batch_size` counts the items that a step predicts. Inside RecBole's own scripts it gets
    RecBole's prefixes and protocol, and loses that gain.

    It reads a user's last `MAX_ITEM_LIST_LENGTH` items, and is served without torch. The defaults
    were chosen on the validation data of Amazon Beauty. On a small log whose order says little, it
    can fall below popularity.

    Attributes:
        network: The transformer, with the item vectors.
        users_per_block: How many users are scored at once in an evaluation.
    """

    Settings: TypeAlias = FastSASRecSettings
    settings: FastSASRecSettings
    abilities = Abilities(needs_order=True, learns_every_step=True)
    search_space = """
        learning_rate choice [0.0015, 0.003, 0.006]
        dropout choice [0.2, 0.4, 0.5]
        temperature choice [0.07, 0.1, 0.14]
        n_layers choice [1, 2]
    """
    input_type = InputType.POINTWISE
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        """Build the network for the items of `dataset`, under RecBole's `config`."""
        super().__init__(config, dataset)
        self.network = CausalNetwork(self.n_items, self.max_seq_length, self.settings)
        self.users_per_block = min(_MAX_USERS_PER_BLOCK, dense_block_size(self.n_items))
        self.backend = "torch"  # It calls none of the kernels.

    @classmethod
    @override
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        width = config["embedding_size"]
        layer_floats = _STATES_PER_LAYER * width + 2 * config["inner_size"]
        step_floats = config["n_layers"] * layer_floats + 3 * config["sampled_negatives"]
        n_floats = _TABLE_COPIES * dataset.item_num * width + batch_size * step_floats
        return _BYTES_PER_FLOAT * n_floats + BYTES_PER_INTERACTION * len(dataset)

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        sequences = interaction[self.ITEM_SEQ]
        lengths = interaction[self.ITEM_SEQ_LEN]
        if NEXT_ITEMS in interaction:
            next_items = interaction[NEXT_ITEMS]
        else:  # RecBole's loader gives each prefix a row, so only its last step is to be learned.
            targets = interaction[self.ITEM_ID][:, None]
            next_items = torch.zeros_like(sequences).scatter(1, lengths[:, None] - 1, targets)
        return {"softmax": self.network.loss(sequences, lengths, next_items)}

    def _encode(self, interaction: Interaction) -> Tensor:
        return self.network.encode(interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN])

    @override
    def predict(self, interaction: Interaction) -> Tensor:
        items = self.network.unit_items()[interaction[self.ITEM_ID]]
        return (self._encode(interaction) * items).sum(1)

    @override
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self._encode(interaction) @ self.network.unit_items().T

    @override
    def scoring_arrays(self) -> dict[str, Any]:
        return {"kind": SEQUENCE_KIND, "encoder": self.network.to_encoder().to_stored()}
