"""Which column is what in real exports, and ids and times as programs write them."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from tests.helpers import load_log, planted_shop, read_rows

EVENTS = planted_shop(orders=300)[0]
USER = EVENTS["user_id"].str[1:].astype(int)
ITEM = EVENTS["item_id"].str[1:].astype(int)
ORDER = EVENTS["order_id"].str[1:].astype(int) + 7000
TIME = EVENTS["time"]
UNIX = TIME.astype("datetime64[s]").astype(int)
MAIL = "p" + USER.astype(str) + "@shop.example"
SKU = "TEA-" + ITEM.astype(str)
LINE = EVENTS.groupby("order_id").cumcount() + 1
ROW = pd.Series(np.arange(len(EVENTS)))
NAME = "Anna " + (USER % 9).map("ABCDEFGHI".__getitem__)


def saved(columns, **options):
    pd.DataFrame(columns).to_csv("log.csv", index=False, **options)
    return "log.csv"


def columns_of(columns, catalog=None, **flags):
    return load_log(saved(columns), catalog, **flags).interactions.reading.columns


def events_in(columns, **flags):
    return load_log(saved(columns), **flags).interactions.frame


EXPORTS = {
    "Shopify": (
        {"Name": "#" + ORDER.astype(str), "Email": MAIL, "Paid at": TIME.where(LINE == 1)}
        | {"Created at": TIME.astype(str) + " -0500", "Lineitem name": "Tea " + SKU}
        | {"Lineitem sku": SKU, "Billing Name": NAME, "Location": ORDER % 2},
        ("Email", "Lineitem sku", "Created at", "Name"),
    ),
    "Shopify without SKUs": (
        {"Name": ORDER, "Email": MAIL, "Created at": TIME, "Lineitem name": "Tea " + SKU}
        | {"Lineitem sku": SKU.where(ITEM < 9)},
        ("Email", "Lineitem name", "Created at", "Name"),
    ),
    "WooCommerce": (
        {"Order Number": ORDER, "Order Date": TIME, "Email (Billing)": MAIL, "Item #": LINE}
        | {"SKU": SKU, "Item Name": "Tea " + SKU},
        ("Email (Billing)", "SKU", "Order Date", "Order Number"),
    ),
    "WooCommerce with many guests": (
        {"order_id": ORDER, "paid_date": TIME, "order_date": TIME, "item_product_id": 900 + ITEM}
        | {"customer_id": (1 + USER).where(USER % 2 == 0, 0), "customer_email": MAIL},
        ("customer_email", "item_product_id", "order_date", "order_id"),
    ),
    "GA4": (
        {"event_date": TIME.dt.strftime("%Y%m%d"), "event_timestamp": UNIX * 10**6}
        | {"user_id": USER.where(USER < 4), "user_pseudo_id": "81" + USER.astype(str) + ".17"}
        | {"items.item_id": SKU, "ga_session_id": ORDER, "user_first_touch_timestamp": UNIX[0]},
        ("user_pseudo_id", "items.item_id", "event_timestamp", "ga_session_id"),
    ),
    "Amazon's orders": (
        {"order-id": ORDER, "order-item-id": ROW + 10**9, "purchase-date": TIME}
        | {"payments-date": TIME, "buyer-email": MAIL, "buyer-name": NAME, "sku": SKU},
        ("buyer-email", "sku", "purchase-date", "order-id"),
    ),
    "Amazon's reviews": (
        {"asin": "B" + ROW.astype(str), "parent_asin": SKU, "user_id": USER, "timestamp": UNIX},
        ("user_id", "parent_asin", "timestamp", None),
    ),
    "an id for each order": (
        {"order_id": ORDER, "customer_id": ORDER * 3, "customer_unique_id": USER}
        | {"order_item_id": LINE, "product_id": ITEM, "order_purchase_timestamp": TIME},
        ("customer_unique_id", "product_id", "order_purchase_timestamp", "order_id"),
    ),
    "a line's id": (
        {"item_id": ROW + 500, "sku": SKU, "Customer": NAME, "contact": MAIL, "date": TIME},
        ("contact", "sku", "date", None),
    ),
    "first names": (
        {
            "customer": NAME.str[-1],
            "email": MAIL,
            "item": ITEM,
            "time": TIME,
            "user_session": ORDER,
        },
        ("email", "item", "time", "user_session"),
    ),
    "pages among products": (
        {"user": USER, "event": np.where(ROW % 4, "page_view", "view_item"), "time": TIME}
        | {"item_id": SKU.where(ROW % 4 == 0), "page": "/" + ITEM.astype(str)},
        ("user", "item_id", "time", None),
    ),
    "Segment": (
        {"user_id": USER.where(USER < 4), "anonymous_id": "a" + USER.astype(str), "sku": SKU}
        | {"received_at": TIME.max(), "timestamp": TIME},
        ("anonymous_id", "sku", "timestamp", None),
    ),
    "German": (
        {"Artikelnummer": ITEM, "Kunden-Nr": USER, "Bestellnummer": ORDER, "Datum": TIME},
        ("Kunden-Nr", "Artikelnummer", "Datum", "Bestellnummer"),
    ),
    "a day beside its moment": (
        {"date": TIME.dt.date, "user": USER, "item": ITEM, "logged_at": TIME},
        ("user", "item", "logged_at", None),
    ),
    "a later step": (
        {"user": USER, "item": ITEM, "updated_at": TIME.max(), "ordered_at": TIME},
        ("user", "item", "ordered_at", None),
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_without_flags(name):
    columns, expected = EXPORTS[name]
    roles = columns_of(columns)
    assert tuple(map(roles.get, ("user", "item", "time", "order"))) == expected


DOUBTS = {
    "a location": ({"user": USER, "Location": ORDER % 3, "Ref": ITEM + 50, "time": TIME}, "Ref"),
    "a blank column": ({"user": USER, "sku": SKU.where(ITEM < 9), "Ref": SKU, "ts": UNIX}, "Ref"),
    "an app": ({"user": USER, "app_id": ORDER % 2, "page": SKU, "time": TIME}, "page"),
    "an order": ({"order_id": ORDER, "Who": USER + 50, "item": ITEM, "time": TIME}, "Who"),
    "two items": ({"user": USER, "movie_id": ITEM, "book_id": ITEM // 2, "time": TIME}, "book_id"),
    "a row number": ({"user": USER, "item": ROW, "what is it": ITEM + 7, "ts": UNIX}, "what is it"),
    "two times": ({"user": USER, "item": ITEM, "a": TIME, "b": TIME[::-1].to_numpy()}, "b"),
    "an unnamed time": ({"user": USER, "item": ITEM, "moment": UNIX}, "moment"),
    "numbered days": ({"user": USER, "item": ITEM, "DAY": TIME.dt.dayofyear}, "DAY"),
    "a later date": ({"user": USER, "item": ITEM, "shipped": TIME}, "shipped"),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_stops_with_values_and_a_flag_that_settles_it(name, command):
    columns, right = DOUBTS[name]
    status, _, said = command("inspect", saved(columns), "--fit")
    words = shlex.split(said)
    (flag,) = (word for word in words if word.endswith(f"_column={right}"))
    assert status == 2
    assert str(pd.DataFrame(columns)[right][0])[:10] in said
    reading = json.loads(command("inspect", "log.csv", "--fit", flag, "--json")[1])["reading"]
    assert right in reading["columns"].values()


def test_a_header_of_unknown_names_is_never_read_by_position():
    with pytest.raises(InputError, match=r"--user_column=vare \('\d+', .* or --user_column=hvem"):
        events_in({"vare": ITEM + 500, "hvem": USER, "time": TIME})


def test_the_catalogue_says_which_column_is_the_item():
    catalog = pd.DataFrame({"ref": SKU.unique()}).assign(kind=lambda x: x.index % 3)
    named = {"user": USER, "product_id": ITEM + 500, "sku": SKU, "time": TIME}
    assert columns_of(named)["item"] == "product_id"
    assert columns_of(named, catalog)["item"] == "sku"
    unnamed = columns_of({"vare": SKU, "hvem": USER, "time": TIME}, catalog)
    assert (unnamed["user"], unnamed["item"]) == ("hvem", "vare")


def test_ids_that_are_spelt_like_items_are_the_items_wherever_they_stand():
    path = saved(EVENTS[["item_id", "user_id", "time"]], header=False)
    assert load_log(path).interactions.reading.columns == {"user": 2, "item": 1, "time": 3}


@pytest.mark.parametrize("placeholder", ["", "NULL", "NA", "(not set)", "0", "-1", "Guest", "\\N"])
def test_guests_are_anonymous_visits_and_never_one_user(placeholder):
    is_guest = USER % 3 == 0
    users = (USER + 1).astype(str).mask(is_guest, placeholder)
    with_orders = events_in({"user": users, "item": ITEM, "time": TIME, "order_id": ORDER})[
        "user_id"
    ]
    assert with_orders.tolist() == users.mask(is_guest, "(guest) " + ORDER.astype(str)).tolist()
    alone = events_in({"user": users, "item": ITEM, "time": TIME})["user_id"]
    assert alone.tolist() == users[~is_guest].tolist()


def test_ids_that_count_from_zero_keep_their_zero():
    events = events_in({"user": USER, "item": ITEM, "time": TIME})
    assert len(events) == len(EVENTS)
    assert {"0"} <= {*events["user_id"]} & {*events["item_id"]}


def test_an_orders_first_line_speaks_for_its_other_lines():
    complete = {"order_id": ORDER, "email": MAIL, "sku": SKU, "time": TIME}
    sparse = complete | {"email": MAIL.where(LINE == 1), "time": TIME.where(LINE == 1)}
    pd.testing.assert_frame_equal(events_in(sparse), events_in(complete))


@pytest.mark.parametrize(
    "twin", ["Zoe\u0308 B@x.org", "Zo\xeb\xa0B@x.org", "Zo\xeb B\u200b@x.org", "\xa0Zo\xeb B@x.org"]
)
def test_unicode_twins_are_one_id(twin):
    frame = pd.DataFrame({"user": ["Zo\xeb B@x.org", twin], "item": [1, 2]})
    assert set(read_rows(frame)[0]["user_id"]) == {"Zo\xeb B@x.org"}


def test_a_column_of_floats_holds_whole_ids_in_any_later_file():
    floats = {"user": (USER + 1).astype(str) + ".000", "item": ITEM + 0.0, "time": TIME}
    recbole_siurec.fit(saved(floats), model="RP3beta", output="run")
    run = recbole_siurec.load("run")
    assert run.recommend([str(USER[0] + 1), f"{USER[9] + 1}.0"], top=1)["source"].tolist() == [
        "model",
        "model",
    ]
    assert recbole_siurec.update("run", pd.DataFrame(floats))["added"]["events"] == 0


def test_an_events_list_of_items_gives_a_row_each_in_a_dataframe():
    nested = pd.DataFrame({"user_pseudo_id": USER, "event_timestamp": UNIX})
    nested["items"] = [[{"item_id": sku}, {"item_id": "bag"}] for sku in SKU]
    events = load_log(nested).interactions.frame
    assert events["item_id"].tolist() == [item for sku in SKU for item in (sku, "bag")]


def test_an_email_is_one_user_in_any_case():
    frame = pd.DataFrame({"email": ["Ann@x.org", "ann@x.org", "Bo@x.org"], "item": [1, 2, 3]})
    assert read_rows(frame)[0]["user_id"].tolist() == ["ann@x.org", "ann@x.org", "Bo@x.org"]


IS_ODD = ROW % 7 == 0
SPELLINGS = {
    "two units": UNIX.mask(IS_ODD, UNIX * 1000),
    "three units": UNIX * 1000 ** (ROW % 3),
    "digits among seconds": UNIX.mask(IS_ODD, TIME.dt.strftime("%Y%m%d%H%M%S").astype(int)),
    "Go": (TIME + pd.Timedelta(hours=1)).astype(str) + " +0100 CET",
    "Java": TIME.dt.strftime("%Y-%m-%dT%H:%M:%S+00:00[Europe/London]"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_times_are_brought_to_one_unit_and_zone(name):
    events = events_in({"user": USER, "item": ITEM, "time": SPELLINGS[name]})
    assert events["timestamp"].tolist() == UNIX.tolist()


def test_times_whose_order_is_unknown_are_refused():
    zoned = TIME.astype(str).mask(IS_ODD, TIME.astype(str) + "+02:00")
    with pytest.raises(InputError, match=r"lines 2, 9, .*with a zone and times without"):
        events_in({"user": USER, "item": ITEM, "time": zoned})
    with pytest.raises(InputError, match="mixes units, and 94321 is no date"):
        events_in({"user": USER, "item": ITEM, "time": UNIX.mask(IS_ODD, 94321)})


@pytest.mark.parametrize(
    "zero", ["", "0000-00-00 00:00:00", "1970-01-01 00:00:00", "0001-01-01T00:00:00", "NULL", 0]
)
def test_rows_without_a_time_are_not_trained_on(zero):
    times = (UNIX if zero == 0 else TIME.astype(str)).mask(IS_ODD, zero)
    path = saved({"user": USER, "item": ITEM, "time": times})
    assert load_log(path).interactions.frame["timestamp"].tolist() == UNIX[~IS_ODD].tolist()
    by_time = read_rows(path, eval_args={"order": "TO"}, repeatable=True)[0]
    assert by_time["timestamp"].tolist() == UNIX[~IS_ODD].tolist()


def test_a_number_that_is_not_this_users_opinion_is_no_rating():
    named = {"user": USER, "item": ITEM, "time": TIME}
    assert "rating" not in columns_of(named | {"helpful_score": ROW % 5})
    assert "rating" not in columns_of(named | {"rating": 1 + ITEM / 31})
    saved({"a": USER, "b": ITEM, "category": ITEM % 4, "t": UNIX}, header=False)
    assert "rating" not in load_log("log.csv").interactions.reading.columns
