"""For a role with `runtime: claude`: each turn is one dispatch of Claude Code, through the gate."""

from itertools import takewhile

from wakeline.events import jsontext
from wakeline.events.messages import Call, Message, Text, Usage, new_id
from wakeline.projections.family import WORKER
from wakeline.runtime.models.base import Model, OnDelta, Reply, Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.session.log import Session

_FREE = Usage(0, 0, cost_usd=0)  # the worker's end has the cost
# It finds these out for itself.
_ITS_OWN = ("agent-instructions", "runtime-context", "git-status")


class ClaudeRuntime(Model):
    """It takes the model's place, so the loop, the limits and the log are the usual ones."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        last = request.messages[-1]
        if last.role != "tool" or self._session.position.step == 1:
            asked = {"worker": "claude", "role": "implement", "task": self._news(request)}
            call = Call(f"call_{new_id()[:8]}", "dispatch_worker", jsontext.as_text(asked))
            return Reply((call,), _FREE)
        workers = self._session.state.family.of_kind(WORKER)
        ended = workers[-1].ended if workers and not last.is_error else None
        if ended is None or ended.status != "COMPLETED":
            raise ModelError("WORKER", last.text.partition("\ncost: ")[0])
        on_delta("text", answer := ended.answer or "[It said nothing.]")
        return Reply((Text(answer),), _FREE)

    def _news(self, request: Request) -> str:
        """The messages that Claude Code has not seen. That is all of them at first."""
        messages: list[Message] = list(request.messages)
        if claude_session(self._session):
            heard = [
                w for w in self._session.state.family.of_kind(WORKER) if w.ended and w.ended.session
            ]
            unheard = takewhile(
                lambda m: heard[-1].id not in m.text or m.role != "tool", messages[::-1]
            )
            messages = [message for message in unheard if message.role != "assistant"][::-1]
        said = (
            m for m in messages if m.role != "tool" and m.source.kind not in _ITS_OWN and m.text
        )
        texts = (f"You said: {m.text}" if m.role == "assistant" else m.text for m in said)
        return "\n\n".join(texts) or "Go on."


def claude_session(session: Session) -> str | None:
    ends = (worker.ended for worker in reversed(session.state.family.of_kind(WORKER)))
    return next((end.session for end in ends if end and end.session), None)
