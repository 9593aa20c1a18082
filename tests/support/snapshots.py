"""Turns that change files, and the bytes of a folder to compare."""

import os
from pathlib import Path

from support.harness import call


def bash(command):
    return call("bash", command=command)


def write(name, content="new\n"):
    return call("write", file_path=name, content=content)


def edit(name, old, new):
    return call("edit", file_path=name, old_string=old, new_string=new)


def read(name):
    return call("read", file_path=name)


def numbered(count=30):
    return "".join(f"line {number}\n" for number in range(1, count + 1))


def project(harness, files=()):
    """A repository with a commit."""
    harness.git("init", "-b", "main")
    for name, content in ({"app.txt": numbered(), ".gitignore": "*.log\n"} | dict(files)).items():
        harness.write(name, content)
    harness.git("add", "--force", ".")
    harness.git("commit", "-m", "Start")
    return harness


def turn(harness, *replies, prompt="Go.", flags=(), new=False, **options):
    """Play one turn, in a new session if there is none yet."""
    model = harness.script([{"when": prompt, "replies": [*replies, "Done."]}])
    is_first = new or not (harness.home / "sessions").exists()
    start = ["run"] if is_first else ["resume", "last"]
    harness.ran = harness.cli(*start, prompt, "-m", model, *flags, **options)
    return harness.log()


def replace(harness, name, old, new):
    """An edit by the user."""
    path = harness.workspace / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents(folder, without=(".git",)):
    """Each file's bytes and whether it is executable, and each link's target."""
    found = {}
    for above, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(above, name) for name in [*files, *folders] if name not in without):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = os.readlink(path)
            elif path.is_file():
                is_executable = bool(path.stat().st_mode & 0o100)
                found[str(path.relative_to(folder))] = (path.read_bytes(), is_executable)
    return found


def changed(harness, *flags):
    files = harness.cli("changes", "--json", *flags).json["files"]
    return {file["path"]: file["status"] for file in files}


def recorded(log):
    return [(data["by"], [f["path"] for f in data["files"]]) for data in log.data("snapshot")]
