"""Trainers that choose settings on validation: NormEASE's, and all of SIURecPlus's."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch

from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.kernels.functional import top_unseen
from recbole_siurec.models.general.normease import ItemItemRecommender
from recbole_siurec.models.general.siurecplus import SIURecPlus
from recbole_siurec.nn.item_item import ItemSettings
from recbole_siurec.storage.checkpoint import load_checkpoint, save_checkpoint
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.loop import Metrics
from recbole_siurec.training.trainers.climb import Point, climb
from recbole_siurec.training.trainers.siurec import SIURecTrainer

# item_l2 and reg_weight are multiples of their start values.
_ITEM_AXES = {
    "half_life": (0, 20, 10, 5, 2.5, 1.25),
    "item_l2": tuple(2.5**power for power in range(-4, 5)),
    "item_power": (-0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.4),
    "item_dropout": (0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85),
    "user_power": (0, 0.25, 0.5, 0.75, 1),
}
_GRAPH_AXES = {
    "alpha_factor": tuple(2.5**power for power in range(-4, 4)),
    "reg_weight": tuple(2.0**power for power in range(-5, 4)),
}
_PROBE_MARGIN = 0.02  # a short probe is noisy, and favours whatever converges first
_BLENDS = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)
_BLEND_WITHOUT_VALIDATION = 0.5


def _listed(settings: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:.3g}" for name, value in settings.items())


class _Chooser(GradientTrainer):
    model: ItemItemRecommender

    def _sample(self, valid_data: Any) -> Any:
        whole = self._fastest_form(valid_data)
        return (
            whole.sample(self.config["search_users"]) if isinstance(whole, FullRanking) else whole
        )

    def _merit(self, result: Metrics) -> float:
        return result[self.valid_metric] * (1 if self.valid_metric_bigger else -1)

    def _try(self, settings: dict[str, float], sample: Any) -> float:
        result = self._valid_epoch(sample)[1]
        self.logger.info(
            f"tried {_listed(settings)}: {self.valid_metric} {result[self.valid_metric]}"
        )
        return self._merit(result)

    def _open_axes(self, axes: dict[str, Any]) -> dict[str, Sequence[float]]:
        return {name: axis for name, axis in axes.items() if self.config[name] is None}

    def _choose_item_settings(self, valid_data: Any) -> None:
        model, axes, split = self.model, self._open_axes(_ITEM_AXES), self.config["eval_args"]
        if split["order"] != "TO" and "TS" not in split["split"]:
            axes.pop("half_life", None)
        start = asdict(model.item_start) | ({"item_l2": 1} if "item_l2" in axes else {})
        sample = self._sample(valid_data)

        def use(point: Point) -> Point:
            if "item_l2" in axes:
                typical = model.item_item.typical_l2(point["user_power"])
                point = point | {"item_l2": point["item_l2"] * typical}
            model.use_item_settings(ItemSettings(**point))
            return point

        use(
            climb(
                axes, start, lambda point: self._try(use(point), sample), self.config["item_trials"]
            )
        )


class NormEASETrainer(_Chooser, FitTrainer):
    def _run_epoch(self, train_data: Any, valid_data: Any, saved: bool) -> dict[str, Any]:
        """Its one epoch is the search."""
        if valid_data:
            self._choose_item_settings(valid_data)
        self.logger.info(f"Item-item settings: {_listed(asdict(self.model.item_settings))}")
        return super()._run_epoch(train_data, valid_data, saved)


class SIURecPlusTrainer(_Chooser, SIURecTrainer):
    """Short probes choose the graph model's settings; it then trains alone, and is blended last."""

    model: SIURecPlus
    _probing = False

    def fit(
        self, train_data: Any, valid_data: Any = None, *arguments: Any, **options: Any
    ) -> tuple[float, Metrics | None]:
        self.model.blend = 0.0
        super().fit(train_data, valid_data, *arguments, **options)
        if self.best:
            self.load_weights(self.best)
        self._blend(valid_data)
        self.logger.info(f"Chosen: {_listed(self.model.summary()['chosen'])}")
        if self.best:
            self._add_choices_to(self.best)
            if self.saved_model_file and ranks.is_first():
                state = load_checkpoint(self.saved_model_file)
                self._add_choices_to(state)
                save_checkpoint(state, self.saved_model_file)
        return self.best_valid_score, self.best_valid_result

    def _add_choices_to(self, saved: dict[str, Any]) -> None:
        present = self.model.state_dict()
        for name in ("item_state", "_extra_state"):
            saved["state_dict"][name] = present[name].to("cpu", copy=True)

    def _run_epoch(self, train_data: Any, valid_data: Any, saved: bool) -> dict[str, Any]:
        if valid_data and not self.start_epoch:
            self._choose_graph_settings(train_data, self._sample(valid_data))
        return super()._run_epoch(train_data, valid_data, saved)

    def _schedule(self, epochs_done: float) -> None:
        if self._probing:
            self._decay_rate(epochs_done, self.config["probe_epochs"])
        else:
            super()._schedule(epochs_done)

    def _choose_graph_settings(self, train_data: Any, sample: Any) -> None:
        model, axes = self.model, self._open_axes(_GRAPH_AXES)
        if not model.solves_alpha:
            axes.pop("alpha_factor", None)
        weights, moments = copy.deepcopy((self.weights(), self.optimizer.state_dict()))

        def use(point: Point) -> Point:
            self.load_weights(weights)
            self.optimizer.load_state_dict(copy.deepcopy(moments))
            model.alpha_u *= point["alpha_factor"]
            model.alpha_factor *= point["alpha_factor"]
            model.reg_weight *= point["reg_weight"]
            return {"alpha_factor": model.alpha_factor, "reg_weight": model.reg_weight}

        def probe(point: Point) -> float:
            settings, self._probing = use(point), True
            with self._aside():  # every probe sees the same batches
                for epoch in range(self.config["probe_epochs"]):
                    self._train_epoch(train_data, epoch)
            self._probing = False
            return self._try(settings, sample)

        start = dict.fromkeys(_GRAPH_AXES, 1.0)
        use(climb(axes, start, probe, self.config["graph_trials"], _PROBE_MARGIN))

    def _blend(self, valid_data: Any) -> None:
        model, given = self.model, self.config["blend"]
        if not valid_data:
            model.blend = _BLEND_WITHOUT_VALIDATION if given is None else given
            return
        model.blend = 1.0
        self._choose_item_settings(valid_data)
        blends = [0.0, *_BLENDS] if given is None else sorted({0.0, given, 1.0})
        results = dict(
            zip(blends, self._validate(blends, self._fastest_form(valid_data)), strict=True)
        )
        best = max(blends, key=lambda blend: self._merit(results[blend]))
        model.blend = best if given is None else given
        self.best_valid_result = results[model.blend]
        self.best_valid_score = self.best_valid_result[self.valid_metric]
        named = {"SIURec": 0.0, "NormEASE": 1.0, "blend": model.blend}
        model.part_scores = {name: results[at][self.valid_metric] for name, at in named.items()}
        scores = ", ".join(f"{name} {score:.4f}" for name, score in model.part_scores.items())
        self.logger.info(f"Validation {self.valid_metric}: {scores}")

    @torch.no_grad()
    def _validate(self, blends: list[float], valid_data: Any) -> list[Metrics]:
        """Each blend's metrics; for a full ranking, from one pass over the two parts' scores."""
        model, results = self.model.eval(), []
        if not isinstance(valid_data, FullRanking):
            for model.blend in blends:
                results.append(self._valid_epoch(valid_data)[1])
            return results
        return ranks.from_first(lambda: self._rank_under(blends, valid_data))

    def _rank_under(self, blends: list[float], valid_data: FullRanking) -> list[Metrics]:
        model, results = self.model, []
        k, lists = max(self.config["topk"]), []
        for start in range(0, len(valid_data), model.users_per_block):
            block = slice(start, start + model.users_per_block)
            users, seen = valid_data.users[block], valid_data.seen[block]
            graph, items = model.parts(model.histories[users.numpy()], model.vectors()[0][users])
            lists.append(
                torch.stack([top_unseen(graph.lerp(items, w), seen, k)[1] for w in blends])
            )
        for each in torch.cat(lists, dim=1):
            valid_data.collect_lists(each, self.eval_collector)
            results.append(self._collected_metrics())
        return results
