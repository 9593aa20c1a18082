"""What fuzzing found. None is timed: unmended, the slow ones take minutes, or all the memory."""

import asyncio
import json
import subprocess

import pytest

from benchmarks.fuzzing.textcalls import scanned
from support.harness import COMMAND
from support.wire import RawServer, data, delta
from wakeline.cli.chat.markdown import MarkdownStream, rendered
from wakeline.cli.views.questions import plan_rows
from wakeline.events import frames, jsontext, secrets
from wakeline.events.errors import UsageError
from wakeline.events.formats import opencode
from wakeline.events.reader import Reader
from wakeline.events.secrets import names
from wakeline.events.vocabulary import Route
from wakeline.replay.diff import steady
from wakeline.replay.export import prose
from wakeline.runtime.config import scripts
from wakeline.runtime.config.claude_rules import Rule
from wakeline.runtime.models.anthropic import Messages
from wakeline.runtime.models.base import Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.http import Endpoint, HttpModel
from wakeline.runtime.models.openai import ChatCompletions
from wakeline.runtime.models.script import Script
from wakeline.runtime.policy import claude_matching
from wakeline.tools import output_schema
from wakeline.tools.sightline import claude_markdown
from wakeline.tools.system.shell.analysis import analyze

HEADER = (
    b'{"type":"session","version":4,"id":"a","createdAt":0,"isSeeded":false,"delegationDepth":0}'
)
EVENT = b'{"type":"x","seq":0,"time":0,"ignorable":true,"data":{}}'

pytestmark = pytest.mark.slow


def brief(value):
    return ascii(value)[:30]


def aliases(shape):
    levels = (f"&a{n + 1} {shape % ', '.join([f'*a{n}'] * 9)}" for n in range(12))
    return f"[&a0 {{x: 1}}, {', '.join(levels)}]"


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (aliases("[%s]"), "over 100,000 values"),
        (aliases("{<<: [%s]}"), "over 100,000 values"),
        (f"[&a {'x' * 50_000}{', *a' * 1000}]", "over 100,000 values"),
        ("&a [*a]", "inside the value that it refers to"),
        ("[" * 200 + "]" * 200, "nested over 100 deep"),
        (f"[&a {'[' * 60}{']' * 60}, {'[' * 60}*a{']' * 60}]", "nested over 100 deep"),
        ("0x" + "f" * 5000, "over 100 digits"),
        ("!!bool x", "not usable YAML"),
        ('"\\UFFFFFFFF"', "not usable YAML"),
        ("{null: 1}", "must be JSON"),
    ],
    ids=brief,
)
def test_yaml_is_refused_with_the_cause(harness, value, said):
    with pytest.raises(UsageError, match=f"s.yaml.*{said}"):
        Script.load(harness.write("s.yaml", f"name: a\narguments:\n  a: {value}"))


def test_an_emoji_as_json_escapes_it(harness):
    assert Script.load(harness.write("s.json", '["\\ud83d\\ude00"]')).rules[0].replies == ("😀",)


@pytest.mark.parametrize(
    "schema", [{"pattern": "a{99999999999999999999}"}, {"allOf": [{}], "$ref": "#/allOf/x"}]
)
def test_a_schema_that_its_library_trips_over(schema):
    with pytest.raises(UsageError, match="not valid"):
        output_schema.check_schema(schema)


def test_a_schema_cannot_take_for_ever(monkeypatch):
    monkeypatch.setattr(output_schema, "_SECONDS", 0.1)
    defs = {f"a{n}": {"allOf": [{"$ref": f"#/$defs/a{n + 1}"}] * 2} for n in range(40)}
    slow, word = "^(a|aa)+$", "a" * 99 + "!"
    for schema in (
        {"propertyNames": {"pattern": slow}},
        {"additionalProperties": False, "patternProperties": {slow: {}}},
        {"$defs": defs | {"a40": {}}, "$ref": "#/$defs/a0"},
    ):
        assert "took over 0.1 s" in output_schema.judge({word: 1}, schema).errors[0]


