"""Checks that a batch file gives back each task as it was saved, or names the line at fault."""

import csv
import io
import json
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.batch import rows
from wakeline.events.errors import UsageError

_WORDS = (*"\"',;\t|\n {[\\é😀\u2028\x0c\x1f", '""', "prompt", "sep=;", "=1+1", "x" * 200_000)
_BYTES = (*(bytes([byte]) for byte in b'",;\n\r\0\xff{['), b"\xef\xbb\xbf", b"[" * 5000)


def case(random: Random, folder: Path) -> bool:
    prompts = [mutations.spliced(random, f"Fix bug {n}, please", _WORDS) + "." for n in range(4)]
    columns = ["prompt", *random.sample(["id", "ref"], random.randint(0, 2))]
    random.shuffle(columns)
    tasks = [{c: p if c == "prompt" else f"t{n}" for c in columns} for n, p in enumerate(prompts)]
    ending, text = random.choice(("\n", "\r\n")), io.StringIO(newline="")
    if is_json := random.random() < 0.4:
        text.writelines(json.dumps(task, ensure_ascii=False) + ending for task in tasks)
    else:
        # A file with one column does not show its delimiter, so there is only the usual one.
        delimiter = random.choice(",;\t|") if len(columns) > 1 else ","
        writer = csv.DictWriter(text, columns, delimiter=delimiter, lineterminator=ending)
        writer.writeheader()
        writer.writerows(tasks)
    data = text.getvalue().encode(random.choice(("utf-8", "utf-8", "utf-8-sig", "utf-16")))
    if is_damaged := random.random() < 0.6:
        data = mutations.spliced(random, data, _BYTES)
    (path := folder / ("tasks.jsonl" if is_json else "tasks.csv")).write_bytes(data)
    faults, warnings = rows.Findings(path), rows.Findings(path)
    try:
        found = rows.read(path, faults, warnings)
    except UsageError as error:
        assert is_damaged and path.name in str(error), f"no file is named: {error}"
        return False
    if not is_damaged:
        assert not faults.said(), faults.said()[0]
        assert [row.prompt for row in found] == [p.strip() for p in prompts], "a task was changed"
    elif found and not (faults.said() or warnings.said()):
        kept = "".join(str(cell) for row in found for cell in row)
        assert kept.count("bug") >= data.count(b"bug"), "a task was dropped in silence"
    return not faults.said()
