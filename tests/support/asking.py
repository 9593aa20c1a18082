"""Calls that wait for the user."""

from support.harness import call
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, Message, Source
from wakeline.runtime.session import results
from wakeline.runtime.session.log import Session

PLAN = "# Add a file\n\n1. Write `made` with **care**.\n2. Keep Vec<String>."
FORMAT = {
    "id": "format",
    "header": "Format",
    "question": "Which format?",
    "options": [{"label": "CSV", "description": "opens in a spreadsheet"}, {"label": "JSON"}],
}
FIELDS = {
    "id": "fields",
    "question": "Which fields?",
    "options": [{"label": name} for name in ("name", "age", "city")],
    "multi_select": True,
}
WHEN = {"id": "when", "question": "By when?"}


def propose(plan=PLAN):
    return call("exit_plan_mode", plan=plan)


def ask(*questions):
    return call("ask_user_question", questions=list(questions))


def open_question(harness):
    (question,) = harness.cli("inbox", "--json").json
    return question


def parked_chat(harness, script):
    """Start a conversation from a pipe, so that its question goes to the inbox."""
    model = harness.script(script)
    harness.cli("chat", "--role", "coder", "-m", model, input=b"Go.\n", expect=3)
    return open_question(harness)


def offering_a_prefix(harness, **options):
    """Park a session with a question that offers `npm test`, and return the question's id."""
    harness.play(["Done.", "Done."], **options)
    with Session.open(harness.log().path) as session:
        asked = Call("c", "bash", '{"command": "true"}')
        reply = Message("m", "assistant", (asked,), Source("model", provider="p", model="m"))
        session.append(v.TurnStart(2))
        session.append(v.StepStart(2, 1))
        session.append(v.AssistantMessage(2, 1, reply, ()))
        session.append(results.start(session.position, asked))
        rules, prefixes = ("policy:bash",), ("bash(npm test:*)",)
        session.append(v.ApprovalAsked("q-1", "bash", "c", "why", asked.arguments, rules, prefixes))
        session.seal()
    return "q-1"


def offered(log):
    """Return the names of the tools in each request header."""
    headers = (data["header"] for data in log.data("request/header"))
    return [{tool["name"] for tool in header.get("tools", ())} for header in headers]
