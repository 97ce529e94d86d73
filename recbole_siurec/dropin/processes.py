"""RecBole's `run(nproc=...)` for our models, on GPUs or on CPUs."""

from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from recbole.config import Config

from recbole_siurec.devices import training_device
from recbole_siurec.models.base import PluginRecommender
from recbole_siurec.training.distributed import ranks


def run_rank(rank: int, *arguments: Any) -> None:
    """Stands in for `run_recboles`, as a spawned process has registered nothing."""
    from recbole_siurec.dropin import register

    register()
    from recbole.quick_start import run_recbole

    *named, options = arguments
    options["config_dict"] = options.get("config_dict", {}) | {"local_rank": rank}
    run_recbole(*named[:3], **options)
    if dist.is_initialized():
        dist.destroy_process_group()


@cache
def teach_devices() -> None:
    choose = Config._init_device

    def for_our_models(self: Config) -> None:
        values = self.final_config_dict
        ours = issubclass(self.model_class, PluginRecommender)
        if not (ours and "local_rank" in values):
            choose(self)
            if ours and not values["use_gpu"]:  # RecBole ignores this key
                values["device"] = torch.device("cpu")
            return
        local, given = values["local_rank"], values["gpu_id"]
        gpus = given if isinstance(given, list | tuple) else str(given).split(",")
        number = int(gpus[local]) if len(gpus) >= values["nproc"] else local
        device = training_device(values["use_gpu"] and given != "", number)
        address = f"tcp://{values['ip']}:{values['port']}"
        rank = local + values["offset"]
        ranks.join(device, rank, values["world_size"], values["ip"], init_method=address)
        if device.type == "cpu":
            torch.set_num_threads(max(1, torch.get_num_threads() // values["nproc"]))
        # Our trainers share the work themselves, so RecBole's loaders must not.
        values.update(device=device, single_spec=True)
        if local:
            values.update(state="error", show_progress=False, log_wandb=False)

    Config._init_device = for_our_models
