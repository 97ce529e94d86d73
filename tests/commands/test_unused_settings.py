"""Any changed key alters the run, is warned about, or is known to be refused.

The sweep trains once for each key, so it takes three models. `ALL_MODELS=1` takes all.
"""

import os
from functools import cache

import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused
from recbole_siurec.config.database_settings import DatabaseSettings
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.config.settings import resolve
from recbole_siurec.training.setup import TrainingSetup
from tests.helpers import BRIEF, SMALL, known_to, prepare, scores_of

MODELS_FOR_COMMON_KEYS = ["LightGCN", "NormEASE", "BPR"]
MODELS_FOR_MODEL_KEYS = ["SIURec", "NormEASE", "TransE"]
if os.environ.get("ALL_MODELS") == "1":
    MODELS_FOR_COMMON_KEYS += ["DirectAU", "TransE", "DPP"]
    MODELS_FOR_MODEL_KEYS = list(builtin_models())

# What these do shows in the process, the terminal or the folder, and other files test it.
OUTSIDE_THE_MODEL = {
    "gpu_id",
    "use_gpu",
    "nproc",
    "world_size",
    "group_offset",
    "reproducibility",
    "state",
    "show_progress",
    "loss_decimal_place",
    "log_wandb",
    "tensorboard",
    "checkpoint_dir",
    "check_memory",
    "refit",
    "data_path",
}
# These name a field, choose among equal ways to compute, or need data that other files have.
NOT_IN_THE_RESULT = {
    "NEG_PREFIX",
    "RATING_FIELD",
    "TIME_FIELD",
    "backend",
    "eval_batch_size",
    "enable_amp",
    "rm_dup_inter",
    "keep_unlinked_items",
    "dislikes",
    "add_linked_items",
}
# The value that a key is changed to. Any other key's default is changed by a rule.
CHANGED = {
    "format": "baskets",
    "encoding": "utf-16",
    "field_separator": ";",
    "header": False,
    "user_column": 3,
    "item_column": 3,
    "rating_column": 4,
    "time_column": 3,
    "sheet": 2,
    "time_format": "%Y",
    "seq_len": {"tags": 2},
    "threshold": {"rating": 3},
    "numerical_features": ["rating"],
    "load_col": {"inter": ["user_id", "item_id", "rating"]},
    "unload_col": {"inter": ["rating"]},
    "unused_col": {"inter": ["rating"]},
    "additional_feat_suffix": "x",
    "split_seed": 3,
    "val_interval": {"rating": "[3,inf)"},
    "benchmark_filename": ["a", "b"],
    "user_inter_num_interval": "[14,inf)",
    "item_inter_num_interval": "[14,inf)",
    "entity_kg_num_interval": "[100,inf)",
    "relation_kg_num_interval": "[100,inf)",
    "alias_of_user_id": ["other"],
    "alias_of_item_id": ["other"],
    "alias_of_entity_id": ["other"],
    "alias_of_relation_id": ["other"],
    "preload_weight": {"a": "b"},
    "normalize_field": ["rating"],
    "normalize_all": True,
    "discretization": {"rating": {"method": "ED", "bucket": 2}},
    "transform": "mask_itemseq",
    "eval_args.split": {"RS": [6, 2, 2]},
    "eval_args.order": "TO",
    "eval_args.mode": "uni9",
    "eval_args.group_by": "none",
    "metrics": ["NDCG", "MAP"],
    "topk": [3, 10],
    "valid_metric": "Hit@20",
    "tail_ratio": 0.3,
    "dataset_save_path": "x",
    "worker": 1,
    "dataloaders_save_path": "x",
    "learner": "sgd",
    "clip_grad_norm": {"max_norm": 1e-06},
    "train_neg_sample_args.distribution": "popularity",
    "train_neg_sample_args.alpha": 0.5,
    "train_neg_sample_args.sample_num": 2,
    "train_neg_sample_args.dynamic": True,
    "train_neg_sample_args.candidate_num": 3,
    "eval_step": 0,
    "weight_decay": 0.5,
    "stopping_step": 0,
    "min_steps": 10000,
    "train_batch_size": 20,
    "max_batches": 2,
    "rate_batch_size": 16,
    "contrast_rows": 8,
    "uniformity_rows": 8,
    "search_users": 8,
    "augmentation": "node",
    "pair_weights": "intended",
    "comp_op": "sub",
    "method": "LR",
    "max_basket_size": 3,
    "architecture": ["self", "sym"],
    "item_solver": "iterative",
    "half_life": 2,
    "item_dropout": 0.6,
    "item_l2": 7,
    "item_power": 0.9,
    "user_power": 0.9,
    "alpha_factor": 3,
    "alpha_u": 0.7,
    "omega": [0.9, 0.1],
    "variant": "FSI",
    "blend": 0.37,
    "loss_ranges": "paper",
    "reg_form": "batch",
    "reg_weight": 0.37,
    "full_alpha_pairs": 8,
    "embedding_size": 8,
    "search_rank": 1,
    "search_rate": 30,
    "sparsity": 50,
    "item_trials": 0,
    "graph_trials": 1,
    "item_neighbours": 5,
    "active_items": 20,
    "split_dates": "auto",
    "horizon": "3",
    "filter_only": "price",
    "repeats": "allow",
    "catalog": "items.csv",
    "user_table": "users.csv",
    "weight_column": "rating",
    "event_column": "rating",
    "order_column": "rating",
    "session_column": "rating",
    "predict": "next_period",
    "outliers": "keep",
    "event_weights": "1:1,5:3",
    "sources": "item_item",
    "lesson_users": 5,
    "propagation": "alternating",
    "denoiser_table": "trained",
    "hide_batch": False,
    "start_sweeps": 3,
    "negative_candidates": 3,
    "degree_share": 0.3,
    "cosine_scores": False,
    "sampled_negatives": 7,
    "n_heads": 4,
    "reach_weight": 2,
    "flatness": 4,
    "filter_order": 3,
    "min_gain": 0.9,
    "valid_users": 8,
    "least_graph_gain": 0.9,
    "train_noise": 0.2,
    "gate_high": 1.5,
    **dict.fromkeys(DatabaseSettings.model_fields, "x"),
}
# The changed value of these does not fit the planted data. The error must hold this text.
REFUSED = {
    "alias_of_user_id": "named other",
    "alias_of_item_id": "named other",
    "alias_of_entity_id": "named other",
    "alias_of_relation_id": "named other",
    "benchmark_filename": "planted.a.inter",
    "catalog": "items.csv",
    "user_table": "users.csv",
    "discretization": "rating",
    "encoding": "utf-16",
    "entity_kg_num_interval": "No triple is left",
    "relation_kg_num_interval": "No triple is left",
    "event_weights": "--event_column",
    "field_separator": "field_separator",
    "header": "rating:float",
    "item_column": "no item id in it occurs",
    "normalize_field": "named rating",
    "numerical_features": "named rating",
    "preload_weight": "named a",
    "repeats": "needs a split by date",
    "time_format": "--time_format",
    "transform": "is for sequences",
    "unload_col": "unload_col",
    **dict.fromkeys(DatabaseSettings.model_fields, "URL"),
}
# What a key needs beside it to have any effect.
PRECONDITIONS = {
    "n_periods": {"lesson_users": 20},
    "keep_moments": {"graph_trials": 0},
    "max_batches": {"train_batch_size": 100},
    "rate_batch_size": {"learning_rate": 0.001},
    "min_gain": {
        "epochs": 6,
        "probe_epochs": 2,
        "lr_schedule": "plateau",
        "min_steps": 0,
        "eval_step": 1,
    },
    "item_trials": {"item_trials": 16},
    "stopping_step": {"epochs": 30, "learning_rate": 1, "eval_step": 1},
    "min_steps": {"epochs": 30, "learning_rate": 1, "eval_step": 1, "stopping_step": 0},
}


