"""`--tensorboard`: a training's loss terms and metrics as TensorBoard's scalars."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.training.interfaces import EpochRecord

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_FLUSH_SECONDS = 10


class Board:
    """One training's curves and final figures in TensorBoard."""

    def __init__(self, writer: "SummaryWriter | None" = None) -> None:
        """Write through this `writer`. Without one, nothing is written."""
        self.writer = writer
        self._epochs_by_prefix: Counter[str] = Counter()

    def log_epochs(self, history: Sequence[EpochRecord], prefix: str = "") -> None:
        """Write the epochs of `history` that are new, with this `prefix` on their tags."""
        for record in history[self._epochs_by_prefix[prefix] :]:
            terms = record["loss"]
            groups = {
                f"{prefix}loss": terms | {"total": sum(terms.values())},
                f"{prefix}valid": record.get("valid"),
                f"{prefix}epoch": {key: record[key] for key in ("learning_rate", "seconds")},
            }
            self._write(groups, record["epoch"])
        self._epochs_by_prefix[prefix] = len(history)

    def log_result(self, result: Mapping[str, Any]) -> None:
        """Write the remaining epochs and the final metrics of a run's or a trial's `result`."""
        self.log_epochs(result.get("history", []))
        groups = {"best_valid": result.get("valid"), "test": result.get("test")}
        last_epoch = self._epochs_by_prefix[""]
        self._write(groups, result.get("best_epoch", last_epoch))

    def _write(self, groups: Mapping[str, Metrics | None], step: int) -> None:
        if self.writer is None:
            return
        for group, values in groups.items():
            for name, value in (values or {}).items():
                self.writer.add_scalar(f"{group}/{name}", value, step)
        self.writer.flush()


def require_folder(root: str | None) -> None:
    """Create the folder `root` that the setting `tensorboard` names, to fail before training."""
    try:
        Path(root or ".").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"tensorboard: cannot create {root}: {error.strerror}.") from None


@contextmanager
def open_board(root: str | None, name: str) -> Iterator[Board]:
    """Yield a board that writes to the folder `name` under `root`, or nowhere without a root."""
    if not root:
        yield Board()
        return
    from torch.utils.tensorboard import SummaryWriter

    # A resumed run writes its whole history again, and the purge hides what it wrote before.
    folder = Path(root, name).absolute()
    with SummaryWriter(folder, purge_step=0, flush_secs=_FLUSH_SECONDS) as writer:
        yield Board(writer)
