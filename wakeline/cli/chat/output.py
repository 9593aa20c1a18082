"""The last lines of a command's output, as they would look in a terminal."""

from wakeline.cli import terminal
from wakeline.events.secrets.masker import without_colour
from wakeline.replay.labels import count

_KEPT_BYTES = 8192
_LIVE_LINES, _RESULT_LINES, _FAILURE_LINES = 6, 3, 8


class Tail:
    def __init__(self) -> None:
        self._data = bytearray()

    def write(self, data: bytes) -> None:
        self._data += data
        del self._data[:-_KEPT_BYTES]

    def rows(self) -> list[str]:
        return list(map(_quoted, _lines(self._data.decode(errors="replace"))[-_LIVE_LINES:]))


def show_result(output: str, exit_code: int, timed_out: bool) -> None:
    lines = _lines(output)
    shown = lines[-(_FAILURE_LINES if exit_code else _RESULT_LINES) :]
    if len(lines) > len(shown):
        terminal.out(f"  │ … {count(len(lines) - len(shown), 'earlier line')}", "dim")
    terminal.out_lines((_quoted(line), "dim") for line in shown)
    if timed_out or exit_code:
        terminal.out("  ✗ timed out" if timed_out else f"  ✗ exit code {exit_code}", "red")


def _quoted(line: str) -> str:
    return terminal.fit(f"  │ {line}")


def _lines(output: str) -> list[str]:
    return list(map(visible, output.rstrip().split("\n"))) if output.strip() else []


def visible(line: str) -> str:
    """A progress bar redraws its line after a carriage return, so only its last state is kept."""
    return without_colour(line).rstrip("\r").rpartition("\r")[2]
