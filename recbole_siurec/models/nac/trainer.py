"""The trainer that searches NAC's operators before it trains through them."""

from typing import Any

from typing_extensions import override

from recbole_siurec.models.nac.model import NAC
from recbole_siurec.models.nac.operator_names import LIGHTGCN_OPERATOR
from recbole_siurec.models.siurec.probes import MIN_RUN_TO_PROBE_RATIO
from recbole_siurec.models.trials import plan_probe
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.interfaces import BatchSource, EvalData, TrainData
from recbole_siurec.training.schedule import Schedule

_CHECK_RATE = 0.05  # at the usual rate, a short training would favour whatever starts fastest


class NACTrainer(GradientTrainer):
    """Runs the search, checks its result against LightGCN on validation, and trains the better."""

    model: NAC

    @override
    def _prepare(self, train_data: TrainData) -> BatchSource:
        if not self.model.searched:
            with (
                self._fork_random_state()
            ):  # so that giving the resulting architecture repeats this very run
                self.model.search()
        return super()._prepare(train_data)

    @override
    def _run_epoch(
        self, train_data: BatchSource, valid_data: EvalData | None, saved: bool
    ) -> dict[str, Any]:
        if valid_data and self.start_epoch == 0 and self._is_worth_checking():
            self._check_against_lightgcn(train_data, valid_data)
        return super()._run_epoch(train_data, valid_data, saved)

    def _is_worth_checking(self) -> bool:
        has_searched = self.model.search_seconds > 0
        return (
            has_searched
            and 0 < MIN_RUN_TO_PROBE_RATIO * self.model.settings.check_epochs < self.epochs
        )

    def _check_against_lightgcn(self, train_data: BatchSource, valid_data: EvalData) -> None:
        """Keep the search's architecture only if it beats LightGCN's in a short training."""
        model = self.model
        lightgcn = [LIGHTGCN_OPERATOR] * model.n_layers
        if model.architecture == lightgcn:
            return
        rewind = self._save_rewind_point()
        real_schedule = self.schedule
        batches, n_epochs = plan_probe(train_data, model.settings.check_epochs)
        scores = {}
        for architecture in (lightgcn, model.architecture):
            model.architecture = architecture
            self.schedule = Schedule("cosine", _CHECK_RATE, n_epochs)
            with self._fork_random_state():
                for epoch in range(n_epochs):
                    self._train_epoch(batches, epoch)
                scores[",".join(architecture)], _ = self._valid_epoch(valid_data)
            rewind()
        self.schedule = real_schedule

        pick_best = max if self.valid_metric_bigger else min
        best = pick_best(scores, key=scores.__getitem__)
        model.architecture = best.split(",")
        model.check_scores = scores
        self.logger.info(f"Validation chose --architecture={best}, of {scores}")

    @override
    def state(self) -> dict[str, Any]:
        return super().state() | {
            "search_seconds": self.model.search_seconds,
            "checked": self.model.check_scores,
        }

    @override
    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.model.search_seconds = state.get("search_seconds", 0.0)
        self.model.check_scores = state.get("checked", {})
