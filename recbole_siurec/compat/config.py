"""RecBole's `Config`: one that holds exactly our settings, and patches of the stock one."""

import copy
import logging
from collections.abc import Callable
from typing import Any

from recbole.config import Config
from recbole.utils import ModelType

from recbole_siurec.compat.stack import repair_stack
from recbole_siurec.config.settings import Settings
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError

logger = logging.getLogger(__name__)


class PluginConfig(Config):
    """A RecBole `Config` that holds exactly the given settings.

    The stock class also reads `sys.argv`, passes texts to `eval`, lets a stock model's YAML leak
    into ours of the same name, overwrites CUDA_VISIBLE_DEVICES and ignores `use_gpu`.
    """

    def __init__(self, settings: Settings, model_class: type) -> None:
        repair_stack()
        self.stock_name = settings.model.stock_name
        self.missed: dict[str, None] = {}  # keys that were asked for in vain
        try:
            super().__init__(
                model_class, settings.dataset, config_dict=copy.deepcopy(settings.values)
            )
        except (ValueError, NotImplementedError, RuntimeError) as error:
            raise InputError(f"settings: {error}") from None

    def __getitem__(self, key: str) -> Any:
        if key not in self.final_config_dict:
            self.missed[key] = None
        return self.final_config_dict.get(key)

    def _load_cmd_line(self) -> dict[str, Any]:
        return {}

    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        return config_dict

    def _load_internal_config_dict(self, model: str, model_class: Any, dataset: str) -> None:
        self.internal_config_dict: dict[str, ModelType] = {"MODEL_TYPE": model_class.type}

    def _init_device(self) -> None:
        number = self["gpu_id"].split(",")[0]
        device = training_device(self["use_gpu"], int(number) if number else None)
        self.final_config_dict.update(single_spec=True, local_rank=0, device=device)


def rename_classes(name_of: Callable[[type], str | None]) -> None:
    """RecBole looks a class up again by its name, and would find its own model of that name."""
    find = Config._get_model_and_dataset

    def named(self: Config, model: Any, dataset: Any) -> tuple[str, type, Any]:
        name, kind, dataset = find(self, model, dataset)
        if not isinstance(model or self.external_config_dict["model"], str):
            name = name_of(kind) or name
        return name, kind, dataset

    Config._get_model_and_dataset = named


def add_defaults(
    files_of: Callable[[type], str | None],
    add: Callable[[type, dict[str, Any], dict[str, Any]], None],
) -> None:
    """RecBole reads defaults only from its own files, which it picks by the model's name."""
    load = Config._load_internal_config_dict

    def with_more(self: Config, model: str, kind: type, dataset: str) -> None:
        name = files_of(kind)
        load(self, model if name is None else name, kind, dataset)
        if name is not None:
            add(kind, self.internal_config_dict, self.external_config_dict)

    Config._load_internal_config_dict = with_more


def warn_of_unread_files() -> None:
    """Only a script that passes `--config_files` on has them read; otherwise it is just a key."""
    merge = Config._merge_external_config_dict

    def merged(self: Config) -> None:
        merge(self)
        if self.cmd_config_dict.get("config_files") and not self.file_config_dict:
            logger.warning(
                "--config_files has no effect: the script gives Config no config_file_list."
            )

    Config._merge_external_config_dict = merged


def choose_devices(base: type, choose: Callable[[dict[str, Any]], None]) -> None:
    """RecBole ignores `use_gpu` and has ranks meet only by NCCL. This is for models of `base`."""
    stock = Config._init_device

    def chosen(self: Config) -> None:
        values, ours = self.final_config_dict, issubclass(self.model_class, base)
        if ours and "local_rank" in values:
            choose(values)
        else:
            stock(self)
            if ours and not values["use_gpu"]:
                values["device"] = training_device(False, None)

    Config._init_device = chosen
