"""Knowledge graphs, from files and from a catalogue."""

from pathlib import Path

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec import InputError
from tests.data.interactions.samples import as_text, write_file
from tests.helpers import SMALL, planted_frame, prepare, write_atomic, write_planted

TRIPLES = [(f"e{item}", "genre", f"g{item % 3}") for item in range(101, 116)]


LINKS = [(str(item), f"e{item}") for item in range(101, 116)]


def write_graph(triples, links):
    write_file("graph/graph.inter", as_text())
    write_file("graph/graph.link", as_text(links, header="item_id:token\tentity_id:token"))
    if triples:
        write_file("graph/graph.kg", as_text(triples, header="head_id\trelation_id\ttail_id"))


@pytest.mark.parametrize(
    ("triples", "links", "kept", "warned"),
    [
        (TRIPLES, LINKS[5:], 15, "5 unlinked items, kept"),
        (TRIPLES + TRIPLES[:10], LINKS, 15, "10 triples as duplicates"),
        ([*TRIPLES, ("e101", "genre", "")], LINKS, 15, "blank cell (line 17)"),
        ([*TRIPLES, ("e101", "remake", "e101")], LINKS, 16, "1 self-loop"),
    ],
    ids=["unlinked", "duplicates", "blank", "loop"],
)
def test_a_flawed_graph_is_repaired(caplog, triples, links, kept, warned):
    write_graph(triples, links)
    result = recbole_siurec.run("CompGCN", "graph", epochs=1, **SMALL)
    assert warned in caplog.text
    assert result["data"]["interactions"] == 48
    assert np.isfinite(list(result["test"].values())).all()
    assert len(prepare("TransE", "graph")[1].train.kg_feat) == kept


@pytest.mark.parametrize(
    ("triples", "links", "cause"),
    [
        (TRIPLES, [*LINKS, ("101", "g0")], "graph.link, lines 2, 17: item 101 is linked twice"),
        (TRIPLES, [("101", "e102"), *LINKS[1:]], "items 101 and 102 share entity e102"),
        (TRIPLES, [("x", "e101")], "graph.link: no item id in it occurs"),
        (TRIPLES, [("101", "x")], "graph.link: no entity id in it occurs"),
        (None, LINKS, "graph.kg is missing"),
    ],
    ids=["twice", "shared", "no item", "no entity", "missing"],
)
def test_an_unusable_graph_is_refused(command, triples, links, cause):
    write_graph(triples, links)
    status, _, messages = command("--model=TransE", "--dataset=graph")
    assert status == 2
    assert cause in messages


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"entity_kg_num_interval": "[50,inf)"}, "No triple is left"),
        ({"relation_kg_num_interval": "[500,inf)"}, "No triple is left"),
        ({"val_interval": {"relation_id": ["sequel"]}}, "No triple is left"),
    ],
)
def test_an_emptied_graph_is_refused(planted, settings, cause):
    with pytest.raises(InputError, match=cause):
        prepare("TransE", planted, **settings)


@pytest.mark.parametrize("model", ["TransE", "CompGCN"])
@pytest.mark.parametrize("graph", ["catalog", "files"])
def test_a_graph_places_items_without_interactions_among_their_kind(model, graph, shop):
    if graph == "catalog":
        data = shop / "events.csv"
        flags = {"catalog": shop / "items.csv"}
        unsold = range(120, 128)
    else:
        data = write_planted(Path("planted"))
        flags = {}
        unsold = range(72, 80)
        sold = planted_frame()[lambda frame: frame["item_id"].str[1:].astype(int) < 72]
        write_atomic(data / "planted.inter", sold)
    recbole_siurec.run(model, data, output="run", epochs=15, **SMALL, **flags)
    run = recbole_siurec.load("run")
    near = [(n, int(x[1:])) for n in unsold for x in run.similar(f"i{n}", top=5)["item_id"]]
    assert np.mean([item % 4 == neighbour % 4 for item, neighbour in near]) > 0.8
    lists = run.recommend(top=200)[lambda frame: frame["item_id"].isin([f"i{n}" for n in unsold])]
    first = lists.groupby("user_id")["item_id"].first()
    assert np.mean([int(u[1:]) % 4 == int(i[1:]) % 4 for u, i in first.items()]) > 0.7
