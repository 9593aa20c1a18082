import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from support.harness import rule
from support.terminals import Terminal
from wakeline.runtime.config import first_model, loader


class Models(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/up/models" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": "small: v1"}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def servers():
    """Gives every local provider an address at which nothing is served."""
    with HTTPServer(("127.0.0.1", 0), Models) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield {f"{name.upper()}_BASE_URL": url for name in (*first_model.SERVERS, "ollama")}
        server.shutdown()


@pytest.mark.parametrize(("command", "compacts"), [("code", False), ("chat", True)])
def test_only_the_assistant_compacts_early(harness, command, compacts):
    long = "A long answer. " * 4000
    mock = harness.mock([rule("[assistant]", "Brief.", optional=True), rule("Question", long)])
    harness.cli(command, "-m", "openai/mock", input=b"Question\n" * 4)
    assert bool(harness.log().events("compaction/start")) == compacts
    assert all(name in mock.requests[0].body for name in (b'"remember"', b'"start_workflow"'))


@pytest.mark.slow
def test_it_is_the_coder_on_the_main_model_and_without_a_terminal_the_help(harness):
    harness.configure(model=harness.script(["Main."]), tiers={"cheap": "script/missing.yaml"})
    assert "Usage:" in harness.cli().stdout
    term = Terminal(harness)
    term.type("Typed at once\r")
    term.see("^Main.")
    term.leave()
    harness.log().assert_event("terms", role="coder")


def test_with_no_model_it_offers_what_it_finds_and_saves_the_choice(harness, servers):
    servers["VLLM_BASE_URL"] += "/up"
    term = Terminal(harness, DEEPSEEK_API_KEY="dummy", **servers)
    term.see(r"» deepseek/.*DEEPSEEK_API_KEY is set.*\n  vllm/small: v1 .*\n↑↓")
    term.type("vllm\r")
    term.see(r"^small: v1$")
    term.leave()
    config = loader.load(harness.home, None).config
    assert config.model == "vllm/small: v1" and harness.logs() == []
    assert config.providers["vllm"].base_url == servers["VLLM_BASE_URL"]


def test_with_nothing_to_offer_it_says_what_to_set(harness, servers):
    term = Terminal(harness, columns=300, **servers)
    assert term.exit_code() == 2
    term.see("no model is configured.*ANTHROPIC_API_KEY=... wakeline -m anthropic/")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "rest", ["", "gate_mode: deny\r\nproviders:\r\n  own: {base_url: 'http://h'}"]
)
def test_saving_a_model_keeps_the_rest_of_the_config(tmp_path, encoding, rest):
    (real := tmp_path / "dotfiles.yaml").write_bytes(f"# Café\r\n{rest}".encode(encoding))
    (tmp_path / "config.yaml").symlink_to(real)
    first_model.save(tmp_path, first_model.Offer("vllm/m", "", "http://127.0.0.1:1/v1"))
    config = loader.load(tmp_path, None).config
    assert "# Café" in real.read_text() and config.model == "vllm/m"
    assert ("own" in config.providers, config.gate_mode == "deny") == (bool(rest), bool(rest))
