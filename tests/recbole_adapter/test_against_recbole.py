"""Splits, metrics and results against stock RecBole's."""

import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from recbole.utils import get_model, get_trainer, init_seed

import recbole_siurec
from benchmarks.stock_lightgcn import STOCK_DEFAULTS, as_stock
from recbole_siurec.recbole_adapter import repair_stack
from tests.helpers import (
    SMALL,
    assemble,
    known_to,
    planted_frame,
    prepare,
    write_atomic,
    write_planted,
)

METRICS = [
    *("Recall", "MRR", "NDCG", "Hit", "MAP", "Precision", "ItemCoverage", "AveragePopularity"),
    *("GiniIndex", "ShannonEntropy", "TailPercentage"),
]
COLUMNS = {"load_col": {"inter": ["user_id", "item_id", "rating", "timestamp"]}}


def stock_data(model, folder, **settings):
    repair_stack()
    config = Config(model, folder.name, config_dict={"data_path": str(folder.parent), **settings})
    init_seed(config["seed"], config["reproducibility"])
    return config, create_dataset(config)


@pytest.mark.recbole_internals
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"seed": 7, "eval_args": {"split": {"RS": [7, 1, 2]}}},
        {"eval_args": {"order": "TO"}},
        {"eval_args": {"group_by": "none"}},
        *(
            {"eval_args": {"split": {"LS": mode}}}
            for mode in ("valid_and_test", "valid_only", "test_only")
        ),
        {"user_inter_num_interval": "[3,inf)", "item_inter_num_interval": "[8,inf)"},
        {"val_interval": {"rating": "[3,inf)"}, "rm_dup_inter": "first"},
    ],
    ids=str,
)
def test_the_split_is_recboles_row_for_row(tmp_path, settings):
    folder = tmp_path / "uneven"
    folder.mkdir()
    write_atomic(folder / "uneven.inter", planted_frame(users=200, each=5))
    expected = stock_data("BPR", folder, **COLUMNS, **settings)[1].build()
    _, splits = prepare("SIURec", folder, **COLUMNS, **settings)
    for split, stock in zip(splits.by_name().values(), expected, strict=True):
        for field in ("user_id", "item_id"):
            assert split.inter_feat[field].tolist() == stock.inter_feat[field].tolist()
            assert split.field2id_token[field].tolist() == stock.field2id_token[field].tolist()


@pytest.mark.recbole_internals
def test_dropping_unlinked_items_gives_recboles_data(tmp_path):
    folder = write_planted(tmp_path / "partly", linked=70)
    expected = stock_data("CKE", folder)[1].build()
    _, splits = prepare("TransE", folder, keep_unlinked_items=False)
    for split, stock in zip(splits.by_name().values(), expected, strict=True):
        assert torch.equal(split.inter_feat["item_id"], stock.inter_feat["item_id"])
    for field in ("head_id", "relation_id", "tail_id"):
        assert torch.equal(splits.train.kg_feat[field], expected[0].kg_feat[field])


@pytest.mark.parametrize(
    "name", ["SIURec", pytest.param("BPR", marks=pytest.mark.recbole_internals), "NeuMF"]
)
def test_full_ranking_gives_recboles_metrics(planted, name):
    scoring = {
        "metrics": METRICS,
        "topk": [3, 20],
        "valid_metric": "NDCG@3",
        "metric_decimal_place": 6,
    }
    training = assemble(name, planted, epochs=2, **scoring, **known_to(name, SMALL))
    valid = training.fit()
    config, dataset = stock_data("BPR", planted, **scoring)
    train, *held_out = data_preparation(config, dataset)
    trainer = Trainer(config, training.model)
    trainer.eval_collector.data_collect(train)
    assert [valid, training.test()] == [
        trainer.evaluate(data, load_best_model=False) for data in held_out
    ]


