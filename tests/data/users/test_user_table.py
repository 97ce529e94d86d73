"""How a user table is read."""

import json

import numpy as np
import pandas as pd
import pytest

from recbole_siurec import InputError
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.users.table import read_user_table
from recbole_siurec.io.report import ReadReport

N_USERS = 120
IDS = np.array([str(1000 + n) for n in range(N_USERS)], object)


def read(frame):
    return read_user_table(frame, IDS, resolve(None, "x")[0].data, ReadReport())


def test_only_shared_values_that_cannot_tell_of_later_events_are_kept():
    numbers = np.arange(N_USERS)
    table = read(
        pd.DataFrame(
            {
                "row": numbers,
                "customer": IDS,
                "First Name": ["Anna", "Ben", "Cem"] * 40,
                "contact": [f"p{n % 9}@example.org" for n in numbers],
                "remark": [f"met at fair {n}" for n in numbers],
                "card": 4_000_000_000 + numbers**2,
                "since": [f"2024-01-0{1 + n % 9}" for n in numbers],
                "until": [f"{1 + n % 9} Apr 2024" for n in numbers],
                "joined": 45_000 + numbers % 9,
                "Total Spent": numbers % 7 * 9.5,
                "accepts_email": ["yes", "no"] * 60,
                "region": numbers % 4,
                "income": 1000.5 + numbers**2,
                "interests": ["tea|jam", "Tea", None] * 40,
            }
        )
    )
    labels = {column.name: column.labels for column in table.labels.columns}
    assert labels == {
        "accepts_email": ["no", "yes"],
        "region": ["0", "1", "2", "3"],
        "income": list("01234567"),
        "interests": ["jam", "tea"],
    }
    assert len(table.columns["income"].unique()) == 8
    attributes = table.attributes_of(np.append(IDS, "stranger")).toarray()
    assert attributes[:, 6:14].sum(0).tolist() == [15] * 8
    assert attributes[:3, -2:].tolist() == [[0.5, 0.5], [0, 1], [0, 0]]
    assert not attributes[-1].any()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user_id": IDS + "x", "plan": ["a", "b"] * 60}, "no id in the user table occurs"),
        ({"user_id": IDS, "email": IDS + "@example.org"}, "no column has values that users share"),
    ],
)
def test_a_table_of_no_use_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        read(pd.DataFrame(columns))


def test_inspect_shows_how_it_is_read(shop, command):
    users = pd.DataFrame(
        {"id": ["u1", "u2", "u3", "idle"], "plan": list("abab"), "name": list("wxyz")}
    )
    users.to_json("users.jsonl", orient="records", lines=True)
    printed = command("inspect", shop / "events.csv", "--fit", "--user_table=users.jsonl", "--json")
    summary = json.loads(printed[1])
    assert summary["user_table"] == {"users": 4, "without_events": 1}
    reading = "users.jsonl: user = id, plan = category, name = unused (personal)"
    assert reading in summary["decisions"]
    assert any("The user table lacks" in warning for warning in summary["warnings"])
