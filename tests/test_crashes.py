"""A seeded sample of the matrix that `python -m benchmarks crashes` runs whole."""

import random

import pytest

from benchmarks.crashes import trials
from support.forking import ForkingHarness

SEEDED = random.Random(13)
SYNCS = 60  # the scenario has at least so many, however its sessions interleave

pytestmark = pytest.mark.slow


def test_undisturbed_it_does_all_that_it_should(tmp_path):
    assert trials.undisturbed(tmp_path)[0] >= SYNCS


@pytest.mark.parametrize("number", sorted(SEEDED.sample(range(1, SYNCS), 3)))
def test_a_stop_at_a_sync_and_within_its_last_write(tmp_path, number):
    stop = trials.stop_at_sync(tmp_path, number, ForkingHarness)
    assert stop.reached and not any([stop.at_sync, *stop.cut_short]), stop


@pytest.mark.parametrize("seconds", [round(SEEDED.uniform(0.4, 1.2), 2) for _ in range(2)])
def test_a_real_kill(tmp_path, seconds):
    assert trials.kill(tmp_path, seconds) is None
