"""Columns and layouts that are guessed, checked against what they hold."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_siurec import InputError
from tests.helpers import read_rows

# user, item, rating, day
EVENTS = [
    (20 + n // 4, 300 + 7 * n % 23, 1 + n % 5, f"2022-{1 + n % 12:02}-{1 + n % 28:02}")
    for n in range(60)
]
PAIRS = [[str(user), str(item)] for user, item, *_ in EVENTS]
TIMES = [pd.Timestamp(event[3]).timestamp() for event in EVENTS]


def lines(layout, header=""):
    rows = (layout.format(n=n, u=u, i=i, r=r, d=d) for n, (u, i, r, d) in enumerate(EVENTS))
    return "\n".join([header, *rows]).lstrip("\n") + "\n"


def read(text, name="log.csv", **flags):
    Path(name).write_text(text)
    return read_rows(name, **flags)


def pairs(frame):
    return frame[["user_id", "item_id"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("header", "layout"),
    [
        ("# item user rating", "{i} {u} {r}"),
        ("#\titem\tuser\trating", "{i}\t{u}\t{r}"),
        ("# item_id,user_id,rating", "{i},{u},{r}"),
        ("#,item,user,rating", "{n},{i},{u},{r}"),
        ("% item user rating", "{i} {u} {r}"),
        ("# one user and one item a line\n# item user rating", "{i} {u} {r}"),
        ("# made by numpy.savetxt", "{u} {i} {r}"),
        ("# FromNode ToNode Stars", "{u} {i} {r}"),
    ],
)
def test_a_comment_sign_is_no_column(header, layout):
    frame, _ = read(lines(layout, header), "log.txt")
    assert pairs(frame) == PAIRS
    assert frame["rating"].tolist() == [event[2] for event in EVENTS]


def blocks(head):
    by_item = pd.DataFrame(EVENTS).groupby(1)
    return "".join(
        head.format(item) + "\n" + rows[[0, 2, 3]].to_csv(header=False, index=False)
        for item, rows in by_item
    )


@pytest.mark.parametrize("head", ["{}:", "{}"])
def test_blocks_are_read_once_their_id_is_named(head):
    with pytest.raises(InputError, match=r"line 1.*--format=item_blocks"):
        read(blocks(head))
    frame, warnings = read(blocks(head), format="item_blocks")
    assert sorted(frame.to_numpy().tolist()) == sorted(
        [*pair, event[2], time] for pair, event, time in zip(PAIRS, EVENTS, TIMES, strict=True)
    )
    assert not warnings
    swapped = read(blocks(head), format="user_blocks")[0]
    assert swapped["user_id"].tolist() == frame["item_id"].tolist()


STOPPED = {
    "time second": (lines("{u},{d},{i}"), "column 2 would be the item, but it holds times"),
    "price second": (lines("{u},{r}.99,{i}"), "holds fractions.*--item_column"),
    "rating second": (lines("{u},{r},{i}"), "looks like ratings.*--item_column"),
    "quantity": (lines("{u},{i}", "user,quantity"), "holds amounts"),
    "triples": (lines("e{n}\tfilm.kind{r}\te{u}{n}"), "triples.*--user_column"),
    "lists": ("user\titems\na\t1,2,3\nb\t4,5\nc\t6,7\nd\t8\n", "several values with ','"),
    "spaced lists": ("user,items\na,1 2 3\nb,4 5\nc,6 7\n", "several values with ' '"),
    "brackets": ('user,item\na,"[1, 2]"\nb,"[3, 4]"\n', "holds lists"),
    "two separators": (lines("{u}\t{i};{r}"), "with ';'.*--item_column=2"),
    "joined files": (lines("{u},{i},{r}", "user,item,rating") + "7;8;1\n", "line 62: separated by"),
    "item first": (lines("{r}00,7{n}"), "--user_column=2 --item_column=1"),
    "row numbers": (lines("{n},{u},{i}"), "column 1 numbers the rows"),
    "numbered triples": (lines("{u}{n},1{r},{i}"), "triples"),
    "rounded": ("user;item\na;4,00638E+12\nb;17\n", "line 2.*rounded as by a spreadsheet"),
    "cut digits": (lines("{u},123456789012{i}000", "user,item"), "rounded as by a spreadsheet"),
    "line break": ('user,item\na,"x\ny"\n', "with a line break"),
}


@pytest.mark.parametrize("name", STOPPED)
def test_a_reading_that_cannot_be_right_stops(name):
    text, cause = STOPPED[name]
    with pytest.raises(InputError, match=cause):
        read(text)


WARNED = {
    "compound": (lines("{u},7|{i}", "user,item"), "--item_column=2"),
    "accents": ("user,item\na,caf\xe9\nb,cafe\u0301\n", "Joined 1 item id"),
    "dislikes": ("user,item,rating\na,1,1\na,2,-1\n", "a rating of -1 or less is no like (line 3)"),
    "zeros": ("user,item,rating\na,1,1\na,2,0\n", "a rating of 0"),
    "returns": ("user,item,Qty\na,1,2\na,2,-2\n", "1 row with a negative Qty"),
    "zoned": ("user,item,time\na,1,2020-01-01 10:00+02:00\na,2,2020-01-01 09:00\n", "a zone"),
    "zones": ("user,item,time\na,1,2020-01-01 10:00 IST\na,2,2020-01-01 09:00 UTC\n", "IST"),
}


@pytest.mark.parametrize("name", WARNED)
def test_a_doubt_is_told(name):
    text, warned = WARNED[name]
    assert warned in " ".join(read(text)[1])


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (lines("{u},{i},{r},{d}"), {}),
        (lines("{u},{i},{n}7"), {}),
        (lines('{u},"Film {i}, The"', "user,title"), {}),
        (lines('{u},{i},"Good, I think.\nReally"', "user,item,review"), {}),
        (lines("{u},7|{i}", "user,item"), {"item_column": 2}),
        (lines("{r}00,7{n}"), {"user_column": 1, "item_column": 2}),
        ("user,item,Qty\na,1,2\na,2,-2\n", {"val_interval": {"Qty": "(0,inf)"}}),
    ],
    ids=["plain", "counts", "titles", "reviews", "compound", "numbered", "filtered"],
)
def test_a_sound_or_settled_file_raises_no_alarm(text, flags):
    assert read(text, **flags)[1] == []


def test_a_spreadsheets_day_numbers_are_joined_to_the_clock():
    frame, _ = read("user,item,Date,Time\na,1,45292,06:00\n")
    assert frame["timestamp"][0] == pd.Timestamp("2024-01-01 06:00").timestamp()


def test_a_title_above_baskets_is_skipped():
    assert "skipped the title on line 1" in read("Sales\n1,2\n3\n4,5,6\n", format="baskets")[1][0]


def test_one_event_a_user_is_no_adjacency_list():
    frame, _ = read(lines("9{n} {i} {r} 16000000{u}"), "test.txt")
    assert frame["item_id"].tolist() == [item for _, item in PAIRS]


@pytest.mark.parametrize("name", ["Film-Rating", "review_score", "starRating", "Bewertung"])
def test_a_rating_is_found_under_another_name(name):
    text = lines("{u},{i},3.{i},{n},{r}", f"user,item,avg_rating,rating_count,{name}")
    for field in ("rating", name):
        frame, _ = read(text, val_interval={field: "[4,5]"})
        assert frame[field].tolist() == frame["rating"].tolist() == [event[2] for event in EVENTS]


@pytest.mark.parametrize(
    ("header", "layout", "hours"),
    [
        ("t_day,price", "{d},1.5", 0),
        ("watch_time,seen", "{n},{d}", 0),
        ("time,when", "{n},{d}", 0),
        ("date,watch_time", "{d},01:30:00", 0),
        ("release_date,added", "1999-01-01,{d}", 0),
        ("first_shown,added", "1{i}-01-01,{d}", 0),
        ("Date,Time", "{d},13:30", 13.5),
        ("view_time,view_date", "1:30:00 PM,{d}", 13.5),
        ("date,note", "{d} 03:00 PST,", 11),
        ("date,note", "{d} 3:00 PM CEST,", 13),
        ("date,note", "{d} 03:00:00 GMT+0100 (CET),", 2),
    ],
)
def test_the_events_time_is_found(header, layout, hours):
    frame, warnings = read(lines("{u},{i}," + layout, f"user,item,{header}"))
    assert frame["timestamp"].tolist() == [time + 3600 * hours for time in TIMES]
    assert not warnings


@pytest.mark.parametrize(
    ("name", "layout"),
    [("play_time", "{n}"), ("time", "00:03:{u}"), ("release_date", "{d}"), ("dob", "{d}")],
)
def test_what_is_not_the_events_time_is_taken_only_when_named(name, layout):
    text = lines("{u},{i}," + layout, f"user,item,{name}")
    with pytest.raises(InputError, match="--time_column"):
        read(text, eval_args={"order": "TO"})
    assert "timestamp" in read(text, eval_args={"order": "TO"}, time_column=name)[0]


@pytest.mark.parametrize(
    "layout",
    [
        *("%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y, %H:%M:%S", "%Y/%m/%d %I:%M%p"),
        *("%d-%b-%y %H:%M", "%B %d, %Y %I:%M %p", "%a %b %d %H:%M:%S +0000 %Y"),
    ],
)
def test_each_spelling_of_a_date(layout):
    dates = pd.date_range("2021-05-02", periods=40, freq="1230min")
    frame = pd.DataFrame({"user": 1, "item": np.arange(40), "seen": dates.strftime(layout)})
    frame.to_csv(text := io.StringIO(), index=False)
    assert read(text.getvalue())[0]["timestamp"].tolist() == [date.timestamp() for date in dates]


def test_a_wrong_separator_setting_is_named():
    with pytest.raises(InputError, match=r"set to '\\t', but the columns are separated by spaces"):
        read(lines("{u} {i}", "user item"), field_separator="\t")


def test_extra_cells_are_ignored_under_recboles_header():
    text = lines("{u}\t{i}", "user_id:token\titem_id:token") + "7\t8\t1\n"
    frame, warnings = read(text, "log.inter")
    assert pairs(frame) == [*PAIRS, ["7", "8"]]
    assert "on line 62" in warnings[0]
