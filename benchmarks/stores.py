"""Makes logs of any size, through the real writer."""

import random
import sysconfig
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from wakeline.events import disk
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, Message, Source, Text, Usage, new_id
from wakeline.events.store import Store
from wakeline.events.writer import Writer, now_ms
from wakeline.runtime.session import results

_STEPS_PER_TURN = 50
_MESSAGES_PER_WINDOW = 1000
_SKIPPED = {"site-packages", "test", "encodings"}
_MODEL = Source("model", provider="acme", model="m1")


def write_log(root: Path, events: int, cwd: str = "/app", compacts: bool = False) -> Path:
    """Write a log whose steps each run a command that prints source code. A step has two frames.

    With `compacts`, a summary replaces the conversation whenever it has about 100,000 tokens.
    """
    code = Path(sysconfig.get_path("stdlib"), "argparse.py").read_text()
    seeded = random.Random(events)
    with _new_log(root, cwd) as writer:
        at = writer.position
        while at.next_seq < events:
            writer.append(v.TurnStart(at.turn + 1))
            if compacts and len(at.surface.seqs) > _MESSAGES_PER_WINDOW:
                _compact(writer, code[:4000])
            while at.step < _STEPS_PER_TURN and at.next_seq < events:
                start = seeded.randrange(len(code) - 1000)
                _step(writer, code[start : start + 570])
            _end_turn(writer)
    return writer.path


def write_sessions(root: Path, count: int, steps: int) -> None:
    """Write one-turn sessions. Each step prints 200 to 4,000 characters of the standard library."""
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(f for f in library.glob("**/*.py") if not _SKIPPED & set(f.parts))
    code = "".join(file.read_text(errors="replace") for file in files)
    seeded = random.Random(count)
    for number in range(count):
        with _new_log(root, f"/app-{number % 20}") as writer:
            writer.append(v.TurnStart(1))
            for _ in range(steps):
                start = seeded.randrange(len(code) - 4000)
                _step(writer, code[start : start + seeded.randint(200, 4000)])
            _end_turn(writer)


@contextmanager
def _new_log(root: Path, cwd: str) -> Iterator[Writer]:
    header = v.Header(v.FORMAT_VERSION, f"session-{new_id()}", now_ms(), False, 0, cwd)
    no_sync = patch.multiple(disk, sync_data=lambda _: None, sync_dir=lambda _: None)
    with no_sync, closing(Writer.create(Store(root).path_for(header), header)) as writer:
        yield writer


def _end_turn(writer: Writer) -> None:
    writer.append(v.TurnEnd(writer.position.turn, v.EndReason("completed")))
    writer.seal()
    writer.commit()


def _compact(writer: Writer, summary: str) -> None:
    id_, turn, seqs = new_id(), writer.position.turn, tuple(writer.position.surface.seqs[1:])
    span, usage = v.SeqRange(seqs[0], seqs[-1]), Usage(100_000, 1000, cost_usd=0.1)
    start = writer.append(v.CompactionStart(id_, turn))
    summed_up = v.CompactionSummary(id_, (Text(summary),), span, seqs, usage, 100_000, "acme", "m1")
    sources = (start.seq, writer.append(summed_up).seq, *seqs)
    message = v.UserMessage.of(summary, Source("compact-checkpoint", compaction_id=id_))
    writer.append(message, replace=v.Replace(span.start, span.end), sources=sources)
    writer.append(v.CompactionEnd(id_, turn))


def _step(writer: Writer, output: str) -> None:
    at = writer.position
    writer.append(v.StepStart(at.turn, at.step + 1))
    if at.system_seq is None:
        prompt = Message(new_id(), "system", (Text("Be useful."),), Source("system-prompt"))
        writer.append(v.SystemMessage(at.turn, at.step, prompt))
    if at.step == 1:
        writer.append(v.UserMessage.of(f"Look at part {at.turn}.", Source("user")))
    writer.commit()
    call = Call(f"call_{at.next_seq}", "bash", f'{{"command": "sed -n {at.next_seq}p a.py"}}')
    reply = Message(new_id(), "assistant", (Text("I will look at the next part."), call), _MODEL)
    writer.append(
        v.AssistantMessage(at.turn, at.step, reply, (), Usage(120, 30, 9000, cost_usd=0.01))
    )
    writer.append(results.start(at, call, "class:workspace"))
    writer.commit()
    value = {"output": output, "exit_code": 0, "timed_out": False}
    writer.append(results.success(at, call, output, {"version": 1, "value": value}, ()))
    writer.append(v.StepEnd(at.turn, at.step))
