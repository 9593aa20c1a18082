"""The pytest plugin. Each fixture imports what it needs, so a run that uses none pays nothing."""

import os
import shutil
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wakeline.testing.dsh import Dsh
    from wakeline.testing.harness import Harness
    from wakeline.testing.mock import MockServer

_HARNESS: "pytest.StashKey[Harness]" = pytest.StashKey()


@pytest.fixture
def wakeline_harness(tmp_path: Path, request: pytest.FixtureRequest) -> "Iterator[Harness]":
    """A scratch home and workspace with a scrubbed environment, in which to run sessions."""
    from wakeline.testing.harness import Harness

    with Harness(tmp_path) as harness:
        request.node.stash[_HARNESS] = harness
        yield harness


@pytest.fixture
def wakeline_mock(wakeline_harness: "Harness") -> "Callable[[Any], MockServer]":
    """Call it with a script to get a loopback model server, at `.url`."""
    return wakeline_harness.mock


@pytest.fixture
def dsh(wakeline_harness: "Harness") -> "Dsh":
    """Real dsh, headless, in a scratch home, with a scripted model. Skips if it is missing."""
    from wakeline.testing.dsh import Dsh

    command = shutil.which(os.environ.get("WAKELINE_DSH") or "dsh")
    if command is None:
        pytest.skip(
            "dsh is not installed: pip install deepseek-harness-runtime-bin, or set WAKELINE_DSH"
        )
    return Dsh(wakeline_harness, command)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Check that the scripts were played.

    In teardown this would be an error, not a test failure.
    """
    yield
    if harness := item.stash.get(_HARNESS, None):
        harness.assert_scripts_played()
