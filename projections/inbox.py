"""Messages that were sent to a session and have not reached the model yet."""

from typing import ClassVar

from wakeline.events import vocabulary as v

USER_COMMAND = "user-command"  # the kind of message that has the output of `!command`
MENTION = "file-mention"  # the kind that has a file which a prompt names with `@`


class Inbox:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.InboxSpliced,
        v.UserMessage,
        v.TurnEnd,
        v.TurnStart,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self.queues: dict[v.Queue, list[v.UserMessage]] = {"next-turn": [], "next-step": []}
        self._settled: set[str] = set()  # delivered, or inherited by a fork and so only history
        self.recent_sources: set[str] = set()  # the kinds of message queued since the last turn

    def apply(self, event: v.Event) -> None:
        data = event.data
        if isinstance(data, v.InboxSpliced):
            self.queues[data.target][data.start : data.start + data.removed_count] = data.inserted
            self.recent_sources |= {one.source.kind for one in data.inserted} - {USER_COMMAND}
        elif isinstance(data, v.TurnStart | v.TurnEnd):
            self.recent_sources.clear()
        elif isinstance(data, v.UserMessage):
            self._settled.add(data.id)
        elif isinstance(data, v.EndSeed) and data.inherited:
            self._settled.update(message.id for queue in self.queues.values() for message in queue)

    def waiting(self, queue: v.Queue) -> list[v.UserMessage]:
        return [message for message in self.queues[queue] if message.id not in self._settled]

    @property
    def has_mail(self) -> bool:
        """A user's command is no reason to start a turn. It goes along with the next prompt."""
        waiting = (message for queue in self.queues for message in self.waiting(queue))
        return any(message.source.kind != USER_COMMAND for message in waiting)

    def knows(self, message_id: str) -> bool:
        queued = (message.id for queue in self.queues.values() for message in queue)
        return message_id in self._settled or message_id in queued
