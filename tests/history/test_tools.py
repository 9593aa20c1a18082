"""The tools of `wakeline mcp serve`, through the SDK's client."""

import asyncio
import json
import re
import shutil

import pytest

from support.harness import COMMAND, call
from wakeline.events.homes import stores
from wakeline.history.queries import PAGE_CHARS
from wakeline.history.scope import HistoryScope

pytestmark = pytest.mark.slow

KEY = "sk-ant-api03-" + "Zq81xW4mPt7Ke2Vb" * 6


class Refused(Exception):
    pass


@pytest.fixture
def ask(harness):
    def ask(name, /, *, cwd=harness.workspace, everywhere=False, **arguments):
        from mcp import Client

        from wakeline.history import server

        async def answer():
            async with Client(
                server.build(HistoryScope(stores(None, True), cwd, everywhere))
            ) as client:
                return await client.call_tool(name, arguments)

        with harness._isolated():
            result = asyncio.run(answer())
        text = result.content[0].text
        assert len(text) < PAGE_CHARS + 500
        if result.is_error:
            raise Refused(text)
        return text

    return ask


def writing(name, content):
    return [{"calls": [call("write", file_path=name, content=content)]}, "Written."]


def pages(ask, name, argument="offset", **arguments):
    found = [ask(name, **arguments)]
    while more := re.search(rf"\n\[There is more: .* {argument}=(\d+)\.\]$", found[-1]):
        found[-1] = found[-1][: more.start()]
        found.append(ask(name, **arguments, **{argument: int(more[1])}))
    return found


def test_search_and_blame_lead_to_the_session(harness, ask):
    log = harness.play(writing("fix.py", "retry = 3\nwait = 1\n"), prompt="Fix the flaky upload.")
    harness.write("fix.py", "# mine\nretry = 3\nwait = 1\n")
    found = ask("search_sessions", text="RETRY = 3")
    assert found.startswith(log.id) and "call write: fix.py retry = 3" in found
    assert "No matches" in ask("search_sessions", text="retry = 3", tool="bash", days=1)
    whole = ask("show_session", session=log.id[-8:])
    assert all(
        text in whole for text in ("Status: completed", "prompt user", "+wait = 1", "Written.")
    )
    seq = int(re.search(r"\[seq (\d+)\]", found)[1])
    later = ask("show_session", session=str(log.path), seq=seq)
    assert "prompt user" not in later and "call write" in later
    mine, theirs, prompt = ask("blame_file", path="fix.py").split("\n")
    assert mine == "line 1: not written by a recorded session"
    assert theirs.startswith(f"lines 2-3: {log.id} [seq ") and prompt.endswith("flaky upload.")


def test_secrets_are_masked_and_a_search_cannot_confirm_one(harness, ask):
    password = "plum-Kettle-93-harbour"
    log = harness.play(
        writing("a.txt", f"{KEY} marker\n"), prompt=f"Use {password} and {KEY} marker"
    )
    harness.write(".env", f"DB_PASSWORD={password}\n")
    answers = [
        ask("search_sessions", text="marker"),
        ask("show_session", session=log.id, full=True),
        ask("blame_file", path="a.txt"),
    ]
    for text in answers:
        assert "[secret] marker" in text and "Zq81" not in text and "Kettle" not in text
    for guess in (KEY[:20], "kettle-93"):
        assert ask("search_sessions", text=guess) == ask("search_sessions", text="never said")
    assert ask("blame_file", path=".env") == "line 1: not written by a recorded session"


