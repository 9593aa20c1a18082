"""A gate is judged by the runtime, from evidence. Where that is missing, it fails."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from wakeline.events.disk import open_regular
from wakeline.projections.runs import Run, Visit
from wakeline.runtime.config.workflows import Check, Node
from wakeline.runtime.session.log import Session
from wakeline.runtime.workflows.changeset import Changesets
from wakeline.runtime.workflows.node_calls import NodeCalls, Outcome
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system.files import unspelt
from wakeline.tools.system.snapshots import entries
from wakeline.tools.workers.output import plain

_NONE_RAN = re.compile(
    r"(?im)\bno tests? (ran|found|to run|were found|collected|files|specified|is available)"
    r"|\b(ran|running|collected|executed) 0 (tests|items)|^[^\w\n]*(tests|pass) 0$|\btests run: 0\b"
    r"|\b0 (passing|passed|examples|tests)\b|^=* ?\d+ (skipped|deselected)\b.* in \d"
    r"|^Tests: +\d+ skipped, \d+ total|(?s:\bRan (?P<all>\d+) tests? .*OK \(skipped=(?P=all)\))"
)
_SOME_RAN = re.compile(
    r"(?im)\b[1-9]\d* (passed|passing|examples)\b|^[^\w\n]*pass [1-9]|\btests run: [1-9]"
    r"|^ok\s+\S+\s+(\d[\d.]*s|\(cached\))(\s+coverage: .*statements.*(?<!to run\]))?$"
)
_CANNOT_RUN = (None, 126, 127)  # refused, or no such program


class Finding(NamedTuple):
    ok: bool
    text: str
    is_environment: bool = False  # no change of the code could mend it


@dataclass
class Gates:
    _session: Session
    _workspace: Workspace
    _test_command: str | None
    _calls: NodeCalls
    _changesets: Changesets
    _stop_jobs: Callable[[str], Awaitable[None]]

    @property
    def _run(self) -> Run:
        return self._session.state.run

    async def judge(self, visit: Visit, node: Node) -> Outcome:
        await self._stop_jobs("a workflow's gate is checking the workspace")
        run, changesets = self._run, self._changesets
        # Before a kill, this visit may have run its commands already.
        before = await changesets.current(set(await changesets.changed_in(visit)) - run.files)
        commands = [command for check in node.checks if (command := self._command_of(check))]
        # A kill or a cancellation ends the turn, and the files may have changed by the next.
        key = f"{visit.started.id}:turn{self._calls.turn}"
        outcome = await self._run_checks(key, visit, node)
        made = await changesets.made_by(visit, before, commands)
        # A tracked file is a by-product only if each pass writes it. Or else a formatter or a
        # person has changed it meanwhile, and it belongs in the commit.
        tracked = made & await asyncio.to_thread(changesets.tracked) if made else set()
        written = {name: self._written_at(name) for name in tracked}
        after = await changesets.current(made - tracked)
        is_changed = any(before.files.get(name) != entry for name, entry in after.files.items())
        if outcome.ok and (is_changed or tracked):  # This version has not been checked yet.
            outcome = await self._run_checks(f"{key}:again", visit, node)
            made = await changesets.made_by(visit, before, commands)
            tracked = {name for name in tracked if self._written_at(name) == written[name]}
            after = await changesets.current(made - tracked)
        return outcome._replace(digest=after.digest, byproducts=tuple(sorted(made - tracked)))

    def _written_at(self, name: str) -> int | None:
        found = entries.stat_of(self._workspace.root, unspelt(name))
        return found.st_ctime_ns if found else None

    def _command_of(self, check: str | Check) -> str | None:
        if isinstance(check, Check):
            return check.command
        return self._test_command if check == "tests" else None

    async def _run_checks(self, key: str, visit: Visit, node: Node) -> Outcome:
        findings = [
            await self._check(f"{key}:check{number}", check, visit, node)
            for number, check in enumerate(node.checks, 1)
        ]
        report = "\n".join(f"{'passed' if f.ok else 'FAILED'}: {f.text}" for f in findings)
        if all(finding.ok for finding in findings):
            return Outcome(True, report, node.on_pass)
        if any(finding.is_environment for finding in findings):
            return Outcome(False, f"the environment is at fault, not the code\n{report}")
        retries = self._failures_of(visit.started.node)
        return Outcome(False, report, node.on_fail if retries < node.max_retries else None)

    def _failures_of(self, gate: str) -> int:
        """The count starts again after a resume, and when a person has asked for changes."""
        failures = 0
        for ended in self._run.ended:
            if ended.reason == "revise" or self._run.visits[ended.id].is_spent:
                failures = 0
            elif ended.node == gate and ended.status == "failed" and not ended.reason:
                failures += 1
        return failures

    async def _check(self, key: str, check: str | Check, visit: Visit, node: Node) -> Finding:
        if check == "tests":
            if not (command := self._test_command):
                return Finding(False, "there is no test command; set `test_command`", True)
            found = await self._command(key, command, node)
            if ran_no_test(found.text) and not found.is_environment:
                return Finding(False, f"no test ran: {found.text}")
            return found
        if not isinstance(check, Check):
            made = set(await self._changesets.changed_in(visit)) - self._run.files
            left = (await self._changesets.current(made)).uncommitted
            return Finding(
                not left,
                f"not committed: {', '.join(left)}" if left else "nothing is left to commit",
            )
        if check.command:
            return await self._command(key, check.command, node)
        if check.file:
            found_it = _has_content(self._workspace.cwd / check.file)
            return Finding(
                found_it, f"{check.file} is {'there' if found_it else 'missing or empty'}"
            )
        return await self._changes(check)

    async def _command(self, key: str, command: str, node: Node) -> Finding:
        more = {"timeout_sec": node.timeout_sec, "network": node.network}
        ran = await self._calls.run(key, command, repeatable=True, **more)
        return Finding(ran.ok, f"`{command}`\n{ran.text}", ran.exit_code in _CANNOT_RUN)

    async def _changes(self, check: Check) -> Finding:
        workspace, visits = self._workspace.root, self._run.visits_to(check.changes or "")
        before = self._run.ended[: visits[0].ended_before] if visits else []
        names = {name for visit in visits if visit.ended for name in visit.ended.files}
        names -= {name for ended in before for name in ended.files}
        if visits and visits[0].mark:  # a change that was taken back is none
            names &= set(await self._changesets.changed_in(visits[0]))
        if glob := check.matching:
            names = {
                n for n in names if fnmatchcase(n, glob) and _has_content(workspace / unspelt(n))
            }
        if names:
            return Finding(True, f"`{check.changes}` changed {', '.join(sorted(names)[:20])}")
        wanted = f"no {glob} file with content" if glob else "no file"
        return Finding(False, f"`{check.changes}` changed {wanted}, beyond those of earlier nodes")


def ran_no_test(output: str) -> bool:
    """This knows the common test runners' output. For others, only the exit code counts."""
    text = plain(output)
    return bool(_NONE_RAN.search(text)) and not _SOME_RAN.search(text)


def _has_content(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            return bool(file.read(1 << 16).strip())
    except (OSError, ValueError):
        return False
