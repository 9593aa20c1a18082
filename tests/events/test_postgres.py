"""The fence, outages and the mirror, against a real server. test_writer.py has the contract."""

import asyncio
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest

from support.harness import Log, until
from support.postgres import PASSWORD
from wakeline.events import vocabulary as v
from wakeline.events.errors import LogLost, SessionBusy, UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.messages import Source
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session

pytestmark = pytest.mark.interop


@pytest.fixture
def machine(database_url, tmp_path):
    """Opens the database with a home of that name."""
    from wakeline.events.postgres import Database

    with ExitStack() as stack:
        yield lambda name, url=database_url, **options: stack.enter_context(
            Database(url, tmp_path / name, **options)
        )


def create(database, name):
    return Session.create(database.store, name, Path("/app"))


def say(session, *texts):
    for text in texts:
        session.append(v.TodoWrite((v.Todo(text, "pending"),)))
        session.commit()


def said(database, name):
    log = Log(database.store.log_of(name))
    log.assert_clean_audit()
    return [data["todos"][0]["content"] for data in log.data("todo/write")]


def store(database, name, *texts):
    with database.take(name):
        log = database.store.log_of(name)
        with Session.open(log) if log else create(database, name) as session:
            say(session, *texts)
    return session.path


def contents(database, root):
    return database.query(
        "SELECT (SELECT count(*) FROM wakeline.frames JOIN wakeline.logs USING (session) "
        "WHERE root = %(root)s), (SELECT count(*) FROM wakeline.blobs WHERE root = %(root)s)",
        {"root": root},
    )


@pytest.mark.parametrize("new_home", ["old", "new"])
def test_a_host_that_has_lost_its_tree_can_change_nothing(machine, new_home):
    old, new, reader = machine("old"), machine(new_home), machine("reader")
    with ExitStack() as frozen:
        lease = frozen.enter_context(old.take("r"))
        session = frozen.enter_context(create(old, "r"))
        lease.before_append = lambda log, events: [(f"{log.parent.name}/{len(events)}", b"\0x")]
        say(session, "first")
        as_old_host = copy_context()
        with new.take("r") as later, Session.open(new.store.log_of("r")) as resumed:
            with pytest.raises(LogLost, match="taken it over"):
                as_old_host.run(create, old, "child")
            with pytest.raises(LogLost):
                say(session, "late", "later")
            assert lease.is_lost() and not later.is_lost()
            frozen.close()
            reader.pull()
            assert is_locked(reader.store.log_of("r").parent)
            say(resumed, "second")
    reader.pull()
    assert not is_locked(reader.store.log_of("r").parent)
    assert said(reader, "r") == ["first", "second"] and len(reader.store.names()) == 1
    assert reader.blobs("r") == ["r/1"] and reader.blob("r", "r/1") == b"\0x"
    assert reader.blobs("r", "%") == []


def test_a_worker_that_was_held_up_cannot_take_a_tree_from_a_later_one(machine):
    late, current = machine("a", is_private=True), machine("a", is_private=True)
    assert late.home != current.home
    first, second = (datetime(2030, 1, 1, 0, 0, second, tzinfo=UTC) for second in (1, 2))
    with current.take("r", assigned_at=second) as lease:
        with pytest.raises(SessionBusy), late.take("r", assigned_at=first):
            pass
        assert not lease.is_lost()
    with machine("client").take("r", force=False):
        pass
    with pytest.raises(SessionBusy), late.take("r", assigned_at=first):
        pass


@pytest.mark.parametrize("work", ["append", "create"])
def test_no_write_lands_after_a_takeover_that_races_it(machine, work):
    old, new, numbers = machine("old"), machine("new"), count()

    def host(root, is_writing):
        with old.take(root) as lease, create(old, root) as session, pytest.raises(LogLost):
            lease.before_append = lambda *_: [(str(next(numbers)), b"x")]
            is_writing.set()
            while True:
                say(session, "x") if work == "append" else create(old, f"c{next(numbers)}").close()

    with ThreadPoolExecutor(1) as threads:
        for round_ in range(20):
            root, is_writing = f"r{round_}", threading.Event()
            hosting = threads.submit(host, root, is_writing)
            assert is_writing.wait(20)
            time.sleep(round_ / 5000)
            with new.take(root) as lease, Session.open(new.store.log_of(root)) as session:
                at_takeover = contents(new, root)
                hosting.result(20)
                assert contents(new, root) == at_takeover and not lease.is_lost()
                say(session, "new")


