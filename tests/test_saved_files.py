"""Files as editors and shells save them, in folders with accents and spaces."""

import pytest
import zstandard

from support.harness import Harness
from support.server import Server
from wakeline.events.errors import UsageError
from wakeline.runtime.config import jsonfile, loader, proposal, skipped, sources, yamlfile
from wakeline.runtime.library import document, entries
from wakeline.runtime.models.script import NoReply, Said, Script
from wakeline.tools.builtin.memory.notes import NoteStore
from wakeline.tools.system.secretfiles import SecretFiles

FILES = {
    ".wakeline/config.yaml": "model: script/le scénario.yaml\nsandbox: danger-full-access\n"
    "gate_policies: {bash: auto}\n",
    ".wakeline/roles/rôle à.yaml": "role: r\ntools: [write]\nsystem_prompt: |\n  Sé\n  breve.\n",
    ".wakeline/workflows/flux é.yaml": "workflow: w\nstart: a\nnodes:\n"
    "  a: {type: task, role: r, next: b}\n  b: {type: code, command: test -f 'é à', next: c}\n"
    "  c: {type: git}\n",
    "le scénario.yaml": "- {name: write, arguments: {file_path: é à, content: ü}}\n"
    "- {name: finish, arguments: {output: {où: 1}}}\n",
    "le schéma.json": '{\n  "required": ["où"]\n}\n',
    "AGENTS.md": "Use café,\nnot tea.\n",
}


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "  \n\n")]
)
def test_they_work_like_clean_ones(tmp_path, encoding, line_end):
    with Harness(tmp_path / "Zoë's Cafe\u0301 (new) 100%") as harness:

        def save(name, text):
            return harness.write(name, text.replace("\n", line_end).encode(encoding))

        for name, text in FILES.items():
            save(name, text)
        harness.git("init")
        harness.git("add", ".")
        harness.git("commit", "-m", "Start")
        harness.cli("trust")
        run = harness.cli("start", "w", "Go.", "--output-schema", "le schéma.json", "--json").json
        assert harness.git("show", f"{run['branch']}:é à") == "ü"
        (task,) = harness.log(run["id"]).children()
        task.assert_clean_audit()
        told = task.data("user/message")
        assert any("Use café, not tea." in " ".join(m["content"][0]["text"].split()) for m in told)
        system = task.data("system/message")[0]["message"]["content"][0]["text"]
        assert system.split()[:2] == ["Sé", "breve."]
        with zstandard.open(task.path, "rt", encoding="utf-8") as stored:
            plain = save("journal é.jsonl", stored.read())
        assert harness.cli("show", plain, "--json").json["tool_calls"] == 2

        server = Server(harness)
        served = server.post("/runs", input="Go.", workflow="w", project=str(harness.workspace))
        server.wait(served["id"], status="completed")


def test_a_pasted_value_keeps_its_meaning_and_gets_a_warning(harness):
    path = harness.home / "config.yaml"
    path.write_text(
        "setup_command: 'echo “meant”'\nhidden_paths: [my\u00a0keys]\ntest_command: pytest -k “a”\n"
    )
    (harness.home / "roles").mkdir()
    (harness.home / "roles/r.yaml").write_text("role: r\nsystem_prompt: “Oui\u00a0!”")
    loaded = loader.load(harness.home, None)
    assert loaded.config.hidden_paths == ("my\u00a0keys",)
    assert loaded.config.test_command == "pytest -k “a”"
    assert loaded.roles["r"].system_prompt == "“Oui\u00a0!”"
    spaces, quotes = skipped.notices(loaded)
    assert spaces.startswith(f"{path}, line 2: a no-break space")
    assert quotes.startswith(f"{path}, line 3: curly quotes")
    checks = harness.cli("doctor", "--json").stdout
    assert "line 2: a no-break space" in checks


def test_the_error_for_a_pasted_value_names_what_cannot_be_seen(tmp_path):
    (tmp_path / "config.yaml").write_text("gate_mode: ask\u00a0")
    with pytest.raises(UsageError, match=r"`gate_mode` cannot be .*line 1: a no-break space"):
        loader.load(tmp_path, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tiers:\n\u00a0\u00a0model: a/b", "line 2: .*no-break spaces"),
        ('a: "C:\\Users"', "backslashes in single quotes"),
        ("a: echo b: c", "with `: ` in quotes"),
        ("a: \x1b[32mb", "colour codes"),
    ],
)
def test_bad_yaml_is_refused_with_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        yamlfile.document(text.encode(), "f")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a": [1],\n}', "comma"),
        (b"{\n// mine\n}", "line 2.*no comments"),
        (b"```json\n{}\n```", "Markdown fence"),
        ("{\u00a0}".encode(), "no-break spaces"),
        ("{“a”: 1}".encode("utf-16"), "straight double quotes"),
        (b'["C:\\work"]', "backslash"),
        ('["é"]'.encode("cp1252"), "save it as UTF-8"),
        (b"\n", "empty"),
    ],
)
def test_bad_json_is_refused_with_the_cause(data, cause):
    with pytest.raises(ValueError, match=cause):
        jsonfile.document(data)


