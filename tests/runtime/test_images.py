"""Images on their way to the model: `--image`, `read_image`, and the limits of a request."""

import asyncio
import hashlib
from itertools import pairwise

import pytest

from support.harness import call, rule
from support.images import embedded, opened, picture, stored
from support.peers import Judge
from support.sdk_types import mismatch, request_type
from support.wire import MODELS
from wakeline.events import attachments
from wakeline.events import vocabulary as v
from wakeline.events.messages import Source, new_id
from wakeline.events.store import Store
from wakeline.runtime.api import New, open_session
from wakeline.runtime.models import compatibility
from wakeline.runtime.setup.options import Options

RED, GREEN, BLUE = map(picture, ("red", "green", "blue"))


@pytest.fixture(autouse=True)
def files(harness):
    for name, data in {"red.png": RED, "green.png": GREEN, "blue.png": BLUE}.items():
        harness.write(name, data)


def look(*names, **more):
    """These calls end in any order, so none of their images is surely the oldest."""
    return {"calls": [call("read_image", file_path=name) for name in names]} | more


def numbered(harness, count, size=(3, 2)):
    images = {f"{n}.png": picture((n, 0, 0), size) for n in range(count)}
    for name, data in images.items():
        harness.write(name, data)
    return list(images), list(images.values())


def sent(mock):
    return [embedded(request.body) for request in mock.requests]


def assert_rebuilt(harness, mock):
    """Each request that got a reply is rebuilt from the log as it was sent."""
    log = harness.log()
    log.assert_clean_audit()
    for event in log.events("assistant/message")[-2:]:
        body = harness.cli("replay", log.id, "--at", event["seq"], "--json").json["body"]
        assert body in [request.json for request in mock.requests]


@pytest.mark.slow
@pytest.mark.parametrize("api", MODELS)
def test_prompts_and_results_carry_their_images(harness, api):
    first = look("green.png", "blue.png")
    mock = harness.mock([rule("Go.", first, "Seen."), rule("blue.png, 3x2]", "Again.")])
    harness.cli("run", "Go.", "--image", "red.png", "-m", MODELS[api])
    harness.cli("resume", "last", "--image", "blue.png", "--image", "red.png")
    assert sent(mock) == [[RED], [RED, GREEN, BLUE], [RED, GREEN, BLUE, BLUE, RED]]
    assert [mismatch(request.json, request_type(api)) for request in mock.requests] == [None] * 3
    assert b"[image red.png, 3x2]" in mock.requests[0].body
    assert_rebuilt(harness, mock)


def test_an_image_is_stored_as_dsh_stores_it(harness):
    log = harness.play([look("red.png"), "Seen."])
    digest = hashlib.sha256(RED).hexdigest()
    facts = {"mediaType": "image/png", "bytes": len(RED), "width": 3, "height": 2}
    assert log.data("tool/result")[0]["message"]["content"] == [
        {"type": "text", "text": "red.png: 3x2 pixels"},
        {
            "type": "image",
            "attachment": {"attachmentId": f"sha256:{digest}", "name": "red.png"} | facts,
        },
    ]
    path = harness.home / "attachments/v1/objects" / digest[:2] / digest
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (RED, 0o400)


def test_a_message_of_any_source_carries_its_images(harness):
    mock = harness.mock(["Seen."])
    image = attachments.save(Store(harness.home / "sessions"), RED, "red.png")
    message = v.UserMessage(new_id(), "user", (image,), Source("attachment"))

    async def work():
        await (await open_session(New(harness.workspace, message), Options("openai/m"))).wait()

    with harness._isolated():
        asyncio.run(work())
    assert sent(mock) == [[RED]] and embedded(
        harness.cli("export", "last", "--format", "html").stdout
    ) == [RED]


def test_a_provider_that_takes_tools_as_text_gets_images(harness):
    text = (
        '<tool_call>\n{"name": "read_image", "arguments": {"file_path": "blue.png"}}\n</tool_call>'
    )
    mock = harness.mock([text, "Seen."])
    harness.configure(providers={"plain": {"base_url": f"{mock.url}/v1", "native_tools": False}})
    harness.cli("run", "Go.", "--image", "red.png", "-m", "plain/m")
    assert sent(mock) == [[RED], [RED, BLUE]]
    assert_rebuilt(harness, mock)


def test_a_large_image_is_scaled_down_and_both_sides_are_told(harness):
    harness.write("wide.png", picture(size=(4000, 100)))
    mock = harness.mock([look("wide.png"), "Seen."])
    ran = harness.cli("run", "Go.", "--image", "wide.png", "-m", "openai/m")
    assert [opened(data).size for data in sent(mock)[1]] == [(2000, 50)] * 2
    assert "scaled down to 2000x50" in ran.stderr
    harness.log().assert_call("read_image", text="scaled down from 4000x100")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone.png", "No such file"), (".", "Is a directory"), ("a.png", "not a readable PNG")],
)
def test_a_bad_file_is_refused_before_anything_is_stored(harness, name, cause):
    harness.write("a.png", "only text")
    flags = ("--image", "red.png", "--image", name, "-m", harness.script(["Seen."]))
    said = harness.cli("run", "Go.", *flags, expect=2).stderr
    assert f"--image {name}" in said and cause in said
    assert not harness.logs() and not stored(harness.home)


