"""RecBole's trainer and sampler, as this package's own runs need them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from recbole.sampler import Sampler
from recbole.trainer import trainer as trainer_module
from typing_extensions import override


class NoLogger:
    """Stands in for a trainer's TensorBoard writer or W&B logger, and records nothing."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *_, **__: None


@contextmanager
def no_output_dirs() -> Iterator[None]:
    """Have a trainer that is built inside make no folders, and log to neither TensorBoard nor W&B.

    One job builds many trainers, so it is the job that logs.
    """
    namespace = vars(trainer_module)
    stand_ins = {
        "get_tensorboard": lambda _: NoLogger(),
        "WandbLogger": lambda _: NoLogger(),
        "ensure_dir": lambda _: None,
    }
    originals = {name: namespace[name] for name in stand_ins}
    namespace.update(stand_ins)
    try:
        yield
    finally:
        namespace.update(originals)


class TolerantSampler(Sampler):
    """A sampler of negative items that also takes a user who has every item.

    RecBole's sampler refuses the whole data set for such a user.
    """

    item_num: int

    @override
    def get_used_ids(self) -> dict[str, NDArray[np.object_]]:
        n_items = self.item_num
        self.item_num = 0  # switches off the refusal, and nothing else
        used_by_phase = super().get_used_ids()
        self.item_num = n_items
        for used_by_user in used_by_phase.values():
            for user, items in enumerate(used_by_user):
                if len(items) == n_items - 1:  # all but the padding
                    used_by_user[user] = set()  # any item is as good a negative as another
        return used_by_phase
