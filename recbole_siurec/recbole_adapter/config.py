"""RecBole's `Config`: one that holds exactly our settings, and patches of the stock one."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.utils import ModelType

from recbole_siurec.config.settings import Settings, config_paths
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.stack import repair_stack


class PluginConfig(Config):
    """A RecBole `Config` that holds exactly the given settings.

    The stock class also reads `sys.argv`, passes texts to `eval`, lets a stock model's YAML leak
    into ours of the same name, overwrites CUDA_VISIBLE_DEVICES and ignores `use_gpu`.
    """

    def __init__(self, settings: Settings, model_class: type) -> None:
        repair_stack()
        self.stock_name = settings.model.stock_name
        self.named_code = settings.named_code
        self.missed: dict[str, None] = {}  # keys that were asked for in vain
        values = copy.deepcopy(settings.values)
        if settings.resumed and "require_pow" not in settings.chosen:
            # The oldest run folders hold false for LightGCN, which was trained as with true.
            values["require_pow"] = settings.model.defaults().get("require_pow", False)
        try:
            super().__init__(model_class, settings.dataset, config_dict=values)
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
        self.final_config_dict.update(single_spec=True, local_rank=0)
        use_device(self.final_config_dict, device)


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


def read_files_of_command_line() -> None:
    """RecBole reads `--config_files` only if the script passes it on, and else ignores it."""
    merge = Config._merge_external_config_dict

    def merged(self: Config) -> None:
        named = self.cmd_config_dict.get("config_files")
        if named and not self.file_config_dict:
            paths = named if isinstance(named, list | tuple) else config_paths(str(named))
            for path in paths:
                if not Path(path).is_file():
                    raise InputError(f"--config_files: there is no file {path}.")
            self.file_config_dict = self._load_config_files(paths)
        merge(self)

    Config._merge_external_config_dict = merged


def mend_given_settings() -> None:
    """RecBole ignores a dotted key, and its split TS trains on the future in any order but TO."""
    load = Config._load_internal_config_dict

    def mended(self: Config, model: str, kind: type, dataset: str) -> None:
        load(self, model, kind, dataset)
        given = self.external_config_dict
        for key in given:
            outer, dot, inner = str(key).partition(".")
            if dot and outer in self.internal_config_dict:
                raise InputError(
                    f"{key}: RecBole's Config reads no dotted key. Give {outer} whole, as in "
                    f"--{outer}=\"{{'{inner}': ...}}\"."
                )
        splitting = given.get("eval_args")
        if isinstance(splitting, dict) and "TS" in (splitting.get("split") or ()):
            given["eval_args"] = splitting | {"order": "TO"}

    Config._load_internal_config_dict = mended


def obey_data_path() -> None:
    """RecBole reads its own copy of ml-100k, even where the given `data_path` holds another."""
    set_defaults = Config._set_default_parameters

    def with_given_path(self: Config) -> None:
        set_defaults(self)
        root = self.external_config_dict.get("data_path")
        if root and self.dataset == "ml-100k" and any(Path(root).glob("ml-100k/*.inter")):
            self.final_config_dict["data_path"] = str(Path(root, self.dataset))

    Config._set_default_parameters = with_given_path


def use_device(values: dict[str, Any], device: torch.device) -> None:
    """Put the device into a Config's values. RecBole also asks two other keys if it is on a GPU."""
    values["device"] = device
    if device.type == "cpu" and torch.cuda.is_available():
        values.update(use_gpu=False, enable_scaler=False)


def settle_device(values: dict[str, Any]) -> None:
    """Move a stock Config's values to the CPU if `use_gpu` is off, or their GPU does not work."""
    device = values["device"]
    if (
        device.type == "cuda"
        and training_device(values["use_gpu"], device.index or 0).type == "cpu"
    ):
        device = torch.device("cpu")
    use_device(values, device)


def choose_devices(base: type, choose: Callable[[dict[str, Any]], None]) -> None:
    """RecBole ignores `use_gpu`, never tries its GPU, and has ranks meet only by NCCL.

    `choose` joins the ranks of a model that extends `base`.
    """
    stock = Config._init_device

    def chosen(self: Config) -> None:
        values = self.final_config_dict
        if "local_rank" not in values:
            stock(self)
            settle_device(values)
        elif issubclass(self.model_class, base):
            choose(values)
        else:
            stock(self)

    Config._init_device = chosen
