"""`check_model()`: what every model must do, tried on a small data set."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.commands.stages.run_folder import train_into
from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.config.registry import Model
from recbole_siurec.config.settings import resolve
from recbole_siurec.errors import ContractError, InputError
from recbole_siurec.evaluation.full_ranking import pairs_of
from recbole_siurec.evaluation.ranking import all_scores
from recbole_siurec.inference.recommender import load
from recbole_siurec.kernels.functional import top_unseen
from recbole_siurec.recbole_adapter.checkpoint import TENSORS, describe
from recbole_siurec.search.space import fit_space, parse_space
from recbole_siurec.storage import archive
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.storage.run_folder import RUN
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup

_QUICK = {"epochs": 25, "learning_rate": 0.03, "train_batch_size": 256, "show_progress": False}
_USERS = torch.arange(1, 6)


def check_model(model: Model, dataset: Any = None, **settings: Any) -> dict[str, Any]:
    """Train a model a few times, and raise a `ContractError` that lists whatever it fails to do.

    The default data is made up, and its users keep to one of four groups of items. Any setting is
    a keyword. Returns the result of the longest run, with the checks that applied as `passed`.
    """
    with tempfile.TemporaryDirectory() as folder:
        dataset = _write_groups(Path(folder, "groups")) if dataset is None else dataset
        contract, passed, faults = _Contract(model, dataset, settings, Path(folder)), [], []
        for check in contract.checks():
            name = check.__name__.replace("_", " ")
            try:
                if check() is not NotImplemented:
                    passed.append(name)
            except Exception as error:
                faults.append((name, error))
    if faults:
        lines = "".join(f"\n- {name}: {type(error).__name__}: {error}" for name, error in faults)
        raise ContractError(f"{contract.entry.name} fails these checks:{lines}") from faults[0][1]
    return contract.result | {"passed": passed}


def _write_groups(folder: Path) -> Path:
    generator = np.random.default_rng(0)
    tables = {
        "inter": ["user_id:token\titem_id:token"]
        + [f"u{u}\ti{4 * i + u % 4}" for u in range(120) for i in generator.permutation(20)[:12]],
        "kg": ["head_id:token\trelation_id:token\ttail_id:token"]
        + [f"e{i}\tgroup\tg{i % 4}" for i in range(80)],
        "link": ["item_id:token\tentity_id:token"] + [f"i{i}\te{i}" for i in range(80)],
    }
    folder.mkdir()
    for suffix, lines in tables.items():
        (folder / f"{folder.name}.{suffix}").write_text("\n".join(lines) + "\n")
    return folder


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ContractError(otherwise)


def _scores(training: TrainingSetup) -> Tensor:
    return all_scores(training.model.eval(), training.loaders.parts["train"], _USERS)


class _Contract:
    """A check that does not apply to the model returns `NotImplemented`."""

    def __init__(self, model: Model, dataset: Any, settings: dict[str, Any], folder: Path) -> None:
        self.model, self.folder = model, folder
        self.settings = resolve(model, dataset, flags=_QUICK | settings)[0].completed()
        self.entry = self.settings.model
        if not self.entry.abilities.learns_from_pairs:
            raise InputError("check_model takes general and knowledge-graph models.")
        self.parts = read_splits(self.settings, find_data(self.settings, dataset))
        self.result: dict[str, Any] = {}

    def checks(self) -> list[Callable[[], Any]]:
        return [
            self.its_search_space_holds_valid_settings,
            self.every_parameter_gets_a_finite_gradient,
            self.a_step_is_the_same_on_every_backend,
            self.the_seed_decides_the_result,
            self.it_resumes_exactly,
            self.it_beats_popularity,
            self.it_scores_pairs_as_it_ranks,
            self.it_scores_the_same_when_loaded,
        ]

    def _built(self, **changes: Any) -> TrainingSetup:
        return TrainingSetup(self.settings.updated({"epochs": 2} | changes, "check"), self.parts)

    def _trained(self, **changes: Any) -> TrainingSetup:
        (training := self._built(**changes)).fit(verbose=False)
        return training

    def its_search_space_holds_valid_settings(self) -> Any:
        if not (text := self.entry.search_space()):
            return NotImplemented
        for dimension in fit_space(parse_space(text, "search_space"), self.settings):
            for value in dimension.points() if dimension.kind in ("choice", "quniform") else ():
                self.settings.updated({dimension.key: value}, dimension.origin)

    def every_parameter_gets_a_finite_gradient(self) -> Any:
        training = self._built(epochs=1)
        learned = {name: p for name, p in training.model.named_parameters() if p.requires_grad}
        if not learned:
            return NotImplemented
        gradients: dict[str, Tensor] = {}
        for name, parameter in learned.items():
            parameter.register_hook(partial(gradients.__setitem__, name))
        training.fit(verbose=False)
        for name in learned:
            _require(name in gradients and gradients[name].any(), f"the loss ignores {name}")
            _require(gradients[name].isfinite().all(), f"that of {name} is not finite")

    def a_step_is_the_same_on_every_backend(self) -> Any:
        def step(backend: str, seed: int = 0) -> Any:
            training = self._built(backend=backend, enable_amp=False)
            batch = next(iter(training.train_data)).to(training.config["device"])
            torch.manual_seed(seed)
            terms = training.model.loss_terms(batch)
            learned = [p for p in training.model.parameters() if p.requires_grad]
            loss = torch.stack(list(terms.values())).sum()
            return terms, torch.autograd.grad(loss, learned, allow_unused=True)

        if not (self.entry.is_plugin and self._built().model.overrides("loss_terms")):
            return NotImplemented
        reference = step("reference")
        try:
            for backend in ("torch", "auto"):
                torch.testing.assert_close(step(backend), reference, rtol=1e-3, atol=1e-5)
        except AssertionError:
            if step("reference", seed=1)[0] != reference[0]:
                return NotImplemented  # each backend draws its noise in its own way
            raise

    def the_seed_decides_the_result(self) -> None:
        first, second = (_scores(self._trained()) for _ in range(2))
        _require(torch.equal(first, second), "it draws from a generator that `seed` does not set")

    def it_resumes_exactly(self) -> Any:
        whole, states = self._built(epochs=3), []

        def keep() -> None:
            states.append(archive.to_bytes(whole.trainer.state(), describe=describe))

        whole.fit(verbose=False, plan=Plan(after_epoch=keep))
        if not states:
            return NotImplemented
        resumed = self._built(epochs=3)
        resumed.fit(verbose=False, plan=Plan(state=archive.from_bytes(states[0]).value(TENSORS)))
        losses = [[record["loss"] for record in x.trainer.history] for x in (whole, resumed)]
        _require(losses[0] == losses[1], "training changes something that state_dict() lacks")

    def it_beats_popularity(self) -> None:
        training, folder = (
            TrainingSetup(self.settings, self.parts),
            JobFolder(RUN, self.folder / "run", False),
        )
        self.result = train_into(folder, training, self.parts, time.perf_counter())
        del self.result["output"]
        trainer, ranking = training.trainer, training.loaders.ranking("valid")
        counts = torch.tensor(pairs_of(self.parts.train).sum(0)).float().repeat(len(ranking), 1)
        lists = top_unseen(counts, ranking.seen, max(trainer.settings.topk))[1]
        ranking.collect_lists(lists, trainer.eval_collector)
        metric = trainer.valid_metric
        own, popular = self.result["valid"][metric], trainer._collected_metrics()[metric]
        _require(own > popular, f"its validation {metric} is {own}, and popularity's {popular}")

    def it_scores_pairs_as_it_ranks(self) -> None:
        training = self._trained()
        ranked, dataset = _scores(training), training.loaders.parts["train"]
        items = 1 + 7 * _USERS % (dataset.item_num - 1)
        pairs = Interaction({dataset.uid_field: _USERS, dataset.iid_field: items})
        with torch.no_grad():
            scores = training.model.predict(dataset.join(pairs).to(ranked.device))
        expected = ranked[range(len(items)), items]
        torch.testing.assert_close(scores.view(-1), expected, rtol=1e-4, atol=1e-5)

    def it_scores_the_same_when_loaded(self) -> None:
        training, folder = self._built(), JobFolder(RUN, self.folder / "short", False)
        train_into(folder, training, self.parts, time.perf_counter())
        loaded, expected = load(folder.path, model=self.model), _scores(training).float().cpu()
        found = all_scores(loaded.model, loaded._run.rebuilt.dataset, _USERS).float()
        torch.testing.assert_close(found[:, 1:], expected[:, 1:], rtol=1e-4, atol=1e-5)
        best = loaded.recommend(loaded.user_ids[: len(_USERS)], top=1, exclude="none")
        served = torch.tensor(best["score"]).float()
        torch.testing.assert_close(served, expected[:, 1:].amax(1), rtol=1e-4, atol=1e-5)
