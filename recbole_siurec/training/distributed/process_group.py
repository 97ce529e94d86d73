"""`--nproc` as its caller sees it: a context in which this process is one rank of a group."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from recbole_siurec.config.registry import ModelEntry
from recbole_siurec.config.settings import Settings, world_size
from recbole_siurec.errors import TrainingError
from recbole_siurec.training.distributed import follower, ranks
from recbole_siurec.training.distributed.placement import Placement, join_group, place_ranks
from recbole_siurec.training.distributed.watch import (
    SILENCE_SECONDS,
    Heartbeat,
    is_lost_contact,
    watching,
)
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup

_LAUNCHER_SCRIPT = Path(__file__).with_name("launcher.py")
_EXIT_SECONDS = 10


class _Launcher:
    """The process in which torch's launcher runs this machine's followers."""

    def __init__(self, placements: list[Placement], model: ModelEntry, folder: Path) -> None:
        command = follower.write_command(placements, model, folder)
        self._process = subprocess.Popen(
            [sys.executable, "-P", _LAUNCHER_SCRIPT, str(len(placements)), folder, *command],
            # The followers inherit this pipe and exit when it closes, however this process ends.
            stdin=subprocess.PIPE,
            # Ctrl-C then reaches only this process, and prints no traceback for each rank.
            start_new_session=True,
        )

    def has_failed(self) -> bool:
        """Return whether a follower or the launcher has failed."""
        return bool(self._process.poll())

    def wait(self) -> None:
        """Give the followers some seconds to end by themselves."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)

    def stop(self) -> None:
        """End the followers and the launcher, and wait for that."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._process.terminate()
        self.wait()
        self._process.kill()
        self._process.wait()


@contextmanager
def process_group(settings: Settings) -> Iterator[None]:
    """Start the ranks that `settings` put on this machine, with this process as the first.

    Inside, rank 0 calls `send_to_followers` before each training. On any other machine, this
    process takes part in all those trainings on entering, so there is nothing left to do inside.

    Raises:
        TrainingError: If any rank is lost.
    """
    if world_size(settings) == 1:
        yield
        return
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        placement, *follower_placements = place_ranks(settings, folder)
        launcher = None
        if follower_placements:
            launcher = _Launcher(follower_placements, settings.model, folder)
            cleanup.callback(launcher.stop)
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        join_group(placement, launcher.has_failed if launcher else None)
        cleanup.callback(ranks.leave)

        heartbeat = _start_heartbeat(placement, settings.machine.nproc)
        with _all_or_none(launcher, heartbeat):
            if placement.rank == 0:
                yield
                ranks.run_on_first(dict)  # An empty message says that no work is left.
            else:
                follower.follow(placement, settings.model)
                yield
        ranks.leave()
        if launcher:
            launcher.wait()


def send_to_followers(training: TrainingSetup, plan: Plan) -> None:
    """Have the other ranks take part in this `training` under this `plan`. Rank 0 calls it."""
    if ranks.count() > 1:
        ranks.run_on_first(lambda: follower.describe_work(training, plan))


def _start_heartbeat(placement: Placement, nproc: int) -> Heartbeat | None:
    """Return the heartbeat of the machine whose first rank this is, unless it is the only one."""
    if nproc == placement.world_size:
        return None
    timeout = timedelta(seconds=SILENCE_SECONDS)  # The silent machine may be the store's.
    store = dist.TCPStore(placement.ip, placement.port, timeout=timeout, wait_for_workers=False)
    return Heartbeat(store, range(placement.rank, placement.rank + nproc), placement.world_size)


@contextmanager
def _all_or_none(launcher: _Launcher | None, heartbeat: Heartbeat | None) -> Iterator[None]:
    """End all ranks if one fails. That must precede leaving the group, which waits for them."""

    def is_lost() -> bool:
        if launcher and launcher.has_failed():
            return True
        return heartbeat is not None and not heartbeat.exchange()

    def end_other_ranks() -> None:
        if launcher:
            launcher.stop()
        if heartbeat:
            heartbeat.give_up()
        ranks.abort()

    try:
        with watching(is_lost, end_other_ranks):
            yield
    except BaseException as error:
        end_other_ranks()
        if not is_lost_contact(error):
            raise
        message = f"Lost another process of this training; --resume continues it. {error}"
        raise TrainingError(message.strip()) from None
