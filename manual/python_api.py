"""The reference pages of the Python functions, and of the classes that users extend."""

import inspect
import textwrap
from collections.abc import Callable, Iterator

import recbole_siurec
from manual.markdown import code, docstring, table
from recbole_siurec.base.batch import Batch
from recbole_siurec.inference.recommender import Recommender
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.training import FitTrainer, GradientTrainer

_LINE_WIDTH = 88
# The classes that a user's model or source builds on, each with the members that it may rely on.
_EXTENDED = {
    recbole_siurec.PluginRecommender: (
        "loss_terms fit fitted kernels after_step summary vectors ranks_by_vectors "
        "similarity_rows memory"
    ),
    recbole_siurec.VectorRecommender: "encode",
    recbole_siurec.GraphRecommender: "output layers batch",
    Batch: "pairs",
    recbole_siurec.HistoryRecommender: "score_histories",
    recbole_siurec.BasketRecommender: "score_sets",
    recbole_siurec.TripleRecommender: "encode_graph",
    recbole_siurec.Blend: "",
    recbole_siurec.Abilities: "",
    GradientTrainer: "",
    FitTrainer: "",
    recbole_siurec.NeighbourSource: "fit_links",
    recbole_siurec.VectorSource: "fit_vectors",
    Past: "pairs profiles",
}


def functions_page() -> Iterator[str]:
    """Yield the blocks of the page on the package's functions, a loaded run, and the errors."""
    public = [getattr(recbole_siurec, name) for name in recbole_siurec.__all__]
    yield "# Python"
    yield "## Functions"
    yield "Import these from `recbole_siurec`."
    for function in filter(inspect.isfunction, public):
        yield f"### {function.__name__}"
        yield _signature(function)
        yield from docstring(function)
    yield "## A loaded run"
    yield from docstring(Recommender)
    for name in vars(Recommender):
        if not name.startswith("_"):
            yield from _member(Recommender, name, f"run.{name}")
    yield "## Query"
    yield from docstring(Query)
    fields = [(code(name), field.description or "") for name, field in Query.model_fields.items()]
    yield table(("Keyword", "Meaning"), fields)
    yield "## Errors"
    for error in filter(inspect.isclass, public):
        yield f"### {error.__name__}"
        yield from docstring(error)


def classes_page() -> Iterator[str]:
    """Yield the blocks of the page on the base classes."""
    yield "# Base classes"
    yield (
        "Import these from `recbole_siurec`, and the trainers from `recbole_siurec.training`. "
        "Your code is handed a `Batch` or a `Past`."
    )
    for extended, members in _EXTENDED.items():
        yield f"## {extended.__name__}"
        if parents := [code(base.__name__) for base in extended.__bases__ if base is not object]:
            yield f"It extends {' and '.join(parents)}."
        yield from docstring(extended)
        for name in members.split():
            yield from _member(extended, name, f"{extended.__name__}.{name}")


def _member(owner: type, name: str, title: str) -> Iterator[str]:
    member = getattr(owner, name)
    yield f"### {title}"
    if inspect.isfunction(member) or inspect.ismethod(member):
        yield _signature(member)
    yield from docstring(member)


def _signature(function: Callable[..., object]) -> str:
    """Return a block with the function's parameters and their defaults, without their types."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in signature.parameters.items()
        if name != "self"
    ]
    call = f"{function.__name__}{inspect.Signature(parameters)}"
    lines = textwrap.fill(call, _LINE_WIDTH, subsequent_indent="    ")
    return f"```text\n{lines}\n```"
