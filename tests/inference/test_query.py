"""One `Query` stands behind Python's methods, the commands and the HTTP routes."""

import inspect

import numpy as np
import pytest
import typer

from recbole_siurec import InputError
from recbole_siurec.cli.main import app
from recbole_siurec.inference.recommender import Recommender
from recbole_siurec.inference.requests.query import Query, build_query, select_query_fields
from recbole_siurec.server import bodies

SUBJECTS = {
    "recommend": {"users", "history", "session", "attributes", "exclude", "explain"},
    "rank": {"user", "items", "history", "session", "attributes", "explain"},
    "similar": {"item", "by"},
}
# Any other field counts as a rule, so a new one fails these tests until it is offered everywhere.
RULES = set(Query.model_fields).difference({"reader"}, *SUBJECTS.values())
METHODS = {
    **SUBJECTS,
    "write_recommendations": SUBJECTS["recommend"],
    "write_similar": SUBJECTS["similar"],
    "top": {"user", "history", "session", "attributes", "exclude"},
    "complete": {"explain"},
}


def test_every_field_is_described_by_a_sentence():
    assert all(field.description.endswith(".") for field in Query.model_fields.values())


@pytest.mark.parametrize("name", METHODS)
def test_a_method_takes_its_fields_with_their_defaults(name):
    parameters = select_query_fields(inspect.signature(getattr(Recommender, name)).parameters)
    assert parameters.keys() - {"reader"} == RULES | METHODS[name]
    for rule in RULES - {"top"}:
        assert parameters[rule].default == Query.model_fields[rule].default


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("recommend", "users top history exclude"),
        ("write_recommendations", "output users top history exclude"),
        ("top", "user top history"),
        ("rank", "user items history"),
        ("complete", "basket top"),
        ("similar", "item top"),
        ("write_similar", "output item top"),
    ],
)
def test_positional_parameters_keep_their_order(name, order):
    assert inspect.getfullargspec(getattr(Recommender, name)).args == ["self", *order.split()]


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_command_takes_its_fields_and_explains_each_option(name):
    parameters = {
        option.name: option for option in typer.main.get_command(app).commands[name].params
    }
    assert select_query_fields(parameters).keys() == RULES | SUBJECTS[name]
    assert all(option.help.endswith(".") for option in parameters.values())


@pytest.mark.parametrize(
    ("name", "body_cls"),
    [
        ("recommend", bodies.RecommendBody),
        ("rank", bodies.RankBody),
        ("similar", bodies.SimilarBody),
        ("complete", bodies.CompleteBody),
    ],
)
def test_a_route_takes_its_fields_and_no_others(name, body_cls):
    # No client may name a file on the server.
    expected = RULES - {"rules"} | SUBJECTS.get(name, {"items", "explain"}) | {"with"}
    of_the_store = {"recommend": {"sessions"}, "rank": {"session_id"}}
    assert bodies.accepted_keys(body_cls) == expected | of_the_store.get(name, set())


def test_the_command_lines_texts_mean_what_pythons_values_do():
    texts = Query(
        where=["category=tea", "category=jam", "price=[1,5)"],
        max_per=["brand:2", "brand:3"],
        where_not=["stock=0"],
        boost=["brand=a:b:2", "price=[1,5):0.5"],
        pin=["a:b:1", "7:3"],
        with_="title,price",
        exclude="train, valid",
        top=3,
    )
    values = Query(
        where={"category": ("tea", "jam"), "price": "[1,5)"},
        max_per={"brand": 2},
        where_not={"stock": "0"},
        boost={"brand": {"a:b": 2}, "price": {"[1,5)": 0.5}},
        pin={"a:b": 1, 7: 3},
        with_=["title", "price"],
        exclude=["train", "valid"],
        top=np.int64(3),
    )
    assert texts == values


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"top": True}, "top: expected a whole number of at least 1, not True."),
        ({"top": 2.0}, "top: expected a whole number of at least 1, not 2.0."),
        ({"diversity": float("nan")}, "diversity: expected a number from 0 to 1, not nan."),
        ({"max_per": "brand"}, "max_per: expected a column and a value, such as brand:2."),
    ],
)
def test_a_mistake_is_an_input_error_without_any_run(fields, message):
    with pytest.raises(InputError) as refusal:
        build_query(fields, {})
    assert str(refusal.value) == message
