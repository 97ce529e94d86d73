"""RecBole's `WandbLogger`, in a user's RecBole code."""

import os

from recbole.utils import WandbLogger


def give_each_trainer_a_run() -> None:
    """End the W&B run of the trainer before, and start one for each new trainer.

    RecBole never ends a run, so every later trainer of the process would overwrite its figures.
    A run that the script opened itself is still used by all trainers, and never ended.
    """
    original = WandbLogger.setup
    started_ids: set[str] = set()

    def setup(self: WandbLogger) -> None:
        if self.log_wandb:
            import wandb

            if wandb.run is not None and wandb.run.id in started_ids:
                wandb.run.finish()
            if wandb.run is None:
                values = self.config.final_config_dict
                name = os.environ.get("WANDB_NAME", f"{values['model']}-{values['dataset']}")
                run = wandb.init(project=values["wandb_project"], name=name, config=values)
                started_ids.add(run.id)
        original(self)

    WandbLogger.setup = setup
