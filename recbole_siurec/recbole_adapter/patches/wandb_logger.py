"""RecBole's `WandbLogger`, in a user's RecBole code."""

import os

from recbole.utils import WandbLogger


def give_each_trainer_a_run() -> None:
    """RecBole never ends a run, so every later trainer of the process overwrites its figures.

    A run that the script opened itself is still used by all trainers, and never ended.
    """
    set_up = WandbLogger.setup
    started_ids: set[str] = set()

    def set_up_with_own_run(self: WandbLogger) -> None:
        if self.log_wandb:
            import wandb

            if wandb.run is not None and wandb.run.id in started_ids:
                wandb.run.finish()
            if wandb.run is None:
                values = self.config.final_config_dict
                name = os.environ.get("WANDB_NAME", f"{values['model']}-{values['dataset']}")
                run = wandb.init(project=values["wandb_project"], name=name, config=values)
                started_ids.add(run.id)
        set_up(self)

    WandbLogger.setup = set_up_with_own_run