def common_keys(model):
    """The common keys, with each nested one replaced by its inner keys."""
    defaults = resolve(model, "x")[0].values
    nested = {"eval_args", "train_neg_sample_args"}
    inner = {f"{key}.{name}" for key in nested for name in defaults[key] or ()}
    return (set(CommonSettings.model_fields) - nested) | inner


def change(key, value):
    """Another value for the key than this one."""
    if key == "lr_schedule":
        return "constant" if value == "cosine" else "cosine"
    if value == "authors":
        return "selfrec"
    if key in CHANGED:
        return CHANGED[key]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, str):
        return f"other_{value}"
    return 3 if value is None else value / 2


def observe_training(settings, splits, caplog):
    """All that a training shows, but for its timings."""
    caplog.clear()
    training = TrainingSetup(settings, splits)
    valid = training.fit(verbose=False)
    records = [*training.trainer.history, training.summary()]
    return {
        "data": (splits.train.report, splits.fingerprint()),
        "trials": [message for message in caplog.messages if message.startswith("tried")],
        "records": [
            {key: value for key, value in record.items() if "seconds" not in key}
            for record in records
        ],
        "metrics": (valid, training.trainer.best_valid_score, training.test()),
        "scores": scores_of(training.model).tolist(),
    }


def find_faults(model, dataset, keys, caplog):
    """What went wrong for each key that is ignored in silence, or is refused unexpectedly."""
    caplog.set_level("DEBUG", "recbole_siurec")  # the trials are told at this level
    quick = known_to(model, SMALL | BRIEF | {"epochs": 2, "backend": "torch"})
    defaults = resolve(model, "x", flags=quick)[0].values

    def flags_for(key):
        return quick | known_to(model, PRECONDITIONS[key]) if key in PRECONDITIONS else quick

    @cache
    def observe_unchanged(key):
        return observe_training(*prepare(model, dataset, **flags_for(key)), caplog)

    def is_noticed(key):
        caplog.clear()
        flags = flags_for(key) | {key: change(key, defaults.get(key))}
        settings, splits = prepare(model, dataset, **flags)
        warn_of_unused(find_unused_settings(settings, splits))
        warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
        if any(key in warning for warning in warnings):
            return True
        unchanged = observe_unchanged(key if key in PRECONDITIONS else None)
        return observe_training(settings, splits, caplog) != unchanged

    repeated = observe_training(*prepare(model, dataset, **quick), caplog)
    assert repeated == observe_unchanged(None), "equal runs must look equal"
    faults = {}
    for key in sorted(keys - OUTSIDE_THE_MODEL - NOT_IN_THE_RESULT):
        try:
            if not is_noticed(key):
                faults[key] = "ignored in silence"
        except InputError as error:
            if key not in REFUSED or REFUSED[key] not in str(error):
                faults[key] = f"refused: {error}"
    return faults


