"""Streams live updates to a session's page. Each is a JSON object that maps page regions to HTML.

The newest rows come first and the earlier ones follow, so a long log opens as fast as it is read. A
client says which range of entries it holds, so a tab can close its stream and resume it later.
"""

import time
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

from wakeline.events import attachments, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.attachments import Attachment
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.state import State
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree
from wakeline.replay.export import html
from wakeline.replay.labels import describe
from wakeline.replay.stops import stop_of
from wakeline.replay.transcript import Entry, Kind, Narrator
from wakeline.replay.usage.costs import priced_tree
from wakeline.server import feed
from wakeline.server.dashboard import views
from wakeline.server.dashboard.activity import Activity
from wakeline.server.dashboard.offers import Offers, offers
from wakeline.server.dashboard.questions import cards
from wakeline.server.hub import Hub
from wakeline.tools.registry import TOOLS

_FIRST, _LATER = 150, 600  # entries in an update
# These are the seconds between status checks. Locks and children can change the status too.
_BUSY, _IDLE = 0.5, 3.0


async def updates(hub: Hub, summary: Summary, held: range) -> AsyncIterator[bytes]:
    watch = _Watch(summary, held, hub)
    async for news in feed.follow(hub, Path(summary.path)):
        if isinstance(news, feed.TextDelta):
            watch.type(news)
        elif news:
            await hub.call(watch.take, news)
        elif watch.is_due and (update := await hub.call(watch.update)):
            yield b"data: %s\n\n" % update


def whole(log: Path, store: Store) -> str:
    """Render a child's rows, to show when it is expanded in its parent."""
    return _fragment(Narrator(catalog.tree_of(log), TOOLS).entries(), store)


def _fragment(entries: Iterable[Entry], store: Store) -> str:
    def image_url(image: Attachment) -> str | None:
        is_stored = image.digest and attachments.is_stored(store, image.digest)
        return f"/ui/image/{image.digest}" if is_stored else None

    return str(html.fragment(entries, image_url))


class _Watch:
    def __init__(self, summary: Summary, held: range, hub: Hub) -> None:
        self._store, self._home = hub.store, hub.options.home
        self._summary = summary
        self._read_only, self._takes_mail = hub.read_only, hub.takes_mail
        self._narrator = Narrator(Tree(summary), TOOLS, headings=True)
        self._state = State()
        self._activity = Activity(self._state)
        self._entries: list[Entry] = []
        self._held = held
        self._draft = feed.TextDelta(-1, "")
        # This is the last HTML sent for each region that is replaced.
        self._sent: dict[str, str] = {}
        self._delay: str | None = None  # why the request under way has no reply yet
        self._has_news = True
        self._earliest_look = self._next_look = 0.0

    @property
    def is_due(self) -> bool:
        return self._has_news or self._held.start > 0 or time.monotonic() >= self._next_look

    def type(self, typed: feed.TextDelta) -> None:
        before = self._draft.text if self._draft.after == typed.after else ""
        self._draft, self._has_news = feed.TextDelta(typed.after, before + typed.text), True
        self._delay = None

    def take(self, records: list[v.Event | Damage]) -> None:
        self._has_news, self._next_look = True, self._earliest_look
        for record in records:
            self._entries += self._narrator.feed(record)
            if isinstance(record, v.Event):
                self._state.apply(record)
                self._activity.apply(record)
                is_delay = isinstance(record.data, v.Retry | v.ProviderSilent | v.SummaryFailed)
                self._delay = describe(record) if is_delay else None
                if isinstance(record.data, v.AssistantMessage | v.AssistantAttempt | v.TurnEnd):
                    self._draft = feed.TextDelta(-1, "")

    def update(self) -> bytes | None:
        self._has_news, settled = False, self._settled()
        places = {"tail": _fragment(self._tail(settled), self._store)}
        # A long log's first rows do not wait for the panels.
        is_opening = not self._sent and settled > _LATER
        if time.monotonic() >= self._next_look and not is_opening:
            places["panels"] = self._panels()
        update = {name: text for name, text in places.items() if self._sent.get(name) != text}
        self._sent |= places
        changes = update | self._rows(settled)
        held = {"from": self._held.start, "to": self._held.stop}
        return jsontext.encode(changes | held) if changes else None

    def _rows(self, settled: int) -> dict[str, Any]:
        start, stop, rows = self._held.start, self._held.stop, dict[str, Any]()
        # The client has no entries, or more than exist.
        if stop > settled or start > stop or (not stop and settled):
            start = stop = self._row_at(settled - _FIRST)
            rows["reset"] = True
        elif start:
            start, known = self._row_at(start - _LATER), start
            rows["earlier"] = _fragment(self._entries[start:known], self._store)
        if stop < settled:
            rows["later"] = _fragment(self._entries[stop:settled], self._store)
        self._held = range(start, settled)
        return rows

    def _row_at(self, index: int) -> int:
        """Return the index of the first entry of the row that holds this entry."""
        entries, inner = self._entries, ("approval", "result", "diff")
        while index > 0 and (entries[index].depth or entries[index].kind in inner):
            index -= 1
        return max(index, 0)

    def _settled(self) -> int:
        """Count the entries in rows that cannot change.

        A call's row changes until it has a result.
        """
        end = len(self._entries)
        while end and self._entries[end - 1].kind == "approval":
            end -= 1
        is_open = end and self._entries[end - 1].kind == "call"
        return end - 1 if is_open else len(self._entries)

    def _tail(self, settled: int) -> list[Entry]:
        inbox = self._state.inbox
        queued = (message for queue in inbox.queues for message in inbox.waiting(queue))
        unlogged: list[tuple[Kind, str, str]] = [("text", "", self._draft.text)]
        unlogged += [("prompt", "queued", attachments.with_labels(m)) for m in queued]
        extra = [
            Entry(kind, "", 0, None, None, label, text) for kind, label, text in unlogged if text
        ]
        # A call that asks is shown by its question's card.
        pending = self._narrator.pending(self._state.approvals.open)
        return [*self._entries[settled:], *pending, *extra]

    def _panels(self) -> str:
        """Render the panels.

        That reads the whole tree again, so a large tree is checked less often.
        """
        began = time.monotonic()
        tree = priced_tree(catalog.tree_of(Path(self._summary.path)))
        panels = views.render(
            "panels",
            summary=tree.summary,
            cards=cards(tree.summaries()),
            context=self._context(),
            stop=stop_of(tree, self._state),
            offers=offers(tree, self._home) if self._takes_mail else Offers(),
            activity=self._activity.shown(is_locked(Path(self._summary.path).parent)),
            delay=self._delay,
            read_only=self._read_only,
            takes_mail=self._takes_mail,
        )
        now, is_busy = time.monotonic(), tree.summary.status in ("running", "waiting", "queued")
        self._earliest_look = now + 5 * (now - began)
        self._next_look = self._earliest_look + (_BUSY if is_busy else _IDLE)
        return panels

    def _context(self) -> tuple[int, int] | None:
        """Return the size of the next request, and the model's window, in tokens."""
        state = self._state
        window = state.model.window
        return (state.tokens.total, window) if window and state.activity.settings else None
