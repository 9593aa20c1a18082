"""`/mcp`, and `/mcp restart SERVER`"""

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.views.mcp_servers import show
from wakeline.events.errors import UsageError


async def mcp(chat: ChatSession, keyboard: Keyboard, text: str) -> None:
    servers = chat.mcp_servers
    match text.split():
        case []:
            show(servers.report() if servers else [], is_brief=True)
        case ["restart", name]:
            if servers is None:
                raise UsageError("no MCP server is active; see `wakeline doctor`")
            if chat.handle:
                chat.between_turns()
            await servers.named(name).restart()
            terminal.note(f"starting {name}", "dim")
        case _:
            raise UsageError("/mcp lists the servers, and /mcp restart SERVER starts one again")
