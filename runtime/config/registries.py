"""The package registries that a project's stack installs from, for `init` to propose.

The user's own tools are asked, so a company's mirror is found too. They run outside the project,
since a stranger's repository must not choose the hosts.
"""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

from wakeline.tools.system.sandbox.program import which

_PYTHON = "pyproject.toml setup.py requirements*.txt Pipfile"
_PIP_DOWNLOADS = (
    "from pip._internal.models.index import PyPI; print('https://' + PyPI.file_storage_domain)"
)
# Each has files in a project's root, a command, and what stands before the URL in its output.
_QUESTIONS = (
    (_PYTHON, ("python3", "-m", "pip", "install", "--help"), r"--index-url <url>.*?\(default "),
    (_PYTHON, ("python3", "-c", _PIP_DOWNLOADS), ""),
    ("package.json", ("npm", "config", "get", "registry"), ""),
    ("yarn.lock", ("yarn", "config", "get", "registry"), ""),
    ("go.mod", ("go", "env", "GOPROXY"), ""),
    ("Gemfile", ("gem", "sources"), ""),
)


@cache
def hosts_for(root: Path) -> list[str]:
    hosts = []
    for names, (name, *arguments), before in _QUESTIONS:
        if any(any(root.glob(one)) for one in names.split()) and (program := which(name, root)):
            url = rf"{before}https?://(?:[^/@\s]*@)?([\w.-]+(?::\d+)?)"
            hosts += re.findall(url, _output_of([program, *arguments]))
    return list(dict.fromkeys(hosts))


def _output_of(command: list[str]) -> str:
    env = {**os.environ, "COLUMNS": "1000"}
    try:
        done = subprocess.run(
            command, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
