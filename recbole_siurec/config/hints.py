"""What the user may have meant by a key that is none of a run's settings."""

from collections.abc import Iterable

from recbole_siurec.config.fields import nested_keys
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.errors import suggestion

# For each setting or option, what users write in its place: RecBole's keys from before its version
# 1.1, the arguments of its Python functions, and other libraries' names.
_OTHER_NAMES = {
    "eval_args": ["eval_setting"],
    "eval_args.split": ["split_ratio", "leave_one_num", "RS", "LS", "TS"],
    "eval_args.mode": ["eval_neg_sample_args", "valid_neg_sample_args", "test_neg_sample_args"],
    "eval_args.group_by": ["group_by_user"],
    "use_gpu": ["device"],
    "group_offset": ["offset"],
    "train_neg_sample_args": ["neg_sampling", "neg_sample_args"],
    "train_neg_sample_args.sample_num": ["training_neg_sample_num"],
    "train_neg_sample_args.distribution": ["training_neg_sample_distribution"],
    "user_inter_num_interval": ["min_user_inter_num", "max_user_inter_num"],
    "item_inter_num_interval": ["min_item_inter_num", "max_item_inter_num"],
    "val_interval": ["lowest_val", "highest_val", "equal_val", "not_equal_val"],
    "alias_of_item_id": ["fields_in_same_space"],
    "unused_col": ["drop_filter_field", "drop_preload_weight"],
    "learning_rate": ["lr"],
    "train_batch_size": ["batch_size"],
    "--config_files": ["config_file_list", "config_file", "config", "config_dict"],
    "benchmark --models": ["model", "model_list", "models"],
}


def suggest_key(key: str, known: Iterable[str]) -> str:
    """Return a sentence, led by a space, that says what to write in place of an unknown key.

    Args:
        key: The unknown key.
        known: The run's keys, among which the nearest are looked for.

    Returns:
        The sentence, or an empty text if nothing is near.
    """
    for setting, other_names in _OTHER_NAMES.items():
        if key in other_names:
            return f" Did you mean {setting}?"
    for outer_key in CommonSettings.model_fields:
        if key in nested_keys(CommonSettings, outer_key):
            return f" Did you mean {outer_key}.{key}?"
    return suggestion(key, known)
