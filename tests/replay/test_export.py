"""`export`, and the parts of it that a live timeline uses."""

import base64
import hashlib
import json
import re
from contextlib import nullcontext
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from support.harness import call
from support.logs import (
    assistant,
    closing,
    opening,
    result,
    row,
    stored,
    tool_call,
    user,
)
from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.events.reader import Reader
from wakeline.events.secrets import Masker
from wakeline.projections.catalog import tree_of
from wakeline.replay.export import html, jsonl, markdown, prose
from wakeline.replay.export.document import Document
from wakeline.replay.transcript import Narrator, transcript
from wakeline.runtime.session.log import Session

WRITERS = {"markdown": markdown.text, "html": html.page, "jsonl": jsonl.lines}
KEY = "sk-" + "Zq7w" * 8
BARE = "9f8e7d6c5b4a39281706"
PRICED = {"usage": {"inputTokens": 1200, "outputTokens": 34, "costUsd": 0.25}}
HOSTILE = [
    "</title></pre></details><script>alert(1)</script><img src=x onerror=alert(1)>",
    "![x](https://example.invalid/x.png) [y](javascript:alert(1)) <javascript:alert(1)>",
    "```\n# out\n````\n<b>out</b>\n~~~",
    "````\nnever closed",
    "[secret]: https://example.invalid/",
    '" autofocus onfocus="alert(1)\r<i>x</i>\x1b]0;x\x07\x9b\u202e',
]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]


def exported(path, format, masked=True):
    return "".join(WRITERS[format](Document.read(path, masked)))


def family(harness, parent_says="Go.", child_sees="ok"):
    rows = [assistant("Kid speaks.", calls="a", **PRICED), tool_call("a"), result("a", child_sees)]
    stored(harness, [*opening(), *rows, *closing()], "kid", origin="subagent", parentSession="top")
    listed = {"version": 0, "childId": "kid", "childCreatedAt": 1, "mode": "one-shot"}
    catalog = row("subagent/catalog", listed | {"label": "Scout"})
    rows = [user(parent_says), assistant(calls="a", **PRICED), tool_call("a"), catalog, result("a")]
    return stored(harness, [*opening()[:3], *rows, *closing()], "top")


def test_a_real_session_in_each_format(harness):
    harness.write("a.py", "x = 1\n")
    edit = call("edit", file_path="a.py", old_string="x = 1", new_string="x = 2")
    log = harness.play([call("read", file_path="a.py"), edit, "It is **two** now."])
    ran = harness.cli("export", "last")
    assert "-x = 1\n+x = 2\n```" in ran.stdout and "> It is **two** now." in ran.stdout
    assert ran.stderr == "0 secrets masked\n"
    page = harness.cli("export", "last", "--format", "html").stdout
    assert '<span class="added">+x = 2' in page and "<strong>two</strong>" in page
    lines = harness.cli("export", "last", "--format", "jsonl").stdout.splitlines()
    first, *events = map(json.loads, lines)
    assert first["data"]["answer"] == "It is **two** now."
    assert events == [event | {"session": log.id} for event in log.events()]


def test_children_and_steps_are_linked(harness):
    page = Page(exported(family(harness), "html"))
    links = {link[1:] for link in page.values("href")}
    assert html.anchor("kid") in links and links <= set(page.values("id"))
    assert page.text.count("1,200 in · 34 out · $0.2500") == 4  # two steps, each with its bar
    assert "Kid speaks." in page.text and "$0.50 with children" in page.text


def test_a_fork_lists_only_the_steps_that_it_paid_for(harness):
    seed = row("session/end-seed", {"inherited": True})
    path = stored(harness, [*opening(), assistant(**PRICED), seed, assistant(**PRICED)])
    document = Document.read(path)
    assert [step.seq for step in filter(document.is_paid_step, document.entries())] == [6]


@pytest.mark.parametrize("format", WRITERS)
def test_secrets_are_masked_wherever_they_recur(harness, format):
    path = family(harness, f"Use {BARE} and {KEY}", f'DEPLOY_TOKEN="{BARE}"\n{KEY}')
    text = exported(path, format)
    assert "Zq7w" not in text and BARE[:8] not in text and "[secret]" in text
    if format == "jsonl":
        assert {json.loads(line)["session"] for line in text.splitlines()} == {"top", "kid"}
    else:
        assert "2 secrets masked" in text
    assert KEY in exported(path, format, masked=False)


