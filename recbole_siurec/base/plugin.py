"""What all models share: a model supplies its scores and named loss terms, the base the rest."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import InputType
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.settings import ModelSettings
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.fields import validate_section
from recbole_siurec.errors import InputError
from recbole_siurec.kernels import Kernels, backend_for_width, choose
from recbole_siurec.recbole_adapter.checkpoint import move_to_device

# A parameter, its gradient, Adam's two moments, the best copy, and the encoded vectors.
_TABLE_COPIES = 6
_BYTES_PER_FLOAT = 4
# The graph, the sampler, and an epoch's order and negatives.
BYTES_PER_INTERACTION = 100
# The modules of the three classes whose methods are only defaults. The other base classes, such
# as `Blend`, bring a loss or a ranking, and so count as overriding.
_MODULES_OF_DEFAULTS = frozenset(
    f"recbole_siurec.base.{name}" for name in ("plugin", "vectors", "graph")
)


class PluginRecommender(AbstractRecommender):
    """The base of every model that is built on this package.

    A model that learns by gradients supplies `loss_terms`, and one that is computed from the data
    supplies `fit`. It may have both. docs/guides/own-models.md has worked examples.

    A subclass of a built-in model keeps that model's settings, defaults, recipes and trainer.

    Attributes:
        Settings: The pydantic class with a field for each of the model's keys. It subclasses the
            parent model's `Settings`. Its `idle()` may return `{reason: "key key"}` for keys that
            the others leave without effect, and a user who changes one is warned.
        settings: This run's values of those keys, already checked.
        defaults: Default values for any other setting, such as `learning_rate`. The built-in
            models keep theirs in `properties/model/NAME.yaml`.
        aliases: Other names for the model's keys, as `{alias: key}`.
        search_space: What `tune` searches, in the format of `hyper.test`.
        trainer: The model's trainer, as a class or as `module:Class`. The default is
            `GradientTrainer`, or `FitTrainer` for a model without a loss.
        needs_trainer: Whether descending one loss would skip a part of the training. RecBole's
            plain `Trainer` is then refused.
        abilities: What the model needs and what it can do.
        gathers_bfloat16: Whether `enable_amp` reaches any of the model's kernels. If not, a user
            who sets it is warned.
        tables_per_layer: For `memory`, how many tensors of shape (nodes, width) a training step
            holds for each layer.
        squares_per_layer: Likewise for tensors of shape (width, width), the optimiser's copies
            included.
        n_ranks: How many processes share each batch. A loss term that sums over the batch sees
            only one rank's share, so multiply it by this.
        backend: The setting `backend`, from which `kernels` are chosen.
        enable_amp: The setting `enable_amp`: whether training may gather from bfloat16.
        input_type: What RecBole's loaders give the model. The default is pairs with negatives.
        place: A scalar tensor that is always on the model's device and of its float type, also in
            a model without parameters. `tensor.to(self.place)` gives a tensor both.
    """

    Settings: TypeAlias = ModelSettings
    settings: ModelSettings
    defaults: ClassVar[dict[str, Any]] = {}
    aliases: ClassVar[dict[str, str]] = {}
    search_space: str | None = None
    trainer: str | type | None = None
    needs_trainer: bool | str | None = None
    abilities: ClassVar[Abilities] = Abilities()
    gathers_bfloat16 = True
    tables_per_layer = 2
    squares_per_layer = 0
    input_type = InputType.PAIRWISE
    n_ranks = 1
    place: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        """Check the model's settings, and keep them as `settings`.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split.

        Raises:
            InputError: If a setting is missing or out of range, or two contradict each other.
        """
        super().__init__(config, dataset)
        self.settings = validate_section(self.Settings, config, type(self).__name__)
        self.backend: str = config["backend"] or "auto"
        self.enable_amp = bool(config["enable_amp"])
        self.register_buffer("place", torch.zeros(()), persistent=False)
        self._fitted: dict[str, Any] | None = None

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        """Compute the terms of one batch's loss. A model without any is only fitted.

        Args:
            interaction: The batch. It has the columns `USER_ID` and `ITEM_ID`, and `NEG_ITEM_ID`
                if negatives are sampled.

        Returns:
            A scalar for each term, already weighted, by name. The trainer descends their sum, and
            logs and draws each of them.
        """
        return {}

    def fit(self) -> dict[str, Any]:
        """Compute what follows from the training data without gradients.

        It is called once, before any epoch. The result is stored in the run, so a loaded model is
        not fitted again.

        Returns:
            Numbers, arrays, tensors and sparse matrices by name. They come back as `fitted`.
        """
        return {}

    def after_step(self) -> None:
        """Restore any constraint on the parameters, in place, after a step of the optimiser."""

    def summary(self) -> dict[str, Any]:
        """Report what training found besides the parameters.

        Returns:
            Entries for `result.json`. The entry `chosen` holds settings that a refit takes over.
        """
        return {}

    def vectors(self) -> tuple[Tensor, Tensor] | None:
        """Return the vectors of all users and of all items, if the model has any.

        Returns:
            Tables shaped (n_users, width) and (n_items, width), whose row 0 is RecBole's padding,
            or `None`.
        """
        return None

    @property
    def ranks_by_vectors(self) -> bool:
        """Whether the scores are exactly the inner products of `vectors()`."""
        return False

    def similarity_rows(self) -> Tensor | None:
        """Return what `--diversity` compares, if the item vectors do not serve best.

        Returns:
            Rows shaped (n_items, width) whose inner products say how alike two items are, or
            `None` to compare the item vectors.
        """
        return None

    def scoring_arrays(self) -> dict[str, Any] | None:
        """Return what a NumPy scorer needs to serve a built-in model without torch.

        Returns:
            The scorer's name under `kind`, and its arrays under the names that it reads. `None`
            leaves the model to be served from its vectors, or by torch.
        """
        return None

    @classmethod
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        """Estimate the memory of a training before the model is built, for `check_memory`.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split.
            batch_size: The number of pairs in a batch.

        Returns:
            About how many bytes training takes beyond the loaded data.
        """
        n_nodes = dataset.user_num + getattr(dataset, "entity_num", dataset.item_num)
        width = config["embedding_size"] or 0
        n_layers = config["n_layers"] or 0
        table_rows = (_TABLE_COPIES + n_layers * cls.tables_per_layer) * n_nodes
        batch_rows = (6 + 3 * n_layers) * min(n_nodes, 3 * batch_size)
        square_rows = cls.squares_per_layer * max(1, n_layers) * width
        n_rows = table_rows + batch_rows + square_rows
        if config["backend"] == "reference":  # it holds a message for each edge
            n_edges = 2 * len(dataset)
            n_rows += 6 * n_layers * n_edges
        return _BYTES_PER_FLOAT * width * n_rows + BYTES_PER_INTERACTION * len(dataset)

    @classmethod
    def overrides(cls, method: str) -> bool:
        """Return whether the model replaces a method's default.

        The defaults are those of `PluginRecommender`, `VectorRecommender` and `GraphRecommender`.
        """
        return getattr(cls, method).__module__ not in _MODULES_OF_DEFAULTS

    @property
    def kernels(self) -> Kernels:
        """The heavy operations, such as `product` and `bpr`, on the backend that suits now.

        The choice follows the device and whether the model is training, so do not keep it.
        """
        backend = backend_for_width(self.backend, getattr(self.settings, "embedding_size", 0))
        allows_bfloat16 = self.enable_amp and self.training and torch.is_grad_enabled()
        return choose(backend, self.place.device, self.place.dtype, allows_bfloat16)

    @property
    def fitted(self) -> dict[str, Any]:
        """What `fit()` returned, with its tensors on the model's device."""
        return self.fit_once()

    def fit_once(self) -> dict[str, Any]:
        """Return the result of `fit()`, which is called only if none is kept or loaded.

        Raises:
            InputError: If `fit` returns no dictionary.
        """
        if self._fitted is None:
            with torch.no_grad():
                result = self.fit()
            if not isinstance(result, dict):
                raise InputError(
                    f"{type(self).__name__}.fit must return a dictionary, to be stored."
                )
            self._fitted = move_to_device(result, self.place.device)
        return self._fitted

    def other_parameter(self) -> dict[str, Any]:
        """Return what a checkpoint holds beside the state dict, the result of `fit` included."""
        values = super().other_parameter()
        if self._fitted:
            return values | {"_fitted": self._fitted}
        return values

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """Return the sum of `loss_terms`. This is the entry for a plain RecBole trainer.

        Raises:
            InputError: If the model `needs_trainer`.
        """
        if self.needs_trainer:
            raise InputError(
                f"A plain Trainer would skip a part of {type(self).__name__}'s training. Use "
                f"{self.trainer}, which get_trainer also returns."
            )
        self.after_step()  # a plain trainer has no hook for it, so it follows the previous step
        with torch.autocast(self.place.device.type, enabled=False):  # the kernels take float32
            terms = list(self.loss_terms(interaction).values())
        if not terms:
            return self.place.clone().requires_grad_()
        return torch.stack(terms).sum()

    @override
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._fitted = move_to_device(self._fitted, self.place.device)
        return self

    @override
    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        # Format 1 holds a dummy parameter of this name for a model with nothing to learn.
        if "unused" not in self._parameters:
            state.pop(prefix + "unused", None)
        super()._load_from_state_dict(state, prefix, *rest)
