"""A finished run folder, opened.

Serving needs only NumPy and SciPy, so whatever needs pandas, RecBole or torch is imported by the
property that uses it.
"""

import os
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.errors import InputError
from recbole_siurec.inference.pages.baskets import Baskets
from recbole_siurec.inference.pages.visits import Visits
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary, ServingArrays
from recbole_siurec.inference.scorers import find_scorer_class
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.atomic import read_json
from recbole_siurec.storage.folder import read_manifest
from recbole_siurec.storage.run_folder import DATA, MANIFEST, RESULT, RUN, WEIGHTS

if TYPE_CHECKING:
    from recbole_siurec.inference.pages.audience import AudienceModel
    from recbole_siurec.inference.runs.run_arrays import RunArrays, VectorTables
    from recbole_siurec.inference.torch_adapter.model import TorchModel


class OpenRun:
    """A stored run: its files, ids, histories, catalogue and scorer, and its model on demand.

    The files are checked against one another, and large ones are memory-mapped. There are three
    views of them, and each is built when it is first used:

    - `serving_arrays`, `vocabulary` and `scorer` serve requests. They need neither torch nor
      RecBole, unless the model has no NumPy scorer or the run is older than the stored serving
      arrays.
    - `arrays` has the typed settings, the splits and the catalogue, as `update` and `evaluate` need
      them. RecBole must be installed, but neither it nor torch is imported.
    - `torch_model` is the trained torch model with RecBole's data set.

    Attributes:
        folder: The run's folder, which messages name.
        device: The torch device on which the model is rebuilt and lists are ranked.
        manifest: The content of `run.json`.
        result: The content of `result.json`.
        weights: The file of the weights, the vectors and the serving arrays.
        trained_at: When the run was stored, in ISO 8601.
        is_basket_run: Whether the run was made by `baskets`, so that its users are baskets.
    """

    def __init__(
        self,
        folder: Path,
        device: str = "cpu",
        model: str | type | None = None,
        *,
        for_serving: bool = True,
    ) -> None:
        """Open and check the files of a finished run.

        Args:
            folder: The run's folder, or a link to it.
            device: A torch device.
            model: The class of a user's model, or its `FILE.py:Class`. A model that only the folder
                names is never imported.
            for_serving: Whether to build now what requests need, so that any fault shows now and
                the first request is as quick as the others.

        Raises:
            InputError: If the folder holds no finished run, or its files do not belong together.
        """
        # A link may be pointed elsewhere while its files are read.
        self.folder = Path(os.path.realpath(folder)) if folder.is_symlink() else folder
        self.device = device
        self._custom_model = model
        self._open_files()
        self.is_basket_run = "baskets" in self.result
        self.trained_at = self._find_training_time()
        if for_serving:
            _ = (
                self.settings,
                self.serving_arrays,
                self.vocabulary,
                self.scorer,
                self.session_scorer,
            )

    def _open_files(self) -> None:
        folder = self.folder
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}.")
        self.manifest = read_manifest(folder, RUN)
        if not (folder / RESULT).is_file():
            raise InputError(
                f"{folder} is not finished. Repeat its training command with --resume."
            )
        self.result = read_json(folder / RESULT)
        stamp = run_folder.make_weights_stamp(self.manifest, self.result)
        self.weights = run_folder.read_stamped(folder / WEIGHTS, self.manifest, stamp, mapped=True)
        stamp = run_folder.make_data_stamp(self.manifest)
        self._data_file = run_folder.read_stamped(folder / DATA, self.manifest, stamp, mapped=True)
        if not self.manifest.settings or self.result.get("model") != self.manifest.model:
            raise InputError(f"{folder}: {MANIFEST} and {RESULT} are not of one run.")

    def _find_training_time(self) -> str:
        if written := self.weights.metadata.get("written"):
            return written
        modified = (self.folder / RESULT).stat().st_mtime  # an older run has nothing better
        return datetime.fromtimestamp(modified, UTC).isoformat("T", "seconds")

    def require_unchanged(self) -> None:
        """Raise an `InputError` if a mapped file has been overwritten, wholly or in part."""
        self.weights.require_unchanged()
        self._data_file.require_unchanged()

    @cached
    def settings(self) -> dict[str, Any]:
        """The run's settings by name."""
        if self._custom_model or not self._stored_serving_values:
            # These are checked against the model's class, and include any that the run predates.
            return self.arrays.settings.values
        return self.manifest.settings

    @cached
    def serving_arrays(self) -> ServingArrays:
        """The users' histories and the scorer's arrays."""
        values = self._serving_values
        with corrupt_file_errors(self.weights.path):
            return ServingArrays.from_stored(values["pack"])

    @cached
    def vocabulary(self) -> RunVocabulary:
        """The ids of users and items, and the catalogue's index."""
        values = self._serving_values
        with corrupt_file_errors(self.weights.path):
            return RunVocabulary.from_stored(values["names"])

    @property
    def last_live_events(self) -> dict[str, int]:
        """The number of the last event that the run has taken in, by the id of each store."""
        return self.result.get(run_folder.MARKS, {})

    @cached
    def forgotten(self) -> dict[str, float]:
        """When each person who is kept out of the run asked for it, by the digest of their id."""
        stored = self._data_file.value(key="forgotten") or {}
        return dict(zip(stored.get("digests", ()), stored.get("times", ()), strict=True))

    @cached
    def _stored_serving_values(self) -> dict[str, Any] | None:
        return self.weights.value(key="serving")

    @cached
    def _serving_values(self) -> dict[str, Any]:
        """The stored serving arrays or, for an older run that has none, new ones."""
        if self._stored_serving_values:
            return self._stored_serving_values
        arrays = self.arrays

        from recbole_siurec.inference.runs.packing import make_serving_values

        # Only the model can tell which items it knows through the knowledge graph alone.
        needs_model = arrays.data.links and arrays.settings.model.is_builtin
        return make_serving_values(arrays, self.torch_model.model if needs_model else None)

    @cached
    def scorer(self) -> Scorer:
        """The scorer that serves the run: one in NumPy if there is any, or else `model_scorer`."""
        pack = self.serving_arrays
        if pack.scorer_arrays:
            with corrupt_file_errors(self.weights.path):
                scorer = find_scorer_class(pack.scorer_arrays)(pack)
        else:
            scorer = self.model_scorer
        if self.device == "cpu":
            return scorer
        self._require_recbole()

        from recbole_siurec.inference.torch_adapter.scorer import move_to_device

        return move_to_device(scorer, self.device)

    @property
    def next_item_arrays(self) -> dict[str, Any] | None:
        """The arrays of the run's model of the next item, if it has one."""
        if "next_item" not in self.result:
            return None
        return self.serving_arrays.next_item or self.serving_arrays.scorer_arrays

    @cached
    def session_scorer(self) -> Scorer:
        """The scorer of those who have a session: that of the next item, if the run has one."""
        pack = self.serving_arrays
        if not pack.next_item:
            return self.scorer
        with corrupt_file_errors(self.weights.path):
            return find_scorer_class(pack.next_item)(pack.serving_next_item(pack.next_item))

    @cached
    def content(self) -> Content | None:
        """What the catalogue says of each item, if the run has one."""
        pack = self.serving_arrays
        if pack.content or not pack.scorer_arrays:
            return pack.content
        return find_scorer_class(pack.scorer_arrays).find_content(pack.scorer_arrays)

    @cached
    def baskets(self) -> Baskets:
        """What was taken together, as `similar` and `complete` read it."""
        if not self._stored_page_values:
            return Baskets.from_visits(self._read_visits(), len(self.vocabulary.users))
        with corrupt_file_errors(self.weights.path):
            return Baskets.from_stored(self._stored_page_values["baskets"])

    @cached
    def audience_model(self) -> "AudienceModel":
        """What compares the users for an item. It is fitted here, and never stored."""
        from recbole_siurec.inference.pages.audience import AudienceModel  # SciPy's optimisers

        is_person = ~self.vocabulary.users.start_with(GUEST_PREFIX)
        allows_repeats = self.serving_arrays.allows_repeats
        return AudienceModel(self._read_visits(), is_person, allows_repeats, self.content)

    @cached
    def _stored_page_values(self) -> dict[str, Any] | None:
        return self.weights.value(key="pages")

    def _read_visits(self) -> Visits:
        """Return the stored visits or, for a run that has stored none, those of its events."""
        if self._stored_page_values:
            with corrupt_file_errors(self.weights.path):
                return Visits.from_stored(self._stored_page_values["visits"])
        if not self.settings.get("split_dates") and not self.vocabulary.latest_time:
            return Visits.from_histories(self.serving_arrays.histories, len(self.vocabulary.items))
        if not find_spec("recbole"):
            raise InputError(
                f"{self.folder} was stored without its orders. Ask it where the whole package is "
                "installed, or update it there."
            )

        from recbole_siurec.inference.pages.grouping import find_visits

        return find_visits(self.arrays)

    @cached
    def model_scorer(self) -> Scorer:
        """A scorer that asks the torch model, which is rebuilt when it is first asked."""
        arrays = self.arrays

        from recbole_siurec.inference.torch_adapter.choice import make_model_scorer

        return make_model_scorer(self.serving_arrays, arrays, lambda: self.torch_model)

    @cached
    def torch_model(self) -> "TorchModel":
        """The trained model on `device`, with the data set that it was built from."""
        arrays = self.arrays

        from recbole_siurec.inference.torch_adapter.model import rebuild_model

        return rebuild_model(arrays, self.weights, self.device)

    @cached
    def arrays(self) -> "RunArrays":
        """The run's settings, splits and catalogue, with its vectors and what its model fitted."""
        self._require_recbole()

        from recbole_siurec.config.registry import stored_model
        from recbole_siurec.config.settings import default_settings
        from recbole_siurec.inference.runs.run_arrays import RunArrays, find_fitted

        data = run_folder.unpack_data(self._data_file, self.manifest)
        entry = stored_model(self.manifest, self._custom_model)
        settings = default_settings(entry, self.manifest.dataset).with_stored_values(self.manifest)
        with corrupt_file_errors(self.folder / DATA, f"does not go with {MANIFEST}"):
            arrays = RunArrays(settings, data)
        arrays.vectors = self._read_vectors(arrays.shape)
        arrays.fitted = find_fitted(self.weights.value(key="other_parameter"))
        return arrays

    def _read_vectors(self, shape: tuple[int, int]) -> "VectorTables | None":
        """Return the stored user and item vectors, which must have `shape` as their lengths."""
        with corrupt_file_errors(self.weights.path, f"does not go with {DATA}"):
            stored = self.weights.value()["vectors"]
            if not stored:
                return None
            if self.weights.version == 1:
                users, items = stored
            else:
                users = stored["users"]
                items = stored["items"]
            if (len(users), len(items)) != shape:
                raise ValueError(f"it is for {len(users) - 1} users and {len(items) - 1} items")
        return users, items

    def _require_recbole(self) -> None:
        if not find_spec("recbole"):
            raise InputError(
                f"{self.folder}: this needs the whole package, with torch and RecBole."
            )
