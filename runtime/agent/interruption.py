"""Tells the model that its last turn was interrupted, and whether it should continue with it."""

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.projections.interruption import NOTICE_KIND
from wakeline.projections.state import State
from wakeline.projections.surface import ASKING


def notice(state: State) -> v.UserMessage:
    inbox, terms = state.inbox, state.terms.latest
    kinds = {message.source.kind for queue in inbox.queues for message in inbox.waiting(queue)}
    who = "The user, or the agent that you work for," if state.family.origin else "The user"
    text = f"{who} interrupted your last turn before you had finished."
    if not kinds.isdisjoint(ASKING):
        text += (
            " Follow the next message, and go on with the earlier work only if it asks for that."
        )
    elif kinds and terms and terms.flags.conversation:  # A notice has started this turn.
        text += " They have said nothing since, so do not go on with that work."
    else:
        text += " They have now resumed it, so go on from where it stopped."
    return v.UserMessage.of(text, Source(NOTICE_KIND))
