"""The parsers, on output in the shapes that the real programs print."""

import json

import pytest

from wakeline.tools.workers import status as judging
from wakeline.tools.workers.base import Job, Reading
from wakeline.tools.workers.clis import CLIS
from wakeline.tools.workers.output import Capture


def read(samples, name, tmp_path):
    (index,), (path,) = samples("worker-output/index.json"), samples(f"worker-output/{name}.*")
    said = []
    cli = CLIS[name.partition("-")[0]](Job("implement", tmp_path, {}), Reading(said.append))
    capture, data = Capture(tmp_path / "output", cli.feed_line), path.read_bytes()
    for start in range(0, len(data), 7):
        capture.write(data[start : start + 7])
    capture.close()
    code, output = json.loads(index.read_text())[name]["returncode"], "\n".join(said)
    status = judging.status_of(cli, code)
    error = judging.error_of(cli, status, code, output)
    return cli.reading, status, judging.hints(cli, status, error, output)


@pytest.mark.parametrize("cli", ["claude", "codex", "opencode"])
def test_success(cli, tmp_path, samples):
    reading, status, hints = read(samples, f"{cli}-success", tmp_path)
    assert (status, hints, reading.error) == ("COMPLETED", [], None)
    assert reading.answer and reading.session and reading.usage.output_tokens


@pytest.mark.parametrize("cli", ["claude", "codex", "opencode"])
def test_a_wrong_key(cli, tmp_path, samples):
    reading, status, (hint,) = read(samples, f"{cli}-401", tmp_path)
    assert status == "FAILED" and reading.error and "not logged in" in hint


@pytest.mark.parametrize("cli", ["claude", "codex", "opencode"])
@pytest.mark.parametrize("case", ["sigint", "text-mode"])
def test_no_record_of_finishing_is_a_failure(cli, case, tmp_path, samples):
    assert read(samples, f"{cli}-{case}", tmp_path)[1] == "FAILED"


@pytest.mark.parametrize("name", ["claude-plan-exit1", "opencode-stopped-by-permission"])
def test_denials(name, tmp_path, samples):
    reading, status, _ = read(samples, name, tmp_path)
    assert status == "FAILED" and reading.denied
