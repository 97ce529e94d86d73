"""Sequential models are split and scored as any other model, or as in RecBole if asked."""

from pathlib import Path

import pandas as pd
import pytest
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.recbole_adapter import no_output_dirs
from tests.helpers import assemble, read_rows, write_atomic
from tests.models.sequential.walks import FAST, GRU, TINY, items_by_user, walks, with_times

LOG = walks()
BY_TIME = {"eval_args": {"split": {"RS": [0.6, 0.2, 0.2]}, "order": "TO"}}


def lists_of(dataset, rows):
    """Each row's user and list, in the log's ids."""
    users = dataset.id2token("user_id", rows["user_id"].numpy())
    lists = zip(rows["item_id_list"].numpy(), rows["item_length"], strict=True)
    return list(
        zip(users, [list(dataset.id2token("item_id", x[:n])) for x, n in lists], strict=True)
    )


def test_positions_give_the_order_and_each_phase_reads_only_what_came_before():
    training = assemble("GRU4Rec", LOG, **GRU)
    items = items_by_user(LOG)
    for phase, n_held_out in (("valid", 2), ("test", 1)):
        split = training.loaders.splits[phase]
        assert dict(lists_of(split, split[:])) == {
            user: taken[:-n_held_out][-6:] for user, taken in items.items()
        }
    prefixes = training.loaders.model_data
    assert sorted(lists_of(prefixes, prefixes[:])) == sorted(
        (user, taken[:end][-6:])
        for user, taken in items.items()
        for end in range(1, len(taken) - 2)
    )


