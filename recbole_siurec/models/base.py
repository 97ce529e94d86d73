"""What all models share: a model supplies an encoder and named loss terms, the base the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender, GeneralRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_siurec.data.matrices import pair_matrix
from recbole_siurec.errors import InputError
from recbole_siurec.kernels import Kernels, choose
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.nn.propagation import linear_layers
from recbole_siurec.nn.sampling import NegativeSampler


class PluginRecommender(AbstractRecommender):
    """Any model of this package: named loss terms, on the chosen kernels."""

    input_type = InputType.PAIRWISE
    n_ranks = 1  # a loss term that sums over the batch sees only one rank's share of it
    needs_trainer: str | None = None  # named by a model that one loss cannot train

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.backend: str = config["backend"] or "auto"

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        """The weighted terms of a batch's loss, by name."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Restore any constraint on the parameters."""

    def summary(self) -> dict[str, Any]:
        """What training found besides the parameters; it joins the run's result.

        Its entry `chosen` holds settings that a refit takes over.
        """
        return {}

    @property
    def kernels(self) -> Kernels:
        parameter = next(self.parameters())
        return choose(self.backend, parameter.device, parameter.dtype)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The entry for a plain RecBole trainer."""
        if self.needs_trainer:
            raise InputError(
                f"A plain Trainer would skip a part of {type(self).__name__}'s training. Use "
                f"recbole_siurec.training.{self.needs_trainer}, which get_trainer also returns."
            )
        self.after_step()
        return torch.stack(list(self.loss_terms(interaction).values())).sum()


class VectorRecommender(PluginRecommender):
    """Ranks by the inner product of user and item vectors, which it encodes once per evaluation."""

    _vectors: tuple[Tensor, Tensor] | None = None

    def encode(self) -> tuple[Tensor, Tensor]:
        """The vectors of all users and of all items."""
        raise NotImplementedError

    @property
    def ranks_by_vectors(self) -> bool:
        """Whether the scores are the inner products of `vectors()`."""
        return True

    @torch.no_grad()
    def vectors(self) -> tuple[Tensor, Tensor]:
        """`encode()` without dropout or noise, kept until the parameters can have changed."""
        if self._vectors is None:
            was_training = self.training
            super().train(False)
            self._vectors = self.encode()
            super().train(was_training)
        return self._vectors

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self._vectors = None
        return super().calculate_loss(interaction)

    def predict(self, interaction: Interaction) -> Tensor:
        users, items = self.vectors()
        return (users[interaction[self.USER_ID]] * items[interaction[self.ITEM_ID]]).sum(1)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        users, items = self.vectors()
        return (users[interaction[self.USER_ID]] @ items.T).view(-1)

    def train(self, mode: bool = True) -> Self:
        if mode or self.training:
            self._vectors = None
        return super().train(mode)

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        self._vectors = None
        super()._load_from_state_dict(*arguments, **options)

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        self._vectors = None
        return super()._apply(*arguments, **options)


@dataclass(frozen=True)
class Batch:
    """A batch's distinct nodes, and the place of each of its ids among them."""

    rows: Rows
    users: Tensor
    positives: Tensor
    negatives: Tensor  # empty for a model that samples none
    keeps_shapes: bool = False  # then `rows` holds every node

    @property
    def everything(self) -> Tensor:
        return torch.cat([self.users, self.positives, self.negatives])

    def pairs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The user's and the item's row of `x` for each pair."""
        return x.index_select(0, self.users), x.index_select(0, self.positives)

    def distinct(self, most_pairs: int | None) -> tuple[Tensor, Tensor]:
        """The distinct users and the distinct items of the first pairs, for `picked`."""
        return self._once_each(self.users[:most_pairs]), self._once_each(
            self.positives[:most_pairs]
        )

    def _once_each(self, ids: Tensor) -> Tensor:
        if not self.keeps_shapes:
            return ids.unique()
        ids = ids.sort().values
        return ids.where(ids.diff(prepend=ids[:1] - 1) > 0, -1)


class GraphRecommender(VectorRecommender, GeneralRecommender):
    """One table, users above items, and the graph of the training interactions."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.n_layers: int = config["n_layers"]
        pairs = dataset.inter_feat
        self.interactions = pair_matrix(
            pairs[self.USER_ID], pairs[self.ITEM_ID], (self.n_users, self.n_items)
        )
        self.graph = Graph(self.interactions)
        self.table = nn.Parameter(self.new_table(config["embedding_size"]))

    def new_table(self, width: int) -> Tensor:
        table = torch.empty(self.graph.n_nodes, width)
        for side in table.split([self.n_users, self.n_items]):
            self.initialise(side)
            side[0] = 0  # the padding row stays out of every whole-table sum
        return table

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_normal_(side)

    def layers(self, rows: Rows) -> list[Tensor]:
        """The table and each propagated layer, for the given nodes."""
        return linear_layers(self.kernels, self.graph, self.table, rows, self.n_layers)

    def output(self, rows: Rows) -> Tensor:
        """The final vectors of the given nodes."""
        raise NotImplementedError

    def encode(self) -> tuple[Tensor, Tensor]:
        output = self.output(Rows.everything(self.table))
        return output[: self.n_users], output[self.n_users :]

    def nodes(self, interaction: Interaction) -> list[Tensor]:
        """The table's rows for a batch's users, positive items and negative items."""
        users, positives = interaction[self.USER_ID], interaction[self.ITEM_ID]
        negatives = interaction.interaction.get(self.NEG_ITEM_ID, positives[:0])
        return [users, positives + self.n_users, negatives + self.n_users]

    def batch(self, interaction: Interaction) -> Batch:
        nodes = self.nodes(interaction)
        if self.kernels.keeps_shapes(self.table):
            users, positives, negatives = nodes
            return Batch(Rows.everything(self.table), users, positives, negatives, True)
        joined = torch.cat(nodes)
        rows = Rows.of(joined, self.graph.n_nodes)
        return Batch(rows, *rows.places(joined).split(list(map(len, nodes))))

    def drawn_batches(self, count: int, size: int) -> Iterator[Interaction]:
        """Batches drawn with replacement, so that tiny data fills them too."""
        drawn = torch.randint(self.interactions.nnz, (count, size))
        users, items = (torch.from_numpy(ids)[drawn].long() for ids in self.interactions.nonzero())
        sampler = NegativeSampler(self.interactions)
        for user, item in zip(users, items, strict=True):
            fields = {self.USER_ID: user, self.ITEM_ID: item, self.NEG_ITEM_ID: sampler(user)}
            yield Interaction(fields).to(self.table.device)
