"""Where this package's and RecBole's shipped files lie, found without importing RecBole."""

from importlib.util import find_spec
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries `properties/` inside the package; a checkout has it beside the package.
_PROPERTIES_OF_WHEEL = _PACKAGE / "properties"
_IS_WHEEL = (_PROPERTIES_OF_WHEEL / "overall.yaml").is_file()
PROPERTIES = _PROPERTIES_OF_WHEEL if _IS_WHEEL else _PACKAGE.parent / "properties"


def recbole_root() -> Path:
    """Return the folder of the installed `recbole` package."""
    spec = find_spec("recbole")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(
            "RecBole is not installed: pip install 'recbole>=1.2.0,<1.3'", name="recbole"
        )
    return Path(spec.origin).parent
