"""Models that rank by inner products of vectors."""

from collections.abc import Callable
from typing import Self, TypeAlias

import torch
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.base.settings import VectorSettings
from recbole_siurec.config.abilities import Abilities


class VectorRecommender(PluginRecommender):
    """A model that ranks by the inner product of a user's and an item's vector.

    A subclass supplies `encode`, which is then called once for each evaluation. It also extends
    one of RecBole's base classes, such as `GeneralRecommender`.
    """

    Settings: TypeAlias = VectorSettings
    settings: VectorSettings
    abilities = Abilities(has_vectors=True)
    _vectors: tuple[Tensor, Tensor] | None = None

    def encode(self) -> tuple[Tensor, Tensor]:
        """Compute the vectors of all users and of all items.

        Returns:
            Tables shaped (n_users, width) and (n_items, width), whose row 0 is RecBole's padding.
        """
        raise NotImplementedError

    @property
    @override
    def ranks_by_vectors(self) -> bool:
        return not self.overrides("full_sort_predict")

    @torch.no_grad()
    def vectors(self) -> tuple[Tensor, Tensor]:
        """Return `encode()` in evaluation mode, which has no dropout or noise.

        Returns:
            Tables shaped (n_users, width) and (n_items, width). They are kept until the
            parameters can have changed.
        """
        if self._vectors is None:
            was_training = self.training
            super().train(False)
            self._vectors = self.encode()
            super().train(was_training)
        return self._vectors

    @override
    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self._vectors = None
        return super().calculate_loss(interaction)

    @override
    def predict(self, interaction: Interaction) -> Tensor:
        users, items = self.vectors()
        return (users[interaction[self.USER_ID]] * items[interaction[self.ITEM_ID]]).sum(1)

    @override
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        users, items = self.vectors()
        return (users[interaction[self.USER_ID]] @ items.T).view(-1)

    @override
    def train(self, mode: bool = True) -> Self:
        if mode or self.training:
            self._vectors = None
        return super().train(mode)

    @override
    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        self._vectors = None
        super()._load_from_state_dict(state, prefix, *rest)

    @override
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._vectors = None
        return super()._apply(fn, recurse)