@pytest.mark.parametrize(
    "name", ["BPR", pytest.param("LightGCN", marks=pytest.mark.recbole_internals), "CKE", "EASE"]
)
def test_a_stock_model_gets_its_stock_result(planted, name):
    config, dataset = stock_data(name, planted, epochs=3, topk=[10, 20], train_batch_size=256)
    train, valid, _ = data_preparation(config, dataset)
    init_seed(config["seed"], config["reproducibility"])
    model = get_model(name)(config, train._dataset)
    _, expected = get_trainer(config["MODEL_TYPE"], name)(config, model).fit(
        train, valid, saved=False
    )
    flags = {"epochs": 3, "valid_metric": "MRR@10", "train_batch_size": 256}
    assert recbole_siurec.run(f"recbole.{name}", planted, **flags)["valid"] == expected


def test_lightgcn_scores_and_its_stock_form_match_recboles(planted):
    stock = assemble("recbole.LightGCN", planted, **SMALL).model
    with as_stock():
        training = assemble("LightGCN", planted, **STOCK_DEFAULTS, **SMALL)
        model = training.model
        batch = next(iter(training.train_data))
        model.table.data = stock.get_ego_embeddings().detach()
        loss = model.calculate_loss(batch)
        expected = stock.calculate_loss(batch)
    torch.testing.assert_close(loss, expected.sum(), rtol=1e-6, atol=1e-7)
    gradient = torch.cat(torch.autograd.grad(expected, [*stock.parameters()]))
    torch.testing.assert_close(
        torch.autograd.grad(loss, model.table)[0], gradient, rtol=1e-3, atol=1e-9
    )
    users = Interaction({"user_id": torch.arange(1, 9)})
    torch.testing.assert_close(model.full_sort_predict(users), stock.full_sort_predict(users))


def test_the_papers_protocol_leaves_validation_items_in_the_running(planted):
    hidden = {
        masks: assemble("SIURec", planted, test_masks_valid=masks).loaders.held_out("test").seen.nnz
        for masks in (True, False)
    }
    counts = prepare("SIURec", planted)[1].counts()
    assert hidden == {True: counts["train"] + counts["valid"], False: counts["train"]}


@pytest.mark.parametrize(
    ("name", "flags", "metric"),
    [
        ("GRU4Rec", {"train_neg_sample_args": None, "MAX_ITEM_LIST_LENGTH": 5}, "ndcg@10"),
        (
            "FM",
            {"threshold": {"rating": 4}, "load_col": {"inter": ["user_id", "item_id", "rating"]}},
            "auc",
        ),
        ("MultiVAE", {}, "ndcg@10"),
        ("SIURec", {"metrics": ["GAUC"]}, "gauc"),
        ("SIURec", {"train_neg_sample_args": {"distribution": "popularity"}}, "ndcg@10"),
        ("TransE", {"train_neg_sample_args": {"distribution": "popularity"}}, "ndcg@10"),
    ],
)
def test_what_needs_recboles_loaders_runs_too(planted, name, flags, metric):
    result = recbole_siurec.run(name, planted, epochs=1, **flags, **known_to(name, SMALL))
    assert result["valid_metric"] == metric
    assert 0 < result["test"][metric] <= 1


@pytest.mark.recbole_internals
@pytest.mark.skipif(not hasattr(Dataset, "time_based_split"), reason="RecBole 1.2.0 has no TS")
def test_the_split_ts_is_recboles_in_the_order_of_time(planted):
    by_time = {"split": {"TS": [0.7, 0.1, 0.2]}}
    expected = stock_data("BPR", planted, **COLUMNS, eval_args=by_time | {"order": "TO"})[1].build()
    _, splits = prepare("SIURec", planted, **COLUMNS, eval_args=by_time)
    for split, stock in zip(splits.by_name().values(), expected, strict=True):
        for field in ("user_id", "item_id"):
            assert split.inter_feat[field].tolist() == stock.inter_feat[field].tolist()
