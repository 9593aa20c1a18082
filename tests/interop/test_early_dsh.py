"""Real dsh accepts what wakeline makes of its earliest logs."""

import pytest

from support import early_dsh
from support.peers import Judge

pytestmark = pytest.mark.interop


def test_real_dsh_resumes_an_import_that_we_resumed(harness):
    harness.cli("import", early_dsh.save(harness.root / "old", harness.workspace))
    id_ = harness.log().summary.id
    harness.mock({"when": "Ours.", "replies": ["Heard."]})
    harness.cli("resume", id_, "Ours.", "-m", "deepseek/deepseek-v4-flash")
    sent = Judge(harness).resume_twice(id_).requests[0].body
    assert all(words in sent for words in (b"In short.", b"Short.", b"Steer.", b"Again."))
