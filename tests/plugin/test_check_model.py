"""What every built-in model must do, and that the check of it finds a model's faults."""

import random

import pytest
import torch

import recbole_siurec
from recbole_siurec import ContractError, LightGCN, check_model
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.training import FitTrainer, trainer_for
from tests.helpers import BRIEF, SMALL, assemble, known_to, scores_of

# The authors' contrast is for large data, and would spread these four clusters apart. Without
# noise, the backends can be compared.
GENTLE = SMALL | BRIEF | {"cl_weight": 0.02}
NOISELESS = {"noise": 0, "dropout": 0}
EPOCHS = 10
EPOCHS_OF_SLOW_LEARNERS = {"SimGCL": 25}
RESUME_CHECK = "it resumes exactly"
CHECKS_OF_A_LOSS = ("every parameter gets a finite gradient", "a step is the same on every backend")
CHECKS_OF_ANY_MODEL = (
    "its search space holds valid settings",
    "the seed decides the result",
    "it beats popularity",
    "it scores pairs as it ranks",
    "it scores the same when loaded",
)


def runs_epochs(name):
    return not issubclass(trainer_for(getattr(recbole_siurec, name)), FitTrainer)


@pytest.mark.parametrize("name", builtin_models())
def test_it_keeps_the_contract(name, planted):
    settings = known_to(name, GENTLE | NOISELESS)
    epochs = EPOCHS_OF_SLOW_LEARNERS.get(name, EPOCHS)
    result = check_model(name, planted, epochs=epochs, **settings)
    expected = set(CHECKS_OF_ANY_MODEL)
    if runs_epochs(name):
        expected |= {*CHECKS_OF_A_LOSS, RESUME_CHECK}
    elif builtin_models()[name].abilities.has_ranker:
        expected.add(RESUME_CHECK)
    assert set(result["passed"]) == expected
    assert result["test"]["recall@10"] > 0.6
    assert (result["epochs_run"] > 0) == runs_epochs(name)


@pytest.mark.parametrize("name", ["SimGCL", "XSimGCL", "ProtoAU", "AUPlus", "CompGCN"])
def test_noise_follows_the_seed_and_leaves_it_learning(name, planted):
    def train(seed, epochs):
        quick = {"epochs": epochs, "learning_rate": 0.03, "train_batch_size": 256, "split_seed": 1}
        training = assemble(name, planted, seed=seed, **quick, **known_to(name, GENTLE))
        return training.fit()["recall@10"], scores_of(training.model)

    recall, _ = train(seed=1, epochs=10)
    assert recall > 0.6
    first, again, other = (train(seed, epochs=1)[1] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("name", list(filter(runs_epochs, builtin_models())))
def test_scores_follow_the_weights(name, planted):
    model = assemble(name, planted, **SMALL).model.eval()
    before = scores_of(model)
    other = assemble(name, planted, seed=7, split_seed=2020, **SMALL).model.eval()
    model.load_state_dict(other.state_dict())
    assert not torch.equal(scores_of(model), before)
    assert torch.equal(scores_of(model), scores_of(other))


class Idle(LightGCN):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.spare = torch.nn.Parameter(torch.ones(1))


class Unseeded(LightGCN):
    def initialise(self, side):
        torch.nn.init.normal_(side, std=0.1 + random.SystemRandom().random() / 100)


class Forgetful(LightGCN):
    steps = 0

    def after_step(self):
        self.steps += 1

    def output(self, rows):
        return super().output(rows) * (1 + self.steps)

    def loss_terms(self, interaction):
        terms = super().loss_terms(interaction)
        return {name: (1 + self.steps) * term for name, term in terms.items()}


class Backwards(LightGCN):
    def full_sort_predict(self, interaction):
        return -super().full_sort_predict(interaction)


class Fussy(LightGCN):
    search_space = "reg_weight choice [-1, 1]"

    def loss_terms(self, interaction):
        terms = super().loss_terms(interaction)
        return terms | {"l2": terms["l2"] + (self.kernels.name == "torch")}


@pytest.mark.parametrize(
    ("model", "faults"),
    [
        (Idle, ["the loss ignores spare"]),
        (Unseeded, ["the seed decides"]),
        (Forgetful, ["it resumes exactly", "when loaded"]),
        (Backwards, ["it beats popularity", "pairs as it ranks"]),
        (Fussy, ["search space", "every backend"]),
    ],
)
def test_the_check_names_each_fault(model, faults):
    with pytest.raises(ContractError) as raised:
        check_model(model, epochs=4, **SMALL)
    assert [fault for fault in faults if fault not in str(raised.value)] == []