def test_only_the_project_and_its_worktrees_are_found(harness, ask):
    harness.write("sub/a.txt")
    for words in (
        ["init"],
        ["add", "."],
        ["commit", "-m", "First"],
        ["worktree", "add", "../linked"],
    ):
        harness.git(*words)
    harness.git("init", "nested")
    (sibling := harness.root / "work-2").mkdir()

    def session(cwd, *flags):
        return harness.play(
            writing("made.txt", f"{cwd} {flags}\n"), *flags, prompt="A needle.", cwd=cwd
        )

    ours = [session(harness.workspace / "sub"), session(harness.root / "linked")]
    ours.append(session(harness.workspace, "--worktree"))
    shutil.rmtree(ours[-1].summary.worktree)
    others = [session(sibling), session(harness.workspace / "nested")]

    def found(**options):
        return set(
            re.findall(r"(?m)^session-\S+", ask("search_sessions", text="needle", **options))
        )

    assert found() == found(cwd=harness.root / "linked") == {log.id for log in ours}
    assert found(cwd=harness.root) == set() and found(all_projects=True) == found()
    assert found(everywhere=True) == {log.id for log in ours + others}
    for log in others:
        for reference in (log.id, str(log.path), str(log.path.parent)):
            with pytest.raises(Refused, match="no session"):
                ask("show_session", session=reference)
        with pytest.raises(Refused, match="no session"):
            ask("search_sessions", text="needle", session=log.id)
    (harness.workspace / "link").symlink_to(sibling / "made.txt")
    for path in ("../work-2/made.txt", str(sibling / "made.txt"), "link", "none", "sub", "a\0"):
        with pytest.raises(Refused, match="no file"):
            ask("blame_file", path=path)
    assert "not written" in ask("blame_file", path="nested/made.txt")
    assert ours[1].id in ask("blame_file", path="../linked/made.txt")
    assert others[0].id in ask("blame_file", path="../work-2/made.txt", everywhere=True)


def test_long_answers_come_in_pages_that_lose_nothing(harness, ask):
    rows = [f"row {number} {'x' * 40}" for number in range(1500)]
    log = harness.play(["\n".join(rows)])
    assert "full=true shows them" in ask("show_session", session=log.id)
    shown = pages(ask, "show_session", session=log.id, full=True)
    assert len(shown) > 3 and re.findall(r"row \d+ x+", "".join(shown)) == rows
    with pytest.raises(Refused, match="past the end"):
        ask("show_session", session=log.id, offset=10**6)

    harness.configure(snapshots=False)
    ids = [harness.play(["Yes."], prompt="A needle.").id for _ in range(11)]
    found = pages(ask, "search_sessions", text="needle")
    assert len(found) == 2 and re.findall(r"(?m)^session-\S+", "\n".join(found)) == ids[::-1]
    log = harness.play([{"calls": [call("glob", pattern=f"pin{n}") for n in range(45)]}, "Done."])
    assert "and 41 more" in ask("search_sessions", text="pin", tool="glob")
    found = pages(ask, "search_sessions", text="pin", session=log.id)
    assert len(found) == 2 and len(set(re.findall(r"call glob: pin\d+", "\n".join(found)))) == 45


def test_blame_comes_in_pages(harness, ask):
    harness.play(writing("a.txt", "".join(f"line {n}\n" for n in range(20))))
    harness.write("a.txt", "".join(f"line {n}\nmine {n}\n" for n in range(20)))
    found = pages(ask, "blame_file", "first_line", path="a.txt")
    assert len(found) == 2
    assert re.findall(r"(?m)^line (\d+)", "\n".join(found)) == [str(n) for n in range(1, 41)]
    with pytest.raises(Refused, match="only 40 lines"):
        ask("blame_file", path="a.txt", first_line=41)


def test_the_command_reads_claude_codes_history_and_takes_its_scope_from_flags(harness):
    from mcp import Client, StdioServerParameters

    (folder := harness.home.parent / ".claude" / "projects" / "p").mkdir(parents=True)
    for name, cwd in (("ours", harness.workspace), ("theirs", harness.root)):
        row = {"type": "user", "sessionId": name, "uuid": name, "parentUuid": None, "cwd": str(cwd)}
        row |= {
            "timestamp": "2026-01-02T03:04:05Z",
            "message": {"role": "user", "content": "A needle."},
        }
        (folder / f"{name}.jsonl").write_text(json.dumps(row) + "\n")

    async def found(*flags):
        server = StdioServerParameters(
            command=COMMAND, args=["mcp", "serve", *flags], env=harness.env, cwd=harness.home
        )
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            assert [tool.annotations.read_only_hint for tool in tools] == [True] * 3
            result = await client.call_tool("search_sessions", {"text": "needle"})
        return sorted(re.findall(r"(?m)^(\w+) · 2026-01-02 · claude-code", result.content[0].text))

    assert asyncio.run(found("--project", str(harness.workspace))) == ["ours"]
    assert asyncio.run(found("--all-projects")) == ["ours", "theirs"]
    assert "is not a folder" in harness.cli("mcp", "serve", "--project", "none", expect=2).stderr
