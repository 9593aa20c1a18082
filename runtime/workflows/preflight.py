"""Checks what a workflow needs, before its first request is paid for.

A run is refused only if it cannot complete: every way through its graph meets a node that is sure
to fail. All other findings are warnings.
"""

import os
import shlex
import shutil
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wakeline.events.errors import UsageError
from wakeline.runtime.config import loader
from wakeline.runtime.config.proposal import propose
from wakeline.runtime.config.workflows import Check, Node, Workflow
from wakeline.runtime.policy.gate import decide, flags_to_allow
from wakeline.runtime.policy.protection import Protection
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.workflows import destination
from wakeline.runtime.workflows.node_calls import for_commands
from wakeline.runtime.workspace import gh_token
from wakeline.tools.builtin.bash import BASH, BashArguments
from wakeline.tools.system import git
from wakeline.tools.system.files import Files
from wakeline.tools.system.sandbox.program import is_within, which
from wakeline.tools.system.shell.parser import parse

_INSTALLED = (".venv", "venv", "node_modules", "vendor/bundle")  # Git usually ignores these.


class _Finding(NamedTuple):
    text: str  # It follows the name of the node, and gives the cure.
    is_fatal: bool = False  # The node is sure to fail, with no edge to take.


def check(
    workflow: Workflow, setup: Setup, branch: str | None, commit: str | None = None
) -> list[str]:
    """Return the warnings, or raise `UsageError`. `setup` is as if the run worked in place.

    With `commit`, the run has a worktree that starts there.
    """
    needs = _Needs(workflow, setup, branch, commit)
    found = [(name, one) for name, node in workflow.nodes.items() for one in needs.of(node)]
    fatal = [(name, finding) for name, finding in found if finding.is_fatal]
    if not _can_reach(workflow, workflow.start, None, {name for name, _ in fatal}):
        raise UsageError(f"`{workflow.workflow}` was not started: {'. Also, '.join(_said(fatal))}")
    return _said(found)


def _said(found: list[tuple[str, _Finding]]) -> list[str]:
    """What holds for several nodes is said once, of the first."""
    first: dict[str, str] = {}
    for name, finding in found:
        first.setdefault(finding.text, name)
    return [f"the node `{name}` {text}" for text, name in first.items()]


def _can_reach(workflow: Workflow, start: str, join: str | None, broken: Collection[str]) -> bool:
    """Tell whether some path leads to the join, or to an end, past no broken node."""
    pending = [start]
    for name in pending:
        if name == join or name not in workflow.nodes:
            return True
        node = workflow.nodes[name]
        if node.type == "parallel":
            passes = all(_can_reach(workflow, one, node.join, broken) for one in node.branches)
            targets = [node.join or ""] if passes else []
        else:
            targets = [] if name in broken else [*node.onward, *node.edges]
        pending += [target for target in dict.fromkeys(targets) if target not in pending]
    return not broken  # A graph with no end is not this check's business.


