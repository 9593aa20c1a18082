"""Answers the protocol's requests. The SDK finds each method by its name."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.interfaces import Client
from msgspec import structs

from wakeline import __version__
from wakeline.acp import modes, prompts, servers
from wakeline.acp.outbox import Editor
from wakeline.acp.session import EditorSession
from wakeline.events.errors import NotFound, UsageError, WakelineError, describe
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.runtime.session import lookup
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import NoModel
from wakeline.tools.system.files import workspace_of

_INVALID_PARAMS, _INTERNAL_ERROR, _NOT_FOUND = -32602, -32603, -32002
_SESSIONS_PER_PAGE = 100
_Servers = Sequence[servers.Given] | None
_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


class EditorAgent:
    def __init__(self, options: Options) -> None:
        flags = structs.replace(options.flags, conversation=True, coding=True)
        self._options = replace(
            options, flags=flags, stays_open=True, wait_for_approval=True, waits_for_prompt=True
        )
        self._store = Store(options.home / "sessions")
        self._sessions: dict[str, EditorSession] = {}
        self._editor: Editor

    def on_connect(self, conn: Client) -> None:
        self._editor = Editor(conn)

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        about_sessions = client_capabilities and client_capabilities.session
        shows_notices = bool(about_sessions and about_sessions.notices is not None)
        self._editor = self._editor._replace(shows_notices=shows_notices)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            agent_info=schema.Implementation(
                name="wakeline", title="Wakeline", version=__version__
            ),
            auth_methods=[],
        )

    async def new_session(
        self, cwd: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _reported():
            session = EditorSession(self._editor, _folder(cwd), self._options, mcp_servers or ())
            session.prepare_new()
        self._sessions[session.id] = session
        return schema.NewSessionResponse(session_id=session.id, modes=modes.state(session.mode))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.LoadSessionResponse:
        session = await self._reopen(session_id, cwd, mcp_servers, replays=True)
        return schema.LoadSessionResponse(modes=modes.state(session.mode))

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        session = await self._reopen(session_id, cwd, mcp_servers, replays=False)
        return schema.ResumeSessionResponse(modes=modes.state(session.mode))

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        """The cursor is the id of the first session of the next page."""
        with _reported():
            found = await asyncio.to_thread(self._loadable, _folder(cwd) if cwd else None)
            ids = [summary.id for summary in found]
            if cursor and cursor not in ids:
                raise UsageError(f"the cursor {cursor!r} is not from this list; start again")
        start = ids.index(cursor) if cursor else 0
        end = start + _SESSIONS_PER_PAGE
        return schema.ListSessionsResponse(
            sessions=list(map(_listed, found[start:end])), next_cursor=next(iter(ids[end:]), None)
        )

    async def prompt(
        self, session_id: str, prompt: Sequence[prompts.Block], **_: Any
    ) -> schema.PromptResponse:
        with _reported():
            return schema.PromptResponse(stop_reason=await self._open(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _reported():
            await self._open(session_id).set_plan_mode(modes.is_plan(mode_id))

    async def close_session(self, session_id: str, **_: Any) -> None:
        with _reported():
            await self._sessions.pop(self._open(session_id).id).aclose()

    async def aclose(self) -> None:
        sessions, self._sessions = self._sessions.values(), {}
        await asyncio.gather(*(session.aclose() for session in sessions))

    def _open(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise NotFound(f"the session {session_id!r} is not open here; load it first")
        return self._sessions[session_id]

    async def _reopen(
        self, session_id: str, cwd: str, mcp_servers: _Servers, replays: bool
    ) -> EditorSession:
        with _reported():
            folder, log = _folder(cwd), self._store.log_of(session_id)
            if log is None and session_id in self._sessions:  # It has had no prompt yet.
                return self._sessions[session_id]
            if log is None:
                raise NotFound(f"no session {session_id!r} in {self._store.root}")
            summary = await asyncio.to_thread(catalog.summary_of, log)
            _check_loadable(summary, folder)
            options = self._options
            if summary.thread:  # A conversation stays the kind that it is.
                options = replace(options, flags=structs.replace(options.flags, coding=None))
            if earlier := self._sessions.pop(session_id, None):
                await earlier.aclose()
            session = EditorSession(self._editor, folder, options, mcp_servers or (), session_id)
            self._sessions[session_id] = session  # so that it is closed if the editor goes now
            try:
                await session.load(log, replays)
            except BaseException:
                self._sessions.pop(session_id, None)
                await session.aclose()
                raise
        return session

    def _loadable(self, folder: Path | None) -> list[Summary]:
        home = self._options.home
        found = (
            lookup.in_workspace(self._store, workspace_of(folder), home)
            if folder
            else catalog.summaries(self._store, home)
        )
        return [summary for summary in found if summary.kind == "session" and summary.cwd]


@contextmanager
def _reported() -> Iterator[None]:
    """An editor shows an error's message, so that has the cause and the remedy."""
    try:
        yield
    except NoModel as error:
        remedy = "set `model` in wakeline's config.yaml, or run `wakeline acp -m PROVIDER/MODEL`"
        raise RequestError(_INVALID_PARAMS, f"{error}; {remedy}") from None
    except NotFound as error:
        raise RequestError(_NOT_FOUND, str(error)) from None
    except (WakelineError, OSError) as error:
        code = _INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR
        raise RequestError(code, describe(error)) from None


def _folder(cwd: str) -> Path:
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        raise UsageError(f"cwd must be the absolute path of a folder, and {cwd!r} is not")
    return Path(os.path.realpath(cwd))


def _check_loadable(summary: Summary, folder: Path) -> None:
    if summary.kind != "session":
        raise UsageError(
            f"{summary.id} is a {summary.kind}, which an editor cannot host; use `wakeline resume`"
        )
    if summary.cwd and workspace_of(folder) not in lookup.workspaces_of(summary):
        raise UsageError(
            f"the session works in {summary.cwd}, and not in {folder}; open that folder, or move "
            f"the session with `wakeline resume {summary.id} --cwd DIR`"
        )


def _listed(summary: Summary) -> schema.SessionInfo:
    return schema.SessionInfo(
        session_id=summary.id,
        cwd=summary.repository or summary.cwd or "",
        title=summary.title,
        updated_at=summary.updated_at.isoformat(),
    )
