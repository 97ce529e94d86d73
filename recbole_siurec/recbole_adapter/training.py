"""RecBole's trainer and sampler, as this package's own runs need them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from recbole.sampler import Sampler


class NoLogger:
    """Stands in for a trainer's TensorBoard writer or W&B logger, and records nothing."""

    def __getattr__(self, name: str) -> Any:
        return lambda *_, **__: None


@contextmanager
def no_output_dirs() -> Iterator[None]:
    """A trainer built inside makes no folders, and logs to neither TensorBoard nor W&B.

    One job builds many trainers, so it is the job that logs.
    """
    names = vars(import_module("recbole.trainer.trainer"))
    stand_ins = {
        "get_tensorboard": lambda _: NoLogger(),
        "WandbLogger": lambda _: NoLogger(),
        "ensure_dir": lambda _: None,
    }
    before = {name: names[name] for name in stand_ins}
    names.update(stand_ins)
    try:
        yield
    finally:
        names.update(before)


class TolerantSampler(Sampler):
    """RecBole's sampler refuses the whole data set if one user has every item."""

    item_num: int

    def get_used_ids(self) -> dict[str, Any]:
        n_items, self.item_num = self.item_num, 0  # switches off the refusal, and nothing else
        used, self.item_num = super().get_used_ids(), n_items
        for per_user in used.values():
            for user, items in enumerate(per_user):
                if len(items) + 1 == n_items:
                    per_user[user] = set()  # any item is as good a negative as another
        return used
