"""Tools from a provider: its lifetime, schemas that are data, and images in results."""

import asyncio
import json
from base64 import b64encode

import pytest

from support.harness import call
from support.images import picture
from support.peers import Judge
from support.sdk_types import mismatch, request_type
from support.wire import MODELS
from wakeline.runtime.api import New, open_session
from wakeline.runtime.setup.options import Options
from wakeline.tools.contract import Tool
from wakeline.tools.provider import ToolProvider

SCHEMA = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}


class Painter(ToolProvider):
    def __init__(self):
        self.history = []

    async def start(self):
        self.history.append("start")

    async def aclose(self):
        self.history.append("close")

    def tools(self):
        names = ["paint", "repaint"] if "red" in self.history else ["paint"]
        return [Tool(name, "Paints.", SCHEMA, str, self.paint, str, "read") for name in names]

    async def paint(self, arguments, context):
        self.history.append(colour := arguments["colour"])
        context.attach(b"no image" if colour == "none" else picture(colour), "a.png")
        return "Painted."


def play(harness, script, api="openai"):
    mock, painter = harness.mock(script), Painter()

    async def work():
        options = Options(MODELS[api], providers=[lambda: painter])
        return await (await open_session(New(harness.workspace, "Go."), options)).wait()

    with harness._isolated():
        log = harness.log(asyncio.run(work()).path)
    log.assert_clean_audit()
    assert log.status == "completed"
    return log, mock, painter


def encoded(colour):
    return b64encode(picture(colour))


def test_a_provider_lives_as_long_as_the_session_and_its_tools_may_change(harness):
    script = [call("paint", colour="red"), call("repaint", colour="blue"), "Done."]
    log, mock, painter = play(harness, script)
    assert painter.history == ["start", "red", "blue", "close"]
    offered = [request.json["tools"][-1]["function"] for request in mock.requests]
    assert [tool["name"] for tool in offered] == ["paint", "repaint", "repaint"]
    assert offered[0]["parameters"] == SCHEMA and not any(c.is_error for c in log.calls())


@pytest.mark.parametrize("api", MODELS)
def test_images_are_stored_beside_the_log_and_sent_with_their_results(harness, api):
    calls = [call("paint", colour=colour) for colour in ("red", "blue", "none")]
    log, mock, _ = play(harness, [{"calls": calls}, "Done."], api)
    sent = mock.requests[1]
    assert 0 < sent.body.index(encoded("red")) < sent.body.index(encoded("blue"))
    assert mismatch(sent.json, request_type(api)) is None
    assert "not a readable PNG" in log.results[2].text and log.results[2].is_error
    assert encoded("red").decode() not in json.dumps(log.events())
    seq = log.events("assistant/message")[1]["seq"]
    assert harness.cli("replay", log.id, "--at", seq, "--json").json["body"] == sent.json

    for stored in (harness.home / "attachments").rglob("*"):
        if stored.is_file():
            stored.unlink()
    assert (
        "attachment, not available" in harness.cli("replay", log.id, "--at", seq, "--json").stdout
    )


def test_a_model_that_refuses_images_is_told_of_them_instead(harness):
    refusal = {"status": 400, "message": "image input is not supported", "times": 1}
    _, mock, _ = play(harness, [call("paint", colour="red"), {"text": "Done.", "error": refusal}])
    assert [encoded("red") in request.body for request in mock.requests] == [False, True, False]
    assert b"image attachment, not available" in mock.requests[2].body


@pytest.mark.interop
def test_dsh_finds_the_image_of_a_session_that_it_resumes(harness):
    log, _, _ = play(harness, [call("paint", colour="red"), "Done."])
    ran = Judge(harness).run("On.", {"when": "On.", "replies": ["Seen."]}, session=log.id)
    assert ran.code == 0 and encoded("red") in ran.mock.requests[-1].body