class _Needs:
    def __init__(
        self, workflow: Workflow, setup: Setup, branch: str | None, commit: str | None
    ) -> None:
        self._setup, self._config, self._branch = setup, setup.config, branch
        self._root = setup.workspace.root
        self._commit = commit or git.head(self._root)
        self._has_worktree = bool(commit or (self._commit and not workflow.conversation))

    def of(self, node: Node) -> Iterator[_Finding]:
        match node.type:
            case "task" | "decide":
                yield from self._role(node.role)
            case "code":
                yield from self._command(node.command or "", node.network)
            case "gate":
                if "tests" in node.checks:
                    yield from self._tests(node)
                for one in node.checks:
                    if isinstance(one, Check) and one.command:
                        yield from self._command(one.command, node.network)
            case "git" if not self._commit:
                yield _Finding(
                    f"will be skipped, because {self._why_no_git()}; "
                    "the run changes your files in place"
                )
            case "git":
                if self._config.sandbox == "read-only":
                    yield _Finding("will have nothing to commit, since the sandbox is read-only")
                if node.action == "pull_request":
                    yield from self._pull_request()

    def _why_no_git(self) -> str:
        if (self._root / ".git").exists():
            try:
                git.run(self._root, "rev-parse", "--git-dir")
            except git.GitError as error:  # Git refuses a repository that another user owns.
                return str(error)
        return f"{self._root} is no git repository with a commit"

    def _role(self, name: str) -> Iterator[_Finding]:
        """Models, keys and prices have been checked. Workers that are optional warn themselves."""
        if self._setup.loaded.roles[name].runtime == "claude":
            from wakeline.tools.workers import terminal

            if not which("claude", self._root):
                text = f"has the role `{name}`, which needs Claude Code; put `claude` on the PATH"
                yield _Finding(text, True)
            elif cause := terminal.trouble():
                yield _Finding(f"has the role `{name}`, whose worker cannot run: {cause}", True)

    def _tests(self, node: Node) -> Iterator[_Finding]:
        config = self._config
        if not (command := config.test_command or config.workers.test_command):
            yield _Finding(f"needs `test_command`, which is not set; {self._how_to_set()}", True)
            return
        yield from self._command(command, node.network, "`test_command`")
        installed = next((name for name in _INSTALLED if (self._root / name).is_dir()), None)
        if installed and self._has_worktree and not config.setup_command:
            example = propose(self._root).lines().get("setup_command")
            if example and not git.run(self._root, "ls-files", "--", installed):
                yield _Finding(
                    f"tests in a new worktree, which lacks your {installed}; if the tests need "
                    f"it, set `{example}`"
                )

    def _how_to_set(self) -> str:
        if self._setup.workspace.confinement:  # The checkout is gone by the time this is read.
            return (
                "set it in the worker's config.yaml, or push it in .wakeline/config.yaml and run "
                "`wakeline fleet trust` on the worker"
            )
        project, config = self._setup.workspace.project, self._config
        lines = propose(self._root).lines()
        wanted = [f"`{line}`" for key, line in lines.items() if not getattr(config, key)]
        folder = project / loader.PROJECT_FOLDER
        is_set_up = bool(loader.read_files(folder))
        if "test_command" not in lines:
            wanted = ["`test_command: COMMAND`"]
        elif not is_set_up:
            return f"run `wakeline init --accept`, which sets {' and '.join(wanted)}"
        first = "" if is_set_up else "run `wakeline init`, "
        return (
            f"{first}put {' and '.join(wanted)} in {folder}/config.yaml, and run `wakeline trust`"
        )

    def _command(self, line: str, network: bool, what: str = "its command") -> Iterator[_Finding]:
        yield from self._refusal(line, network, what)
        parsed = parse(line)
        if not (parsed.commands and parsed.commands[0] and parsed.commands[0][0].literal):
            return
        program = parsed.commands[0][0].text
        # Only the start of the line is sure to run, and `||` or a pipe would hide its failure.
        is_decisive = line.split()[0] == program and not set("|;\n&(") & set(line.replace("&&", ""))
        if "/" in program:  # A task may write it.
            is_missing = not (self._setup.workspace.cwd / os.path.expanduser(program)).exists()
            if is_missing and self._config.setup_command and not self._has_worktree:
                yield _Finding(
                    f"needs {program}, which is missing; `setup_command` runs only in a new "
                    "worktree, so run it here yourself"
                )
            return
        if not is_decisive or _is_known(program):
            return
        is_sure = not self._may_be_installed()
        if is_sure or not (self._has_worktree and self._config.setup_command):
            text = f"needs `{program}` for {what}, and it is not on the PATH; install it, or change"
            yield _Finding(f"{text} {what}", is_sure)

    def _may_be_installed(self) -> bool:
        """Tell whether `setup_command` or a task could put a program on the PATH."""
        if not self._setup.sandbox.program:
            return True
        extra = (self._root / os.path.expanduser(name) for name in self._config.writable_paths)
        writable = [*([] if self._has_worktree else [self._root]), *map(Path.resolve, extra)]
        return any(is_within(entry, writable) for entry in os.get_exec_path())

    def _refusal(self, line: str, network: bool, what: str) -> Iterator[_Finding]:
        """The run itself may be stricter, since this leaves out the protected files."""
        setup, place = for_commands(self._setup), self._setup.workspace
        policy = setup.gate_policy(Protection(place.root, place.home, place.home))
        policy = replace(policy, in_worktree=policy.in_worktree or self._has_worktree)
        needs = BASH.needs(BashArguments(line, network=network), Files(place.cwd))
        decision = decide(policy.with_saved(setup.saved_prefixes.read().rules), BASH, needs)
        if decision.verdict != "refuse" or decision.rule.startswith("never:"):
            return
        if not decision.asks:
            yield _Finding(f"may not run {what}: {decision.reason.rstrip('.')}", True)
            return
        yield _Finding(
            f"needs approval for {what} ({decision.reason}), and the gate's mode `{policy.mode}` "
            f"asks nobody; start with {flags_to_allow(decision)}",
            True,
        )

    def _pull_request(self) -> Iterator[_Finding]:
        assert self._commit is not None
        if not (target := destination.find(self._root, self._branch, self._commit)):
            yield _Finding("will commit but open no pull request, because there is no remote")
            return
        otherwise = "or use a workflow whose git node has `action: commit`"
        if not self._has_worktree:
            yield _Finding(
                f"pushes only a run's own branch; drop `conversation`, {otherwise}", True
            )
            return
        yield from self._refusal(shlex.join(target.push("wakeline/run")), False, "the push")
        yield from self._refusal(shlex.join(target.create("wakeline/run")), False, "`gh pr create`")
        if target.repository is None:
            yield _Finding(f"may open no pull request, as `{target.base.remote}` is not on GitHub")
        elif not _is_known("gh"):
            yield _Finding(f"needs `gh`, the GitHub CLI; install it, {otherwise}", True)
        elif gh_token.login(host := target.repository.host, self._root).is_missing:
            cure = f"run `gh auth login --hostname {host}`, {otherwise}"
            yield _Finding(f"needs gh to be signed in; {cure}", True)
        if count := destination.unpublished(self._root, target.base, self._commit):
            yours = "1 commit" if count == 1 else f"{count} commits"
            yield _Finding(f"will open a pull request for {target.base} with {yours} of yours too")


def _is_known(program: str) -> bool:
    """Bash also knows its built-ins, and the functions that the user has exported."""
    if shutil.which(program):
        return True
    words = ["/bin/bash", "-c", 'type -t -- "$0"', program]
    try:
        return subprocess.run(words, cwd="/", input=b"", capture_output=True).returncode == 0
    except (OSError, ValueError):
        return True
