"""Wakeline's events for the log of a Telegram bridge. No session holds them."""

from typing import Literal

from wakeline.events.vocabulary.envelope import OWN_PREFIX, OwnPayload


class TelegramPaired(OwnPayload, frozen=True):
    """This private chat sent the code. Only what it says after that message counts."""

    TYPE = OWN_PREFIX + "telegram-paired"
    chat: int
    message: int


class TelegramThread(OwnPayload, frozen=True):
    """The chat talks to a conversation, only hears the rest of its work, or is done with it."""

    TYPE = OWN_PREFIX + "telegram-thread"
    thread: str
    standing: Literal["current", "left", "closed"]


class TelegramTaken(OwnPayload, frozen=True):
    """An update is about to be acted on, so from here on it may have had its effect."""

    TYPE = OWN_PREFIX + "telegram-taken"
    update: str


class TelegramHandled(OwnPayload, frozen=True):
    """An update is done with, but for the bridge's own reply to it."""

    TYPE = OWN_PREFIX + "telegram-handled"
    update: str
    reply: str | None = None


class TelegramSent(OwnPayload, frozen=True):
    """So many parts of a reply or a question have reached Telegram."""

    TYPE = OWN_PREFIX + "telegram-sent"
    item: str
    parts: int
