"""Real llama.cpp and Ollama with a real small model, as `make servers` installs them."""

import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from support.harness import until
from support.peers import PEERS, missing

TEMPLATE = Path(__file__).parents[1] / "interop" / "model" / "tools.jinja"
# Ollama offers tools only if the template names them. It renders just the start of each message,
# because two cores need minutes for a few thousand tokens.
_MODELFILE = """\
FROM {model}
TEMPLATE \"\"\"{{{{ if .Tools }}}}{{{{ end }}}}{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ printf "%.60s" .Content }}}}{{{{ range .ToolCalls }}}}<tool_call>{{{{ .Function.Name }}}}\
{{{{ end }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
\"\"\"
PARAMETER temperature 0
PARAMETER stop .
"""


@contextmanager
def llama_cpp(folder, window):
    port = _free_port()
    command = [_installed("llama.cpp/bin/llama-server"), "--model", _installed("smol.gguf")]
    command += ["--alias", "smol", "--host", "127.0.0.1", "--port", port, "--ctx-size", window]
    command += ["--parallel", 1, "--threads", 1, "--temp", 0, "--n-predict", 100]
    command += ["--jinja", "--chat-template-file", TEMPLATE]
    with _serving(command, folder, {}, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(folder):
    """With its default window, which is 4,096 tokens on a machine without a large GPU."""
    program, host = _installed("ollama/bin/ollama"), f"127.0.0.1:{_free_port()}"
    env = {"HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    (folder / "Modelfile").write_text(_MODELFILE.format(model=_installed("smol.gguf")))
    with _serving([program, "serve"], folder, env, f"http://{host}/api/version"):
        create = [program, "create", "smol", "-f", folder / "Modelfile"]
        subprocess.run(create, env=env, check=True, capture_output=True)
        yield f"http://{host}/v1"


def _installed(name):
    path = PEERS / name
    return path if path.exists() else missing(f"{name} is not installed; run `make servers`")


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _serving(command, folder, env, health):
    output = folder / "server.log"

    def is_up():
        assert process.poll() is None, output.read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(health, trust_env=False).is_success

    with output.open("wb") as file:
        process = subprocess.Popen(map(str, command), env=env, stdout=file, stderr=file)
    try:
        until(is_up, 120)
        yield
    finally:
        process.terminate()
        process.wait(30)
