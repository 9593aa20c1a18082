"""Reads what there is to tell from the logs of a conversation and its descendants. It blocks."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.follower import Follower
from wakeline.events.lock import is_locked
from wakeline.events.reader import Reader
from wakeline.events.store import Store, name_of, session_key
from wakeline.projections import catalog
from wakeline.projections.approvals import Question
from wakeline.projections.family import WORKER
from wakeline.projections.state import Overview
from wakeline.replay.review import review_of
from wakeline.server.telegram import reviews, texts


class Item(NamedTuple):
    id: str  # the same after a restart; of a question, its own
    text: str
    buttons: Sequence[dict[str, str]] = ()  # of a question
    document: str | None = None  # a review that is too long for a message


class News:
    """It starts at the first event, so the caller has to know what was sent before."""

    def __init__(self, store: Store, thread: str) -> None:
        self._store = store
        self._thread = thread
        self._members: dict[str, tuple[Follower, Overview]] = {}
        self._ids = [thread]  # as of the last poll; a child's log may not exist yet
        self._asked: set[str] = set()
        self._has_answered = False  # in this turn

    def poll(self) -> list[Item]:
        items: list[Item] = []
        self._ids = ids = [self._thread]
        for session_id in ids:  # grows as it goes
            if session_id not in self._members and (log := self._store.log_of(session_id)):
                self._members[session_id] = Follower(log), Overview()
            if session_id not in self._members:
                continue
            follower, seen = self._members[session_id]
            for record in follower.poll():
                if isinstance(record, v.Event):
                    seen.apply(record)
                    items += self._replies(record.data, seen) if session_id == self._thread else ()
            items += self._questions(session_id, seen)
            children = seen.family.children.values()
            ids += [child.id for child in children if child.kind != WORKER and child.id not in ids]
        return items

    def is_about(self, logs: Iterable[str]) -> bool:
        """Return whether one of these logs is the conversation's or a descendant's."""
        return not set(map(session_key, self._ids)).isdisjoint(map(name_of, logs))

    def is_at_rest(self) -> bool:
        """Nothing more will come unless somebody writes to it."""
        log = self._store.log_of(self._thread)
        if log and is_locked(log.parent):
            return False
        return not catalog.session_has_work(self._store, self._thread)

    def _replies(self, data: v.Payload, seen: Overview) -> Iterator[Item]:
        if isinstance(data, v.TurnStart):
            self._has_answered = False
        elif isinstance(data, v.AssistantMessage):
            message = data.message
            if message.text.strip() and not (message.calls or data.interrupted):
                self._has_answered = True
                yield Item(message.id, message.text)
        elif isinstance(data, v.TurnEnd):
            if data.reason.kind == "completed":
                text = None if self._has_answered else "The turn ended with no answer."
            else:
                text = texts.ending(data.reason, seen.progress.detail, self._thread)
            if text:
                yield Item(f"{self._thread}:{data.turn}", text)

    def _questions(self, session_id: str, seen: Overview) -> Iterator[Item]:
        for asked in seen.approvals.open.values():
            if asked.id not in self._asked:
                self._asked.add(asked.id)
                question = Question.of(asked, session_id, seen.family.origin)
                log = self._store.log_of(session_id)
                if review := log and review_of(log, question):
                    text, document = reviews.message(question, review)
                    yield Item(asked.id, text, reviews.BUTTONS, document)
                else:
                    yield Item(asked.id, texts.question(question), texts.buttons(question))


def thread_begun_by(store: Store, message_id: str) -> str | None:
    """The oldest, since a fork of it begins the same."""
    threads = [summary for summary in catalog.served(store) if summary.thread == summary.id]
    threads.sort(key=lambda summary: summary.created_at)
    return next((s.id for s in threads if _first_message(Path(s.path)) == message_id), None)


def _first_message(log: Path) -> str | None:
    for record in Reader(log, live=True):
        if isinstance(record, v.Event) and isinstance(record.data, v.InboxSpliced):
            return next((message.id for message in record.data.inserted), None)
    return None
