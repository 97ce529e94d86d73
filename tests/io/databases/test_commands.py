"""The commands, with databases in place of files."""

import json
import traceback
from pathlib import Path

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.stages import run_folder
from tests.helpers import planted_shop
from tests.io.databases.helpers import execute, store
from tests.postgres import PASSWORD

QUICK = {"model": "Cooccurrence"}
LATER = "2024-03-18"


@pytest.fixture(scope="module")
def tables():
    events, items = planted_shop(orders=300)
    users = pd.DataFrame({"user_id": events["user_id"].unique()})
    users["country"] = [["FR", "DE"][number % 2] for number in range(len(users))]
    is_later = events["time"] >= LATER
    return {"events": events[~is_later], "later": events[is_later], "items": items, "users": users}


@pytest.fixture(scope="module")
def files(tables, tmp_path_factory):
    """A folder with a file of each table, and the run that `fit` makes of them."""
    folder = tmp_path_factory.mktemp("files")
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    side_files = {"catalog": folder / "items.csv", "user_table": folder / "users.csv"}
    recbole_siurec.fit(folder / "events.csv", **side_files, output=folder / "run", **QUICK)
    return folder


@pytest.fixture(scope="module")
def shop_url(tables, postgres_server):
    url = postgres_server.create_database()
    store(url, **tables)
    return url


def fingerprint(run):
    return json.loads(Path(run, "run.json").read_text())["fingerprint"]


def assert_no_password(*texts):
    """Look in the texts, and in the name and the bytes of every file of the working folder."""
    assert not [text for text in texts if PASSWORD in text]
    for path in Path().rglob("*"):
        assert PASSWORD not in str(path)
        assert path.is_dir() or PASSWORD.encode() not in path.read_bytes(), path


def test_tables_give_the_run_of_their_files_and_leave_no_password(shop_url, files, command):
    # A query that reaches another server holds a password too.
    query = f"SELECT * FROM items WHERE 'host=db password={PASSWORD}' LIKE '%{PASSWORD[-3:]}'"
    status, *printed = command(
        *("fit", shop_url, "--table=events", "--model=Cooccurrence", "--tensorboard=boards"),
        *(f"--catalog={shop_url}", f"--catalog_query={query}"),
        "--user_table_name=users",
    )
    assert status == 0, printed
    (run,) = Path("saved").iterdir()
    assert run.name.startswith("Cooccurrence-shop")
    assert fingerprint(run) == fingerprint(files / "run")
    assert "shop:***@127.0.0.1" in (run / "settings.yaml").read_text()
    assert_no_password(*printed)


def test_folders_of_shards_give_the_run_of_their_files(tables, files):
    for name, table in tables.items():
        Path(name).mkdir()
        table[:50].to_parquet(f"{name}/part-0.parquet", index=False)
        table[50:].to_parquet(f"{name}/part-1.parquet", index=False)
    recbole_siurec.fit("events", catalog="items", user_table="users", output="run", **QUICK)
    assert fingerprint("run") == fingerprint(files / "run")


def test_inspect_reads_a_query_from_a_file_of_settings(shop_url, files, command):
    Path("shop.yaml").write_text(
        f"query: |\n  SELECT * FROM events\n  -- all: of them\ncatalog: {shop_url}\n"
        "catalog_table: items\n"
    )
    given = [
        (shop_url, "--config_files=shop.yaml"),
        (files / "events.csv", f"--catalog={files / 'items.csv'}"),
    ]
    of_tables, of_files = (
        json.loads(command("inspect", *arguments, "--fit", "--json")[1]) for arguments in given
    )
    for key in ("interactions", "split", "reading", "catalog"):
        assert of_tables[key] == of_files[key]


def test_update_and_evaluate_read_tables(shop_url, files):
    run = files / "run"
    query = "SELECT * FROM later"
    assert recbole_siurec.evaluate(run, shop_url, query=query) == recbole_siurec.evaluate(
        run, files / "later.csv"
    )
    recbole_siurec.update(run, shop_url, query=query, catalog_table="items", output="of-tables")
    recbole_siurec.update(run, files / "later.csv", catalog=files / "items.csv", output="of-files")
    assert fingerprint("of-tables") == fingerprint("of-files")
    new_item = "SELECT 'new' AS item_id, title, category, price FROM items LIMIT 1"
    assert recbole_siurec.update(run, catalog=shop_url, query=new_item)["added"]["items"] == 1
    with pytest.raises(InputError, match="tables are events, items, later"):
        recbole_siurec.update(run, shop_url)
    assert_no_password()


