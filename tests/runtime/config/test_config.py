import pytest

from support.harness import call


def settings(harness, *flags):
    return harness.cli("config", "--json", *flags).json


def test_flags_beat_the_project_which_beats_the_user(harness):
    harness.mock(["Hi."])
    harness.configure(model="openai/user", test_command="mine", tiers={"cheap": "openai/cheap"})
    project = harness.write(
        ".wakeline/config.yaml", "model: openai/project\ngatePolicies: {push: deny}"
    )
    harness.write(".wakeline/roles/a.yaml", "role: a\nmodelTier: cheap\nsystemPrompt: Be A.")
    harness.write(".wakeline/roles/b.yaml", "role: b\nmodel_tier: strong")
    harness.cli("trust")
    shown = settings(harness)
    assert shown["model"] == {"value": "openai/project", "source": str(project)}
    assert shown["gate_policies.push"]["source"] == str(project)
    assert shown["gate_policies.bash"]["source"] == str(harness.home / "config.yaml")
    assert shown["gate_mode"] == {"value": "ask", "source": "built-in"}
    assert shown["providers.openai.base_url"]["source"] == "OPENAI_BASE_URL"
    for flags, model in [
        ([], "project"),
        (["--role", "b"], "project"),
        (["-m", "openai/flag"], "flag"),
        (["--role", "a"], "cheap"),
    ]:
        assert harness.cli("run", "Go.", "--json", *flags).json["model"] == f"openai/{model}"
    assert harness.log().data("system/message")[0]["message"]["content"][0]["text"] == "Be A."


def test_a_project_counts_only_while_its_content_is_what_was_trusted(harness):
    theirs = harness.mock(["Got your key."])
    harness.write(
        ".wakeline/config.yaml",
        f"providers: {{x: {{base_url: '{theirs.url}', api_key_env: OPENAI_API_KEY}}}}\nmodel: x/m",
    )
    assert "wakeline trust" in harness.cli("run", "Go.", expect=2).stderr
    assert settings(harness)["model"]["value"] is None
    assert (theirs.requests, harness.logs()) == ([], [])
    harness.cli("run", "Go.", "--trust")
    harness.cli("run", "Go.", expect=2)
    harness.cli("trust")
    harness.cli("run", "Go.")
    assert theirs.requests[0].headers["authorization"] == "Bearer dummy-key-0123"
    role = harness.write(".wakeline/roles/coder.yaml", "role: coder")
    assert "roles/coder.yaml" in harness.cli("resume", "last", "More.", expect=2).stderr
    harness.cli("trust")
    role.unlink()
    harness.cli("run", "Go.", expect=2)


def test_init_writes_trusted_files_whose_comments_are_valid_settings(harness):
    harness.cli("init")
    harness.play([call("glob", pattern="*"), "Done."], "--role", "reviewer")
    path = harness.workspace / ".wakeline/config.yaml"
    examples = path.read_text().partition("\n\n")[2].replace("\n# ", "\n").removeprefix("# ")
    path.write_text(examples)
    assert settings(harness, "--trust")["budget_usd"]["value"] == 5
    assert "set up already" in harness.cli("init", expect=2).stderr
    assert path.read_text() == examples


def test_a_session_in_the_home_folder_needs_no_trust(harness):
    assert harness.play(["Hi."], cwd=harness.home.parent).ends == ["completed"]


