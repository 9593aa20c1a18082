"""A seeded sample of the cases that `python -m benchmarks fuzzing` runs."""

import pytest

from benchmarks import fuzzing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_no_traceback_hang_or_silent_loss(tmp_path, target):
    sample = range(fuzzing.TARGETS[target][1] // 100)
    assert list(fuzzing.faults(target, sample, tmp_path)) == []
