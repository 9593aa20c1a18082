"""The agent's task list."""

from typing import ClassVar

from wakeline.events import vocabulary as v


class Todos:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (v.TodoWrite,)

    def __init__(self) -> None:
        self.items: tuple[v.Todo, ...] = ()

    def apply(self, event: v.Event) -> None:
        assert isinstance(event.data, v.TodoWrite)
        self.items = event.data.todos
