"""Reading a real log: its dates, its orders, its signals and its catalogue."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.catalog.table import read_catalog
from recbole_siurec.data.splits.timeline import DAY, plan_timeline
from recbole_siurec.io.report import Report
from tests.helpers import SMALL, planted_frame, planted_shop, prepare, write_atomic, write_planted

EVENTS, ITEMS = planted_shop()
SECONDS = EVENTS["time"].astype("datetime64[s]").astype(int)
DATES = "2024-03-11,2024-03-18"


def split(events, split_dates=DATES, **flags):
    """Every event, with its part."""
    parts = prepare("Cooccurrence", events, split_dates=split_dates, **flags)[1]
    ids = parts.train.field2id_token
    frames = (pd.DataFrame(vars(x.events)).assign(part=name) for name, x in parts.named().items())
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(users=ids["user_id"][frame["users"]], items=ids["item_id"][frame["items"]])


def test_a_date_belongs_to_the_part_that_it_begins():
    events = pd.concat([EVENTS, EVENTS[:1].assign(time=pd.Timestamp("2024-03-18"), order_id="x")])
    bounds = pd.to_datetime(["2024", *DATES.split(","), "2025"], format="ISO8601")
    sizes = pd.cut(events["time"], bounds, right=False).value_counts(sort=False)
    assert split(events)["part"].value_counts(sort=False).tolist() == sizes.tolist()


@pytest.mark.parametrize(
    "times",
    [
        SECONDS,
        SECONDS * 1000,
        EVENTS["time"].dt.strftime("%Y%m%d%H%M").astype(int),
        EVENTS["time"].dt.strftime("%d.%m.%Y %H:%M"),
    ],
    ids=["seconds", "milliseconds", "digits", "day first"],
)
def test_every_spelling_of_the_times_gives_the_same_split(times):
    pd.testing.assert_frame_equal(split(EVENTS.assign(time=times), "auto"), split(EVENTS, "auto"))


def test_times_that_are_no_dates_take_numbers():
    events = EVENTS.assign(time=(SECONDS - SECONDS.min()) // DAY)
    found = split(events, "auto", horizon=10)
    assert found.query("part == 'test'")["times"].min() == events["time"].max() - 9
    with pytest.raises(InputError, match="plain numbers"):
        split(events, "auto", horizon="10d")


def test_an_order_that_runs_over_a_cut_stays_whole():
    times = pd.to_datetime(["2024-03-17 23:59", "2024-03-18 00:01"])
    late = pd.DataFrame({"user_id": "owl", "item_id": ["i1", "i2"], "order_id": "x", "time": times})
    events = pd.concat([EVENTS, late])
    assert split(events).query("users == 'owl'")["part"].tolist() == ["valid", "valid"]
    apart = split(events, order_column="none")
    assert apart.query("users == 'owl'")["part"].tolist() == ["valid", "test"]


def test_a_random_split_keeps_orders_whole_too():
    events = EVENTS.drop(columns="time").assign(user_id=EVENTS["order_id"])
    assert split(events, "auto").groupby("users")["part"].nunique().max() == 1


@pytest.mark.parametrize(
    ("days", "events", "horizon"),
    [(10, 10**4, 1), (30, 10**4, 2), (90, 10**4, 7), (1200, 10**4, 56), (700, 5 * 10**6, 7)],
)
def test_the_horizon_suits_the_logs_length_and_traffic(days, events, horizon):
    times = np.linspace(0, days * DAY, events)
    assert plan_timeline(times, True, "auto", None).period == horizon * DAY


def test_returns_are_no_purchases_and_quantities_are_damped(caplog):
    mine = EVENTS[:3].assign(user_id="me", item_id=["i1", "i2", "i3"], quantity=[1, 7, -2])
    events = pd.concat([EVENTS, mine])
    assert split(events).query("users == 'me'")["weights"].tolist() == [1, 1]
    assert "1 row with a negative quantity" in caplog.text
    weighed = split(events, weight_column="quantity").query("users == 'me'")
    assert weighed["weights"].tolist() == [1, 3]


def test_kinds_of_event_have_their_weights_in_any_case(caplog):
    events = EVENTS.assign(what=np.resize(["View", "cart ", "search"], len(EVENTS)))
    found = split(events, event_column="what", event_weights="view:1,Cart:3")["weights"]
    assert found.value_counts().to_dict() == {1: len(events[::3]), 3: len(events[1::3])}
    assert "not in event_weights: 'search'" in caplog.text
    with pytest.raises(InputError, match=r"no kind 'carts'.*Did you mean cart"):
        split(events, event_column="what", event_weights="view:1,carts:3")


def catalog_of(table):
    known, settings = EVENTS["item_id"].unique(), resolve(None, "x")[0].data
    return read_catalog(table, known, settings, Report())


def test_a_catalogues_columns_are_told_apart():
    links = "https://shop.example/" + ITEMS["item_id"]
    table = ITEMS.assign(image=links, brand_id=ITEMS.index % 5, ean=ITEMS.index, shop="ours")
    assert catalog_of(table.rename(columns={"item_id": "ref"})).kinds == {
        **{"title": "text", "category": "category", "price": "number", "brand_id": "category"},
        **dict.fromkeys(("image", "ean", "shop"), "unused"),
    }


def test_a_catalogue_as_a_spreadsheet_saves_it_reads_the_same():
    text = ITEMS[::-1].to_csv(sep=";", decimal=",", index=False)
    Path("items.csv").write_text(f"Our items;;;\n\n{text};;;\n", encoding="utf-16")
    found, clean = catalog_of(Path("items.csv")), catalog_of(ITEMS)
    assert (found.ids, found.kinds) == (clean.ids, clean.kinds)
    np.testing.assert_array_equal(found.numbers["price"], clean.numbers["price"])


def test_inspect_shows_the_split_and_the_catalogue(command, shop):
    flags = [f"--split_dates={DATES}", f"--catalog={shop / 'items.csv'}"]
    said = command("inspect", shop / "events.csv", *flags)[1]
    assert f"{(EVENTS['time'] >= '2024-03-18').sum()} test" in said
    assert "128 items, 8 without events" in said


@pytest.mark.parametrize("model", ["TransE", "CompGCN"])
@pytest.mark.parametrize("graph", ["catalog", "files"])
def test_a_graph_places_items_without_interactions_among_their_kind(model, graph, shop):
    data, flags, unsold = shop / "events.csv", {"catalog": shop / "items.csv"}, range(120, 128)
    if graph == "files":
        data, flags, unsold = write_planted(Path("planted")), {}, range(72, 80)
        sold = planted_frame()[lambda frame: frame["item_id"].str[1:].astype(int) < 72]
        write_atomic(data / "planted.inter", sold)
    recbole_siurec.run(model, data, output="run", epochs=15, **SMALL, **flags)
    run = recbole_siurec.load("run")
    near = [(n, int(x[1:])) for n in unsold for x in run.similar(f"i{n}", top=5)["item_id"]]
    assert np.mean([one % 4 == other % 4 for one, other in near]) > 0.8
    lists = run.recommend(top=200)[lambda frame: frame["item_id"].isin([f"i{n}" for n in unsold])]
    first = lists.groupby("user_id")["item_id"].first()
    assert np.mean([int(u[1:]) % 4 == int(i[1:]) % 4 for u, i in first.items()]) > 0.7


def test_an_item_that_training_never_saw_has_no_made_up_neighbours(caplog):
    late = EVENTS[-2:].assign(item_id=["new", "newer"])
    flags = {"split_dates": DATES, "epochs": 1, "output": "run"}
    recbole_siurec.run("LightGCN", pd.concat([EVENTS, late]), **flags)
    assert recbole_siurec.load("run").similar("new").empty
    assert "Nothing is known of new" in caplog.text


def test_a_catalogues_totals_and_a_stray_cell_among_its_numbers_are_told():
    rows = [f"i{n},{n}.5" for n in range(9)]
    Path("items.csv").write_text("\n".join(["item,price", *rows, "i9,#DIV/0!", "Total,40.5"]))
    report, settings = Report(), resolve(None, "x")[0].data
    catalog = read_catalog(Path("items.csv"), np.array(["i1"], object), settings, report)
    np.testing.assert_array_equal(catalog.numbers["price"], [*np.arange(9) + 0.5, np.nan])
    assert "of totals (line 12)" in report.warnings[0]
    assert "price has no number in 1 row, such as '#DIV/0!' (line 11)" in report.warnings[1]