def test_read_points_to_read_image_and_bad_files_are_errors(harness):
    harness.write("cut.png", RED[:50])
    log = harness.play([call("read", file_path="red.png"), look("cut.png"), look("no.png"), "Ok."])
    assert all(result.is_error for result in log.results)
    causes = ("with `read_image`", "cut.png is damaged", "No such file")
    assert all(cause in result.text for cause, result in zip(causes, log.results, strict=True))


@pytest.mark.parametrize(
    ("name", "config", "is_refused"),
    [
        ("../outside.png", {}, True),
        ("link.png", {}, True),
        ("red.png", {"hidden_paths": ["red.png"]}, True),
        ("red.png", {"gate_policies": {"read": "deny"}}, True),
        ("red.png", {"gate_policies": {"read": "ask"}}, True),
        ("red.png", {"gate_policies": {"read": "deny", "read_image": "auto"}}, False),
    ],
)
def test_the_rules_of_read_hold(harness, name, config, is_refused):
    (outside := harness.root / "outside.png").write_bytes(RED)
    (harness.workspace / "link.png").symlink_to(outside)
    harness.configure(**config)
    (result,) = harness.play([look(name), "Ok."], "--gate", "deny").results
    assert result.text.startswith("Refused") == is_refused == (not stored(harness.home))


def test_a_result_that_a_hook_replaces_has_no_image(harness):
    mock = harness.mock([look("red.png"), "Ok."])
    harness.drive("Go.", model="openai/m", after_tool=lambda *_: "Withheld.")
    assert sent(mock) == [[], []] and b"Withheld." in mock.requests[1].body


@pytest.mark.parametrize("api", MODELS)
def test_a_refusal_teaches_that_a_model_has_no_vision(harness, api):
    refusal = {"status": 500, "message": "image input is not supported", "times": 1}
    mock = harness.mock([rule("Go.", look("blue.png", error=refusal), "No."), rule("On.", "Yes.")])
    ran = harness.cli("run", "Go.", "--image", "red.png", "-m", MODELS[api])
    assert sent(mock) == [[RED], [], []] and "does not accept images" in ran.stderr
    assert mock.requests[2].body.count(b"3x2. This model does not accept images") == 2
    harness.cli("resume", "last", "On.", "-m", MODELS[api] + "2")
    assert sent(mock)[3] == [RED, BLUE]
    assert_rebuilt(harness, mock)


@pytest.mark.parametrize(
    ("model", "settings", "images"),
    [
        ("openai/m", {"openai/*": {"vision": False}}, []),
        ("openai/o3-mini", {}, []),
        ("openai/o3-mini", {"openai/o3-mini": {"vision": True}}, [RED]),
        ("openrouter/a/text", {}, []),
        ("openrouter/a/eyes", {}, [RED]),
    ],
)
def test_vision_is_known_from_the_config_the_name_or_the_listing(harness, model, settings, images):
    mock = harness.mock(["Ok."])
    kinds = {"a/text": ["text"], "a/eyes": ["text", "image"]}
    mock.models = [{"id": id, "architecture": {"input_modalities": kinds[id]}} for id in kinds]
    harness.configure(models=settings)
    harness.cli("run", "Go.", "--image", "red.png", "-m", model)
    assert sent(mock) == [images]


@pytest.mark.parametrize(("abilities", "images"), [(["tools"], []), (["tools", "vision"], [RED])])
def test_ollama_is_asked_whether_a_model_has_vision(harness, monkeypatch, abilities, images):
    mock = harness.mock(["Ok."], context_window=None)
    loaded, answer = {"models": [{"name": "m", "context_length": 32_000}]}, mock.answer

    def as_ollama(request, exchange):
        if request.path == "/api/show":
            return exchange.send_json(200, {"capabilities": abilities})
        return answer(request, exchange)

    monkeypatch.setattr(mock, "answer", as_ollama)
    monkeypatch.setattr(mock, "look_up", {"/api/ps": loaded}.get)
    said = harness.cli("run", "Go.", "--image", "red.png", "-m", "ollama/m").stderr
    assert sent(mock)[-1] == images and ("no vision" in said) == (not images)
    assert_rebuilt(harness, mock)


@pytest.mark.parametrize(
    ("refusal", "most"),
    [
        ("At most 1 image(s) may be provided in one request.", 1),
        ("Image count 5 exceeds limit 4 per request.", 4),
        ("request contains 52 images, exceeding the maximum of 30 allowed per request", 30),
        ("image dimensions exceed max allowed size for many-image requests: 2000 pixels", 20),
        ("unknown variant `image_url`, expected `text`", 0),
        ("the provisioned revision is not ready", None),
    ],
)
def test_what_a_refusal_says_about_images(refusal, most):
    found = compatibility.adaptations(v.WireOptions(), f"127.0.0.1:80: HTTP 400: {refusal}")
    assert next((adapted.options.max_images for adapted in found), None) == most