def block(type, **keys):
    return data({"type": "content_block_start", "index": 0, "content_block": {"type": type} | keys})


def hear(adapter, *events):
    async def ask(url):
        model = HttpModel(Endpoint(url, None, None, 5), adapter())
        try:
            return await model.stream(Request(Route("p", "m"), "", (), ()), lambda *_: None)
        finally:
            await model.aclose()

    with RawServer([*events, b"data: [DONE]\n\n"]) as server:
        return asyncio.run(ask(server.url))


@pytest.mark.parametrize(
    ("adapter", "event"),
    [
        (ChatCompletions, delta(content=7)),
        (ChatCompletions, delta(reasoning=["a"])),
        (ChatCompletions, b'data: {"usage": {"prompt_tokens": 1e999}}\n\n'),
        (ChatCompletions, data({"usage": {"completion_tokens": -5}})),
        (Messages, block("text", text=7)),
        (Messages, block("thinking", text="Shown, but not kept.")),
        (Messages, block("tool_use", id=7, name="read")),
    ],
    ids=brief,
)
def test_a_misshapen_event_fails_the_attempt(adapter, event):
    with pytest.raises(ModelError, match="malformed event"):
        hear(adapter, event)


def test_an_index_that_is_used_again_loses_no_text():
    reply = hear(Messages, block("text", text="One."), block("text", text="Two."))
    assert [part.text for part in reply.content] == ["One.", "Two."]


def test_thousands_of_blocks_that_are_no_calls_stay_text():
    text = '```json\n{"name": "read"}\n```\n' * 4000 + "As you see."
    assert scanned([text]) == (text, "", [])


def test_thousands_of_wrappers_are_one_broken_call():
    assert [name for name, _ in scanned(["<|DSML|calls>" * 3000])[2]] == ["unreadable_call"]


def test_a_long_block_is_not_parsed_again_for_each_line(capsys):
    stream = MarkdownStream()
    for line in ["line\n"] * 8000:
        stream.write(line)
    stream.finish()
    assert capsys.readouterr().out.count("line") == 8000


def test_a_block_that_is_too_long_to_render_is_printed_plain_and_the_rest_is_rendered(capsys):
    stream = MarkdownStream()
    stream.write("**Before**\n\n" + "- *item*\n" * 12_000 + "\n**After**")
    stream.finish()
    assert capsys.readouterr().out == "\nBefore\n\n" + "- *item*\n" * 12_000 + "\nAfter\n"


@pytest.mark.parametrize(
    "start", ["[" * 99_000, "![" * 49_000, "[" * 15 + "a*" * 9000, ">" * 120], ids=brief
)
def test_markdown_that_is_too_slow_or_too_deep_is_shown_whole_as_text(start):
    text = f"{start} *end* @a.md"
    assert prose.as_html(text).startswith("<pre>") and "*end*" in prose.as_html(text)
    assert not prose.is_harmless(text)
    assert rendered(text, 80) == ("", text) and plan_rows(text, 0) == [[(text, None)]]
    assert claude_markdown.parse(f"{text} `x @b.md`").imports == ["a.md"]


def test_a_glob_over_a_loop_of_links_comes_to_an_end(tmp_path):
    for name in "abcdefgh":
        (tmp_path / name).symlink_to(".")
    (tmp_path / ".env").touch()
    facts = analyze(f"cat {{a/,x}}*/.e* {'*/' * 20}absent", tmp_path)
    assert sorted(facts.files) == [f"{tmp_path}/a/{name}/.env" for name in "abcdefgh"]


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("{a,b}" * 9, "256 alternatives"), ("{1..999}", "256 alternatives"), ("*a" * 6, "5 `*`")],
    ids=brief,
)
def test_a_glob_that_is_too_complex_is_refused_or_restricts_every_path(harness, pattern, said):
    harness.configure(hidden_paths=[pattern])
    assert said in harness.cli("run", "Go.", "-m", harness.script(["No."]), expect=2).stderr
    rule = Rule(f"Read({pattern})", "deny", harness.root, "Read", pattern)
    assert claude_matching.covers_path(rule, f"{harness.workspace}/z", [harness.workspace])


