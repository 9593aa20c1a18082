"""How many secrets the masking finds, how much else it hides, and what it adds to a command.

The labelled lines are held out. If a change to the detector is guided by them, draw new ones.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, Share
from benchmarks.masking import lines
from wakeline.events.secrets import MASK, Masker
from wakeline.tools.system.secretfiles import SecretFiles

ROUNDS = 200
PROJECTS = ((50, False), (50, True), (5_000, True))  # the folders, and whether there is a `.env`


def measure(scratch: Path) -> Iterator[Figure | Share]:
    lines.download(scratch)
    yield from _accuracy(scratch)
    for folders, has_env in PROJECTS:
        name = f"Added to a command, {folders:,} folders {'with' if has_env else 'without'} `.env`"
        first, *later = _milliseconds(scratch / f"project-{folders}-{has_env}", folders, has_env)
        yield Figure(name, "ms", median(later), "the first command", first, None)


def _accuracy(folder: Path) -> Iterator[Share]:
    rows = Path(__file__).with_name("labels.txt").read_text().splitlines()[1:]
    labels = dict(row.split() for row in rows)
    found, alarms = [], []
    for line in lines.sample(folder):
        label, masked = labels[lines.digest(line)], _masked(line)
        if label == "-":
            alarms.append(masked != line)
        else:
            secret = line[slice(*map(int, label.split(":")))]
            # The secret may be a word that its name or the mask also has.
            found.append(masked.replace(MASK, "").count(secret) < line.count(secret))
    yield Share("Recall: secret lines that are masked", sum(found), len(found))
    yield Share("False alarms: look-alike lines that are masked", sum(alarms), len(alarms))
    changed = total = 0
    for _, text in lines.files(folder, "django"):
        before = text.splitlines()
        changed += sum(a != b for a, b in zip(before, _masked(text).splitlines(), strict=True))
        total += len(before)
    yield Share("All lines of Django that are changed", changed, total)


def _masked(text: str) -> str:
    """Mask a text as an export does, which learns from an event's JSON."""
    masker = Masker()
    masker.learn(json.dumps(text))
    return masker.mask(text)


def _milliseconds(root: Path, folders: int, has_env: bool) -> list[float]:
    for number in range(folders):
        folder = root / str(number // 50) / str(number)
        folder.mkdir(parents=True)
        for name in "abcde":
            (folder / f"{name}.py").touch()
    if has_env:
        (root / ".env").write_text("".join(f"KEY_{n}_TOKEN=q{n}Zr8wKx2Tm5\n" for n in range(20)))
    time.sleep(2.1)  # What changed in the last two seconds is not cached.
    files, times = SecretFiles([root]), []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        with files.mask(lambda _: None) as write:
            write(b"an ordinary line of output\n" * 40)
        times.append(1000 * (time.perf_counter() - began))
    return times
