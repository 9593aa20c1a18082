"""Checks that a damaged `.env` file still has its secret masked, however output is split."""

from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.tools.system.secretfiles import SecretFiles

_SECRET = "q8Zr2LmX7vTb4Nc9"
_LINES = ("API_KEY={}", 'export DB_PASS="{}" # old', "URL=redis://:{}@host", "# TOKEN='{}'")
_OTHERS = """# Settings
DEBUG=true
NAME="two
lines\\n"
export 'HOSTS'=a.invalid,b.invalid # all
SECRET_KEYS=${A:-b}
"""
_WORDS = (
    *"\"'\\#=$ \t\n\r\0é\ufeff\u2028",
    *("export ", "KEY=", "PASSWORD= ", "''"),
    *(unit * 20_000 for unit in ("#", "# ", "a", " ", "'", "\\", "A=", "a.", "a://", "1", "#\r")),
)


def case(random: Random, folder: Path) -> bool:
    before, after = (mutations.spliced(random, _OTHERS, _WORDS) for _ in range(2))
    text = f"{before}\n{random.choice(_LINES).format(_SECRET)}\n{after}"
    text = text.replace("\n", random.choice(("\n", "\r\n")))
    (folder / ".env").write_text(text, random.choice(("utf-8", "utf-8-sig")))
    output, pieces = f"found {_SECRET} here\n".encode(), list[bytes]()
    cut = random.randrange(len(output))
    with SecretFiles([folder]).mask(pieces.append, is_live=random.random() < 0.5) as write:
        write(output[:cut])
        write(output[cut:])
    assert b"".join(pieces).startswith(b"found [secret] here\n"), "the secret is not masked"
    return True
