"""From the entries of the setting `sources` to the sources that they name.

Nothing here imports a user's code. `config/named_code.py` does, and only what the user has typed.
"""

from collections.abc import Mapping, Sequence

from typing_extensions import override

from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.config.named_code import class_name_of, is_reference
from recbole_siurec.config.registry import ModelEntry, find_model, shipped_models
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources import BUILTIN_SOURCES
from recbole_siurec.models.auto.sources.base import CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.sources.models import ModelNeighbours, ModelVectors
from recbole_siurec.models.auto.sources.neighbours import NeighbourSource
from recbole_siurec.models.auto.sources.vectors import VectorSource

# A user's source is served by its base class, which would ignore any change to these.
_SERVING_MEMBERS = (
    *("candidates", "features", "scores", "fallback_scores", "similarity", "item_rows", "explain"),
    *("owns", "turns", "list_position", "feature_position", "compares_items", "degree_features"),
    *("replaces_ranker", "forecasts_sales", "reads_content"),
)


class _SourceWithoutCode(CandidateSource):
    """Stands for a user's source in a stored model, which scores without it but cannot refit."""

    def __init__(self, reference: str) -> None:
        self.name = class_name_of(reference)
        self.reference = reference

    @override
    def fit(self, past: Past) -> SourceArrays:
        raise InputError(
            f"sources: {self.reference} cannot be fitted here. Your own classes work in fit, "
            "train, tune and update, where you name them with --sources."
        )


def check_entries(entries: Sequence[str]) -> list[str]:
    """Return the `entries` of the setting, with each model under its usual name.

    Raises:
        InputError: An entry names nothing, or a model that can be no source, or two entries would
            give sources of the same name.
    """
    checked = [_check_entry(entry) for entry in entries]
    entries_by_name: dict[str, str] = {}
    for entry in checked:
        name = class_name_of(entry)
        if entries_by_name.setdefault(name, entry) != entry:
            raise InputError(f"{entries_by_name[name]} and {entry} are both called {name}.")
    return checked


def _check_entry(entry: str) -> str:
    if entry in BUILTIN_SOURCES:
        return entry
    if is_reference(entry):
        name = class_name_of(entry)
        if name.islower() or not name.isidentifier():
            raise InputError(
                f"{name!r} is no name for a class of yours. Names in lower case are kept for "
                "the built-in sources."
            )
        return entry
    model = shipped_models().get(entry.replace("++", "pp"))
    if model is None:
        models = {model.label for model in shipped_models().values() if not _objection_to(model)}
        raise InputError(
            f"{entry!r} is no source.{suggestion(entry, [*BUILTIN_SOURCES, *models])} The sources "
            f"are {', '.join(BUILTIN_SOURCES)}, any model with vectors or history scores, and "
            "your own as FILE.py:Class."
        )
    _require_usable_model(model)
    return model.label


def _objection_to(model: ModelEntry) -> str:
    """Return why the model can be no source, or nothing if it can."""
    abilities = model.abilities
    if not (abilities.has_vectors or abilities.scores_histories):
        return "it declares neither vectors nor history scores"
    if abilities.needs_knowledge_graph or not abilities.learns_from_pairs:
        return "it needs more than pairs of users and items, which are all that a source gets"
    return ""


def _require_usable_model(model: ModelEntry) -> None:
    objection = _objection_to(model)
    if objection:
        raise InputError(f"{model.label} can be no source: {objection}.")


def check_class(named_cls: type) -> str | None:
    """Check a class that the user has named as a source.

    Args:
        named_cls: A source or a model.

    Returns:
        Its entry in the setting if it is one of the package's, and `None` if it is the user's own.

    Raises:
        InputError: It is neither, or a run could not be served without its code.
    """
    name = named_cls.__name__
    if not issubclass(named_cls, CandidateSource):
        if "AbstractRecommender" not in [base.__name__ for base in named_cls.__mro__]:
            raise InputError(
                f"{name} is neither a source nor a model. Subclass NeighbourSource or VectorSource."
            )
        model = find_model(named_cls)
        _require_usable_model(model)
        return None if is_custom(named_cls) else model.label
    if type(BUILTIN_SOURCES.get(named_cls.name)) is named_cls:
        return named_cls.name

    base = next(base for base in named_cls.__mro__ if not is_custom(base))
    if base is named_cls or base not in (NeighbourSource, VectorSource):
        raise InputError(f"{name} must subclass NeighbourSource or VectorSource.")
    for member in _SERVING_MEMBERS:
        if hasattr(base, member) and getattr(named_cls, member) != getattr(base, member):
            raise InputError(
                f"{name} overrides {member}, but a run is served without your code. Put what it "
                "knows into the arrays that it fits."
            )
    hook = "fit_links" if base is NeighbourSource else "fit_vectors"
    if getattr(named_cls, hook) is getattr(base, hook):
        raise InputError(f"{name} needs a method {hook}.")
    return None


def choose_sources(
    entries: Sequence[str] | None, code: Mapping[str, type], log: LogTraits
) -> list[CandidateSource]:
    """Find the sources that an `Auto` is to fit.

    Args:
        entries: The checked setting `sources`, or `None` for the default ones.
        code: The user's classes that are at hand, by name.
        log: What the log offers.

    Returns:
        Those that apply: the built-in ones in their own order, and then the others as listed.
    """
    if entries is None:
        sources = [source for source in BUILTIN_SOURCES.values() if source.is_default(log)]
    else:
        sources = [source for name, source in BUILTIN_SOURCES.items() if name in entries]
        others = dict.fromkeys(entry for entry in entries if entry not in BUILTIN_SOURCES)
        sources += [_make_source(entry, code) for entry in others]
    return [source for source in sources if source.applies(log)]


def _make_source(entry: str, code: Mapping[str, type]) -> CandidateSource:
    if not is_reference(entry):
        return _source_of_model(entry, entry)
    name = class_name_of(entry)
    if name not in code:
        return _SourceWithoutCode(entry)
    named_cls = code[name]
    if not issubclass(named_cls, CandidateSource):
        return _source_of_model(name, named_cls)
    source = named_cls()
    source.name = name
    return source


def _source_of_model(name: str, model: str | type) -> CandidateSource:
    # A model that has both may need a user's vector to score a history.
    if find_model(model).abilities.has_vectors:
        return ModelVectors(name, model)
    return ModelNeighbours(name, model)
