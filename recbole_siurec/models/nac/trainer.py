"""The trainer that searches NAC's operators before it trains them."""

from typing import Any

from recbole_siurec.models.nac.model import NAC
from recbole_siurec.models.siurec import probes
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.schedule import Schedule

_CHECK_RATE = 0.05  # at the usual rate, a short training would favour whatever starts fastest


class NACTrainer(GradientTrainer):
    model: NAC

    def _prepare(self, train_data: Any) -> Any:
        if not self.model.searched:
            with self._aside():  # so that giving the found architecture repeats this very run
                self.model.search()
        return super()._prepare(train_data)

    def _run_epoch(self, train_data: Any, valid_data: Any, saved: bool) -> dict[str, Any]:
        is_long = 0 < probes.SHORT_RUN * self.model.settings.check_epochs < self.epochs
        if valid_data and is_long and self.model.search_seconds and not self.start_epoch:
            self._check(train_data, valid_data)
        return super()._run_epoch(train_data, valid_data, saved)

    def _check(self, train_data: Any, valid_data: Any) -> None:
        """Keep the found architecture only if it beats LightGCN's in a short training."""
        model, rewind, whole = self.model, self._rewinder(), self.schedule
        rivals = dict.fromkeys([("sym",) * model.n_layers, tuple(model.architecture)], 0.0)
        if len(rivals) == 1:
            return
        batches, epochs = probes.batches_and_epochs(train_data, model.settings.check_epochs)
        for names in rivals:
            model.architecture, self.schedule = list(names), Schedule("cosine", _CHECK_RATE, epochs)
            with self._aside():
                for epoch in range(epochs):
                    self._train_epoch(batches, epoch)
                rivals[names] = self._valid_epoch(valid_data)[0]
            rewind()
        best = (max if self.valid_metric_bigger else min)(rivals, key=rivals.__getitem__)
        model.architecture, self.schedule = list(best), whole
        model.checked = {",".join(names): score for names, score in rivals.items()}
        self.logger.info(f"Validation chose --architecture={','.join(best)}, of {model.checked}")

    def state(self) -> dict[str, Any]:
        own = {"search_seconds": self.model.search_seconds, "checked": self.model.checked}
        return super().state() | own

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.model.search_seconds = state.get("search_seconds", 0.0)
        self.model.checked = state.get("checked", {})
