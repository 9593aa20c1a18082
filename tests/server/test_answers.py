"""Choices and prefixes, through the HTTP API."""

import json

import pytest

from support.asking import FIELDS, FORMAT, ask, offering_a_prefix
from support.harness import until
from support.server import Server


@pytest.mark.slow
def test_an_answer_must_fit_its_question_and_survives_a_restart(harness):
    server = Server(harness, "-m", harness.script([ask(FORMAT, FIELDS), "Done."]))
    thread = server.post("/runs", input="Go.")["id"]
    (question,) = until(lambda: server.get("/inbox"))
    server.process.kill()
    server.process.wait()
    server, route = Server(harness), f"/inbox/{question['id']}"
    assert server.get("/inbox") == [question] and question["kind"] == "question"
    assert 'type="checkbox"' in server.http.get("/ui/inbox").text
    for cause, body in {
        "needs an answer": {"answers": [{"id": "format", "custom": " "}]},
        "no question 'x'": {"answers": [{"id": "x", "custom": "a"}]},
        "no option 'XML'": {"answers": [{"id": "format", "selected": ["XML"]}]},
        "only one option": {"answers": [{"id": "format", "selected": ["CSV", "JSON"]}]},
        "chosen twice": {"answers": [{"id": "fields", "selected": ["age", "age"]}]},
        "same id": {"answers": [{"id": "format", "custom": "a"}] * 2},
        "no command prefix": {"for_project": True},
        "only a note": {"decision": "deny", "answers": [{"id": "format", "custom": "a"}]},
    }.items():
        assert (
            cause in server.post(route, 400, **{"decision": "approve"} | body)["error"]["message"]
        )
    given = [{"id": "fields", "selected": ["age"], "custom": "and id"}]
    server.post(route, decision="approve", answers=given, note="Thanks.")
    server.wait(thread, status="completed")
    assert json.loads(harness.log().results[0].text) == {
        "answers": [{"id": "format", "selected": []}, *given],
        "note": "Thanks.",
    }

    id_ = offering_a_prefix(harness)
    assert server.get("/inbox")[0]["prefixes"] == ["bash(npm test:*)"]
    server.post(f"/inbox/{id_}", decision="approve", for_project=True)
    assert harness.log().data("approval/decided")[0]["forProject"]