@contextmanager
def relay(port, cuts):
    """Forwards connections, but drops the reply to a message that holds the first of `cuts`."""

    def forward(client):
        with client, socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
            is_cut = threading.Event()
            replies = threading.Thread(target=reply, args=(server, client, is_cut))
            replies.start()
            while data := client.recv(1 << 16):
                if cuts and cuts[0] in data:
                    cuts.pop(0)
                    is_cut.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)
            replies.join()

    def reply(server, client, is_cut):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and not is_cut.is_set():
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=forward, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_a_write_whose_reply_is_lost_counts_once(machine, postgres, database_url):
    frame = b"\x28\xb5\x2f\xfd"
    cuts = [b"INSERT INTO wakeline.trees", frame]
    with relay(postgres.port, cuts) as port:
        database = machine("a", database_url.replace(f":{postgres.port}/", f":{port}/"))
        with database.take("r", force=False) as lease, create(database, "r") as session:
            assert cuts == []
            cuts.append(frame)
            say(session, "a", "b")
        assert cuts == [] and lease.epoch == 1
        assert said(database, "r") == ["a", "b"] and contents(database, "r") == [(3, 0)]


def test_a_commit_waits_through_a_crash_of_the_server_unless_the_worker_stops(machine, postgres):
    notices, others = [], []
    waiting, stopping = machine("a", notify=notices.append), machine("b", notify=others.append)
    client = machine("c", patience=0.1)
    waiting.query("SELECT 1")
    with ExitStack() as stack, ThreadPoolExecutor(2) as threads:
        stack.enter_context(waiting.take("r"))
        stack.enter_context(stopping.take("s"))
        first, second = (stack.enter_context(create(*x)) for x in [(waiting, "r"), (stopping, "s")])
        say(first, "before")
        postgres.stop("immediate")
        try:
            commits = [threads.submit(say, session, "during") for session in (first, second)]
            until(lambda: notices and others)
            with pytest.raises(WakelineError, match=r"cannot reach the database .* refused"):
                client.pull()
            stopping.stop_waiting()
            assert isinstance(commits[1].exception(20), LogLost) and not commits[0].done()
        finally:
            postgres.start()
        commits[0].result(20)
    client.pull()
    assert said(client, "r") == ["before", "during"] and said(client, "s") == []
    down, up = notices
    assert "sessions wait" in down and "answers again" in up and PASSWORD not in down + up


def test_first_starts_can_race_and_a_newer_schema_is_refused(machine, database_url):
    lax = f"{database_url}?options=-csynchronous_commit%3Doff"
    databases = [machine(str(number), lax) for number in range(6)]
    with ThreadPoolExecutor(6) as threads:
        settings = list(threads.map(lambda one: one.query("SHOW synchronous_commit"), databases))
    assert settings == [[("on",)]] * 6
    with databases[0].connection() as connection:
        connection.execute(
            "INSERT INTO wakeline.versions SELECT max(version) + 1 FROM wakeline.versions"
        )
    with pytest.raises(UsageError, match="upgrade wakeline"):
        machine("later").pull()


def test_a_mirror_is_corrected_whatever_has_happened_to_it(machine):
    worker, reader = machine("worker"), machine("reader")
    mishaps = {
        "torn": lambda data: data[:-5],
        "longer": lambda data: data + data[-40:],
        "changed": lambda data: data[:-9] + b"\0" * 9,
        "empty": lambda data: b"",
    }
    for name in [*mishaps, "deleted"]:
        store(worker, name, "a")
    reader.pull()
    for database in (worker, reader):
        for name, spoil in mishaps.items():
            log = database.store.log_of(name)
            log.write_bytes(spoil(log.read_bytes()))
        shutil.copytree(log.parent, log.parent.with_name("unknown"))
        shutil.rmtree(database.store.log_of("deleted").parent)
    (reader := machine("reader")).pull()
    assert reader.store.log_of("unknown") is None
    for name in [*mishaps, "deleted"]:
        store(worker, name, "b")
        assert (said(reader, name), said(worker, name)) == (["a"], ["a", "b"])
    with worker.take("torn"), Session.open(worker.store.log_of("torn")) as session:
        shutil.rmtree(worker.home)
        say(session, "c")
    assert said(worker, "torn") == ["a", "b", "c"]