@pytest.mark.parametrize("model", MODELS_FOR_COMMON_KEYS)
def test_no_common_key_is_ignored_in_silence(planted, model, caplog):
    assert find_faults(model, planted, common_keys(model), caplog) == {}


@pytest.mark.parametrize("model", MODELS_FOR_MODEL_KEYS)
def test_no_key_of_a_model_is_ignored_in_silence(planted, model, caplog, monkeypatch):
    monkeypatch.setattr("recbole_siurec.training.schedule._PAIRS_FOR_FULL_GAIN", 1)
    keys = builtin_models()[model].setting_keys - set(CommonSettings.model_fields)
    assert find_faults(model, planted, keys, caplog) == {}


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "--model=NormEASE", "-d"],
        ["tune", "--model=NormEASE", "--max_evals=1", "--algo=random", "-d"],
        ["benchmark", "--models=NormEASE,Cooccurrence", "-d"],
        ["baskets", "--method=cooccurrence"],
    ],
    ids=lambda arguments: arguments[0],
)
@pytest.mark.usefixtures("no_pictures")
def test_each_command_gives_the_warning(command, planted, arguments):
    status, _, messages = command(*arguments, planted / "planted.inter", "--learning_rate=0.3")
    assert status == 0
    assert "warning: learning_rate has no effect" in messages


@pytest.mark.usefixtures("no_pictures")
def test_a_key_that_one_model_takes_up_is_no_mistake(command, planted):
    flags = ["--models=NormEASE,BPR", "--learning_rate=0.3", "--epochs=1"]
    status, _, messages = command("benchmark", "--dataset", planted, *flags)
    assert (status, "no effect" in messages) == (0, False)


def test_a_file_that_repeats_the_defaults_is_no_mistake(planted):
    recbole_siurec.run("NormEASE", planted, output="run")
    settings, _ = resolve(None, planted, None, "run/settings.yaml")
    assert find_unused_settings(settings.complete(), prepare("NormEASE", planted)[1]) == {}
