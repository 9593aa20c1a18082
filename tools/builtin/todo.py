"""`todo_write`: the agent's task list, logged as dsh's `todo/write`."""

from typing import Literal

from wakeline.events.vocabulary import Todo, TodoWrite
from wakeline.tools.contract import Arguments, Context, Tool

_MARKS = {"pending": " ", "in_progress": ">", "completed": "x"}


class Item(Arguments, frozen=True):
    content: str
    status: Literal["pending", "in_progress", "completed"]


class TodoArguments(Arguments, frozen=True):
    todos: list[Item]


async def _run(args: TodoArguments, context: Context) -> list[Item]:
    context.record(TodoWrite(tuple(Todo(item.content, item.status) for item in args.todos)))
    return args.todos


def _render(items: list[Item]) -> str:
    return "\n".join(f"[{_MARKS[i.status]}] {i.content}" for i in items) or "The list is empty."


TODO_WRITE = Tool(
    "todo_write",
    "Replace your task list. Use it for work of several steps, and keep it current.",
    TodoArguments,
    list[Item],
    _run,
    _render,
    effect="workspace",
    group="todo",
)
