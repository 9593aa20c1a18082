"""Keeps the bridge's state as a fold over its own log. The log's lock keeps a second bridge out."""

import threading
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.errors import SessionBusy
from wakeline.events.store import LOG_NAME
from wakeline.events.writer import Writer, now_ms


class Journal:
    """The bridge's state. Its methods block, and can be called from any thread."""

    def __init__(self, home: Path, bot_id: str) -> None:
        self.paired: v.TelegramPaired | None = None
        self.current: str | None = None
        # The chat gets updates from these conversations, oldest first.
        self.threads: tuple[str, ...] = ()
        self.taken: str | None = None  # an update that was begun and not finished
        self.handled: set[str] = set()
        # These are the bridge's own replies, each with its update.
        self.replies: list[tuple[str, str]] = []
        self.sent: dict[str, int] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        path = home / "telegram" / bot_id / LOG_NAME
        header = v.Header(v.FORMAT_VERSION, f"telegram-{bot_id}", now_ms(), False, 0)
        try:
            self._writer = (
                Writer.reopen(path, self._apply) if path.exists() else Writer.create(path, header)
            )
        except SessionBusy:
            raise SessionBusy("another `wakeline serve` is already using this bot") from None

    def record(self, *facts: v.Payload) -> None:
        """Write facts to disk and then apply them.

        After a failure, close the journal and reopen it.
        """
        with self._lock:
            if self._is_closed:  # the caller was cancelled, and the log may be another's by now
                return
            events = [self._writer.append(fact) for fact in facts]
            self._writer.commit()
            for event in events:
                self._apply(event)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._writer.close()

    def _apply(self, event: v.Event) -> None:
        match data := event.data:
            case v.TelegramPaired():
                self.paired = data
            case v.TelegramThread(standing="current"):
                self.current, self.threads = data.thread, (*self.threads, data.thread)
            case v.TelegramThread(standing="left"):
                self.current = None
            case v.TelegramThread():
                self.threads = tuple(thread for thread in self.threads if thread != data.thread)
            case v.TelegramTaken():
                self.taken = data.update
            case v.TelegramHandled():
                self.taken = None
                self.handled.add(data.update)
                self.replies += [(data.update, data.reply)] if data.reply else []
            case v.TelegramSent():
                self.sent[data.item] = data.parts