def test_a_folder_whose_name_looks_like_a_glob_hides_no_file(tmp_path):
    (folder := tmp_path / "[slug]").mkdir()
    (folder / ".env").touch()
    assert analyze("cat .e*", folder).files == [f"{folder}/.env"]


def test_a_program_that_is_a_glob_is_not_plain(tmp_path):
    assert not analyze("./gi* push", tmp_path).plain  # or it would get git's credentials


@pytest.mark.parametrize("program", ["--x=1", "1a=b/run"])
def test_a_program_that_looks_like_an_assignment_is_not_passed_over(tmp_path, program):
    assert analyze(f"{program} ls", tmp_path).is_incomplete
    assert not analyze("_a1=b/run ls", tmp_path).is_incomplete


@pytest.mark.parametrize("unit", ["a|", "<<", "a&&"])
def test_very_long_commands(tmp_path, unit):
    assert analyze(unit * 40_000, tmp_path).unvouched


def test_patterns_do_not_backtrack(harness):
    for unit in ("sk-", "\\"):
        (masker := secrets.Masker()).learn(text := unit * 200_000)
        assert masker.mask(text) == text
    assert not opencode.START.match("Exporting session" + "x" * 9000 + " " * 9000)
    assert steady("/a" * 30_000, []) == "/a" * 30_000
    assert claude_markdown.parse("<!-- @a --> <!-- @b " + "<!--" * 100_000).imports == ["b"]
    assert jsontext.without_comments("/* " * 100_000) == "/* " * 100_000
    harness.write("AGENTS.md", "@a" * 60 + " x")
    assert "AGENTS.md" in harness.cli("sightline").stdout


def test_a_name_of_thousands_of_words_is_judged_by_its_first_ones():
    assert names.secrecy("API_KEY" + "_A" * 200_000) is names.Secrecy.LIKELY


def test_a_huge_message_is_compared_as_it_is_except_for_the_workspace():
    line = "/work/a took 12 ms\n"
    assert steady(line, ["/work"], "bash") == "<workspace>/a took <duration>\n"
    assert set(steady(line * 60_000, ["/work"], "bash").splitlines()) == {
        "<workspace>/a took 12 ms"
    }


def test_an_editors_line_that_python_cannot_parse_gets_an_error_and_the_next_an_answer(harness):
    request = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":%s}}\n'
    values = ("9" * 5000, "[" * 5000 + "]" * 5000, "1" + " " * 5_000_000)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "acp"], env=harness.env, text=True, **pipes) as agent:
        print(*(request % value for value in values), sep="", file=agent.stdin, flush=True)
        *refused, answer = (json.loads(agent.stdout.readline()) for _ in values)
    assert [one["error"]["code"] for one in refused] == [-32700, -32700]
    assert answer["result"]["protocolVersion"] == 1 and agent.returncode == 0


def test_thousands_of_unclosed_defaults_hide_no_script(tmp_path):
    server = {"command": "./a.sh", "args": ["${A:-" * 40_000]}
    assert tmp_path / "a.sh" in scripts.candidates(server, tmp_path)


def test_a_frame_of_millions_of_empty_lines_costs_only_itself(harness):
    packed = map(frames.compressor().compress, [HEADER + b"\n", b"\n" * 9_000_000, EVENT + b"\n"])
    *damage, event = Reader(harness.write("log.zstd", b"".join(packed)))
    assert len(damage) == 1000 and "rest of their frame" in damage[-1].message and event.seq == 0


def test_a_log_with_the_line_ends_of_old_macs(harness):
    (damage,) = Reader(harness.write("log.jsonl", HEADER + b"\r" + EVENT + b"\r"))
    assert "CR alone" in damage.message