def test_a_servers_lower_count_keeps_the_newest_images(harness):
    error = {"status": 400, "message": "At most 2 image(s) may be provided", "times": 1}
    steps = [look("red.png"), look("green.png", "blue.png")]
    mock = harness.mock([*steps, {"text": "Ok.", "error": error}])
    harness.drive("Go.", model="openai/m")
    assert sent(mock)[1:] == [[RED], [RED, GREEN, BLUE], [GREEN, BLUE]]
    assert b"only the newest images" in mock.requests[-1].body
    assert_rebuilt(harness, mock)


def test_too_many_images_are_cut_to_half_and_stale_thinking_is_dropped(harness):
    names, images = numbered(harness, 52)
    parts = (names[:26], names[26:50], names[50:51], names[51:])
    steps = [look(*part, reasoning="Hm.") for part in parts]
    mock = harness.mock([*steps, "Ok."])
    harness.drive("Go.", model="anthropic/m")
    assert sent(mock) == [[], images[:26], images[:50], images[26:51], images[26:]]
    assert_rebuilt(harness, mock)


def test_the_bytes_of_a_request_are_bounded(harness, monkeypatch):
    monkeypatch.setattr(compatibility, "_MAX_IMAGE_BYTES", len(GREEN + BLUE))
    mock = harness.mock([look("red.png"), look("green.png", "blue.png"), "Ok."])
    harness.drive("Go.", model="openai/m")
    assert sent(mock)[2] == [GREEN, BLUE]


def test_an_image_that_cannot_fit_the_window_becomes_a_note(harness):
    harness.write("big.png", picture(size=(2000, 1800)))
    mock = harness.mock([look("big.png", "red.png"), "Ok."], context_window=8000)
    said = harness.cli("run", "Go.", "-m", "openai/m").stderr
    assert sent(mock)[1] == [RED] and b"does not fit the context window" in mock.requests[1].body
    assert "some images do not fit" in said and "some text" not in said
    assert_rebuilt(harness, mock)


def compacted(harness, **config):
    names, _ = numbered(harness, 4, (1500, 1000))
    usage = {"usage": {"input": 0, "output": 0}}
    steps = [rule(f"{a}: ", look(b, **usage)) for a, b in pairwise(names)]
    summary = rule("[tool]", "A summary.", session="Summarize the conversation")
    script = [summary, rule("Go.", look(names[0], **usage)), *steps, rule("3.png: ", "Done.")]
    mock = harness.mock(script, strict=False)
    harness.configure(compact_at_tokens=8000, **config)
    harness.cli("run", "Go.", "--image", "green.png", "-m", "openai/m")
    return mock


def test_images_bring_on_a_compaction_that_keeps_those_of_the_task(harness):
    mock = compacted(harness)
    harness.log().assert_event("compaction/end")
    (summary,) = [r.body for r in mock.requests if b"Summarize the conversation" in r.body]
    assert b"[image 0.png, 1500x1000]" in summary and not embedded(summary)
    assert sent(mock)[-1][0] == GREEN and len(sent(mock)[-1]) < 5
    assert_rebuilt(harness, mock)


def test_images_that_are_not_sent_take_no_room(harness):
    compacted(harness, models={"openai/m": {"vision": False}})
    harness.log().assert_no_event("compaction/start")


def test_a_missing_or_altered_copy_becomes_a_note(harness):
    mock = harness.mock([rule("Go.", "Seen."), rule("On.", "Ok.")])
    harness.cli("run", "Go.", "--image", "red.png", "--image", "blue.png", "-m", "anthropic/m")
    for path in stored(harness.home):
        path.unlink()
    path.write_bytes(GREEN)
    harness.cli("resume", "last", "On.")
    assert sent(mock)[1] == [] and mock.requests[1].body.count(b"copy is missing") == 2


def widths_from_dsh(harness, *replies):
    """Resume in dsh. It first tries to upload each image, for which the mock has no route."""
    ran = Judge(harness).run("On.", rule("On.", *replies), session=harness.log().id)
    assert (ran.code, ran.log.summary.answer) == (0, replies[-1]), ran.stderr
    assert set(ran.mock.faults()) == {"refused a request: no route /v1/files"}
    ran.log.assert_clean_audit()
    return [opened(data).width for data in sent(ran.mock)[-1]]


@pytest.mark.interop
def test_dsh_resumes_with_scaled_images_and_we_resume_with_its_own(harness):
    harness.write("wide.jpg", picture(size=(4000, 100), format="JPEG"))
    log = harness.play([look("wide.jpg"), "Seen."], "--image", "red.png")
    assert widths_from_dsh(harness, look("blue.png"), "Blue.") == [3, 2000, 3]
    mock = harness.mock([rule("Back.", "Ok.")])
    harness.cli("resume", log.id, "Back.", "-m", "anthropic/m")
    assert [opened(data).width for data in sent(mock)[0]] == [3, 2000, 3]


@pytest.mark.interop
def test_dsh_resumes_a_summary_that_has_an_image(harness):
    compacted(harness)
    assert widths_from_dsh(harness, "Ok.")[0] == 3
