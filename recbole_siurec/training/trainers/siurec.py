"""The trainer that gives SIURec its one-shot weighting, and chooses its penalties on validation."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.models.general.siurec import SIURec
from recbole_siurec.nn.one_shot import GradientWindow
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.trainers.climb import Point, climb
from recbole_siurec.training.trainers.normease import Chooser, listed

# reg_weight is a multiple of its start value.
_AXES = {
    "reg_weight": tuple(3.0**power for power in range(-4, 6)),
    "reach_weight": (0, 2),
    "alpha_factor": (0, 0.01, 0.1, 1, 2.5, 6.25),
}
_AS_PUBLISHED: Point = {"reg_weight": 1, "reach_weight": 0, "alpha_factor": 1}
# Where the first start fails, all its neighbours fail too, and no climb would leave it.
_CAUTIOUS: Point = {"reg_weight": 1, "reach_weight": 2, "alpha_factor": 0}
_PROBE_MARGIN = 0.01  # a short probe is noisy
_PROBE_USERS = 8192
_STEPS_A_PROBE_EPOCH = 20  # at least
_RATE_SCALE, _MOST_RATE = 0.2, 0.6
SHORT_RUN = 4  # a run of no more than so many times probe_epochs has no probes


class SIURecTrainer(GradientTrainer):
    _window: GradientWindow | None = None

    @property
    def weighted(self) -> SIURec:
        """The model, or that part of it whose loss is weighted."""
        return next(part for part in self.model.modules() if isinstance(part, SIURec))

    def _prepare(self, train_data: Any) -> Any:
        """Train the weighting window first; training goes on from its tables."""
        if not self.weighted.solved:
            self.model.train()
            self.weighted.solve_weights(self.optimizer)
            if not self.weighted.settings.keep_moments:
                self.optimizer.state.clear()
        return super()._prepare(train_data)

    def _fewest_steps(self) -> float:
        """SIURec sits near chance for about 2 / rate steps."""
        return (
            3 / self.learning_rate if self.settings.min_steps is None else self.settings.min_steps
        )

    def _run_epoch(self, train_data: Any, valid_data: Any, saved: bool) -> dict[str, Any]:
        probes = self.weighted.probed and self._is_worth_probing()
        if valid_data and not self.start_epoch and probes:
            self._probe(train_data, self._chooser(valid_data))
        return super()._run_epoch(train_data, valid_data, saved)

    def _is_worth_probing(self) -> bool:
        return self.epochs > SHORT_RUN * self.weighted.settings.probe_epochs

    def _chooser(self, valid_data: Any) -> Chooser:
        return Chooser(self, valid_data, _PROBE_USERS)

    def _rewinder(self) -> Callable[[], None]:
        """Each call puts back the weights and the optimiser as they are now."""
        weights, moments = copy.deepcopy((self.weights(), self.optimizer.state_dict()))

        def rewind() -> None:
            self.load_weights(weights)
            self.optimizer.load_state_dict(copy.deepcopy(moments))

        return rewind

    def _probe(self, train_data: Any, chooser: Chooser) -> None:
        """Short trainings from the window's end, each on a cosine of its own."""
        model, settings, rewind = self.weighted, self.weighted.settings, self._rewinder()
        typical_l2, solved = model.reg_weight, model.alpha_u / model.small_data_factor
        epochs = settings.probe_epochs * math.ceil(_STEPS_A_PROBE_EPOCH / len(train_data))
        axes = {name: _AXES[name] for name in model.probed}
        scales_rate = "reg_weight" in axes and self.pace.rate_batch_size

        def use(point: Point) -> Point:
            rewind()
            self.optimizer.state.clear()  # the window's huge gradients would damp all the steps
            if "reg_weight" in point:
                point = point | {"reg_weight": typical_l2 * point["reg_weight"]}
            if scales_rate:  # the L2 sets the size of the table's entries, and so that of a step
                size = (point["reg_weight"] * model.table.numel()) ** -0.5
                point = point | {"learning_rate": min(_RATE_SCALE * size, _MOST_RATE)}
            if "alpha_factor" in point:
                model.alpha_u = solved * point["alpha_factor"]
            self._adopt(point)
            self.rate = self.schedule.peak
            return point

        def probe(point: Point) -> float:
            tried, whole = use(point), self.schedule
            self.schedule = replace(whole, kind="cosine", epochs=epochs)
            with self._aside():  # every probe sees the same batches
                for epoch in range(epochs):
                    self._train_epoch(train_data, epoch)
            self.schedule = whole
            return chooser.score(tried)

        first, other = ({name: x[name] for name in axes} for x in (_AS_PUBLISHED, _CAUTIOUS))
        best = climb(axes, first, probe, settings.graph_trials, _PROBE_MARGIN, other)
        self.logger.info(f"Probes chose {listed(use(best))}")

    def _adopt(self, chosen: dict[str, Any]) -> None:
        """A refit is given `model.chosen`, so that also switches off the rules it replaces."""
        model = self.weighted
        model.chosen = chosen | {"keep_moments": False} if chosen else {}
        for name in chosen.keys() & _AXES.keys():
            setattr(model, name, chosen[name])
        if "alpha_factor" in chosen:
            model.small_data_factor = model.chosen["full_alpha_pairs"] = 1
        if "learning_rate" in chosen:
            self.learning_rate, model.chosen["rate_batch_size"] = chosen["learning_rate"], None
            self.pace = self.pace.model_copy(update={"rate_batch_size": None})
            self.schedule = replace(self.schedule, peak=self.learning_rate)

    def state(self) -> dict[str, Any]:
        return super().state() | {"chosen": self.weighted.chosen}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._adopt(state.get("chosen", {}))

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> tuple[float, ...]:
        self._window = GradientWindow() if self.weighted.settings.variant == "CW" else None
        totals = super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
        if self._window is not None:
            self.weighted.adopt(self._window)
        return totals

    def _step(self, interaction: Interaction, step: int) -> Tensor:
        if self._window is not None and step < (model := self.weighted).settings.window_steps:
            # The gradient ratio depends on the batch size, so it is always taken at the window's.
            model.observe(interaction[: model.settings.window_batch_size], self._window)
        return super()._step(interaction, step)
