"""A RecBole `Config` that holds exactly a run's settings, and the device in any `Config`."""

import copy
from typing import Any

import torch
from recbole.config import Config
from recbole.model.abstract_recommender import AbstractRecommender
from typing_extensions import override

from recbole_siurec.config.consistency import ignores_negatives
from recbole_siurec.config.settings import Settings
from recbole_siurec.config.unknown_keys import UndeclaredKey
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.stack import repair_stack


class PluginConfig(Config):
    """A RecBole `Config` that holds exactly the given settings, and records which are looked up.

    RecBole's own class also reads `sys.argv`, passes texts to `eval`, lets the YAML file of its
    model leak into a built-in one of the same name, overwrites CUDA_VISIBLE_DEVICES and ignores
    `use_gpu`.

    Attributes:
        run_settings: The settings that it was made from.
        recbole_ancestor_name: The name of RecBole's model whose files apply, or an empty text.
        looked_up: The keys that were asked for, in any way.
        missed: The keys whose values were asked for in vain, in order.
        awaited: Undeclared keys that a custom model did not read when it was built, but may read in
            training. If it then misses a key that one of these nearly is, that is an error.
    """

    def __init__(self, settings: Settings, model_class: type) -> None:
        """Hold a copy of the values of `settings`, for a model of the class `model_class`.

        Raises:
            InputError: RecBole refuses the settings.
        """
        repair_stack()
        self.run_settings = settings
        self.recbole_ancestor_name = settings.model.recbole_ancestor_name
        self.named_code = settings.named_code
        self.looked_up: set[str] = set()
        self.missed: list[str] = []
        self.awaited: list[UndeclaredKey] = []
        values = copy.deepcopy(settings.values)
        if settings.resumed and "require_pow" not in settings.chosen:
            # The oldest run folders hold false for LightGCN, which was trained as with true.
            values["require_pow"] = settings.model.defaults().get("require_pow", False)
        if ignores_negatives(settings.model, values):  # RecBole refuses its own default here
            values["train_neg_sample_args"] = None
        try:
            super().__init__(model_class, settings.dataset, config_dict=values)
        except (ValueError, NotImplementedError, RuntimeError) as error:
            raise InputError(f"settings: {error}") from None

    def forget_lookups(self) -> None:
        """Start the record of look-ups anew."""
        self.looked_up.clear()
        self.missed.clear()

    @override
    def __getitem__(self, key: str) -> Any:
        self.looked_up.add(key)
        if key not in self.final_config_dict and key not in self.missed:
            self.missed.append(key)
            for undeclared in self.awaited:
                if undeclared.key not in self.looked_up:
                    undeclared.reject_if_misspelt(self.run_settings.model, [key])
        return self.final_config_dict.get(key)

    @override
    def __getattr__(self, key: str) -> Any:
        value = super().__getattr__(key)
        self.looked_up.add(key)
        return value

    @override
    def __contains__(self, key: str) -> bool:
        self.looked_up.add(key)
        return super().__contains__(key)

    @override
    def _load_cmd_line(self) -> dict[str, Any]:
        return {}

    @override
    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        return config_dict

    @override
    def _load_internal_config_dict(
        self, model: str, model_class: type[AbstractRecommender], dataset: str
    ) -> None:
        self.internal_config_dict = {"MODEL_TYPE": model_class.type}

    @override
    def _set_default_parameters(self) -> None:
        # RecBole demands `repeatable` of a sequential model, as its loaders hide no item from one.
        repeatable = self.final_config_dict["repeatable"]
        self.final_config_dict["repeatable"] = True
        super()._set_default_parameters()
        self.final_config_dict["repeatable"] = repeatable

    @override
    def _init_device(self) -> None:
        first_gpu = self["gpu_id"].split(",")[0]
        device = training_device(self["use_gpu"], int(first_gpu) if first_gpu else None)
        self.final_config_dict.update(single_spec=True, local_rank=0)
        set_device(self.final_config_dict, device)


def set_device(values: dict[str, Any], device: torch.device) -> None:
    """Put `device` into the `values` of a `Config`, with the keys by which RecBole infers a GPU."""
    values["device"] = device
    if device.type == "cpu" and torch.cuda.is_available():
        values.update(use_gpu=False, enable_scaler=False)


def fall_back_to_cpu(values: dict[str, Any]) -> None:
    """Put the CPU into the `values` of RecBole's `Config` if `use_gpu` is off or its GPU fails."""
    device = values["device"]
    if device.type == "cuda":
        usable_device = training_device(values["use_gpu"], device.index or 0)
        if usable_device.type == "cpu":
            device = usable_device
    set_device(values, device)
