"""A seeded sample of the matrix that `python -m benchmarks crashes` runs whole."""

import random

import pytest

from benchmarks.crashes import trials
from benchmarks.crashes.scenarios import SCENARIOS, Plan
from support.harness import SANDBOX


@pytest.mark.slow
@pytest.mark.parametrize("kind", SCENARIOS)
def test_a_scenario_survives_a_stop_at_a_sync_and_a_real_kill(tmp_path, kind):
    if kind is Plan and SANDBOX != "workspace-write":
        pytest.skip("it needs bubblewrap")
    points, seconds = trials.survey(kind, tmp_path)
    seeded = random.Random(kind.title)
    # Sessions interleave, so the last points are not reached in every run.
    point = seeded.choice([point for point in points[:-5] if point.in_log])
    stop = trials.stop_at(kind, tmp_path, point)
    assert stop.reached and not any([stop.whole, *stop.cut_short]), stop
    assert trials.kill(kind, tmp_path, seeded.uniform(0.2, 0.9) * seconds) is None
