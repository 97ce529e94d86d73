"""Released programs read and assign a model's settings as attributes: `model.cl_weight`."""

from typing import Any

from torch import nn

from recbole_siurec.config.outside import is_outside


class SettingsAsAttributes(nn.Module):
    settings: Any

    def _is_setting(self, name: str) -> bool:
        """An outside model's own settings are not, so that its attributes may share their names."""
        if name not in vars(self.__dict__.get("settings", object)):
            return False
        shipped: Any = next(base for base in type(self).__mro__ if not is_outside(base))
        return name in shipped.Settings.model_fields

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if self._is_setting(name):
                return getattr(self.settings, name)
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_setting(name) and not isinstance(value, nn.Module):
            self.settings = self.settings.model_copy(update={name: value})
        if self._is_setting(name) and isinstance(value, nn.Parameter):
            self._parameters[name] = value  # torch refuses a new name that `hasattr` finds
        super().__setattr__(name, value)
