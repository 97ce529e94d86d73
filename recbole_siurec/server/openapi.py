"""The OpenAPI schema, whose requests are those that the routes check.

The routes parse their bodies themselves, so FastAPI cannot derive it.
"""

from functools import cache
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from recbole_siurec import __version__
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.server import descriptions
from recbole_siurec.server.bodies import (
    URL_LIST_KEYS,
    Body,
    CompleteBody,
    RankBody,
    RecommendBody,
    SimilarBody,
    accepted_keys,
)
from recbole_siurec.server.live_bodies import EventsBody, ItemsBody

Json = dict[str, Any]
_REFERENCE = "#/components/schemas/{model}"
Warnings = Annotated[
    list[str],
    Field(description="What was amiss, such as unknown ids. It is absent if nothing was."),
]


class Pick(BaseModel):
    """One item of a list. The catalogue's columns that `with` names are added to it."""

    model_config = ConfigDict(extra="allow")

    user_id: str = Field(default="", description="The user or session, if the list is for one.")
    item_id: str = Field(description="The item.")
    rank: int = Field(description="Its place in the list, from 1. Go by this, and not by `score`.")
    score: float | None = Field(
        description="Its score, which compares within one list only, or null if it has none."
    )
    source: str = Field(
        default="",
        description="What a person's list was made from: `model`, `history`, `session`, "
        "`attributes`, or `popular` if none of their items is known. In `/rank`, it is `unknown` "
        "for an item that the run lacks.",
    )
    because: str = Field(default="", description="With `explain`, the item that did most for it.")


class Lists(BaseModel):
    """The rows of all lists that were asked for."""

    items: list[Pick] = Field(description="A row for each pick, one list after the other.")
    warnings: Warnings = []


class StoredEvents(BaseModel):
    """The events are on the disk."""

    stored: int = Field(description="How many were new.")
    ignored: int = Field(description="How many were retries, or old events of a forgotten user.")
    warnings: Warnings = []


class ChangedCells(BaseModel):
    """The cells are on the disk."""

    changed: int = Field(description="How many cells were stored.")
    warnings: Warnings = []


class DeletedEvents(BaseModel):
    """The user is forgotten."""

    deleted: int = Field(description="How many events they had in the store.")


class Health(BaseModel):
    """What is served, and what is wrong."""

    model: str = Field(description="The name of the served run's model.")
    trained_at: str = Field(description="When the run was stored, in ISO 8601.")
    run: str = Field(description="The name of the run's folder.")
    users: int = Field(description="How many users the run has.")
    items: int = Field(description="How many items the run has.")
    refused: str | None = Field(description="Why the newest run is not the served one, or null.")
    rules_refused: str | None = Field(description="Why the rules file is not in force, or null.")
    store_error: str | None = Field(description="Why the store cannot be used, or null.")


class Refusal(BaseModel):
    """Why a request was refused or failed."""

    error: str = Field(description="The cause. For a wrong request it is `FIELD: cause`.")


class _Operation(NamedTuple):
    """One method of one route. An answer of None is no model of ours."""

    method: str
    path: str
    summary: str
    request: type[BaseModel] | None
    answer: type[BaseModel] | None


_OPERATIONS = (
    _Operation("post", "/recommend", "List each person's best items.", RecommendBody, Lists),
    _Operation("post", "/rank", "Put some items in one person's order.", RankBody, Lists),
    _Operation("post", "/similar", "List the items most like one item.", SimilarBody, Lists),
    _Operation("get", "/similar", "List the items most like one item.", SimilarBody, Lists),
    _Operation("post", "/complete", "List the items to add to a cart.", CompleteBody, Lists),
    _Operation("post", "/events", "Store views, carts and purchases.", EventsBody, StoredEvents),
    _Operation("post", "/items", "Change cells that rules read.", ItemsBody, ChangedCells),
    _Operation("delete", "/users/{user_id}", "Forget a user.", None, DeletedEvents),
    _Operation("get", "/health", "Say what is served.", None, Health),
    _Operation("get", "/metrics", "Give the metrics in Prometheus's text format.", None, None),
    _Operation("get", "/openapi.json", "Give this schema.", None, None),
)
_REFUSALS = {
    "401": "The bearer token is missing or wrong.",
    "403": "The server has no token, and a web page may have made the request.",
    "413": "The body is too large.",
    "422": "The request is wrong. The error names the field and the cause.",
    "503": "The store is down or the server is stopping. Send the request again.",
}


@cache
def build_schema(*, has_token: bool) -> Json:
    """Return the schema of a server that wants a bearer token, or of one that does not."""
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Refusal, "validation")]
    for operation in _OPERATIONS:
        for model in filter(None, (operation.request, operation.answer)):
            models.append((_public_model(model), "validation"))
    _, definitions = models_json_schema(models, ref_template=_REFERENCE)
    schemas = definitions["$defs"]
    paths: Json = {}
    for operation in _OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "recbole-siurec",
            "version": __version__,
            "description": descriptions.SERVER,
        },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


@cache
def _public_model(model: type[BaseModel]) -> type[BaseModel]:
    """Return a request with only the fields that clients may set, described as in `Query`."""
    if not issubclass(model, Body):
        return model
    fields: dict[str, Any] = {}
    for name, declared in model.model_fields.items():
        if name in accepted_keys(model):
            description = declared.description or Query.model_fields[name].description
            attributes = declared.asdict()["attributes"]
            attributes["description"] = description
            fields[name] = (declared.rebuild_annotation(), Field(**attributes))
    return create_model(model.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def _describe(operation: _Operation, schemas: Json) -> Json:
    name = operation.path.split("/")[1].removesuffix(".json")
    success: Json = {"description": "Done."}
    if operation.answer:
        success |= _as_content(operation.answer)
    refusals = {
        status: {"description": cause, **_as_content(Refusal)}
        for status, cause in _REFUSALS.items()
    }
    description: Json = {
        "operationId": f"{operation.method}_{name}",
        "summary": operation.summary,
        "description": descriptions.OPERATIONS[f"{operation.method.upper()} {operation.path}"],
        "responses": {"200": success, **refusals},
    }
    if operation.method == "delete":
        user_id = {"name": "user_id", "in": "path", "required": True, "schema": {"type": "string"}}
        description["parameters"] = [user_id | {"description": "The user to forget."}]
    elif operation.request and operation.method == "get":
        description["parameters"] = _as_parameters(schemas[operation.request.__name__])
    elif operation.request:
        description["requestBody"] = {"required": True, **_as_content(operation.request)}
    return description


def _as_content(model: type[BaseModel]) -> Json:
    reference = {"$ref": _REFERENCE.format(model=model.__name__)}
    return {"content": {"application/json": {"schema": reference}}}


def _as_parameters(request: Json) -> list[Json]:
    """Return a request's fields as a URL has them, with rules spelt as on the command line."""
    parameters = []
    for name, field in request["properties"].items():
        schema = field
        if name in URL_LIST_KEYS:
            schema = {"type": "array", "items": {"type": "string"}}
        elif name == "with":
            schema = {"type": "string"}
        parameter = {"name": name, "in": "query", "description": field["description"]}
        parameters.append(parameter | {"required": name in request["required"], "schema": schema})
    return parameters
