"""What a caller chooses when it opens a session."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.events import store
from wakeline.events.vocabulary import Flags
from wakeline.runtime.calls.values import AfterTool
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.policy.limits import SharedBudget, Throttle
from wakeline.runtime.workspace.location import Movable
from wakeline.tools import registry
from wakeline.tools.contract import AnyTool
from wakeline.tools.mcp.definition import McpServer
from wakeline.tools.provider import ToolProvider

if TYPE_CHECKING:
    from wakeline.runtime.setup.mcp import McpServers
    from wakeline.runtime.workspace.confinement import Confinement


@dataclass(frozen=True)
class Options:
    model: str | None = None
    flags: Flags = field(default_factory=Flags)
    trust: bool = False
    worktree: bool = False
    plan: bool = False  # enter plan mode; False leaves a stored session's mode as it is
    wait_for_approval: bool = False
    keeps_jobs: bool = False  # the tree does not park while a background job runs
    no_wait: bool = False  # stop the background children when the root is done
    retries: bool = True  # a resume tries a failed, paused or cancelled turn again
    stays_open: bool = False  # the root waits for messages until it is closed
    waits_for_prompt: bool = False  # with `stays_open`, unfinished work continues only at a prompt
    home: Path = field(default_factory=store.home)
    tools: Mapping[str, AnyTool] = field(default_factory=registry.available)
    providers: Sequence[Callable[[], ToolProvider]] = ()  # each session makes its own from these
    # These beat configured servers of the same name. `${VAR}` is not expanded in them.
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    # The servers, if the caller has started them ahead of the session. The session closes them.
    started_servers: "McpServers | None" = None
    # With this, nothing can loosen the config, and some paths are kept from every program.
    confinement: "Confinement | None" = None
    after_tool: AfterTool | None = None
    movable: Movable | None = None
    budgets: Sequence[SharedBudget] = ()  # that the tree shares with other trees
    throttle: Throttle | None = None
    config: Loaded | None = None  # used instead of the user's and the project's files
