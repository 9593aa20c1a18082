"""Calls that wait for the user."""

from support.harness import call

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
    harness.configure(gate_policies={"bash": "ask"})
    harness.play([call("bash", command="npm test"), "Done."], expect=3, **options)
    return open_question(harness)["id"]


def offered(log):
    """Return the names of the tools in each request header."""
    headers = (data["header"] for data in log.data("request/header"))
    return [{tool["name"] for tool in header.get("tools", ())} for header in headers]