def test_no_cut_leaves_a_part_of_a_secret(harness):
    for length in range(40, 220, 3):
        path = stored(harness, [user("w" * length + f" {KEY}"), assistant("x " * 80 + KEY)])
        assert not any("sk-Z" in exported(path, format) for format in WRITERS)


def test_a_secret_that_was_streamed_in_pieces(harness):
    stream = [{"type": "text-chunks", "texts": re.findall(".{5}", KEY)}]
    path = stored(harness, [*opening(), assistant(KEY, stream=stream), *closing()])
    assert "Zq7w" not in exported(path, "jsonl")


PEM_LINES = [base64.b64encode(hashlib.sha384(bytes([n])).digest()).decode() for n in range(3)]
PEM = ["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "c2hvcnQgZW5k", "-----END PRIVATE KEY-----"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("\n".join(f"{n}: {line}" for n, line in enumerate(PEM)), PEM[1:-1]),
        ("\n".join(f"-{line}" for line in PEM), PEM[1:-1]),
        (json.dumps({"content": "\n".join(PEM)}), PEM[1:-1]),
        (json.dumps({"content": f'API_KEY="{BARE}"'}), [BARE]),
        (f"password: {BARE}", [BARE]),
        ("postgres://app:s3cr3t-pw@db/x, or just s3cr3t-pw", ["s3cr3t-pw"]),
        (f"\x1b[31m{KEY[:3]}\x1b[0m{KEY[3:]}", [KEY[3:]]),
    ],
)
def test_the_masker(text, values):
    masker = Masker()
    masker.learn(json.dumps(text))
    assert masker.count() == 1 and masker.is_in(json.dumps(text))
    assert not any(value in masker.mask(text) for value in values)


def test_code_about_secrets_is_left_alone():
    masker = Masker()
    masker.learn('token = sha256digest2(x); secret = settings2024x.key; "max_token": 123456789012')
    masker.learn('if text.startswith("-----BEGIN PRIVATE KEY-----"): return something')
    assert not masker


@pytest.mark.parametrize("text", HOSTILE)
def test_log_text_stays_text(harness, text):
    rows = [user(text), assistant(text, calls="a"), result("a", text), row(text, {"x": text})]
    rows += [tool_call("b", name=text, arguments=json.dumps({text: text})), assistant("The end.")]
    path = stored(harness, rows, cwd=f"/{text[:40]}")
    outputs = {format: exported(path, format) for format in WRITERS}
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", "".join(outputs.values()))
    assert json.loads(outputs["jsonl"].split("\n")[1])["data"]["content"][0]["text"] == text

    page = Page(outputs["html"])
    tags = [tag for tag, _ in page.tags]
    assert tags.count("script") == 1 and not {"img", "i"} & set(tags)
    assert not any(re.match("on|style|src", name) for _, attrs in page.tags for name in attrs)
    assert all(link.startswith(("#", "https://")) for link in page.values("href"))

    renderer = MarkdownIt("commonmark")
    renderer.validateLink = lambda url: True
    rendered = renderer.render(outputs["markdown"])
    tags = [tag for tag, _ in Page(rendered).tags]
    assert not {"script", "img", "a", "b", "i"} & set(tags) and tags.count("h1") == 1
    assert rendered.endswith("<blockquote>\n<p>The end.</p>\n</blockquote>\n")


def test_the_policy_allows_only_the_pages_own_style_and_script(harness):
    source = exported(stored(harness, [assistant("| a |\n|--:|\n| 1 |")]), "html")
    page = Page(source)
    policy = page.values("content")[0]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    for tag in ("style", "script"):
        digest = hashlib.sha256(re.search(f"(?s)<{tag}>(.*?)</{tag}>", source)[1].encode()).digest()
        assert f"{tag}-src 'sha256-{base64.b64encode(digest).decode()}';" in policy
    assert '<td class="right">' in source and not page.values("style")