@pytest.mark.recbole_internals
@pytest.mark.parametrize(("name", "flags"), [("GRU4Rec", GRU), ("SHAN", TINY | {"epochs": 1})])
def test_under_repeatable_the_metrics_are_stock_recboles(name, flags):
    Path("ring").mkdir()
    log = with_times(LOG)
    write_atomic("ring/ring.inter", log.assign(timestamp=log["timestamp"] // 86400))
    flags = flags | {"metrics": ["NDCG", "Hit", "MRR"], "topk": [5], "valid_metric": "NDCG@5"}
    training = assemble(name, "ring", repeatable=True, **flags)
    valid = training.fit(verbose=False)

    flags |= {"data_path": ".", "train_neg_sample_args": None, "use_gpu": False}
    flags["load_col"] = {"inter": ["user_id", "item_id", "timestamp"]}
    config = Config(name, "ring", config_dict=flags)
    stock_train, *stock_held_out = data_preparation(config, create_dataset(config))
    assert sorted(lists_of(stock_train._dataset, stock_train._dataset[:])) == sorted(
        lists_of(training.loaders.model_data, training.loaders.model_data[:])
    )
    with no_output_dirs():
        stock = Trainer(config, training.model)
    expected = [stock.evaluate(loader, load_best_model=False) for loader in stock_held_out]
    assert [valid, training.test()] == expected


def test_three_families_stand_in_one_table(no_pictures):
    models = {"RP3beta": {}, "GRU4Rec": {"hidden_size": 16}, "FM": {}}
    flags = TINY | {"epochs": 1, "metrics": ["NDCG", "AveragePopularity"], "topk": [10]}
    result = recbole_siurec.benchmark(models, LOG, output="table", **flags)
    assert result["failures"] == []
    alone = recbole_siurec.run(
        "RP3beta",
        LOG,
        **{"eval_args.order": "TO"} | {"eval_args.split.LS": "valid_and_test"},
        metrics=flags["metrics"],
        topk=[10],
    )
    assert [run["baselines"] for run in result["runs"]] == [alone["baselines"]] * 3
    assert result["runs"][0]["test"] == alone["test"]
    per_user = pd.read_csv("table/per_user.csv").groupby("model")["ndcg@10"].mean()
    for run in result["runs"]:
        assert per_user[run["label"]] == pytest.approx(run["test"]["ndcg@10"], abs=1e-4)

    joined = recbole_siurec.benchmark(
        models | {"FastSASRec": {}}, LOG, output="table", resume=True, **flags
    )
    assert joined["runs"][-1]["baselines"] == alone["baselines"]


@pytest.mark.parametrize(
    "protocol",
    [
        BY_TIME,
        {"eval_args": BY_TIME["eval_args"] | {"mode": "uni10"}},
        BY_TIME | {"metrics": ["GAUC"]},
        {"split_dates": "auto", "repeats": "allow"},
    ],
    ids=["ratio", "sampled", "GAUC", "dates"],
)
def test_popularity_has_one_figure_under_any_protocol(protocol):
    log = with_times(pd.concat([LOG, LOG.assign(position=LOG["position"] + 3)[:100]]))
    general = recbole_siurec.run("Pop", log, epochs=1, **protocol)
    sequential = recbole_siurec.run("GRU4Rec", log, **GRU, **protocol)
    assert sequential["baselines"] == general["baselines"]
    assert sequential["data"] == general["data"]


def test_files_that_came_split_keep_their_order():
    Path("given").mkdir()
    ordered = LOG.sort_values("position", ignore_index=True)
    from_end = ordered.groupby("user_id").cumcount(ascending=False).clip(upper=2)
    for name, steps in (("train", 2), ("valid", 1), ("test", 0)):
        write_atomic(
            f"given/given.{name}.inter", ordered[from_end == steps][["user_id", "item_id"]]
        )
    flags = GRU | {"benchmark_filename": ["train", "valid", "test"]}
    test = assemble("GRU4Rec", "given", **flags).loaders.splits["test"]
    expected = {user: taken[:-1][-6:] for user, taken in items_by_user(LOG).items()}
    assert dict(lists_of(test, test[:])) == expected


def test_ready_made_sequences_are_scored_row_by_row():
    Path("ready").mkdir()
    for name, end in (("train", -3), ("valid", -2), ("test", -1)):
        lines = ["user_id:token\titem_id_list:token_seq\titem_id:token"]
        for user, taken in items_by_user(LOG).items():
            lines.append(f"{user}\t{' '.join(taken[:end][-6:])}\t{taken[end]}")
        Path(f"ready/ready.{name}.inter").write_text("\n".join(lines))
    flags = {"benchmark_filename": ["train", "valid", "test"], "alias_of_item_id": ["item_id_list"]}
    flags |= FAST | {"load_col": None, "epochs": 40, "eval_step": 40, "topk": [5]}
    result = recbole_siurec.run("FastSASRec", "ready", **flags)
    assert result["test"]["hit@5"] > 2 * result["baselines"]["popularity"]["hit@5"]


def test_positions_that_start_anew_get_a_warning():
    flags = {"eval_args.order": "TO"}
    assert read_rows(LOG, **flags)[1] == []
    assert "start anew" in read_rows(LOG.assign(position=LOG["position"] % 4), **flags)[1][0]


def test_negatives_follow_the_loss():
    for loss, has_negatives in (("CE", False), ("BPR", True)):
        batch = next(iter(assemble("GRU4Rec", LOG, loss_type=loss, **GRU).train_data))
        assert ("neg_item_id" in batch) == has_negatives


@pytest.mark.parametrize(
    ("job", "log", "flags", "message"),
    [
        ("run", LOG.drop(columns="position"), {}, "--time_column"),
        ("fit", LOG.drop(columns="position"), {}, "needs the events' order"),
        ("run", LOG, {"eval_args.order": "RO"}, "order of time"),
        ("run", LOG[LOG["position"] < 3], {}, "no order to learn"),
    ],
    ids=["no order", "no order to fit", "random split", "too short"],
)
@pytest.mark.parametrize("model", ["FastSASRec", "GRU4Rec"])
def test_a_log_without_an_order_to_learn_is_refused(model, job, log, flags, message):
    source = {"dataset" if job == "run" else "events": log}
    with pytest.raises(InputError, match=message):
        getattr(recbole_siurec, job)(model=model, **source, **flags)
