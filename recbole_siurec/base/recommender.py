"""What all models share: a model supplies an encoder and named loss terms, the base the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender, GeneralRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.settings import GraphSettings, ModelSettings, VectorSettings
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.fields import validated
from recbole_siurec.errors import InputError
from recbole_siurec.kernels import Kernels, choose, for_width
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.nn.propagation import linear_layers
from recbole_siurec.nn.sampling import NegativeSampler
from recbole_siurec.recbole_adapter.checkpoint import on_device

# A parameter, its gradient, Adam's two moments, the best copy, and the encoded vectors.
_TABLES = 6
_BYTES_PER_INTERACTION = 100  # the graph, the sampler, an epoch's order and negatives


class PluginRecommender(AbstractRecommender):
    """Any model built on this package. docs/own-models.md explains what one declares."""

    Settings: TypeAlias = ModelSettings
    settings: ModelSettings
    defaults: ClassVar[dict[str, Any]] = {}  # of any setting; ours are in `properties/model`
    aliases: ClassVar[dict[str, str]] = {}  # from another name to the setting's
    search_space: str | None = None
    trainer: str | type | None = None  # a class, or module:Class
    needs_trainer: bool | str | None = None  # true if one loss cannot train it
    abilities: ClassVar[Abilities] = Abilities()
    gathers_bfloat16 = True  # whether `enable_amp` reaches any of its kernels
    tables_per_layer = 2  # held during a step, for the estimate of memory
    squares_per_layer = 0  # likewise, of width by width, with the optimiser's copies
    input_type = InputType.PAIRWISE
    n_ranks = 1  # a loss term that sums over the batch sees only one rank's share of it
    place: Tensor  # on the model's device and of its type, as it may have no parameter

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.settings = validated(self.Settings, config, type(self).__name__)
        self.backend: str = config["backend"] or "auto"
        self.enable_amp = bool(config["enable_amp"])
        self.register_buffer("place", torch.zeros(()), persistent=False)
        self._fitted: dict[str, Any] | None = None

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        """The weighted terms of a batch's loss, by name. Without them a model is only fitted."""
        return {}

    def fit(self) -> dict[str, Any]:
        """What follows from the training data without gradients. It is stored, as `fitted`."""
        return {}

    def after_step(self) -> None:
        """Restore any constraint on the parameters."""

    def summary(self) -> dict[str, Any]:
        """What training found besides the parameters; it joins the run's result.

        Its entry `chosen` holds settings that a refit takes over.
        """
        return {}

    def vectors(self) -> tuple[Tensor, Tensor] | None:
        """The vectors of all users and of all items, if it has any."""
        return None

    @property
    def ranks_by_vectors(self) -> bool:
        """Whether the scores are the inner products of `vectors()`."""
        return False

    def similarity_rows(self) -> Tensor | None:
        """Rows whose inner products say how alike items are, if its vectors do not say so best."""
        return None

    def scoring_arrays(self) -> dict[str, Any] | None:
        """For one of our own models: the `kind` of NumPy scorer that serves it, and its arrays."""
        return None

    @classmethod
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        """About how many bytes training takes beyond the loaded data."""
        nodes = dataset.user_num + getattr(dataset, "entity_num", dataset.item_num)
        row, layers = 4 * (config["embedding_size"] or 0), config["n_layers"] or 0
        rows = (_TABLES + layers * cls.tables_per_layer) * nodes
        rows += (6 + 3 * layers) * min(nodes, 3 * batch_size)
        rows += cls.squares_per_layer * max(1, layers) * row // 4
        if config["backend"] == "reference":
            rows += 6 * layers * 2 * len(dataset)
        return rows * row + _BYTES_PER_INTERACTION * len(dataset)

    @classmethod
    def overrides(cls, method: str) -> bool:
        """Whether a class other than this package's base classes supplies the method."""
        return getattr(cls, method).__module__ != __name__

    @property
    def kernels(self) -> Kernels:
        backend = for_width(self.backend, getattr(self.settings, "embedding_size", 0))
        half = self.enable_amp and self.training and torch.is_grad_enabled()
        return choose(backend, self.place.device, self.place.dtype, half)

    @property
    def fitted(self) -> dict[str, Any]:
        return self.fit_once()

    def fit_once(self) -> dict[str, Any]:
        if self._fitted is None:
            with torch.no_grad():
                result = self.fit()
            if not isinstance(result, dict):
                raise InputError(
                    f"{type(self).__name__}.fit must return a dictionary, to be stored."
                )
            self._fitted = on_device(result, self.place.device)
        return self._fitted

    def other_parameter(self) -> dict[str, Any]:
        return super().other_parameter() | ({"_fitted": self._fitted} if self._fitted else {})

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The entry for a plain RecBole trainer."""
        if self.needs_trainer:
            raise InputError(
                f"A plain Trainer would skip a part of {type(self).__name__}'s training. Use "
                f"{self.trainer}, which get_trainer also returns."
            )
        self.after_step()
        with torch.autocast(self.place.device.type, enabled=False):  # the kernels take float32
            terms = list(self.loss_terms(interaction).values())
        return torch.stack(terms).sum() if terms else self.place.clone().requires_grad_()

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        super()._apply(*arguments, **options)
        self._fitted = on_device(self._fitted, self.place.device)
        return self

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if "unused" not in self._parameters:  # format 1 holds one for a model with nothing to learn
            state.pop(prefix + "unused", None)
        super()._load_from_state_dict(state, prefix, *rest)


class VectorRecommender(PluginRecommender):
    """Ranks by the inner product of user and item vectors, which it encodes once per evaluation."""

    Settings: TypeAlias = VectorSettings
    settings: VectorSettings
    abilities = Abilities(has_vectors=True)
    _vectors: tuple[Tensor, Tensor] | None = None

    def encode(self) -> tuple[Tensor, Tensor]:
        """The vectors of all users and of all items."""
        raise NotImplementedError

    @property
    def ranks_by_vectors(self) -> bool:
        return not self.overrides("full_sort_predict")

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

    def pairs(self, x: Tensor, most_pairs: int | None = None) -> tuple[Tensor, Tensor]:
        """The user's and the item's row of `x` for each of the first pairs."""
        users, items = self.users[:most_pairs], self.positives[:most_pairs]
        return x.index_select(0, users), x.index_select(0, items)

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

    Settings: TypeAlias = GraphSettings
    settings: GraphSettings

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.n_layers = self.settings.n_layers
        pairs = dataset.inter_feat
        self.interactions = pair_matrix(
            pairs[self.USER_ID], pairs[self.ITEM_ID], (self.n_users, self.n_items)
        )
        self.graph = Graph(self.interactions)
        self.table = nn.Parameter(self.new_table(self.settings.embedding_size))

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

    @property
    def every_row(self) -> Rows:
        return Rows.everything(self.graph.indptr[1:])

    def encode(self) -> tuple[Tensor, Tensor]:
        output = self.output(self.every_row)
        return output[: self.n_users], output[self.n_users :]

    def without_padding(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The users' and the items' rows of a table of all nodes."""
        _, users, _, items = x.split([1, self.n_users - 1, 1, self.n_items - 1])
        return users, items

    def nodes(self, interaction: Interaction) -> list[Tensor]:
        """The table's rows for a batch's users, positive items and negative items."""
        users, positives = interaction[self.USER_ID], interaction[self.ITEM_ID]
        negatives = interaction.interaction.get(self.NEG_ITEM_ID, positives[:0])
        return [users, positives + self.n_users, negatives + self.n_users]

    def batch(self, interaction: Interaction) -> Batch:
        nodes = self.nodes(interaction)
        if self.kernels.keeps_shapes(self.table):
            users, positives, negatives = nodes
            return Batch(self.every_row, users, positives, negatives, True)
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
