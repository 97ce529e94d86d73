"""What every rank but rank 0 does: it takes part in the trainings that rank 0 sends it.

Rank 0 alone reads and writes. The others get the settings, the data and the state to resume from as
a message.
"""

import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

import cloudpickle

from recbole_siurec.allocator import keep_freed_pages
from recbole_siurec.config.registry import ModelEntry, stored_model
from recbole_siurec.config.settings import Settings
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.folder import Manifest
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.distributed import ranks
from recbole_siurec.training.distributed.placement import Placement, join_group
from recbole_siurec.training.distributed.watch import is_lost_contact
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup

# A follower imports the same copy of this package as the caller. It never imports the caller's
# script, which therefore needs no main guard.
_PACKAGE_PARENT = Path(__file__).parents[3]
_PROGRAM = f"import sys; sys.path[0] = sys.argv[1]; from {__name__} import main; main(sys.argv[2])"


def write_command(placements: list[Placement], model: ModelEntry, folder: Path) -> list[str]:
    """Write what this machine's followers need, and return the command that starts any of them.

    Args:
        placements: The placement of each follower.
        model: The model. A user's class is pickled with its code.
        folder: A private folder for the file.
    """
    file = folder / "followers"
    file.write_bytes(cloudpickle.dumps((placements, model)))
    return [sys.executable, "-c", _PROGRAM, str(_PACKAGE_PARENT), str(file)]


def describe_work(training: TrainingSetup, plan: Plan) -> dict[str, Any]:
    """Return the message that has the followers take part in this `training` under this `plan`."""
    return {
        "manifest": training.settings.manifest(fingerprint=""),
        "data": Splits(**training.loaders.splits).without_test().to_run_data().to_stored(),
        "plan": vars(plan),
    }


def follow(placement: Placement, model: ModelEntry) -> None:
    """Take part in each training that rank 0 sends, until it sends an empty message.

    Args:
        placement: This rank's placement.
        model: The model that the user of this machine named. A message never has code imported.
    """
    gpu_id = "" if placement.gpu is None else str(placement.gpu)
    work: dict[str, Any]
    while work := ranks.run_on_first(dict):
        manifest = Manifest(format_version=1, **work["manifest"])
        entry = stored_model(manifest, model.model_cls if manifest.outside else None)
        settings = Settings(entry, manifest.dataset, manifest.settings | {"gpu_id": gpu_id})
        splits = Splits.from_run_data(build_config(settings), RunData.from_stored(work["data"]))
        TrainingSetup(settings, splits).fit(verbose=False, plan=Plan(**work["plan"]))


def _exit_with_caller() -> None:
    """Wait for the end of standard input, which the caller holds open for as long as it lives."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(file: str) -> None:
    """Be the follower that the launcher's LOCAL_RANK selects from the `file` of `write_command`."""
    threading.Thread(target=_exit_with_caller, daemon=True).start()
    keep_freed_pages()
    placements, model = cloudpickle.loads(Path(file).read_bytes())
    follower_idx = int(os.environ["LOCAL_RANK"])
    placement = placements[follower_idx]
    # The launcher counts only the followers. A user's model that reads these must not take this
    # process for rank 0.
    os.environ["LOCAL_RANK"] = str(follower_idx + 1)
    os.environ["LOCAL_WORLD_SIZE"] = str(len(placements) + 1)
    os.environ["RANK"] = str(placement.rank)
    os.environ["WORLD_SIZE"] = str(placement.world_size)

    join_group(placement)
    try:
        follow(placement, model)
    except BaseException as error:
        if not is_lost_contact(error):  # The cause of a lost contact is told where it arose.
            traceback.print_exc()
        os._exit(1)  # An orderly exit would wait for the other ranks.
    ranks.leave()
    sys.stdout.flush()
    os._exit(0)  # Torch's threads can abort an interpreter that shuts down right after a message.
