"""Models that propagate a table over the user-item graph, and the notation of their equations."""

from collections.abc import Iterator
from typing import Any, ClassVar, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.batch import Batch
from recbole_siurec.base.scaling import DataProfile, Rule
from recbole_siurec.base.settings import GraphSettings
from recbole_siurec.base.vectors import VectorRecommender
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.nn.propagation import linear_layers
from recbole_siurec.nn.sampling import NegativeSampler


class GraphRecommender(VectorRecommender, GeneralRecommender):
    """A model that propagates one table of vectors over the graph of the training pairs.

    A subclass supplies `output` and `loss_terms`. A node is a row of the table: user u is node u,
    and item i is node `n_users + i`. Id 0 of either side is RecBole's padding.

    The subclasses' docstrings write their equations in this notation:

        E⁰            the table
        Â             the graph D^-½ A D^-½, with Eˡ = Â Eˡ⁻¹ for l = 1 … L
        Z             the final vectors; a pair's score is z_u · z_i
        X[u], X[i]    the rows of the batch's B users and positive items, repeats kept
        X[j]          the rows of its sampled negative items
        X[U], X[I]    the rows of its distinct users and distinct positive items
        BPR(Z)        the mean of softplus(z_u · z_j − z_u · z_i)
        NCE(X, Y)     InfoNCE on cosines at the temperature τ; row a of X must pick row a of Y
        AL(X, Y)      alignment: the mean of ‖x̄_a − ȳ_a‖², where x̄ = x / ‖x‖
        UN(X)         uniformity: log of the mean of exp(−2 ‖x̄_a − x̄_b‖²) over a ≠ b
        SQ(X, …)      the sum of the squared Frobenius norms
        FRO(X, …)     the sum of the Frobenius norms, not squared
        noise(X)      X + ε sign(X) ⊙ r, where each row of r is a random unit vector ≥ 0
        sg(X)         X without its gradient
        λ, λ_cl       the settings `reg_weight` and `cl_weight`

    A step costs the whole graph, however small its batch. So the built-in subclasses, except
    SIURec, take large steps by default: most of them 20 epochs of at most 16 steps, on a cosine
    from the rate 0.06. That is short for large sparse data, so raise `epochs` there before you cite
    a figure. Setting `learning_rate`, `train_batch_size`, `max_batches` or `learner`, also in a
    search space or in a subclass's `defaults`, switches off all that `properties/large_steps.yaml`
    lists for the model. It then has the authors' constant rate, small batches and early stopping,
    as it does under `register()`. On a few thousand pairs such an epoch is only a few steps, and
    some models end below popularity. `--recipe=authors` adds the authors' weights.

    Those weights were made for large sparse data, and on dense data they swamp the ranking loss. So
    some settings are empty by default, and are scaled to the training pairs, without validation.
    The result shows them as `chosen`, and a refit takes them over. They are no substitute for
    `tune`.

    - The density is the chance that the user of one random pair has taken the item of another. Data
      is sparse up to 0.01, as Beauty, Gowalla and Yelp2018 are, and dense from 0.2, as ml-100k and
      ML-1M are. In between, a weight is interpolated on logarithmic scales, and a count or a switch
      takes the nearer side.
    - The factor s = 1 − √(users / pairs) − √(items / pairs), which is at least 0.2, lowers a
      uniformity's weight where more of the graph is noise.

    The built-in baselines follow their authors' code where that differs from the paper. Each is
    tested against a dense computation, but none is checked against its paper's full text or against
    a run of the official code, so their notes on departures are incomplete. The small constants
    inside the originals' logarithms are left out, and the padding stays out of every sum. Most
    contrasts look only at a batch's first `contrast_rows` pairs.

    Attributes:
        table: The learned vectors, users above items, shaped (n_users + n_items, width).
        graph: Â, for `kernels.product` and the other kernels.
        interactions: The training pairs as a sparse 0/1 matrix, shaped (n_users, n_items).
        n_layers: L, the number of propagated layers.
        scaled_defaults: For each setting that may be left empty, the rule that gives it a value.
            `settings` then holds that value.
    """

    Settings: TypeAlias = GraphSettings
    settings: GraphSettings
    scaled_defaults: ClassVar[dict[str, Rule]] = {}

    def __init__(self, config: Config, dataset: Dataset) -> None:
        """Build the graph, and draw the table's start values.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split.
        """
        super().__init__(config, dataset)
        self.n_layers = self.settings.n_layers
        pairs = dataset.inter_feat
        self.interactions = pair_matrix(
            pairs[self.USER_ID], pairs[self.ITEM_ID], (self.n_users, self.n_items)
        )
        self._empty_keys = [
            key for key in self.scaled_defaults if getattr(self.settings, key) is None
        ]
        if self._empty_keys:
            data = DataProfile.measure(self.interactions)
            self.scaled_values = {
                key: rule.value_for(data) for key, rule in self.scaled_defaults.items()
            }
        self.graph = Graph(self.interactions)
        self.table = nn.Parameter(self.new_table(self.settings.embedding_size))

    @property
    def scaled_values(self) -> dict[str, float]:
        """The settings that `scaled_defaults` names. Setting them keeps those that a user gave."""
        return {key: getattr(self.settings, key) for key in self.scaled_defaults}

    @scaled_values.setter
    def scaled_values(self, values: dict[str, float]) -> None:
        filled = {key: values[key] for key in self._empty_keys if key in values}
        self.settings = self.settings.model_copy(update=filled)

    @override
    def other_parameter(self) -> dict[str, Any]:
        values = super().other_parameter()
        if not self.scaled_defaults:
            return values
        # A refitted model is loaded on more pairs than gave it these values.
        return values | {"scaled_values": self.scaled_values}

    @override
    def summary(self) -> dict[str, Any]:
        chosen = {key: self.scaled_values[key] for key in self._empty_keys}
        return {"chosen": chosen} if chosen else {}

    def new_table(self, width: int) -> Tensor:
        """Return start values for all nodes, shaped (nodes, width), drawn by `initialise`."""
        table = torch.empty(self.graph.n_nodes, width)
        for side in table.split([self.n_users, self.n_items]):
            self.initialise(side)
            side[0] = 0  # the padding row stays out of every whole-table sum
        return table

    def initialise(self, side: Tensor) -> None:
        """Fill the users' or the items' rows of a new table with random values, in place."""
        nn.init.xavier_normal_(side)

    def layers(self, rows: Rows) -> list[Tensor]:
        """Propagate the table as LightGCN does. The last layer is computed only where it is read.

        Args:
            rows: The nodes whose vectors are wanted, such as `batch.rows`.

        Returns:
            E⁰, E¹, …, Eᴸ, each shaped (len(rows.nodes), width).
        """
        return linear_layers(self.kernels, self.graph, self.table, rows, self.n_layers)

    def output(self, rows: Rows) -> Tensor:
        """Compute the final vectors, whose inner products are the scores.

        Args:
            rows: The nodes whose vectors are wanted. `rows.nodes` holds their rows in `table`.

        Returns:
            Z, shaped (len(rows.nodes), width).
        """
        raise NotImplementedError

    @property
    def every_row(self) -> Rows:
        """All nodes, for `layers` and `output`."""
        # This has an entry for each node, which a subclass's table need not have.
        return Rows.everything(self.graph.indptr[1:])

    @override
    def encode(self) -> tuple[Tensor, Tensor]:
        output = self.output(self.every_row)
        return output[: self.n_users], output[self.n_users :]

    def without_padding(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """Split a table of all nodes into the users' and the items' rows, less the padding."""
        _, users, _, items = table.split([1, self.n_users - 1, 1, self.n_items - 1])
        return users, items

    def nodes(self, interaction: Interaction) -> list[Tensor]:
        """Return the nodes of a batch's users, of its positive items and of its negative items."""
        users = interaction[self.USER_ID]
        positives = interaction[self.ITEM_ID]
        negatives = interaction.interaction.get(self.NEG_ITEM_ID, positives[:0])
        return [users, positives + self.n_users, negatives + self.n_users]

    def batch(self, interaction: Interaction) -> Batch:
        """Find the nodes that a batch reads, so that only their vectors need be computed.

        Args:
            interaction: The batch, as `loss_terms` receives it.

        Returns:
            Those nodes as `rows`, and the index of each user, positive and negative among them.
        """
        nodes = self.nodes(interaction)
        if self.kernels.keeps_shapes(self.table):
            users, positives, negatives = nodes
            return Batch(self.every_row, users, positives, negatives, keeps_shapes=True)
        all_nodes = torch.cat(nodes)
        rows = Rows.from_nodes(all_nodes, self.graph.n_nodes)
        users, positives, negatives = rows.indices_of(all_nodes).split([len(ids) for ids in nodes])
        return Batch(rows, users, positives, negatives)

    def drawn_batches(self, n_batches: int, batch_size: int) -> Iterator[Interaction]:
        """Yield batches of training pairs, with one negative item for each pair.

        The pairs are drawn with replacement, so that tiny data fills the batches too.

        Args:
            n_batches: How many batches to draw.
            batch_size: The number of pairs in each.
        """
        pair_idx = torch.randint(self.interactions.nnz, (n_batches, batch_size))
        user_batches, item_batches = (
            torch.from_numpy(ids)[pair_idx].long() for ids in self.interactions.nonzero()
        )
        sampler = NegativeSampler(self.interactions)
        for users, items in zip(user_batches, item_batches, strict=True):
            fields = {self.USER_ID: users, self.ITEM_ID: items, self.NEG_ITEM_ID: sampler(users)}
            yield Interaction(fields).to(self.table.device)
