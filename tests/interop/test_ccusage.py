"""ccusage, reading the same history, finds the same tokens and cost."""

import pytest

from benchmarks.claude_history import write_history
from benchmarks.histories import ccusage, differences
from support.peers import missing

pytestmark = pytest.mark.interop


def test_each_day_agrees_to_the_token_and_the_cent(tmp_path):
    peer = ccusage() or missing("ccusage is not installed; run `make peers`")
    write_history(tmp_path, 10)
    days, faults = differences(tmp_path, peer)
    assert days > 3 and faults == []
