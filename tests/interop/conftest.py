import shutil
from contextlib import ExitStack

import pytest

from support.peers import missing


@pytest.fixture
def visit(harness):
    """Opens a server's link. An error in a page, or a breach of its policy, fails the test."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    program = shutil.which("chromium") or missing("chromium is not installed")
    problems = []

    def note(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def open_(server, **options):
        page = browser.new_context(base_url=server.url, **options).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", note)
        page.goto(f"/?token={server.token}")
        return page

    with ExitStack() as stack:
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=program, env={"HOME": str(harness.root), "PATH": "/usr/bin:/bin"}
        )
        stack.callback(browser.close)
        yield open_
    assert problems == []
