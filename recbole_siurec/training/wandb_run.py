"""`--log_wandb`: one Weights & Biases run for each training, under RecBole's metric names."""

import os
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.settings import Settings
from recbole_siurec.database_urls import hide_passwords_in_argument
from recbole_siurec.errors import InputError
from recbole_siurec.training.interfaces import EpochRecord

if TYPE_CHECKING:
    import wandb


@dataclass(frozen=True)
class RunName:
    """How W&B lists a training.

    Attributes:
        name: The run's name.
        job_type: What the training is for, such as the command that started it.
        group: A name that the trainings of one search or benchmark share.
    """

    name: str
    job_type: str
    group: str | None = None


class WandbRun:
    """One training's curves and final figures in W&B."""

    def __init__(self, run: "wandb.Run | None" = None) -> None:
        """Log to this `run`. Without one, nothing is logged."""
        self.run = run
        self.epochs_logged = 0

    def log_epochs(self, history: Sequence[EpochRecord]) -> None:
        """Log the epochs of `history` that are new. As in RecBole, they count from 0."""
        if self.run is None:
            return
        for record in history[self.epochs_logged :]:
            step = record["epoch"] - 1
            losses = record["loss"] | {"epoch": step, "learning_rate": record["learning_rate"]}
            row = _add_prefix("train", losses) | {"train_step": step}
            if "valid" in record:
                row |= _add_prefix("valid", record["valid"]) | {"valid_step": step}
            self.run.log(row)
        self.epochs_logged = len(history)

    def log_result(self, result: Mapping[str, Any]) -> None:
        """Log the remaining epochs of a run's or a trial's `result`, and make it the summary."""
        if self.run is None:
            return
        self.log_epochs(result.get("history", []))
        facts = ("best_epoch", "epochs_run", "status", "error")
        summary = {key: result[key] for key in facts if key in result}
        summary |= _add_prefix("valid", result.get("valid") or {})
        summary |= _add_prefix("eval", result.get("test") or {})
        self.run.summary.update(summary)
        if "error" in result:
            self.run.finish(exit_code=1)


def _add_prefix(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def require_wandb(settings: Settings) -> None:
    """Refuse `settings` with `log_wandb` before any training, if the client is missing."""
    if settings.machine.log_wandb and find_spec("wandb") is None:
        raise InputError("log_wandb: W&B's client is missing. Install it: pip install wandb")


@contextmanager
def open_wandb_run(settings: Settings, name: RunName) -> Iterator[WandbRun]:
    """Start a run under this `name` if `settings` ask for one, and end it on leaving.

    It runs beside any that the caller has open. But a W&B sweep judges the run that its agent
    opened, so that one is used, and left open.
    """
    if not settings.machine.log_wandb:
        yield WandbRun()
        return
    import wandb

    callers_run = wandb.run
    in_sweep = callers_run is not None and callers_run.sweep_id
    with (
        _passwords_hidden_in_arguments(),
        nullcontext(callers_run) if in_sweep else _start_run(settings, name) as run,
    ):
        assert run is not None
        for phase in ("train", "valid"):
            run.define_metric(f"{phase}_step", summary="none")
        run.define_metric("train/*", step_metric="train_step", summary="none")
        run.define_metric("valid/*", step_metric="valid_step")
        yield WandbRun(run)


@contextmanager
def _passwords_hidden_in_arguments() -> Iterator[None]:
    """Hide the databases' passwords in `sys.argv` for a while, since W&B uploads it."""
    arguments = sys.argv
    sys.argv = list(map(hide_passwords_in_argument, arguments))
    try:
        yield
    finally:
        sys.argv = arguments


def _start_run(settings: Settings, name: RunName) -> "wandb.Run":
    import wandb

    another_is_open = wandb.setup().most_recent_active_run is not None
    # WANDB_NAME and WANDB_RUN_ID name one run, so only a training that stands alone takes them.
    stands_alone = name.group is None and not another_is_open
    try:
        return wandb.init(
            project=settings.machine.wandb_project,
            name=os.environ.get("WANDB_NAME", name.name) if stands_alone else name.name,
            job_type=name.job_type,
            group=name.group,
            id=None if stands_alone else secrets.token_hex(8),
            config=settings.values | {"model": settings.model.label, "dataset": settings.dataset},
            # The default makes it `wandb.run`, to which a user's own model may log.
            reinit="create_new" if another_is_open else "default",
        )
    except wandb.Error as error:
        raise InputError(f"log_wandb: W&B cannot start a run: {error}") from None
