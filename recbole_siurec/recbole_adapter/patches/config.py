"""RecBole's own `Config`, in a user's RecBole code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from recbole.config import Config

from recbole_siurec.config.recbole_models import EXAMPLE_DATASET
from recbole_siurec.config.settings import config_paths
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.config import fall_back_to_cpu

Values = dict[str, Any]


def rename_classes(name_of: Callable[[type], str | None]) -> None:
    """Give a model that is passed as a class the name under which it is registered.

    RecBole looks the class up again by its name, and would find its own model of that name.

    Args:
        name_of: Gives a class's registered name, or `None` to leave it to RecBole.
    """
    original = Config._get_model_and_dataset

    def get_model_and_dataset(
        self: Config, model: str | type | None, dataset: str | None
    ) -> tuple[str, type, str]:
        name, model_cls, dataset_name = original(self, model, dataset)
        if not isinstance(model or self.external_config_dict["model"], str):
            name = name_of(model_cls) or name
        return name, model_cls, dataset_name

    Config._get_model_and_dataset = get_model_and_dataset


def add_defaults(
    recbole_name_of: Callable[[type], str | None], add: Callable[[type, Values, Values], None]
) -> None:
    """Give registered models their defaults. RecBole reads only its own files, by a model's name.

    Args:
        recbole_name_of: Gives the name of RecBole's model whose files apply to a class, which is
            empty for none. It gives `None` to leave the class to RecBole.
        add: Is called with the class, RecBole's defaults and the user's values, and changes both.
    """
    original = Config._load_internal_config_dict

    def load_defaults(self: Config, model: str, model_cls: type, dataset: str) -> None:
        recbole_name = recbole_name_of(model_cls)
        if recbole_name is None:
            original(self, model, model_cls, dataset)
        else:
            original(self, recbole_name, model_cls, dataset)
            add(model_cls, self.internal_config_dict, self.external_config_dict)

    Config._load_internal_config_dict = load_defaults


def read_files_of_command_line() -> None:
    """Read `--config_files`, which RecBole ignores unless the script passes it on."""
    original = Config._merge_external_config_dict

    def merge_user_values(self: Config) -> None:
        files = self.cmd_config_dict.get("config_files")
        if files and not self.file_config_dict:
            paths = files if isinstance(files, list | tuple) else config_paths(str(files))
            for path in paths:
                if not Path(path).is_file():
                    raise InputError(f"--config_files: there is no file {path}.")
            self.file_config_dict = self._load_config_files(paths)
        original(self)

    Config._merge_external_config_dict = merge_user_values


def mend_user_values() -> None:
    """Refuse a dotted key, which RecBole ignores, and give the split TS the order TO.

    In any other order that split trains on the future.
    """
    original = Config._load_internal_config_dict

    def load_defaults(self: Config, model: str, model_cls: type, dataset: str) -> None:
        original(self, model, model_cls, dataset)
        user_values = self.external_config_dict
        for key in user_values:
            outer_key, dot, inner_key = str(key).partition(".")
            if dot and outer_key in self.internal_config_dict:
                raise InputError(
                    f"{key}: RecBole's Config reads no dotted key. Give {outer_key} whole, as in "
                    f"--{outer_key}=\"{{'{inner_key}': ...}}\"."
                )
        eval_args = user_values.get("eval_args")
        if isinstance(eval_args, dict) and "TS" in (eval_args.get("split") or ()):
            user_values["eval_args"] = eval_args | {"order": "TO"}

    Config._load_internal_config_dict = load_defaults


def obey_data_path() -> None:
    """Read ml-100k from the user's `data_path` if it is there. RecBole takes its own copy."""
    original = Config._set_default_parameters

    def set_default_parameters(self: Config) -> None:
        original(self)
        root = self.external_config_dict.get("data_path")
        if root and self.dataset == EXAMPLE_DATASET:
            folder = Path(root, EXAMPLE_DATASET)
            if any(folder.glob("*.inter")):
                self.final_config_dict["data_path"] = str(folder)

    Config._set_default_parameters = set_default_parameters


def choose_devices(base: type, join_ranks: Callable[[Values], None]) -> None:
    """Obey `use_gpu`, try the GPU, and let ranks meet without NCCL. RecBole does none of these.

    Args:
        base: The class whose subclasses share their training in this package's way.
        join_ranks: Is called with the `Config`'s values in each rank of such a model. It joins the
            other ranks, and sets the device.
    """
    original = Config._init_device

    def init_device(self: Config) -> None:
        values = self.final_config_dict
        if "local_rank" not in values:
            original(self)
            fall_back_to_cpu(values)
        elif issubclass(self.model_class, base):
            join_ranks(values)
        else:
            original(self)

    Config._init_device = init_device