def test_a_pull_fetches_only_what_is_new_also_if_it_commits_out_of_order(machine, monkeypatch):
    from wakeline.events.postgres.connections import Connections

    worker, fetched, query = machine("worker"), [], Connections.query
    for number in range(8):
        store(worker, f"r{number}", "a")
    machine("reader").pull()

    def pull():
        """Returns the logs that a new process has heard of, and how many bytes it has fetched."""
        with monkeypatch.context() as patch:
            patch.setattr(
                Connections, "query", lambda *a: fetched.extend(rows := query(*a)) or rows
            )
            fetched.clear()
            (reader := machine("reader")).pull()
        rows = fetched[1:]  # The first is the cursor.
        return reader, {row[0] for row in rows}, sum(len(row[6]) for row in rows if row[6:])

    assert pull()[1:] == (set(), 0)
    with worker.take("r0"), Session.open(worker.store.log_of("r0")) as slow:
        with worker.connection() as blocker, ThreadPoolExecutor(1) as threads:
            with blocker.transaction():  # The append gets its transaction id, and then waits here.
                blocker.execute("SELECT FROM wakeline.logs WHERE session = 'r0' FOR UPDATE")
                early = threads.submit(say, slow, "early")
                until(lambda: worker.query("SELECT FROM pg_locks WHERE NOT granted"))
                before = worker.store.log_of("r1").stat().st_size
                grown = store(worker, "r1", "late").stat().st_size - before
                assert pull()[1:] == ({"r0", "r1"}, grown)
            early.result(20)
        reader, heard_of, _ = pull()
        assert heard_of == {"r0"} and said(reader, "r0") == ["a", "early"]


def test_processes_can_pull_into_the_mirror_of_a_host(machine):
    readers, worker, is_over = [machine("one") for _ in range(3)], machine("one"), threading.Event()

    def follow(reader):
        while not is_over.is_set():
            reader.pull()

    with ThreadPoolExecutor(3) as threads:
        following = [threads.submit(follow, reader) for reader in readers]
        try:
            inodes = {store(worker, "r", *"abcdefghij").stat().st_ino for _ in range(5)}
        finally:
            is_over.set()
    assert [one.exception() for one in following] == [None] * 3
    assert said(worker, "r") == [*"abcdefghij"] * 5 and len(inodes) == 1


def test_mail_stays_in_the_database_until_a_host_has_logged_it(machine):
    first, second, client = machine("first"), machine("second"), machine("client")
    letter = Mail(message=v.UserMessage.of("Hello.", Source("user")))
    with first.take("r") as lost:
        create(first, "r").close()
        create(first, "child").close()
        client.pull()
        assert [is_locked(client.store.log_of(n).parent) for n in ("r", "child")] == [True, False]
        with pytest.raises(SessionBusy, match=r"killed.*cancel"), client.take("r", force=False):
            pass
        receipt = client.post(client.store.log_of("child"), letter)
        [(root, mark)] = first.due()
        assert lost.deliver_mail() == [first.store.log_of("child")]
        with second.take("r") as lease:
            assert lost.deliver_mail() == [] and client.is_pending(receipt)
            asyncio.run(mail.deliver(lease))
    assert not client.is_pending(receipt)
    assert asyncio.run(mail.send(client.store.log_of("child"), letter))
    assert len(Log(client.store.log_of("child")).events("agent/inbox/spliced")) == 1
    first.clear_due(root, mark)
    [(root, mark)] = first.due()
    first.clear_due(root, mark)
    assert first.due() == []

    # Mail that is left asks for another worker, but not if that could fail on it again and again.
    client.post(client.store.log_of("child"), letter)
    first.clear_due(*first.due()[0])
    with pytest.raises(ValueError, match="refused"), first.take("r"):
        raise ValueError("refused")
    assert first.due() == []
    with first.take("r"):
        pass
    assert first.due()
