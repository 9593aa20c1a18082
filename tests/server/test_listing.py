"""Listing a large store: in pages, and without reading what has not changed."""

import shutil
import time
from contextlib import closing

import pytest

from support.harness import rule, until
from support.server import Server
from support.workflows import write
from wakeline.events import changes, disk
from wakeline.events import vocabulary as v
from wakeline.events.changes import Changes
from wakeline.events.store import Store
from wakeline.events.writer import Writer, write_whole
from wakeline.projections import catalog, live_catalog
from wakeline.projections.live_catalog import LiveCatalog


@pytest.fixture
def store(harness, monkeypatch):
    monkeypatch.setattr(disk, "sync_data", lambda _: None)
    monkeypatch.setattr(disk, "sync_dir", lambda _: None)
    monkeypatch.setenv("WAKELINE_HOME", str(harness.home))
    return Store(harness.home / "sessions")


def add(store, name, *first):
    header = v.Header(v.FORMAT_VERSION, f"session-{name}", 1_700_000_000_000, False, 0, "/app")
    with closing(Writer.create(store.path_for(header), header, first)) as writer:
        return writer.path


def pages(server, **query):
    page = server.get("/runs", **query)
    yield page["runs"]
    while cursor := page["next_cursor"]:
        page = server.get("/runs", **query, cursor=cursor)
        yield page["runs"]


@pytest.mark.slow
def test_pages_give_each_session_once_while_others_come_and_go(harness, store):
    for number in range(120):  # They all have the same time.
        add(store, number)
    server = Server(harness)
    whole, seen = server.get("/runs"), []
    assert len(whole) == 120
    for number, rows in enumerate(pages(server, limit=40)):
        seen.append(rows)
        add(store, f"new-{number}", v.TurnStart(1))
        shutil.rmtree(store.log_of(rows[-1]["id"]).parent)
    assert seen == [whole[:40], whole[40:80], whole[80:]]
    assert [len(rows) for rows in pages(server, limit=2, status="crashed")] == [2, 1]
    cursor = server.get("/runs", limit=1)["next_cursor"]
    assert len(server.get("/runs", cursor=cursor)["runs"]) == 100
    assert server.get("/runs", limit=5, thread="none") == {"runs": [], "next_cursor": None}

    bad = ["limit=0", "limit=-1", "limit=1001", "limit=x", "limit=", "limit=1.5", "limit=²"]
    bad += ["limit=1&limit=2", "limit=" + "9" * 5000, "cursor=", "cursor=é", "cursor=W10"]
    for query in [*bad, f"cursor={cursor[:-4]}"]:
        response = server.http.get(f"/runs?{query}")
        assert response.status_code == 400, query
        assert f"`{query.partition('=')[0]}`" in response.json()["error"]["message"]


@pytest.mark.slow
def test_a_page_is_sent_again_only_after_a_change(harness):
    harness.configure(gate_policies={"write": "ask"})
    server = Server(harness, "-m", harness.script([rule("Go.", write("made"))]))

    def status(path, tag):
        return server.http.get(path, headers={"if-none-match": tag}).status_code

    tags = {path: server.http.get(path).headers["etag"] for path in ("/", "/ui/workers")}
    assert [status(*pair) for pair in tags.items()] == [304, 304]
    until(lambda: status("/ui/inbox", server.http.get("/ui/inbox").headers["etag"]) == 304)
    for _ in range(3):
        server.post("/runs", input="Go.")
    until(lambda: server.get("/ui/waiting") == 3)
    assert [status(*pair) for pair in tags.items()] == [200, 200]
    ids = [question["id"] for question in server.get("/inbox")]
    short, whole = (server.http.get(f"/ui/inbox?n={n}").text for n in (2, 3))
    assert [sum(id in page for id in ids) for page in (short, whole)] == [2, 3]
    assert "Show more" in short and "Show more" not in whole


def test_a_look_reads_only_the_logs_that_changed(store, monkeypatch):
    monkeypatch.setattr(live_catalog, "_SWEEP_EVERY", 3600)
    logs = [add(store, number) for number in range(150)]
    time.sleep(0.03)  # A log this fresh is read again, since file times are coarse.
    with closing(Changes(store.root, wakes=True)), closing(LiveCatalog(store)) as live:
        first, read, checked = live.look(), [], []
        read_entry, stamp_of = catalog.read_entry, live_catalog.stamp_of
        monkeypatch.setattr(
            catalog, "read_entry", lambda log, *more: read.append(log) or read_entry(log, *more)
        )
        monkeypatch.setattr(live_catalog, "stamp_of", lambda n: checked.append(n) or stamp_of(n))
        assert live.look() is first and read == [] and len(checked) <= 20

        with closing(Writer.reopen(logs[0], lambda _: None)) as writer:
            writer.append(v.TurnStart(1))
            writer.commit()
            assert live.look().summaries[0].status == "running"
        assert live.look().summaries[0].status == "crashed" and set(read) == {logs[0]}

        header = v.Header(v.FORMAT_VERSION, "session-imported", 1, False, 0, "/other")
        write_whole(store.path_for(header), header, [])
        assert len(live.look().summaries) == 151
        shutil.rmtree(logs[1].parent)
        assert {s.id for s in live.look(sweep=True).summaries} == {
            s.id for s in catalog.summaries(store)
        }


def test_the_file_of_changes_stays_small_and_exists_only_for_a_server(store, monkeypatch):
    log, file = add(store, "a"), store.root / changes.NAME
    with closing(Changes(store.root)) as only_reading:
        assert only_reading.take() == [] and not file.exists()
    monkeypatch.setattr(changes, "_LIMIT", 200)
    with closing(Changes(store.root, wakes=True)) as reader:
        changes.announce(log)
        assert [change.log for change in reader.take()] == [str(log)]
        for _ in range(10):
            changes.announce(log)
        assert not file.exists() and reader.take() is None
        assert changes.is_watched(store.root) and list(store.logs()) == [log]
