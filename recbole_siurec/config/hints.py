"""Where a key belongs that is none of a run's settings."""

from collections.abc import Iterable

from recbole_siurec.config.fields import nested_keys
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.errors import suggestion

# RecBole's keys before its version 1.1, its Python arguments, and other libraries' names.
_FORMER = {
    "eval_args": "eval_setting",
    "eval_args.split": "split_ratio leave_one_num RS LS TS",
    "eval_args.mode": "eval_neg_sample_args valid_neg_sample_args test_neg_sample_args",
    "use_gpu": "device",
    "group_offset": "offset",
    "eval_args.group_by": "group_by_user",
    "train_neg_sample_args": "neg_sampling neg_sample_args",
    "train_neg_sample_args.sample_num": "training_neg_sample_num",
    "train_neg_sample_args.distribution": "training_neg_sample_distribution",
    "user_inter_num_interval": "min_user_inter_num max_user_inter_num",
    "item_inter_num_interval": "min_item_inter_num max_item_inter_num",
    "val_interval": "lowest_val highest_val equal_val not_equal_val",
    "alias_of_item_id": "fields_in_same_space",
    "unused_col": "drop_filter_field drop_preload_weight",
    "learning_rate": "lr",
    "train_batch_size": "batch_size",
    "--config_files": "config_file_list config_file config config_dict",
    "benchmark --models": "model model_list models",
}


def hint(key: str, known: Iterable[str]) -> str:
    places = {
        inner: f"{outer}.{inner}"
        for outer in CommonSettings.model_fields
        for inner in nested_keys(CommonSettings, outer)
    }
    places |= {old: new for new, olds in _FORMER.items() for old in olds.split()}
    return f" Did you mean {places[key]}?" if key in places else suggestion(key, known)
