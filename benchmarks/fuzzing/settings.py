"""Checks that a config file either loads or is refused with a short message that names it."""

from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.cli.foreground import read_schema
from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.runtime.config import loader, yamlfile
from wakeline.runtime.models.script import Script
from wakeline.tools import output_schema

SEEDS = {
    "config.yaml": b"""\
model: local/m
tiers: {cheap: local/m}
providers:
  local: {api: openai, baseUrl: "http://127.0.0.1:9/v1", api_key_env: LOCAL_KEY}
prices: {local/m: {input: 1, output: 2.5}}
gate_policies: {bash: auto}
sandbox: danger-full-access
writable_paths: [~/.cache]
budget_usd: 5
max_tokens: 100
templates:
  - {id: a, name: A, description: d, provider: local, model: m, tool_filter: {deny: [bash]}}
workers: {enabled: false, allow: [codex], models: {codex: m}}
""",
    "roles/r.yaml": b"""\
role: r
system_prompt: |
  Be brief.
tools: [read, git]
permissions: {network: ["*.example.invalid"], approval_required: [push], protected: ["*.pem"]}
max_steps: 3
model_tier: cheap
""",
    "workflows/w.yaml": b"""\
workflow: w
start: both
nodes:
  both: {type: parallel, branches: [a, b], join: check}
  a: &task {type: task, instruction: Do it., budget_share: 0.5}
  b: *task
  check: {type: gate, checks: [tests, {file: a}], on_pass: pick, on_fail: fix}
  fix: {type: code, command: "true", next: check}
  pick: {type: decide, options: {done: end, again: fix}}
""",
    "script.yaml": b"""\
- when: Go
  replies:
    - {name: read, arguments: {file_path: a, limit: 1}}
    - {text: Hm., usage: {input: 1}, error: {status: 429, times: 1}}
- replies: [[{name: glob, arguments: {pattern: "*"}}], Done.]
""",
    "schema.json": b"""\
{"type": "object", "required": ["a"], "$defs": {"n": {"type": "number", "multipleOf": 0.5}},
 "properties": {"a": {"$ref": "#/$defs/n"}, "b": {"items": {"$ref": "#"}}, "c": {"pattern": "^x"}}}
""",
}
_WORDS = b"""
    &a *a *task <<: ? ! !!binary !!set !!omap !!int !!bool !!timestamp !!float [ ] { } : , " ' # | %
    --- .inf .nan 0x 2026-01-01 2026-13-01 \\ud800 \\0 \xff \xef\xbb\xbf
    """.split()
_SPACED = (*_WORDS, *(b" %s " % word for word in _WORDS), b"\n", b"\t", b"  ")


def case(random: Random, folder: Path) -> None:
    name, data = random.choice(list(SEEDS.items()))
    if random.random() < 0.5:
        data = mutations.spliced(random, data, _SPACED)
    else:
        data = mutations.reshaped(random, yamlfile.document(data, name))
    (path := folder / name).parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    try:
        _use(path, folder)
    except UsageError as error:
        assert name in str(error) or "output schema" in str(error), f"no file is named: {error}"


def _use(path: Path, home: Path) -> None:
    if path.name == "script.yaml":
        for rule in Script.load(path).rules:
            jsontext.encode(rule)
    elif path.name == "schema.json":
        output_schema.check_schema(schema := read_schema(path))
        output_schema.judge({"a": 1.5, "b": [{"a": 10**400}], "c": "y"}, schema)
    else:
        loaded = loader.load(home, None)
        jsontext.encode((loaded.config, loaded.roles, loaded.workflows))
        for workflow in loaded.workflows.values():
            workflow.last_tasks()
