"""RecBole's trainer and sampler, as this package's own runs need them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from recbole.sampler import Sampler


class _NoBoard:
    def __getattr__(self, name: str) -> Any:
        return lambda *_, **__: None


@contextmanager
def without_litter() -> Iterator[None]:
    """A trainer built inside leaves no TensorBoard and checkpoint folders in the working folder."""
    names = vars(import_module("recbole.trainer.trainer"))
    before = {name: names[name] for name in ("get_tensorboard", "ensure_dir")}
    names.update(get_tensorboard=lambda _: _NoBoard(), ensure_dir=lambda _: None)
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
