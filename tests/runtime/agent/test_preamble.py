import os

import pytest

from support.harness import call
from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.events.store import Store
from wakeline.runtime.agent import preamble
from wakeline.runtime.agent.prompt import PromptBuilder
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup import resolve
from wakeline.runtime.setup.options import Options


def resolved(harness, folder=None):
    options = Options(home=harness.home)
    folder = folder or harness.workspace
    return resolve.resolve(folder, options, workspace=folder, offline=v.Route("a", "b"))


def composed(harness, folder=None):
    setup = resolved(harness, folder)
    return preamble.compose(setup.workspace, setup.config.test_command, has_memory=False)


def test_it_is_sent_once_before_the_first_prompt(harness):
    harness.write("go.mod")
    harness.play([call("write", file_path="Cargo.toml", content=""), "Done."])
    harness.cli("resume", "last", "More.", "-m", harness.script(["Yes."] * 3))
    log = harness.log()
    kinds = [data["source"]["kind"] for data in log.data("user/message")]
    assert kinds == ["runtime-context", "preamble", "agent-instructions", "user", "user"]
    log.assert_message("preamble", "Stack: Go\nTests: probably `go test ./...`\nSize: 1 file")
    harness.cli("rerun", "last")


def test_what_has_left_the_surface_is_sent_again_in_mid_turn(harness):
    with Session.create(Store(harness.home / "sessions"), "s", harness.workspace) as session:
        setup, surface = resolved(harness), session.state.surface
        tools, route = setup.toolset(Options()), setup.model.route
        prompt = PromptBuilder(
            session, setup.role, route, tools, setup.workspace, setup.sandbox, None
        )
        session.append(v.TurnStart(1))
        session.append(v.StepStart(1, 1))
        prompt.prepare()
        first, *_, last = seqs = [seq for seq, m in surface.entries() if m.role == "user"]
        session.append(v.StepEnd(1, 1))
        session.append(v.StepStart(1, 2))
        summary = v.UserMessage.of("Earlier.", Source("summary"))
        session.append(summary, replace=v.Replace(first, last), sources=tuple(seqs))
        prompt.inform()
        told = list(surface.messages)
        prompt.inform()
        assert surface.messages == told
        assert [m.source.kind for m in surface.messages][:3] == [
            "summary",
            "runtime-context",
            "preamble",
        ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "Stack: not recognised\nTests: none found\nSize: 0 files"),
        (
            {
                "package.json": '\ufeff{"scripts": {"test": "x"}, "dependencies": {"react": "1"}}',
                "pnpm-lock.yaml": "",
                "node_modules/a/b.js": "",
            },
            "Stack: Node.js, pnpm, react\nTests: probably `pnpm test`\nSize: 2 files",
        ),
        ({"package.json": '{"scripts": 3'}, "Stack: Node.js, npm\nTests: none found"),
        ({"pyproject.toml": "[tool.pytest]", "Makefile": "test:"}, "`make test` or `pytest`"),
        ({f"a/{n}": "" for n in range(1100)}, "over 1,000 files and folders"),
    ],
)
def test_what_it_says(harness, files, expected):
    for name, content in files.items():
        harness.write(name, content)
    os.mkfifo(harness.workspace / ".git")  # nothing may block on it
    assert expected in composed(harness)


def test_a_repository_is_sized_by_its_index_and_the_configured_command_wins(harness):
    harness.configure(test_command="./check")
    harness.git("init")
    for name in ("go.mod", "a/b", "untracked"):
        harness.write(name)
    harness.git("add", "go.mod", "a")
    harness.git("commit", "-m", "First")
    harness.git("worktree", "add", harness.root / "tree")
    for folder in (harness.workspace, harness.root / "tree"):
        text = composed(harness, folder)
        assert text.endswith("Tests: `./check`\nSize: 2 files in git")
