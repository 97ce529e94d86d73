"""The made-up shop of the tutorial: its catalogue, its customers, and their visits."""

import os
import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.storage.atomic import write_text

_FIRST_DAY = datetime(2025, 3, 3)
_N_DAYS = 70  # in events.csv. One more day is in today.csv.
_VISITS_PER_DAY = 40
_N_CUSTOMERS = 600
_BRANDS = ("acme", "north", "harbour", "meadow")
_FAVOURITE_BY_COUNTRY = {"UK": "tea", "IT": "coffee", "DE": "baking", "FR": "table"}
_OWN_CATEGORY_CHANCE = 0.85
_JUMP_CHANCE = 0.4  # that a visitor goes on in another place, and not to a product nearby
_PURCHASE_CHANCE = 0.3
_STEPS = (1, 1, 1, 2, -1)  # from one viewed product to the next, in their category's list

Row = dict[str, object]


@dataclass(frozen=True)
class _Customer:
    """Someone with two favourite categories, who comes from `first_day` on."""

    user_id: str
    country: str
    categories: tuple[str, str]
    first_day: int
    activity: float


def sample(folder: str | os.PathLike[str] = "shop") -> dict[Path, int]:
    """Write a small made-up shop, which is the same every time.

    `events.csv` has ten weeks of views and purchases, and `today.csv` the day after them.
    `items.csv` is the catalogue, and `users.csv` has each customer's country. The tastes are
    planted, so the figures that a model reaches on this shop promise nothing for a real one.

    Args:
        folder: Where the files go. It is made if it is missing.

    Returns:
        The number of rows in each file, by its path.

    Raises:
        InputError: One of the files exists with other content. Nothing is written then.
    """
    tables = {Path(folder, name): table for name, table in _make_tables().items()}
    texts = {path: table.to_csv(index=False, lineterminator="\n") for path, table in tables.items()}
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file. Name a folder for the sample shop.")
    for path, text in texts.items():
        if path.exists() and path.read_text("utf-8", errors="replace") != text:
            raise InputError(f"{path} exists, and is not the sample's. Name another folder.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        write_text(path, text)
    return {path: len(table) for path, table in tables.items()}


def _make_tables() -> dict[str, pd.DataFrame]:
    """Return the shop's tables, by the names of their files."""
    draw = random.Random(0)
    items = pd.DataFrame(_draw_items(draw))
    item_ids = items.groupby("category", sort=False)["item_id"].agg(list).to_dict()
    customers = [_draw_customer(draw, number, list(item_ids)) for number in range(_N_CUSTOMERS)]
    days = [_draw_day(draw, day, customers, item_ids) for day in range(_N_DAYS + 1)]
    return {
        "events.csv": pd.concat(days[:-1]),
        "items.csv": items,
        "users.csv": pd.DataFrame(customers)[["user_id", "country"]],
        "today.csv": days[-1],
    }


def _draw_items(draw: random.Random) -> list[Row]:
    return [
        {
            "item_id": title.lower().replace(" ", "-"),
            "title": title,
            "category": category,
            "brand": draw.choice(_BRANDS),
            "price": draw.randrange(2, 40) + 0.5,
            "stock": draw.randrange(1, 50),
        }
        for category, titles in read_yaml(PROPERTIES / "sample_shop.yaml").items()
        for title in titles
    ]


def _draw_customer(draw: random.Random, number: int, categories: list[str]) -> _Customer:
    """Draw a customer. About half are there from the start, and the others join one by one."""
    country = draw.choice(list(_FAVOURITE_BY_COUNTRY))
    favourite = draw.choice([_FAVOURITE_BY_COUNTRY[country], draw.choice(categories)])
    return _Customer(
        user_id=f"c{number + 1}",
        country=country,
        categories=(favourite, draw.choice(categories)),
        first_day=number * 2 * _N_DAYS // _N_CUSTOMERS - _N_DAYS,
        activity=draw.uniform(1, 5),
    )


def _draw_day(
    draw: random.Random, day: int, customers: list[_Customer], item_ids: dict[str, list[str]]
) -> pd.DataFrame:
    """Draw the events of one day, in the order of time. `item_ids` lists each category's items."""
    present = [customer for customer in customers if customer.first_day <= day]
    activities = [customer.activity for customer in present]
    rows = []
    for number, customer in enumerate(draw.choices(present, activities, k=_VISITS_PER_DAY)):
        start = _FIRST_DAY + timedelta(days=day, hours=8, minutes=draw.randrange(14 * 60))
        visit = {"user_id": customer.user_id, "session_id": f"s{day * _VISITS_PER_DAY + number}"}
        rows += [visit | event for event in _draw_visit(draw, customer, start, item_ids)]
    return pd.DataFrame(rows).sort_values("time", kind="stable")


def _draw_visit(
    draw: random.Random, customer: _Customer, time: datetime, item_ids: dict[str, list[str]]
) -> list[Row]:
    """Draw the events of a visit. A category's first products are its most popular."""
    events: list[Row] = []
    for step in range(draw.randint(1, 5)):
        if step == 0 or draw.random() < _JUMP_CHANCE:
            is_own_category = draw.random() < _OWN_CATEGORY_CHANCE
            category = draw.choice(customer.categories if is_own_category else list(item_ids))
            products = item_ids[category]
            index = int(len(products) * draw.random() ** 2)
        else:
            index = (index + draw.choice(_STEPS)) % len(products)
        kinds = ["view", "purchase"] if draw.random() < _PURCHASE_CHANCE else ["view"]
        for kind in kinds:
            time += timedelta(seconds=draw.randrange(10, 120))
            events.append({"item_id": products[index], "event": kind, "time": time})
    return events
