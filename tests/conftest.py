import gc
import os
from pathlib import Path

import pytest

from support.fleet import fleet, temporal  # noqa: F401
from support.harness import Harness
from support.postgres import database_url, postgres  # noqa: F401

pytest_plugins = ["pytester"]

# Snapshots cost each session several git processes, so they are off where no test is about files.
WITHOUT_SNAPSHOTS = (
    "runtime/agent",
    "runtime/config",
    "runtime/models",
    "runtime/policy",
    "tools/builtin",
    "tools/sightline",
    "events",
    "projections",
)


def pytest_collection_finish():
    """The collector would otherwise walk through all that is imported, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_xdist_auto_num_workers(config):
    """One more than there are cores, because many tests wait for a process or a disk."""
    return os.cpu_count() + 1 if config.option.numprocesses == "auto" else None


@pytest.fixture
def harness(tmp_path, request):
    is_elsewhere = any(f"/tests/{part}/" in str(request.path) for part in WITHOUT_SNAPSHOTS)
    defaults = {"snapshots": False} if is_elsewhere else {}
    if request.node.get_closest_marker("no_sandbox"):
        defaults["sandbox"] = "danger-full-access"
    if request.node.get_closest_marker("writable_root"):
        defaults["writable_paths"] = [str(tmp_path.resolve())]
    with Harness(tmp_path, **defaults) as made:
        yield made


@pytest.fixture(params=["own", pytest.param("recorded", marks=pytest.mark.interop)])
def samples(request):
    """Finds other agents' files by a glob: in fixtures/samples, and then in WAKELINE_SAMPLES."""
    if request.param == "own":
        folder = Path(__file__).parents[1] / "fixtures" / "samples"
    elif not (folder := os.environ.get("WAKELINE_SAMPLES")):
        pytest.skip("WAKELINE_SAMPLES names no folder of recorded samples")

    def find(pattern):
        found = sorted(Path(request.config.invocation_params.dir, folder).resolve().glob(pattern))
        assert found, f"{folder} has no {pattern}"
        return found

    return find
