"""What every model of ours must do."""

from functools import partial

import pytest
import torch
from helpers import BRIEF, SMALL, assemble, known_to, scores_of
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender, KnowledgeRecommender

import recbole_siurec
from recbole_siurec.config.catalog import our_models
from recbole_siurec.config.settings import resolve
from recbole_siurec.search.space import fit_space, parse_space

QUICK = SMALL | BRIEF | {"epochs": 25, "learning_rate": 0.03, "train_batch_size": 256}
each_model = pytest.mark.parametrize("name", our_models())
UNTRAINED = {"NormEASE", "Cooccurrence"}
each_trained = pytest.mark.parametrize("name", sorted(our_models().keys() - UNTRAINED))


def test_the_registry_is_complete():
    assert set(our_models()) == {
        *("SIURec", "LightGCN", "SGL", "SimGCL", "XSimGCL", "AdaGCL", "DCCF", "BOD"),
        *("DirectAU", "GraphAU", "ProtoAU", "AUPlus", "TransE", "CompGCN"),
        *("SIURecPlus", "NormEASE", "DPP", "Cooccurrence", "NAC"),
    }


@each_trained
def test_every_parameter_gets_a_finite_gradient(name, planted):
    training = assemble(name, planted, epochs=1, **SMALL, **known_to(name, BRIEF))
    assert isinstance(training.model, GeneralRecommender | KnowledgeRecommender)
    gradients = {}
    for key, parameter in training.model.named_parameters():
        parameter.register_hook(partial(gradients.__setitem__, key))
    training.fit()
    assert gradients.keys() == dict(training.model.named_parameters()).keys()
    for gradient in gradients.values():
        assert gradient.isfinite().all()
        assert gradient.any()


@each_trained
@pytest.mark.parametrize("backend", ["torch", "auto"])
def test_a_step_is_the_same_on_every_backend(name, backend, planted):
    results = []
    for kernels in ("reference", backend):
        options = {"dropout": 0} if name == "CompGCN" else {}
        options |= {"noise": 0} if "noise" in our_models()[name].own_keys else {}
        training = assemble(name, planted, backend=kernels, **SMALL, **options)
        terms = training.model.loss_terms(next(iter(training.train_data)))
        results.append(
            (
                terms,
                torch.autograd.grad(
                    sum(terms.values()), [*training.model.parameters()], allow_unused=True
                ),
            )
        )
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)


@each_trained
def test_the_seed_decides_the_result(name, planted):
    def trained(seed):
        training = assemble(
            name, planted, seed=seed, split_seed=1, epochs=2, **SMALL, **known_to(name, BRIEF)
        )
        training.fit()
        return scores_of(training.model)

    first = trained(1)
    assert torch.equal(first, trained(1))
    assert not torch.equal(first, trained(2))


@pytest.fixture(scope="module")
def popular(planted, tmp_path_factory):
    return recbole_siurec.run("Pop", planted, output=tmp_path_factory.mktemp("pop"))["test"][
        "recall@10"
    ]


@each_model
def test_it_learns_and_survives_saving(name, planted, popular):
    # The authors' weights are for large data, and would spread these four clusters apart.
    weak = {"cl_weight": 0.02} if "cl_weight" in our_models()[name].own_keys else {}
    result = recbole_siurec.run(name, planted, **known_to(name, QUICK), **weak)
    assert result["test"]["recall@10"] > max(2 * popular, 0.6)

    loaded = recbole_siurec.load(result["output"])
    model = loaded.model
    users = torch.arange(1, 6)
    ranked = model.full_sort_predict(Interaction({"user_id": users})).view(5, -1)
    items = torch.tensor([3, 80, 1, 17, 40])
    torch.testing.assert_close(
        model.predict(Interaction({"user_id": users, "item_id": items})), ranked[range(5), items]
    )
    best = loaded.recommend(loaded.user_ids[:5], top=1, exclude="none")
    torch.testing.assert_close(torch.tensor(best["score"]).float(), ranked[:, 1:].max(1).values)


@each_trained
def test_scores_follow_the_weights(name, planted):
    model = assemble(name, planted, **SMALL).model.eval()
    before = scores_of(model)
    other = assemble(name, planted, seed=7, split_seed=2020, **SMALL).model.eval()
    model.load_state_dict(other.state_dict())
    assert not torch.equal(scores_of(model), before)
    assert torch.equal(scores_of(model), scores_of(other))


@each_model
def test_its_search_space_holds_valid_settings(name):
    settings, _ = resolve(name, "data")
    space = fit_space(parse_space(settings.model.search_space(), name), settings)
    for dimension in space:
        for value in dimension.points():
            assert settings.updated({dimension.key: value}, name)[dimension.key] == value
