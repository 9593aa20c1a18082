"""The mock is held to the official SDKs, so that the adapters are not tested against a fiction."""

from importlib import import_module

import httpx2
import pytest

from support.harness import call
from wakeline import testing

REPLY = {
    "reasoning": "Let me think about it.",
    "text": "I will look at the file.",
    "calls": [call("read", file_path="some/long/path.txt")],
    "usage": {"input": 7, "output": 3, "cache_read": 90},
}
HI = [{"role": "user", "content": "Hi"}]


# An SDK takes seconds to import, so only the process that runs such a test imports it.
@pytest.fixture
def anthropic():
    return import_module("anthropic")


@pytest.fixture
def openai():
    return import_module("openai")


def test_the_openai_sdk_parses_chat_completions(harness, openai):
    client = openai.OpenAI(base_url=harness.mock([REPLY]).url, api_key="dummy")
    options = {"include_usage": True}
    with client.chat.completions.stream(model="m", messages=HI, stream_options=options) as stream:
        done = stream.get_final_completion()
    message = done.choices[0].message
    assert message.content == REPLY["text"]
    assert message.tool_calls[0].function.arguments == '{"file_path":"some/long/path.txt"}'
    assert (done.usage.prompt_tokens, done.usage.prompt_tokens_details.cached_tokens) == (97, 90)


def test_the_anthropic_sdk_parses_messages(harness, anthropic):
    client = anthropic.Anthropic(base_url=harness.mock([REPLY]).url, api_key="dummy")
    with client.messages.stream(model="m", max_tokens=9, messages=HI) as stream:
        done = stream.get_final_message()
    thinking, text, use = done.content
    assert (thinking.thinking, text.text) == (REPLY["reasoning"], REPLY["text"])
    assert use.input == {"file_path": "some/long/path.txt"}
    assert (done.stop_reason, done.usage.input_tokens, done.usage.output_tokens) == (
        "tool_use",
        7,
        3,
    )


def test_an_unpaired_history_is_rejected(harness, anthropic, openai):
    url = harness.mock(["a", "b"]).url
    use = {"type": "tool_use", "id": "c", "name": "read", "input": {}}
    with pytest.raises(anthropic.BadRequestError, match="no result"):
        anthropic.Anthropic(base_url=url, api_key="dummy").messages.create(
            model="m", max_tokens=9, messages=[*HI, {"role": "assistant", "content": [use]}, *HI]
        )
    with pytest.raises(openai.BadRequestError, match="no open call"):
        openai.OpenAI(base_url=url, api_key="dummy").chat.completions.create(
            model="m", messages=[*HI, {"role": "tool", "tool_call_id": "c", "content": "x"}]
        )


def test_the_openai_sdk_parses_responses_and_the_next_request_finds_its_reply(harness, openai):
    client = openai.OpenAI(base_url=harness.mock([REPLY, "Seen."]).url, api_key="dummy")
    with client.responses.stream(model="m", input="Hi") as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        done = stream.get_final_response()
    assert "".join(deltas) == done.output_text == REPLY["text"]
    thinking, _, use = done.output
    assert (thinking.summary[0].text, use.name, done.usage.input_tokens) == (
        REPLY["reasoning"],
        "read",
        97,
    )
    history = [*HI, *(item.model_dump(exclude_none=True) for item in done.output)]
    with pytest.raises(openai.BadRequestError, match="no result"):
        client.responses.create(model="m", input=history)
    answer = {"type": "function_call_output", "call_id": use.call_id, "output": "x"}
    assert client.responses.create(model="m", input=[*history, answer]).output_text == "Seen."


def test_the_command_serves_whole_replies_that_pass_the_sdks_strict_validation(
    harness, anthropic, openai
):
    harness.script([REPLY, "Never."])
    process = harness.spawn("mock", harness.root / "script.yaml")
    options = {
        "base_url": process.stdout.readline().decode().strip(),
        "api_key": "dummy",
        "_strict_response_validation": True,
    }
    client = openai.OpenAI(**options)
    assert client.chat.completions.create(model="m", messages=HI).choices[0].message.tool_calls
    assert client.responses.create(model="m", input="Hi").output_text == REPLY["text"]
    assert len(list(client.responses.create(model="m", input="Hi", stream=True))) > 10
    message = anthropic.Anthropic(**options).messages.create(model="m", max_tokens=9, messages=HI)
    assert message.content[2].input == {"file_path": "some/long/path.txt"}
    process.terminate()
    assert (process.wait(20), b"never asked for reply 2" in process.stderr.read()) == (0, True)


def test_thinking_is_bound_to_the_system_prompt_the_tools_and_the_history(harness, anthropic):
    thinking = {"reasoning": "Hm.", "text": "Yes."}
    client = anthropic.Anthropic(base_url=harness.mock([thinking] * 4).url, api_key="dummy")

    def reply_to(messages, **options):
        said = client.messages.create(model="m", max_tokens=9, messages=messages, **options)
        return {"role": "assistant", "content": [b.to_dict() for b in said.content]}

    history = [*HI]
    for _ in range(3):
        history += [reply_to(history), *HI]
    plain = {"role": "assistant", "content": "Yes."}
    assert reply_to([*HI, plain, *history[2:]])  # the oldest block may be left out
    for messages, options in (
        (history, {"system": "New."}),
        (history, {"tools": [{"name": "t", "input_schema": {"type": "object"}}]}),
        ([{"role": "user", "content": "Edited"}, *history[1:]], {}),
        ([*history[:3], plain, *history[4:]], {}),
    ):
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            reply_to(messages, **options)


CALL = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
RESULT = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "c"}]


@pytest.mark.parametrize(
    ("messages", "refusal"),
    [
        (HI * 2, "roles must alternate"),
        ([*HI, *RESULT, *HI], "after role 'tool'"),
        ([{"role": "user", "content": "Long. " * 100_000}], "maximum context length is 128000"),
    ],
    ids=["two user messages", "a user message after a result", "too long"],
)
def test_the_strict_checks_are_opt_in(harness, messages, refusal):
    def post(mock):
        body = {"model": "m", "messages": messages}
        return httpx2.post(f"{mock.url}/v1/chat/completions", json=body, trust_env=False)

    assert refusal in post(harness.mock(["a", "b"])).text
    assert post(testing.Harness.mock(harness, ["a", "b"])).status_code == 200


def test_lookups_of_the_window_are_not_among_the_requests(harness):
    mock = testing.Harness.mock(harness, ["Hi."])
    harness.drive("Go.", model="ollama/m")
    assert ([request.path for request in mock.requests], mock.faults()) == (
        ["/v1/chat/completions"],
        [],
    )


def test_a_rule_matches_a_prompt_with_a_markdown_rule_in_it(harness):
    prompt = "Title\n\n---\n\nBody"
    assert harness.run(prompt, {"when": prompt, "replies": ["Yes."]}).summary.answer == "Yes."
