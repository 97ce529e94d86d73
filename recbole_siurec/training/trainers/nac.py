"""The trainer that searches NAC's operators before it trains them."""

from typing import Any

from recbole_siurec.models.general.nac import NAC
from recbole_siurec.training.gradient import GradientTrainer


class NACTrainer(GradientTrainer):
    model: NAC

    def _prepare(self, train_data: Any) -> Any:
        if not self.model.searched:
            with self._aside():  # so that giving the found architecture repeats this very run
                self.model.search()
        return super()._prepare(train_data)

    def state(self) -> dict[str, Any]:
        return super().state() | {"search_seconds": self.model.search_seconds}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.model.search_seconds = state.get("search_seconds", 0.0)
