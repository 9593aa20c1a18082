"""Draws lines from public packages. The choice is by hash, and does not use the detector."""

import re
import subprocess
import sys
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

PACKAGES = ("ansible==12.3.0", "awscli==1.46.3", "django==5.2.20")
_TEXT = (".py", ".rst", ".md", ".yml", ".yaml", ".js", ".txt", ".html")
_EXAMPLES = re.compile(r"""(?s)\nEXAMPLES = r?('''|\"\"\")(.*?)\1""")
_MENTION = re.compile(r"(?i)pass|pwd|secret|token|key|auth|cred")
_SETTING = re.compile(
    r"(?i)(?:pass|pwd|secret|token|[a-z_-]key)[\w-]*[\"']? *[:=] *[^\s\[{]"
    r"|--[\w-]*(?:pass|secret|token)[\w-]* \S|://[^\s/]*:[^\s/]*@"
)
_WIDTH = 160


def download(folder: Path) -> None:
    command = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*command, "--dest", folder, *PACKAGES], check=True)


def files(folder: Path, package: str) -> Iterator[tuple[str, str]]:
    (wheel,) = folder.glob(f"{package}-*.whl")
    with ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.endswith(_TEXT):
                yield name, archive.read(name).decode(errors="replace")


def digest(line: str) -> str:
    return sha256(line.encode()).hexdigest()[:12]


def sample(folder: Path) -> list[str]:
    """Return settings from the examples of two tools, and lines of code that mention secrets."""
    aws = [text for name, text in files(folder, "awscli") if "/examples/" in name]
    ansible = [text for _, text in files(folder, "ansible")]
    playbooks = [match[2] for text in ansible if (match := _EXAMPLES.search(text))]
    django = [text for _, text in files(folder, "django")]
    draws = [
        (_shuffled(playbooks, _SETTING), 170),
        (_shuffled(aws, _SETTING), 110),
        (_shuffled(django, _MENTION), 50),
        (_shuffled(django, _SETTING), 50),
    ]
    # The first lines of each draw were used for tuning. As many again are held out.
    tuned_on = {line for lines, count in draws for line in lines[:count]}
    held_out = {line for lines, count in draws for line in lines[count : 2 * count]}
    return sorted(held_out - tuned_on)


def _shuffled(texts: list[str], pattern: re.Pattern[str]) -> list[str]:
    lines = {line.strip() for text in texts for line in text.splitlines()}
    fitting = (line for line in lines if len(line) <= _WIDTH and pattern.search(line))
    return sorted(fitting, key=digest)
