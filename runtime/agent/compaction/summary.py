"""Asks one model for a summary. The request is logged by reference, so it can be rebuilt."""

from contextlib import aclosing

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source, Usage
from wakeline.projections.state import State
from wakeline.runtime.agent.compaction import texts
from wakeline.runtime.agent.compaction.window import ASSUMED, combined
from wakeline.runtime.agent.sender import Sender
from wakeline.runtime.models.base import DeltaKind, Reply, Request
from wakeline.runtime.models.choice import ModelChoice
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.policy.limits import Limits
from wakeline.runtime.session.log import Session

_LONGEST = 4000  # tokens


def summary_tokens(limit: int) -> int:
    """How long a summary may be, in a history that must stay under `limit` tokens."""
    return min(limit // 8, _LONGEST)


def build_summary_request(state: State, asked: v.SummaryRequested) -> Request:
    seqs = set(asked.seqs)
    messages = [message for seq, message in state.surface.entries() if seq in seqs]
    text = v.UserMessage.of(texts.transcript(messages, asked.context_window // 2), Source("user"))
    system = texts.INSTRUCTION.format(words=asked.max_words)
    return Request(asked.route, system, (), [text], asked.wire, asked.context_window)


async def request_summary(
    session: Session, choice: ModelChoice, limits: Limits, seqs: tuple[int, ...], limit: int
) -> Reply:
    route, terms, own = choice.route, session.state.terms.latest, session.state.model
    async with aclosing(choice.connect()) as model:
        window = combined(choice.window, await model.served_window(route))
        tokens, wire = 2 * limit if window.source == ASSUMED else window.tokens, choice.wire
        if terms and str(terms.route) == str(route):  # the session has learnt more about it
            tokens, wire = min(tokens, own.window or tokens), wire and own.wire
        words = summary_tokens(min(limit, tokens)) // 2
        wire = wire or v.WireOptions()
        asked = v.SummaryRequested(route, choice.dialect, wire, tokens, seqs, words)
        return await Sender(session, choice, model, limits).send(_SummaryLog(session, asked))


class _SummaryLog:
    max_retries = 2  # there are other models to try, and a summary that needs none

    def __init__(self, session: Session, asked: v.SummaryRequested) -> None:
        self._session = session
        self._asked = asked

    def start(self) -> Request:
        self._session.append(self._asked)
        return build_summary_request(self._session.state, self._asked)

    def on_delta(self, kind: DeltaKind, text: str) -> None:
        pass

    def fail(self, error: ModelError, usage: Usage | None, delay: float | None) -> None:
        wait = None if delay is None else round(delay * 1000)
        self._session.append(v.SummaryFailed(str(self._asked.route), str(error), usage, wait))

    def adapt(self, adaptation: v.RequestAdapted) -> None:
        self._asked = replace(self._asked, wire=adaptation.options)
