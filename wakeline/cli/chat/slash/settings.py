"""`/model`, `/plan` and `/permissions`"""

from dataclasses import replace

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.views.permissions import show
from wakeline.events.errors import UsageError
from wakeline.runtime.host.plan_mode import NOTICE
from wakeline.runtime.setup.permissions import remove


async def model(chat: ChatSession, _: Keyboard, name: str) -> None:
    if name.split()[1:] and not name.startswith("script/"):
        raise UsageError("/model takes one PROVIDER/MODEL")
    if name and chat.handle:
        chat.between_turns().switch_model(name)
    elif name:
        chat.configure(replace(chat.options, model=name))
    terminal.note(f"the model is {chat.setup.model.route}")


async def plan(chat: ChatSession, _: Keyboard, task: str) -> None:
    active = bool(task) or not chat.is_planning
    await chat.set_plan_mode(active)
    if task:
        await chat.send(task, terminal.is_interactive(), is_shown=True)
    else:
        terminal.note(NOTICE if active else "plan mode is off", "yellow")


async def permissions(chat: ChatSession, _: Keyboard, text: str) -> None:
    flag, _space, rule = text.partition(" ")
    if flag == "--remove" and rule:  # A rule has spaces, and needs no quotes here.
        remove(chat.setup, rule := rule.strip("'\" "))
        terminal.note(f"removed {rule}")
    elif text:
        raise UsageError("/permissions takes only --remove RULE")
    else:
        show(chat.setup)
