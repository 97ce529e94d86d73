"""The reference page of the server, from its OpenAPI schema and its metrics."""

import json
from collections import defaultdict
from collections.abc import Iterator

from manual.markdown import code, prose, table
from recbole_siurec.server.metrics import Metrics
from recbole_siurec.server.openapi import Json, build_schema

_LIMITS = {
    "minimum": "at least {:,}",
    "maximum": "at most {:,}",
    "maxItems": "at most {:,} entries",
    "maxProperties": "at most {:,} keys",
}


def routes_page() -> Iterator[str]:
    """Yield the blocks of the page on the routes."""
    schema = build_schema(has_token=False)
    models = schema["components"]["schemas"]
    answers: dict[str, None] = {}
    yield "# Routes"
    yield from prose(schema["info"]["description"])
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            yield f"## {method.upper()} {path}"
            yield from prose(f"{operation['summary']} {operation['description']}")
            for request in _find_models(operation.get("requestBody"), models):
                yield from _describe_model(models[request])
            if names := _find_models(operation["responses"]["200"], models):
                yield f"The answer is [{names[0]}](#{names[0].lower()})."
                answers |= dict.fromkeys(names)
    yield "## Answers"
    for name in answers:
        yield f"### {name}"
        yield from _describe_model(models[name])
    yield "## Metrics"
    yield table(("Metric", "Meaning"), _describe_metrics())


def _find_models(part: object, models: Json) -> list[str]:
    """Return the names of the models that a part of the schema refers to, at any depth."""
    text = json.dumps(part)
    names = [name for name in models if f'/{name}"' in text]
    return [found for name in names for found in (name, *_find_models(models[name], models))]


def _describe_model(model: Json) -> Iterator[str]:
    yield from prose(model.get("description", ""))
    rows = []
    for name, field in model["properties"].items():
        notes = ["required"] if name in model.get("required", ()) else []
        if field.get("default"):
            notes.append(f"default {code(json.dumps(field['default']))}")
        for variant in field.get("anyOf", [field]):
            notes += [text.format(variant[key]) for key, text in _LIMITS.items() if key in variant]
        rows.append((code(name), field["description"], ", ".join(dict.fromkeys(notes))))
    yield table(("Field", "Meaning", "Limits"), rows)


def _describe_metrics() -> Iterator[tuple[str, str]]:
    """Yield each metric's name and help, as `/metrics` gives them."""
    metrics = Metrics()
    health = defaultdict(lambda: None, trained_at="2025-01-01T00:00:00+00:00")
    for line in metrics.render(health, last_arrival=None).decode().splitlines():
        if line.startswith("# HELP"):
            name, description = line.removeprefix("# HELP ").split(" ", 1)
            if not name.endswith("_created"):
                yield code(name), description
