"""`/model`, `/plan` and `/permissions`"""

from dataclasses import replace

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession


async def model(chat: ChatSession, _: Keyboard, name: str) -> None:
    if name and chat.handle:
        chat.between_turns().switch_model(name)
    elif name:
        chat.configure(replace(chat.options, model=name))
    terminal.note(f"the model is {chat.setup.model.route}")
