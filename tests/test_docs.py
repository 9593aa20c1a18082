"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import subprocess
import sys
from itertools import takewhile

import pytest
import tree_sitter
import tree_sitter_bash
import typer

from docs import generate
from support.manual import DOCS, PAGES, ROOT, blocks
from support.peers import dsh_command
from wakeline.cli.app import build
from wakeline.runtime.config import workflows, yamlfile
from wakeline.runtime.config.roles import Role
from wakeline.runtime.config.schema import Config
from wakeline.runtime.models.script import Script


def examples(language):
    return [
        pytest.param(
            code, id=f"{page.stem}-{number}", marks=[pytest.mark.interop] * ("(dsh" in code)
        )
        for page in PAGES
        for number, code in enumerate(re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text()))
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(harness, code):
    path, tests = harness.write("test_example.py", code), code.count("\ndef test_")
    if "(dsh" in code:
        harness.env["WAKELINE_DSH"] = str(dsh_command())
    if not tests:
        harness.play(["A session to read."])
    runner = ["-m", "pytest", f"--basetemp={harness.root / 'inner'}"] * bool(tests)
    done = subprocess.run(
        [sys.executable, *runner, path],
        cwd=harness.workspace,
        env=harness.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not tests or f"{tests} passed" in done.stdout


@pytest.mark.parametrize("code", examples("yaml"))
def test_yaml_examples(code):
    document = yamlfile.document(code.encode(), "example")
    if isinstance(document, list):
        assert Script.of(document).rules
    elif "workflow" in document:
        assert workflows.parse(code.encode(), "example").nodes
    else:
        assert yamlfile.convert(document, Role if "role" in document else Config, "example")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {DOCS / link for link in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(DOCS.rglob("*.md")) - listed == {index}


def test_a_test_names_every_guide_that_has_commands_to_run():
    files = [*ROOT.glob("tests/manual/*.py"), *ROOT.glob("tests/fleet/*.py")]
    tests = "".join(path.read_text() for path in files)
    guides = [path for path in DOCS.glob("guides/*.md") if blocks(path.read_text())]
    untested = [path.name for path in guides if f'guides/{path.name}"' not in tests]
    assert guides and not untested, f"no test runs {', '.join(untested)}"


def command_lines(script):
    """Yield the arguments of each `wakeline` command, also inside a pipe, a loop or `$(...)`."""
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    nodes = [parser.parse(script.encode()).root_node]
    while nodes:
        node = nodes.pop()
        nodes += node.children
        name = node.child_by_field_name("name") if node.type == "command" else None
        if name and name.text.split(b"/")[-1] == b"wakeline":
            yield [word.text.decode() for word in node.children_by_field_name("argument")]


def unknown_words(command, arguments):
    """Return the subcommands and flags among the arguments that the command does not have."""
    subcommands = getattr(command, "commands", None)
    if subcommands and arguments and not arguments[0].startswith("-"):
        name, *rest = arguments
        return unknown_words(subcommands[name], rest) if name in subcommands else [name]
    known = {"-h", "--help"}.union(*(p.opts + p.secondary_opts for p in command.params))
    before_operands = takewhile(lambda word: word != "--", arguments)
    flags = [re.match(r"--[^=]+|-[a-zA-Z]", word) for word in before_operands]
    return [flag[0] for flag in flags if flag and flag[0] not in known]


def mistakes(script, root):
    found = []
    for arguments in command_lines(script):
        # At a terminal, a leading flag or quoted prompt is passed to `wakeline code`.
        if arguments and re.match(r"""["']|-(?!h$|-help$|-version$)""", arguments[0]):
            arguments = ["code", *arguments]
        found += unknown_words(root, arguments)
    return sorted(found)


def test_the_shell_examples_use_real_commands_and_flags():
    root = typer.main.get_command(build())
    wrong = "wakeline rnu; A=1 wakeline ls --all --al | cat; echo $(wakeline fleet worker -Z)"
    assert mistakes(wrong, root) == ["--al", "-Z", "rnu"]
    found = [
        (page.name, word)
        for page in PAGES
        for script in re.findall(r"(?s)```sh\n(.*?)```", page.read_text())
        for word in mistakes(script, root)
    ]
    assert found == []


def test_the_generated_references_are_current():
    stale = [path.name for path, text in generate.pages().items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def test_the_files_that_the_architecture_page_names_exist():
    page = (DOCS / "internals" / "architecture.md").read_text()
    named = re.findall(r"[`\"]([a-z]+/[a-z_/]*(?:\.py|/))[`\"]", page)
    assert len(named) > 40 and [name for name in named if not (ROOT / name).exists()] == []
