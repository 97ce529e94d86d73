"""`check_model()`: what every model must do, tried on a small data set."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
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
from recbole_siurec.evaluation.full_ranking import gather_pairs
from recbole_siurec.evaluation.ranking import all_scores
from recbole_siurec.kernels.functional import top_unseen
from recbole_siurec.live.loading import load
from recbole_siurec.recbole_adapter.checkpoint import TORCH_BUILDERS, encode_torch_value
from recbole_siurec.recbole_adapter.model_builder import model_class
from recbole_siurec.search.space import adapt_space, parse_space
from recbole_siurec.storage import archive
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.storage.run_folder import RUN
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup

# Settings with which most models learn the made-up data quickly.
_QUICK = {"epochs": 25, "learning_rate": 0.03, "train_batch_size": 256, "show_progress": False}
_SHORT_EPOCHS = 3
_USERS = torch.arange(1, 6)  # those whose scores are compared
_assert_same_scores = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5)
_assert_same_step = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-5)

# The made-up data.
_N_USERS = 120
_N_GROUPS = 4
_ITEMS_PER_GROUP = 20
_ITEMS_PER_USER = 12


def check_model(model: Model, dataset: object = None, **settings: Any) -> dict[str, Any]:
    """Train a model a few times, and check that it does what every model must do.

    It checks, where each applies, that:

    - the search space holds valid settings, and every parameter gets a finite gradient;
    - a step is the same on every backend, the seed decides the result, and training resumes
      exactly;
    - the model beats popularity on validation;
    - `predict` agrees with the scores of all items, and the stored run scores the same when loaded.

    Args:
        model: A class, a name, `FILE.py:Class` or `package.module:Class`.
        dataset: A name, a path or data in memory. The default is made up: each of its users keeps
            to one of four groups of items.
        **settings: Any settings.

    Returns:
        The result of the longest run, with the names of the checks that applied under `passed`.

    Raises:
        ContractError: Some checks fail. The message lists them all.
        InputError: A setting is wrong, or the model scores rows of features.
    """
    passed = []
    faults: dict[str, Exception] = {}
    with tempfile.TemporaryDirectory() as folder:
        if dataset is None:
            dataset = _write_made_up_data(Path(folder, "groups"))
        contract = _Contract(model, dataset, settings, Path(folder))
        for check in contract.checks():
            name = check.__name__.replace("_", " ")
            try:
                check()
            except _NotApplicableError:
                continue
            except Exception as error:
                faults[name] = error
            else:
                passed.append(name)
        if not faults:
            result = contract.long_run.result
            return {key: result[key] for key in result if key != "output"} | {"passed": passed}
    lines = [f"- {name}: {type(error).__name__}: {error}" for name, error in faults.items()]
    message = "\n".join([f"{contract.entry.name} fails these checks:", *lines])
    raise ContractError(message) from next(iter(faults.values()))


def _write_made_up_data(folder: Path) -> Path:
    """Write atomic files in which a user takes only items of one group, and return their folder."""
    generator = np.random.default_rng(0)
    interactions = ["user_id:token\titem_id:token\tposition:float"]
    for user in range(_N_USERS):
        members = generator.permutation(_ITEMS_PER_GROUP)[:_ITEMS_PER_USER]
        for position, member in enumerate(members):
            interactions.append(f"u{user}\ti{_N_GROUPS * member + user % _N_GROUPS}\t{position}")
    triples = ["head_id:token\trelation_id:token\ttail_id:token"]
    links = ["item_id:token\tentity_id:token"]
    for item in range(_N_GROUPS * _ITEMS_PER_GROUP):
        triples.append(f"e{item}\tgroup\tg{item % _N_GROUPS}")
        links.append(f"i{item}\te{item}")
    folder.mkdir()
    for suffix, lines in {"inter": interactions, "kg": triples, "link": links}.items():
        (folder / f"{folder.name}.{suffix}").write_text("\n".join(lines) + "\n")
    return folder


class _NotApplicableError(Exception):
    """A check raises this if it does not apply to the model."""


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ContractError(fault)


def _score_all_items(training: TrainingSetup) -> Tensor:
    """Return the scores of `_USERS`, shaped (users, n_items)."""
    return all_scores(training.model.eval(), training.loaders.splits["train"], _USERS)


def _losses_by_epoch(training: TrainingSetup) -> list[dict[str, float]]:
    return [record["loss"] for record in training.trainer.history]


@dataclass(frozen=True)
class _Run:
    """A finished training that several checks look at.

    Attributes:
        training: The model and its trainer.
        scores: The scores of `_USERS` at its end, shaped (users, n_items).
        result: Its `result.json` with `output`, if it was saved in a run folder.
        states: The trainer's serialised state after each epoch, if it was not saved.
    """

    training: TrainingSetup
    scores: Tensor
    result: dict[str, Any]
    states: list[bytes]


class _Contract:
    """The checks of one model. Each is named as its report reads, and raises if it fails."""

    def __init__(
        self, model: Model, dataset: object, settings: dict[str, Any], folder: Path
    ) -> None:
        self.model = model
        self.folder = folder
        resolved, _ = resolve(model, dataset, flags=_QUICK | settings)
        self.settings = resolved.complete()
        self.entry = self.settings.model
        if self.entry.abilities.needs_features:
            raise InputError("check_model takes general, knowledge-graph and sequential models.")
        self.splits = read_splits(self.settings, find_data(self.settings, dataset))
        if self.settings.undeclared:
            self._build()  # an unknown key is the caller's mistake, and no fault of the model

    def checks(self) -> list[Callable[[], None]]:
        """Return the checks, in the order of the report."""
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

    def _build(self, **changes: object) -> TrainingSetup:
        """Return a short training that has not started."""
        settings = self.settings.with_layer({"epochs": _SHORT_EPOCHS} | changes, "check")
        return TrainingSetup(settings, self.splits)

    def _train_and_save(self, training: TrainingSetup, folder_name: str) -> _Run:
        folder = JobFolder(RUN, self.folder / folder_name, False)
        result = train_into(folder, training, self.splits, time.perf_counter())
        return _Run(training, _score_all_items(training), result, states=[])

    @cached_property
    def short_run(self) -> _Run:
        """A short training, with the states from which it can be resumed."""
        training = self._build()
        states = []

        def keep_state() -> None:
            states.append(archive.to_bytes(training.trainer.state(), describe=encode_torch_value))

        training.fit(verbose=False, plan=Plan(after_epoch=keep_state))
        return _Run(training, _score_all_items(training), result={}, states=states)

    @cached_property
    def saved_short_run(self) -> _Run:
        """The same short training again, into a run folder."""
        return self._train_and_save(self._build(), "short")

    @cached_property
    def long_run(self) -> _Run:
        """A training with all its epochs, into a run folder."""
        training = TrainingSetup(self.settings, self.splits)
        if not training.runs_epochs:
            return self.saved_short_run
        return self._train_and_save(training, "run")

    def its_search_space_holds_valid_settings(self) -> None:
        text = self.entry.search_space()
        if not text:
            raise _NotApplicableError
        for dimension in adapt_space(parse_space(text, "search_space"), self.settings):
            if dimension.distribution in ("choice", "quniform"):
                for value in dimension.points():
                    self.settings.with_layer({dimension.key: value}, dimension.origin)

    def every_parameter_gets_a_finite_gradient(self) -> None:
        # This needs a training of its own: a hook switches off the update inside the backward pass.
        training = self._build(epochs=1)
        learned = {
            name: parameter
            for name, parameter in training.model.named_parameters()
            if parameter.requires_grad
        }
        if not learned:
            raise _NotApplicableError
        gradients: dict[str, Tensor] = {}
        for name, parameter in learned.items():
            parameter.register_hook(partial(gradients.__setitem__, name))
        training.fit(verbose=False)
        for name in learned:
            _require(name in gradients and gradients[name].any(), f"the loss ignores {name}")
            _require(gradients[name].isfinite().all(), f"that of {name} is not finite")

    def _compute_step(
        self, backend: str, seed: int = 0
    ) -> tuple[dict[str, Tensor], tuple[Tensor | None, ...]]:
        """Return the loss terms of the first batch, and the gradient of each parameter."""
        training = self._build(backend=backend, enable_amp=False)
        batch = next(iter(training.train_data)).to(training.config["device"])
        torch.manual_seed(seed)
        terms = training.model.loss_terms(batch)
        loss = torch.stack(list(terms.values())).sum()
        learned = [
            parameter for parameter in training.model.parameters() if parameter.requires_grad
        ]
        return terms, torch.autograd.grad(loss, learned, allow_unused=True)

    def a_step_is_the_same_on_every_backend(self) -> None:
        if not (self.entry.is_plugin and model_class(self.entry).overrides("loss_terms")):
            raise _NotApplicableError
        reference = self._compute_step("reference")
        try:
            for backend in ("torch", "auto"):
                _assert_same_step(self._compute_step(backend), reference)
        except AssertionError:
            reference_terms, _ = reference
            terms_of_other_seed, _ = self._compute_step("reference", seed=1)
            if terms_of_other_seed != reference_terms:
                # The loss draws noise, and each backend draws it in its own way.
                raise _NotApplicableError from None
            raise

    def the_seed_decides_the_result(self) -> None:
        are_equal = torch.equal(self.short_run.scores, self.saved_short_run.scores)
        _require(are_equal, "it draws from a generator that `seed` does not set")

    def it_resumes_exactly(self) -> None:
        uninterrupted = self.short_run
        if not uninterrupted.states:
            raise _NotApplicableError
        resumed = self._build()
        first_state = archive.from_bytes(uninterrupted.states[0]).value(TORCH_BUILDERS)
        resumed.fit(verbose=False, plan=Plan(state=first_state))
        are_equal = _losses_by_epoch(resumed) == _losses_by_epoch(uninterrupted.training)
        _require(are_equal, "training changes something that state_dict() lacks")

    def it_beats_popularity(self) -> None:
        run = self.long_run
        trainer = run.training.trainer
        ranking = run.training.loaders.ranking("valid")
        item_counts = torch.tensor(gather_pairs(self.splits.train).sum(0)).float()
        popularity = item_counts.repeat(len(ranking), 1)
        _, popular_lists = top_unseen(popularity, ranking.seen, max(trainer.settings.topk))
        ranking.collect_lists(popular_lists, trainer.eval_collector)
        metric = trainer.valid_metric
        popular_score = trainer._collected_metrics()[metric]
        score = run.result["valid"][metric]
        fault = f"its validation {metric} is {score}, and popularity's {popular_score}"
        _require(score > popular_score, fault)

    def it_scores_pairs_as_it_ranks(self) -> None:
        run = self.short_run
        dataset = run.training.loaders.splits["train"]
        items = 1 + 7 * _USERS % (dataset.item_num - 1)  # spread out, and never the padding
        pairs = Interaction({dataset.uid_field: _USERS, dataset.iid_field: items})
        with torch.no_grad():
            scores = run.training.model.predict(dataset.join(pairs).to(run.scores.device))
        _assert_same_scores(scores.view(-1), run.scores[range(len(items)), items])

    def it_scores_the_same_when_loaded(self) -> None:
        run = self.saved_short_run
        expected = run.scores.float().cpu()[:, 1:]  # without the padding
        loaded = load(run.result["output"], model=self.model)
        dataset = loaded._run.torch_model.dataset
        if self.entry.abilities.needs_order:
            dataset = dataset.with_pasts([dataset])
        _assert_same_scores(all_scores(loaded.model, dataset, _USERS).float()[:, 1:], expected)
        if self.entry.abilities.needs_order:  # A list follows the user's held-out items too.
            # Where the test hid nothing, `exclude="none"` asks for the test's lists.
            is_as_tested = not loaded._run.serving_arrays.test_excluded_splits
            earlier = list(self.splits.by_name().values())[: 2 if is_as_tested else 3]
            expected = all_scores(loaded.model, dataset.with_pasts(earlier), _USERS)[:, 1:]
        best = loaded.recommend(loaded.user_ids[: len(_USERS)], top=1, exclude="none")
        _assert_same_scores(torch.tensor(best["score"]).float(), expected.amax(1))