def test_mcp_servers_under_another_key_are_not_skipped_silently(tmp_path):
    (tmp_path / ".mcp.json").write_text('{"servers": {"docs": {"command": "node"}}}')
    (source,) = sources.of_project(tmp_path)
    assert "under the key `mcpServers`" in source.inactive


@pytest.mark.parametrize("line_end", ["\r", "\r\r\n", "\u00a0\n"])
def test_front_matter_and_paragraphs_survive_other_line_ends(tmp_path, line_end):
    text = "---\nuser-invocable: false\n---\nOne.\n\nTwo.\n"
    (path := tmp_path / "SKILL.md").write_bytes(text.replace("\n", line_end).encode())
    fields, body = document.read(path)
    assert fields == {"user-invocable": False}
    assert body.replace("\u00a0", "") == "One.\n\nTwo."


def test_the_secrets_of_a_utf16_env_file_are_masked(tmp_path):
    """ripgrep prints such a file as UTF-8."""
    saved = "API_TOKEN=zq81hfk20dmx77ab\r\n".encode("utf-16")
    (tmp_path / ".env").write_bytes(saved)
    (tmp_path / "cut.env").write_bytes(saved[:-1])
    assert SecretFiles([tmp_path]).masker().mask("a zq81hfk20dmx77ab b") == "a [secret] b"


def test_init_reads_utf16_requirements_and_names_broken_files(harness):
    harness.write("requirements.txt", "pytest==8.0\r\n".encode("utf-16"))
    assert proposal.propose(harness.workspace).test_command == ".venv/bin/python -m pytest"
    harness.write("package.json", '{"scripts": {"test": "jest",}}')
    harness.write("pyproject.toml", "[project]\nname = “a”\n")
    package, project = proposal.unreadable_files(harness.workspace)
    assert "package.json" in package and "comma" in package
    assert "pyproject.toml" in project and "line 2" in project


@pytest.mark.parametrize("name", ["Config.YAML", "config.yaml.txt", "roles/r.YML"])
def test_a_misnamed_file_is_not_skipped_silently(tmp_path, name):
    (tmp_path / "roles").mkdir()
    for other in (name, "config.yaml.bak", "roles/README.txt"):
        (tmp_path / other).write_text("max_tokens: 1")
    (notice,) = skipped.notices(loader.load(tmp_path, None))
    assert notice.startswith(f"{tmp_path / name} is not read; ")


def test_a_session_reads_old_line_ends_and_capitals_and_names_a_wrong_encoding(harness):
    harness.write("AGENTS.md", "Use café.\rSee @more.md\r".encode("cp1252"))
    harness.write("more.md", "No tea.".encode("utf-16-le"))
    harness.write(".claude/skills/ship/SKILL.MD", "Ships the app.")
    harness.write("m.yaml", "- Done.")
    result = harness.cli("run", "Go.", "-m", "script/m.yaml", "--json")
    for name in ("AGENTS.md", "more.md"):
        assert f"{name} has bytes that are not UTF-8" in " ".join(result.stderr.split())
    messages = harness.log(result.json["id"]).data("user/message")
    told = "".join(message["content"][0]["text"] for message in messages)
    assert "Use caf\ufffd.\nSee" in told
    assert "Ships the app." in told


def test_a_note_in_a_wrong_encoding_is_read_with_a_warning(tmp_path):
    store = NoteStore(tmp_path, tmp_path)
    store.add("user", "Tea.").write_bytes("- Café.".encode("cp1252"))
    (note,), (trouble,) = store.read()
    assert note.text == "Caf\ufffd."
    assert trouble.endswith("notes.md has bytes that are not UTF-8")


def test_a_pasted_agent_keeps_its_restriction_or_is_refused(tmp_path):
    path = tmp_path / "a.md"
    text = "---\nname: “a”\ndescription: b\ndisallowedTools: “Bash, Edit”\n---\nCheck.\n"
    path.write_text(text)
    agent = entries.agent(path, document.read(path))
    assert (agent.name, agent.disallowed_tools) == ("a", ["Bash", "Edit"])
    for wrong, cause in [(text.replace("”\n-", ".\n-"), "`Edit.`"), (f"```md\n{text}```", "fence")]:
        path.write_text(wrong)
        with pytest.raises(document.Malformed, match=cause):
            entries.agent(path, document.read(path))


def test_a_script_whose_rule_cannot_fit_names_its_curly_quotes(tmp_path):
    (path := tmp_path / "m.yaml").write_text("- when: “fix”\n  replies: [Done.]")
    with pytest.raises(NoReply, match="line 1: curly quotes"):
        Script.load(path).choose([Said("user", "fix it")])


def test_doctor_names_a_mistyped_matcher(harness):
    names = "BASH|bash|Edit|Wirte|Bsah|job_output|NotebookEdit|WebSearch|mcp__db__read|deploy"
    hook = f"{{matcher: {names}, hooks: [{{command: 'true'}}]}}"
    (harness.home / "config.yaml").write_text(f"hooks: {{PreToolUse: [{hook}]}}")
    report = harness.cli("doctor", "--json").stdout
    assert report.count("matches no built-in tool") == 3
    for typed, meant in {"BASH": "Bash", "Wirte": "Write", "Bsah": "Bash"}.items():
        assert f"`{typed}` matches no built-in tool; did you mean `{meant}`?" in report
