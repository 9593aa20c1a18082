"""The messages that are sent to the chat. They are all plain text."""

import re

from wakeline.events import secrets
from wakeline.events import vocabulary as v
from wakeline.projections.approvals import Question
from wakeline.projections.summary import Summary
from wakeline.replay.labels import tree_cost
from wakeline.runtime.calls import answers

HELP = """\
Write to talk to the assistant.
/status shows the conversation and its runs.
/steer NOTE reaches the task of a run that is at work. With several: /steer RUN NOTE.
/answer TEXT answers the assistant's question, or says what a plan or a review should change.
/new starts another conversation.
/help shows this."""

_LIMIT = 4096  # UTF-16 units in a message
_SHOWN = 800  # characters of a command, a path or a reason
_LISTED = 15  # children
# Any other argument may hold a file's contents.
_NAMING = ("file_path", "path", "url", "worker", "role", "cwd", "workflow", "template")
_QUOTED = r"""\$'(?>\\.|[^'\\])*+'?|'[^']*+'?|"(?>\\.|[^"\\])*+"?"""
_PRINTED = re.compile(rf"(\b(?:echo|printf)\s|<<<)(?>{_QUOTED}|\\.|[^;&|>\n])++", re.DOTALL)
_LONGEST_QUOTE = 80
_GAP = "[…]"


def parts(text: str) -> list[str]:
    """Split text into parts that fit in a message, at a line or word break where one is near."""
    found = []
    while text:
        head = text[:_LIMIT].encode("utf-16-le", "replace")[: 2 * _LIMIT]
        part = head.decode("utf-16-le", "ignore")  # drops half of a pair
        if len(part) < len(text):
            breaks = (part.rfind(mark, len(part) // 2) + 1 for mark in "\n ")
            part = part[: next(filter(None, breaks), len(part))]
        found.append(part)
        text = text[len(part) :]
    return [part for part in found if part.strip()]  # Telegram refuses a blank one


def short(session_id: str) -> str:
    return session_id.removeprefix("session-")[:8]


def ending(reason: v.EndReason, detail: str | None, thread: str) -> str | None:
    """Describe a turn that did not complete.

    Return None if it resumes by itself after a restart.
    """
    match reason.kind:
        case "suspended" | "interrupted":
            return None
        case "aborted":
            return "The turn was cancelled."
        case "paused":
            return f"Paused: {detail}\nTo continue: `wakeline resume {short(thread)}`."
    return f"The turn failed: {detail or reason.kind}"


def status(summary: Summary) -> str:
    cost = tree_cost(summary)
    lines = [
        f"Conversation {short(summary.id)}: {summary.status}",
        summary.detail,
        f"{summary.model or 'No model yet'}, turn {summary.turns}, {cost}",
        *(
            f"{child.kind} {short(child.id)} ({child.name or child.template}): {child.status}"
            for child in summary.children[-_LISTED:]
        ),
        f"Open questions: {len(summary.questions)}" if summary.questions else None,
    ]
    return "\n".join(filter(None, lines))


def buttons(asked: Question) -> list[dict[str, str]]:
    """Return rows of buttons, each as its action and its label. A number chooses that option."""
    match answers.items_of(asked):
        case []:
            return [{"approve": "Approve", "deny": "Keep planning" if asked.kind else "Deny"}]
        case [item] if not item.multi_select:
            labels = enumerate(map(secrets.mask, item.labels), 1)
            return [*({str(n): f"{n}. {label[:60]}"} for n, label in labels), {"deny": "Skip"}]
    return [{"deny": "Skip"}]


def question(asked: Question) -> str:
    """A plan and a question are the model's words to the user, so they are sent whole."""
    if (plan := answers.plan_of(asked)) is not None:
        return f"The plan needs approval\n\n{plan}\n\nTo have it changed: /answer FEEDBACK"
    if items := answers.items_of(asked):
        how = "/answer and one line for each question" if items[1:] else "/answer"
        blocks = ["\n".join(answers.spelt_out(item)) for item in items]
        return "\n\n".join([*blocks, f"Send {how}, with option numbers or your own words."])
    who = f" for {' > '.join(asked.lineage)}" if asked.lineage else ""
    lines = [f"{asked.tool} needs approval{who}", clipped(asked.reason or "")]
    arguments = asked.arguments if isinstance(asked.arguments, dict) else {}
    shown = {name: clipped(str(arguments[name])) for name in _NAMING if arguments.get(name)}
    if isinstance(command := arguments.get("command"), str):
        shown["command"] = clipped(_without_contents(secrets.mask(command)))
    lines += [f"{name}: {value}" for name, value in shown.items()]
    said = (value for name, value in arguments.items() if name not in ("description", "question"))
    texts = (value for value in said if value and isinstance(value, str | list | dict))
    if any(value not in shown.values() for value in texts):
        lines.append("Not all of it is shown here. The dashboard's inbox has the rest.")
    return "\n".join(filter(None, lines))


def _without_contents(command: str) -> str:
    """Hide file contents in a command.

    This hides too much rather than too little, since a regex cannot tell where a here-document
    ends.
    """
    if document := re.search(r"(?<!<)<<(?!<).*\n", command):
        count = len(command[document.end() :].splitlines())
        command = f"{command[: document.end()]}[… {count} more lines, which may contain commands]"
    if re.search(r"[>|]|<<<", command):
        command = _PRINTED.sub(lambda match: f"{match[1]}{_GAP} ", command)
    return re.sub(
        rf"\\.|{_QUOTED}",
        lambda match: _GAP if "\n" in match[0][2:] or len(match[0]) > _LONGEST_QUOTE else match[0],
        command,
        flags=re.DOTALL,
    )


def clipped(text: str, most: int = _SHOWN) -> str:
    """Mask and then clip the text, since half of a secret would no longer be recognised."""
    text = secrets.mask(text)
    return text if len(text) <= most else text[:most] + _GAP
