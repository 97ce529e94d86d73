"""Keys that a model does not declare.

For a built-in or a RecBole model such a key is a mistake at once. A user's class may read any key
as `config["key"]`, so its undeclared keys are kept, and are judged by what it looks up when it is
built.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from recbole_siurec.config.hints import suggest_key
from recbole_siurec.config.registry import ModelEntry, shipped_models
from recbole_siurec.errors import InputError, suggestion

logger = logging.getLogger(__name__)
# How alike two keys must be, from 0 to 1, for one to count as the other misspelt.
_MISSPELLING_CUTOFF = 0.8


class UnknownKeyError(InputError):
    """The user gave a key that the model does not read."""


@dataclass
class UndeclaredKey:
    """A key that the user gave, and that the model does not declare.

    Attributes:
        key: The key.
        origin: What a message names as its source, such as a file.
        shared: Whether that source may also hold the keys of other models.
        was_reported: Whether it has had its warning. A search builds its model many times.
    """

    key: str
    origin: str
    shared: bool
    was_reported: bool = False

    @property
    def is_of_another_model(self) -> bool:
        """Whether some built-in or RecBole model has this key."""
        return any(self.key in entry.setting_keys for entry in shipped_models().values())

    def reject(self, model: ModelEntry, known_keys: Iterable[str]) -> None:
        """Raise an `UnknownKeyError`, or warn if the key is another model's in a shared file.

        Args:
            model: The model that does not read the key.
            known_keys: The keys that it does read, of which the nearest are suggested.
        """
        if not self.is_of_another_model:
            message = f"{self.origin}: unknown key {self.key}."
        else:
            message = f"{self.origin}: {self.key} is not a setting of {model.label}."
            if self.shared:
                self._warn(f"{message} It is left out.{suggest_key(self.key, ())}")
                return
        message += suggest_key(self.key, known_keys)
        if model.may_read_undeclared_keys:
            message += f" If {model.name} reads it only at times, add it to the class's `defaults`."
        raise UnknownKeyError(message)

    def reject_if_misspelt(self, model: ModelEntry, unset_keys: Collection[str]) -> None:
        """Reject this key if it is nearly one that the model reads.

        Args:
            model: The model that has not read the key so far.
            unset_keys: Keys that it reads, and that the user did not give.
        """
        if suggestion(self.key, unset_keys, _MISSPELLING_CUTOFF):
            self.reject(model, unset_keys)

    def warn_of_no_lookup(self, model: ModelEntry) -> None:
        """Warn that `model` has not read this key, though it may still do so in training."""
        self._warn(
            f"{self.origin}: {model.name} did not read {self.key} when it was built, so it has no "
            f"effect unless training reads it. If so, add it to the class's `defaults`."
            f"{suggest_key(self.key, ())}"
        )

    def _warn(self, message: str) -> None:
        if not self.was_reported:
            logger.warning("%s", message)
        self.was_reported = True
