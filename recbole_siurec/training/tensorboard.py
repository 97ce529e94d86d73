"""`--tensorboard`: a training's loss terms and metrics as TensorBoard's scalars."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_siurec.errors import InputError


class Board:
    """Without a writer it does nothing."""

    def __init__(self, writer: Any = None) -> None:
        self.writer, self.written = writer, Counter[str]()

    def follow(self, history: Sequence[Mapping[str, Any]], prefix: str = "") -> None:
        """Write the epochs that are new since the last call."""
        for record in history[self.written[prefix] :]:
            terms = record["loss"]
            losses = terms | {"total": sum(terms.values())}
            pace = {key: record[key] for key in ("learning_rate", "seconds")}
            groups = {"loss": losses, "valid": record.get("valid"), "epoch": pace}
            self._write({prefix + key: x for key, x in groups.items()}, record["epoch"])
        self.written[prefix] = len(history)

    def conclude(self, result: Mapping[str, Any]) -> None:
        """`result` is a run's or a trial's."""
        self.follow(result.get("history", []))
        groups = {"best_valid": result.get("valid"), "test": result.get("test")}
        self._write(groups, result.get("best_epoch", self.written[""]))

    def _write(self, groups: Mapping[str, Mapping[str, float] | None], step: int) -> None:
        if self.writer:
            for group, values in groups.items():
                for name, value in (values or {}).items():
                    self.writer.add_scalar(f"{group}/{name}", value, step)
            self.writer.flush()


def require_folder(root: str | None) -> None:
    try:
        Path(root or ".").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"tensorboard: cannot create {root}: {error.strerror}.") from None


@contextmanager
def board_in(root: str | None, name: str) -> Iterator[Board]:
    if not root:
        yield Board()
        return
    from torch.utils.tensorboard import SummaryWriter

    # A resumed run writes its whole history again, and the purge hides what it wrote before.
    with SummaryWriter(Path(root, name).absolute(), purge_step=0, flush_secs=10) as writer:
        yield Board(writer)
