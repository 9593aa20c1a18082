"""The images of a stored session: in views and exports, in copies of its log, and in `clean`."""

import os
import shutil

import pytest
from markdown_it import MarkdownIt

from support import logs
from support.harness import call
from support.images import embedded, picture, stored
from support.server import Server

RED, BLUE = picture("red"), picture("blue")
NAME = '"><b>](x).png'


@pytest.fixture
def log(harness):
    harness.write(NAME, RED)
    harness.write("blue.png", BLUE)
    return harness.play([call("read_image", file_path="blue.png"), "Seen."], "--image", NAME)


def test_replay_and_tail_print_labels(harness, log):
    for command in (["replay"], ["replay", "--at", log.events()[-1]["seq"]], ["tail", "-n", 99]):
        shown = harness.cli(*command, log.id).stdout
        assert f"[image {NAME}, 3x2]" in shown and "[image blue.png, 3x2]" in shown
        assert "not available" not in shown


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_an_export_holds_the_images_and_says_that_they_are_not_masked(harness, log, format):
    ran = harness.cli("export", log.id, "--format", format)
    page = ran.stdout if format == "html" else MarkdownIt().render(ran.stdout)
    assert embedded(page) == [RED, BLUE] and page.count('<img src="data:') == 2
    assert "2 images not masked" in ran.stderr and '"><b>]' not in page
    assert format != "html" or "img-src data:" in page

    without = harness.cli("export", log.id, "--format", format, "--no-images")
    shutil.rmtree(harness.home / "attachments")
    for ran in (without, harness.cli("export", log.id, "--format", format)):
        assert not embedded(ran.stdout) and "blue.png, 3x2 (not included)" in ran.stdout
        assert "not masked" not in ran.stderr


@pytest.mark.parametrize("attachment", [None, "x", {"attachmentId": "sha256:../a", "width": "x"}])
def test_a_misshapen_reference_still_reads(harness, attachment):
    result = logs.result("c")
    result["data"]["message"]["content"].append({"type": "image", "attachment": attachment})
    logs.stored(harness, [*logs.opening(), logs.assistant(calls="c"), logs.tool_call("c"), result])
    assert "[image]" in harness.cli("replay", "s1").stdout
    assert "image (not included)" in harness.cli("export", "s1").stdout
    assert "lacks image" in harness.cli("fork", "s1").stderr


@pytest.mark.slow
def test_the_dashboard_serves_them_only_with_the_token(harness, log):
    server = Server(harness)
    page = server.http.get("/ui/transcript", params={"id": log.id}).text
    for path in stored(harness.home):
        url = f"/ui/image/{path.name}"
        response = server.http.get(url)
        assert f'<img src="{url}"' in page and response.content == path.read_bytes()
        assert response.headers["content-type"] == "image/png"
    assert server.http.get(url, headers={"authorization": ""}).status_code == 401
    assert server.http.get("/ui/image/" + "0" * 64).status_code == 404


@pytest.mark.parametrize("command", ["fork", "import"])
def test_a_copy_from_another_store_brings_its_images(harness, log, command):
    (other := harness.root / "other").mkdir()
    for name in ("sessions", "attachments"):
        (harness.home / name).rename(other / name)
    (source,) = other.glob("sessions/*/*/session.v4*")
    harness.cli(command, source)
    assert {path.read_bytes() for path in stored(harness.home)} == {RED, BLUE}

    for folder in (other / "attachments", harness.home / "attachments", harness.home / "sessions"):
        shutil.rmtree(folder)
    said = harness.cli(command, source, expect=int(command == "import")).stderr
    assert "image blue.png, 3x2, whose stored copy is missing" in said


def test_rerun_needs_no_stored_copy_and_notices_a_changed_image(harness, log):
    shutil.rmtree(harness.home / "attachments")
    live = ("rerun", log.id, "--live-tools", "--workspace", harness.workspace)
    harness.cli("rerun", log.id)
    harness.cli(*live)
    harness.write("blue.png", RED)
    assert "[image blue.png, 3x2, sha256:" in harness.cli(*live, expect=1).stdout
    assert not stored(harness.home)


def test_clean_removes_an_image_with_the_last_log_that_has_it(harness, log):
    def clean(*flags):
        items = harness.cli("clean", "--logs", "--older-than", "0m", "--json", *flags).json
        return [item["kept_because"] for item in items if item["kind"] == "images"]

    harness.cli(
        "run",
        "Go.",
        "--image",
        "blue.png",
        "-m",
        harness.script([call("read_image", file_path="../x.png")]),
        expect=3,
    )
    waiting = harness.log()
    for path in stored(harness.home):
        os.utime(path, (0, 0))
    assert None in clean("--dry-run") and len(stored(harness.home)) == 2

    whole = waiting.path.read_bytes()
    waiting.path.write_bytes(whole[:400] + bytes(50) + whole[450:])
    assert "is damaged" in clean()[0] and len(stored(harness.home)) == 2
    waiting.path.write_bytes(whole)
    assert None in clean()
    assert [path.read_bytes() for path in stored(harness.home)] == [BLUE]
