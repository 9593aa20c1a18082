"""Wakeline's events for the log of a Telegram bridge. No session holds them."""

from typing import Literal

from wakeline.events.vocabulary.envelope import OWN_PREFIX, OwnPayload


class TelegramPaired(OwnPayload, frozen=True):
    """A private Telegram chat sent the pairing code. Only its later messages are accepted."""

    TYPE = OWN_PREFIX + "telegram-paired"
    chat: int
    message: int


class TelegramThread(OwnPayload, frozen=True):
    """The chat's link to a conversation changed.

    `standing` is `current` (the chat talks to it), `left` (the chat only receives its remaining
    output) or `closed`.
    """

    TYPE = OWN_PREFIX + "telegram-thread"
    thread: str
    standing: Literal["current", "left", "closed"]


class TelegramTaken(OwnPayload, frozen=True):
    """A Telegram update is about to be handled. After this event, it may have taken effect."""

    TYPE = OWN_PREFIX + "telegram-taken"
    update: str


class TelegramHandled(OwnPayload, frozen=True):
    """A Telegram update has been handled, except for sending `reply` to the chat."""

    TYPE = OWN_PREFIX + "telegram-handled"
    update: str
    reply: str | None = None


class TelegramSent(OwnPayload, frozen=True):
    """The first `parts` parts of a reply or a question have been delivered to Telegram."""

    TYPE = OWN_PREFIX + "telegram-sent"
    item: str
    parts: int