@pytest.mark.parametrize("name", ["fit", "update"])
def test_a_run_resumes_although_the_rows_come_in_another_order(
    name, url, tables, files, monkeypatch
):
    def start(rows, **options):
        store(url, events=rows)
        first = [files / "run", url] if name == "update" else [url]
        options |= QUICK if name == "fit" else {}
        return getattr(recbole_siurec, name)(*first, table="events", output="run", **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    rows = tables["later" if name == "update" else "events"]
    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patches.setattr(run_folder, "_save_weights", interrupt)
        start(rows)
    assert start(rows[::-1], resume=True)["test"]


def test_lists_go_to_a_table_as_to_a_file(shop_url, files, command):
    run = files / "run"
    recommender = recbole_siurec.load(run)
    status, *printed = command(
        *("recommend", run, f"--output={shop_url}", "--table=lists", "--with=title"),
        *(f"--history={shop_url}", "--query=SELECT * FROM later WHERE 'a: b' <> ''"),
    )
    assert status == 0, printed
    expected = recommender.recommend(history=files / "later.csv", with_="title")
    assert execute(shop_url, "SELECT * FROM lists") == list(expected.itertuples(index=False))
    assert_no_password(*printed)

    assert command("similar", run, "--all", f"--output={shop_url}", "--table=similar")[0] == 0
    expected = recommender.similar(all=True)
    assert execute(shop_url, 'SELECT * FROM "similar"') == list(expected.itertuples(index=False))
    assert command("audience", run, "i1", f"--output={shop_url}", "--table=audience")[0] == 0
    expected = recommender.audience("i1")
    assert execute(shop_url, "SELECT * FROM audience") == list(expected.itertuples(index=False))
    with pytest.raises(InputError, match="may hold other data"):
        recommender.write_recommendations(shop_url, table="events")


@pytest.mark.parametrize(
    ("field", "table"), [("history", "later"), ("session", "later"), ("attributes", "users")]
)
def test_a_request_reads_its_people_from_a_table(field, table, shop_url, files):
    recommender = recbole_siurec.load(files / "run")
    pd.testing.assert_frame_equal(
        recommender.recommend(**{field: shop_url, f"{field}_table": table}),
        recommender.recommend(**{field: str(files / f"{table}.csv")}),
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "URL",
        "fit URL",
        "fit URL --table=none",
        "fit URL --query=nonsense",
        "fit URL/wrong --table=events",
        "fit URL --table=events --output=URL",
        "fit URL --table=events --epochs=URL",
        "fit URL URL",
        "fit Server=db;Pwd=PASSWORD",
        "fit --config_files=URL",
        "update URL --events=URL",
        "update RUN --catalog=URL",
        "recommend RUN --output=URL",
        "recommend RUN --output=- --users=URL",
        "recommend RUN --output=- --top=URL",
        "recommend RUN --output=- --attributes=URL",
        "recommend RUN --output=lists.csv --table=lists",
        "similar RUN i1 --table=lists",
        "similar RUN i1 URL",
        "audience RUN i1 --output=users.csv --table=users",
        "export RUN --output=URL",
    ],
)
def test_a_mistake_is_told_without_the_password(arguments, shop_url, files, command):
    arguments = arguments.replace("URL", shop_url).replace("RUN", str(files / "run"))
    words = arguments.replace("PASSWORD", PASSWORD).split()
    status, *printed = command(*words)
    assert status == 2
    assert_no_password(*printed)


def test_a_traceback_has_no_password(shop_url):
    wrong = shop_url.replace(PASSWORD, f"{PASSWORD}-old")
    with pytest.raises(InputError, match="password authentication failed") as caught:
        recbole_siurec.fit(wrong, table="events")
    assert_no_password(*traceback.format_exception(caught.value))
