"""Runs wakeline, and kills it at its Nth stop point. `python dying.py RECORD N ARGUMENTS...`

A stop point is the sync of a file. In the workspace, it is also the sync of a folder, which follows
a rename, and the removal of a file. Each adds a line to RECORD: the last write's size and the path.
"""

import os
import signal
import sys
import threading
from itertools import count
from pathlib import Path
from typing import Any

from wakeline.cli import main
from wakeline.events import disk

record, fatal = Path(sys.argv.pop(1)), int(sys.argv.pop(1))
write_all, sync_data, sizes = disk.write_all, disk.sync_data, {}
workspace, numbers, lock = Path.cwd(), count(1), threading.Lock()


def stop_point(path: Path | str, size: int = 0) -> None:
    with lock, record.open("a") as file:
        print(size, path, file=file, flush=True)
        if next(numbers) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)


def write(fd: int, data: bytes) -> None:
    sizes[fd] = len(data)
    write_all(fd, data)


def sync(fd: int) -> None:
    stop_point(os.readlink(f"/proc/self/fd/{fd}"), sizes.get(fd, 0))
    sync_data(fd)  # The random kills are spread over the time that this run takes.


def in_workspace(path: Path) -> None:
    if path.is_relative_to(workspace) and os.path.lexists(path):
        stop_point(path)


def sync_folder(path: Path) -> None:
    in_workspace(path.resolve())  # The file tools name a folder through /proc.


def on_event(event: str, arguments: tuple[Any, ...]) -> None:
    """An undo removes its files one after another, with no sync between them."""
    if event == "os.remove":
        in_workspace(Path(os.fsdecode(arguments[0])))


record.write_text("")
disk.write_all, disk.sync_data, disk.sync_dir = write, sync, sync_folder
sys.addaudithook(on_event)
main()