def test_output_files(harness):
    log = family(harness, KEY)
    before, out = log.read_bytes(), harness.write("out.html", "old")
    ran = harness.cli("export", "top", "-o", out)
    assert not ran.stdout and ran.stderr == f"wrote {out}; 1 secret masked\n"
    assert out.read_text().startswith("<!doctype html>") and out.stat().st_mode & 0o777 == 0o600
    for _ in range(2):  # an earlier export is no log
        ran = harness.cli("export", "top", "-o", "out.jsonl", "--no-mask")
    assert KEY in (harness.workspace / "out.jsonl").read_text() and "not masked" in ran.stderr
    (harness.workspace / "link").symlink_to(log)
    for target, cause in [(log, "log"), ("link", "log"), (".", "regular"), ("no/x", "no folder")]:
        assert cause in harness.cli("export", "top", "-o", target, expect=2).stderr
    assert log.read_bytes() == before
    harness.cli("export", "top", "-o", "session.jsonl")
    harness.cli("export", "top", "-o", log.with_name("session.v9.jsonl"), expect=2)


def test_damage_is_shown_and_fails_the_command(harness):
    stored(harness, [*opening(), assistant("Kept."), *closing()], tail=b"rubbish")
    ran = harness.cli("export", "s1", expect=1)
    assert "Kept." in ran.stdout and "**Damage:**" in ran.stdout and "error:" in ran.stderr
    ran = harness.cli("export", harness.write("notes.txt", "hello\n"), "-o", "x.md", expect=1)
    assert "not a session log" in ran.stderr and not (harness.workspace / "x.md").exists()


def test_a_narrator_can_be_fed_one_event_at_a_time(harness):
    silent = [row(v.CONTEXT), row(v.StatedCost.TYPE, {"version": 1, "usd": 1, "outputTokens": 1})]
    rows = [*opening(), assistant(calls="a"), tool_call("a"), result("a", "<seen>"), *silent]
    tree = tree_of(path := stored(harness, rows))
    narrator, told, pending = Narrator(tree, {}), [], []
    for event in Reader(path):
        told.append(narrator.feed(event))
        pending.append(len(narrator.pending()))
    assert [entry for entries in told for entry in entries] == list(transcript(tree, {}))[1:]
    assert pending == [0, 0, 0, 0, 1, 1, 0, 0, 0] and told[-2:] == [[], []]
    assert "&lt;seen&gt;" in html.fragment(told[6])


def ended(transcript):
    data = {"version": 1, "id": "w", "status": "COMPLETED", "evidence": "/e"}
    return row(v.WorkerEnded.TYPE, data | {"transcript": str(transcript)}, ignorable=True)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_workers_transcript_is_nested_once(harness, agent, samples):
    (sample,) = samples(f"transcripts/{agent}/edit-and-resume.jsonl")
    others = [stored(harness, opening(), "ours"), harness.root / "gone", "\0"]
    path = stored(harness, [*opening(), *map(ended, [sample, sample, *others])])
    worker = tree_of(sample).summary
    nested = [e.label for e in transcript(tree_of(path), {}) if e.kind == "session" and e.depth]
    assert nested == [worker.id]
    assert exported(path, "jsonl").count('"export/session"') == 2
    assert f'id="{html.anchor(worker.id)}"' in exported(path, "html")


@pytest.mark.parametrize("format", WRITERS)
def test_a_secret_is_masked_long_before_it_is_recognised(harness, format):
    filler = [user(f"Line {number}.") for number in range(200)]
    path = stored(harness, [*opening(), user(f"Use {BARE}."), *filler, user(f"DB_PASS={BARE}")])
    text = exported(path, format)
    assert BARE not in text and "Use [secret]." in text and "Line 199." in text


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("is_running", [False, True])
def test_what_is_logged_during_an_export_is_left_out(harness, format, is_running):
    path = stored(harness, [*opening(), assistant("Early."), *closing()])
    with Session.open(path) if is_running else nullcontext() as running:
        document = Document.read(path)
        with running or Session.open(path) as session:
            session.append(v.UserMessage.of(f"Late {KEY}", Source("user")))
            session.commit()
            text = "".join(WRITERS[format](document))
    assert "Early." in text and "Late" not in text and KEY not in text


@pytest.mark.parametrize("text", ["I'll look (again) at a/b: 1, 2!", "A. b", "See a.com", "a  "])
def test_a_plain_sentence_is_rendered_as_markdown_would(text):
    assert prose.as_html(text) == MarkdownIt("js-default").render(text)