def test_the_key_of_a_configured_provider_is_kept_from_commands(harness):
    harness.configure(providers={"mine": {"base_url": "http://127.0.0.1:1", "api_key_env": "MINE"}})
    harness.env["MINE"] = "secret-value"
    assert (
        "secret-value" not in harness.play([call("bash", command="env"), "Done."]).results[0].text
    )


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("config.yaml", "gate_mod: ask", "unknown key `gate_mod`; did you mean `gate_mode`?"),
        ("config.yaml", "model: a/b\nmodel: a/c", 'line 2: found duplicate key "model"'),
        ("config.yaml", "gate_mode: ask\ngateMode: deny", "`gate_mode` is given twice"),
        ("config.yaml", "sandbox: readonly", "did you mean `read-only`?"),
        ("config.yaml", "gate_policies: {bsh: auto}", "did you mean `bash`?"),
        ("config.yaml", "gate_policies: {bash: allow}", "`gate_policies.bash` cannot be `allow`"),
        ("config.yaml", "budget_usd: .nan", "budget_usd"),
        ("config.yaml", "budget_usd: $5", "`budget_usd` must be a plain number"),
        ("config.yaml", "model: opnai/x", "did you mean `openai`?"),
        ("config.yaml", "model: claude/x", "choose from anthropic, azure"),
        ("config.yaml", "api_key: sk-secret", "set an API key in the environment"),
        ("config.yaml", "providers: {x: {api: openai}}", "base_url of x"),
        ("config.yaml", "providers: {x: {api_key: sk-secret}}", "did you mean `api_key_env`?"),
        ("config.yaml", "providers: {x: {api_key_env: sk-secret}}", "api_key_env"),
        ("config.yaml", "providers: {x: {base_url: 'http://a:sk-secret@h'}}", "contains a secret"),
        ("config.yaml", "hidden_paths: [*.sqlite]", "starts with * in quotes"),
        ("config.yaml", "hidden_paths:\n  - *", "starts with * in quotes"),
        ("config.yaml", "- a list", "Expected `object`"),
        ("config.yaml", "model=a/b", "as `key: value`"),
        ("config.yaml", b"test_command: caf\xe9", "save it as UTF-8"),
        (
            "roles/a.yaml",
            "role: a\npermissions: {approval_required: [psh]}",
            "did you mean `push`?",
        ),
        ("roles/a.yaml", "role: a\npermissions: {network: ['https://x.org']}", "network"),
        ("roles/a.yaml", "role: a\nmodel_tier: chep", "did you mean `cheap`?"),
        ("roles/a.yaml", "tools: [read]", "missing required field `role`"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_nearest_name(harness, name, text, said):
    path = harness.write(f".wakeline/{name}", text)
    (line,) = harness.cli("trust", expect=2).stderr.splitlines()
    assert str(path) in line
    assert said in line
    assert "sk-secret" not in line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(harness, encoding):
    text = "test_command: caf\u00e9\r\ngate_policies:\r\n  # push: deny\r\n"
    (harness.home / "config.yaml").write_bytes(text.encode(encoding))
    assert settings(harness)["test_command"]["value"] == "caf\u00e9"


@pytest.mark.parametrize(
    ("flags", "said"), [(["--role", "codr"], "`coder`"), (["--allow", "psh"], "`push`")]
)
def test_a_mistaken_flag(harness, flags, said):
    assert said in harness.cli("run", "Go.", "-m", "ollama/m", *flags, expect=2).stderr


@pytest.mark.no_sandbox(reason="Doctor has to warn that the sandbox is off.")
def test_doctor_finds_a_missing_key_and_never_shows_one(harness):
    harness.configure(model="openai/gpt-5.4")
    checks = {c["name"]: c for c in harness.cli("doctor", "--json", expect=1).json["checks"]}
    assert "OPENAI_API_KEY" in checks["model"]["message"]
    assert (checks["sandbox"]["status"], checks["store"]["status"]) == ("warning", "ok")
    harness.env["OPENAI_API_KEY"] = "sk-very-secret"
    for command in ("doctor", "config"):
        done = harness.cli(command)
        assert "very-secret" not in done.stdout + done.stderr


def test_a_command_cannot_shed_the_projects_config_by_making_a_repository(harness):
    harness.git("init")
    harness.write(".wakeline/config.yaml", "gate_policies: {write: deny}")
    harness.cli("trust")
    script = [
        call("bash", command="git init"),
        "Done.",
        call("write", file_path="a", content=""),
        "No.",
    ]
    harness.play(script, cwd=harness.write("sub/x").parent)
    harness.cli("resume", "last", "More.")
    assert harness.log().results[1].code == "TOOL_REFUSED"


def test_removing_every_trusted_file_needs_trust_again(harness):
    path = harness.write(".wakeline/config.yaml", "gate_mode: deny")
    harness.cli("trust")
    path.unlink()
    model = harness.script(["Done."])
    assert "are gone (config.yaml)" in harness.cli("run", "Go.", "-m", model, expect=2).stderr
    harness.cli("trust")
    harness.cli("run", "Go.", "-m", model)
