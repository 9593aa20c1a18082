"""The examples in docs/ run, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from docs import generate
from support.manual import DOCS, PAGES, ROOT
from support.peers import dsh_command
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


def test_the_generated_references_are_current():
    stale = [path.name for path, text in generate.pages().items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def test_the_files_that_the_architecture_page_names_exist():
    page = (DOCS / "internals" / "architecture.md").read_text()
    named = re.findall(r"[`\"]([a-z]+/[a-z_/]*(?:\.py|/))[`\"]", page)
    assert len(named) > 40 and [name for name in named if not (ROOT / name).exists()] == []
