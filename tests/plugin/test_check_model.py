"""What every model of ours must do, and that the check of it finds a model's faults."""

import random

import pytest
import torch
from recbole.model.abstract_recommender import GeneralRecommender, KnowledgeRecommender

import recbole_siurec
from recbole_siurec import ContractError, LightGCN, check_model
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.recbole_adapter.model_builder import model_class
from tests.helpers import BRIEF, FITTED, SMALL, assemble, known_to, python, scores_of

each_model = pytest.mark.parametrize("name", builtin_models())
# The authors' contrast is for large data, and would spread these four clusters apart. Without
# noise, the backends can be compared.
GENTLE = SMALL | BRIEF | {"cl_weight": 0.02}
NOISELESS = {"noise": 0, "dropout": 0}


def test_the_registry_is_complete():
    assert set(builtin_models()) == {
        *("SIURec", "LightGCN", "SGL", "SimGCL", "XSimGCL", "AdaGCL", "DCCF", "BOD"),
        *("DirectAU", "GraphAU", "ProtoAU", "AUPlus", "TransE", "CompGCN"),
        *("SIURecPlus", "NormEASE", "DPP", "Cooccurrence", "NAC", "Auto"),
        *("LightGCL", "FastNCL", "BIGCF", "LightGCNpp", "EGCF", "BSL"),
        *("ChebyCF", "RP3beta", "WeightedItemKNN", "iALS"),
    }


@each_model
def test_it_keeps_the_contract(name, planted):
    assert issubclass(getattr(recbole_siurec, name), GeneralRecommender | KnowledgeRecommender)
    result = check_model(name, planted, **known_to(name, GENTLE | NOISELESS))
    assert len(result["passed"]) == (5 + (name == "Auto") if name in FITTED else 8)
    assert result["test"]["recall@10"] > 0.6
    assert (result["epochs_run"] == 0) == (name in FITTED)


@pytest.mark.parametrize("name", ["SimGCL", "XSimGCL", "ProtoAU", "AUPlus", "CompGCN"])
def test_noise_follows_the_seed_and_leaves_it_learning(name, planted):
    def trained(seed):
        quick = {"epochs": 10, "learning_rate": 0.03, "train_batch_size": 256, "split_seed": 1}
        training = assemble(name, planted, seed=seed, **quick, **known_to(name, GENTLE))
        assert training.fit()["recall@10"] > 0.6
        return scores_of(training.model)

    first = trained(1)
    assert torch.equal(first, trained(1))
    assert not torch.equal(first, trained(2))


@pytest.mark.parametrize("name", sorted(builtin_models().keys() - FITTED))
def test_scores_follow_the_weights(name, planted):
    model = assemble(name, planted, **SMALL).model.eval()
    before = scores_of(model)
    other = assemble(name, planted, seed=7, split_seed=2020, **SMALL).model.eval()
    model.load_state_dict(other.state_dict())
    assert not torch.equal(scores_of(model), before)
    assert torch.equal(scores_of(model), scores_of(other))


@each_model
def test_what_is_read_without_torch_is_what_the_class_declares(name):
    entry = builtin_models()[name]
    kind = model_class(entry)
    assert entry.schema is not kind.Settings
    assert entry.schema.model_json_schema() == kind.Settings.model_json_schema()
    assert entry.search_space() == kind.search_space
    unlisted = entry.own_keys - read_yaml(PROPERTIES / "model" / f"{name}.yaml").keys()
    assert unlisted <= {"rate_batch_size", "min_gain", "valid_users", "draw_users"}


def test_each_models_own_checks_answer_without_torch():
    code = """
import sys
from recbole_siurec.cli.main import main
from recbole_siurec.config.registry import builtin_models
calls = [[f"--model={name}", "--n_layerz=1"] for name in builtin_models()]
calls += [["--model=DPP", "--max_basket_size=99"], ["--model=XSimGCL", "--contrast_layer=9"]]
calls += [["--model=NAC", "--architecture=sim"], ["--model=SIURecPlus", "--omega=1,1,1"]]
print({main(call) for call in calls}, "torch" in sys.modules)
"""
    assert python(code).strip() == "{2} False"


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
        return {name: (1 + self.steps) * x for name, x in super().loss_terms(interaction).items()}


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
        check_model(model, epochs=8, **SMALL)
    assert [fault for fault in faults if fault not in str(raised.value)] == []
