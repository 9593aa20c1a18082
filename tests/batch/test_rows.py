"""Reading a batch file, and naming its faults."""

import pytest

from wakeline.batch import rows
from wakeline.events.errors import UsageError

PROMPT = 'Fix "café", then;\nstop.'
QUOTED = '"Fix ""café"", then;\nstop."'


def read(tmp_path, content, name="tasks.txt"):
    (path := tmp_path / name).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    faults = rows.Findings(path)
    found = rows.read(path, faults, rows.Findings(path))
    return found, [fault.removeprefix(f"{path}, ") for fault in faults.said()]


@pytest.mark.parametrize(
    "text",
    [
        f"id,prompt,ref\n7,{QUOTED},1.10\n,Go.\n",
        f"sep=;\n ID ;Prompt;Ref;\n\n7; {QUOTED};1.10;\n;;;\n;Go.;;",
        f"Backlog\t\t\nid\tprompt\tref\n7\t{QUOTED}\t1.10\n\tGo.\t\n",
        '{"id": 7, "prompt": "Fix \\"café\\", then;\\nstop.", "ref": 1.10}\n\n'
        '{"Prompt": "Go.", "id": null}',
    ],
)
def test_every_way_of_saving_gives_the_same_tasks(tmp_path, text):
    for encoding, ending in [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]:
        found, faults = read(tmp_path, text.replace("\n", ending).encode(encoding))
        assert [(r.id, r.prompt, r.ref) for r in found] == [
            ("7", PROMPT, "1.10"),
            (None, "Go.", None),
        ]
        assert faults == []


def test_a_single_column_may_have_commas(tmp_path):
    assert read(tmp_path, "prompt\nOne, two; three\n") == ([rows.Row(2, "One, two; three")], [])


def test_a_single_column_may_have_a_unit_separator(tmp_path):
    assert read(tmp_path, "prompt\nOne\x1ftwo\n") == ([rows.Row(2, "One\x1ftwo")], [])


def test_each_fault_has_the_line_on_which_its_row_starts(tmp_path):
    text = f'id,prompt,modle\na,{QUOTED}\na,Go.\nb,\nc,\nd,One,two,three\ne,"Never closed\nf,Go.\n'
    expected = [
        "line 1: unknown column `modle`; did you mean `model`?",
        "line 4: the id `a` is already on line 2",
        "lines 5-6: a task needs a `prompt`",
        "line 7: a cell has no column",
        "line 8: bad quoting",
    ]
    faults = read(tmp_path, text)[1]
    assert [fault[: len(start)] for fault, start in zip(faults, expected, strict=True)] == expected
    text = '{"prompt": "a", "prompt": "b"}\n{"prompt": "a", "ref": []}\n{"prompt"\n' + "[" * 10**5
    places = [fault.partition(":")[0] for fault in read(tmp_path, text)[1]]
    assert places == ["line 1", "line 2", "line 3", "line 4"]
    assert read(tmp_path, '{"prompt": ["Go."]}')[1] == ["line 1: `prompt` must be text"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("prompt\ncafé\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("prompt\n" + "Go.\n" * (rows.MAX_TASKS + 1), "over the limit of 10,000 tasks"),
        ('[{"prompt": "Go."}]', "one task on each line"),
    ],
    ids=["encoding", "size", "list"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, content)
