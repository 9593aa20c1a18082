"""Each shape of history that users really have gives its expected values."""

import json

import pytest

from support.field import CASES, files_in, install
from wakeline.events.reader import Reader


def assert_fields(found, wanted):
    for key, value in wanted.items():
        if key.endswith("_usd") and value is not None:
            value = pytest.approx(value, abs=1e-9)
        actual = sorted(found[key]) if isinstance(value, list) else found[key]
        assert {key: actual} == {key: value}


@pytest.mark.parametrize("case", CASES)
def test_a_case_gives_its_values(harness, case):
    expected, where = install(harness, case)
    root, before = where if expected["root"] else [], files_in(harness)
    listed = {one["id"]: one for one in harness.cli("ls", *where, "--json").json}
    for wanted in expected["sessions"]:
        assert_fields(listed[wanted["id"]], wanted)
        assert_fields(harness.cli("show", wanted["id"], *root, "--json").json, wanted)
    named = {wanted["id"] for wanted in expected["sessions"]}
    assert [id_ for id_, one in listed.items() if id_ not in named and not one["parent"]] == []
    for _ in ("first", "cached"):
        assert_fields(harness.cli("usage", *where, "--json").json["total"], expected["total"] or {})
    for id_, texts in expected["context"].items():
        *_, last = Reader(harness.log(listed[id_]["path"]).path)
        shown = json.dumps(harness.cli("replay", id_, *root, "--at", last.seq, "--json").json)
        assert [text for text in texts["has"] if text not in shown] == []
        assert [text for text in texts["lacks"] if text in shown] == []
    for phrase, id_ in expected["search"].items():
        assert id_ in harness.cli("search", phrase, *where, "--json").stdout
    assert files_in(harness) == before
