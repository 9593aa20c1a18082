"""Finds the files that a patch changed, each with its diff.

A moved file has its diff under its new name, and an empty one under its old name.
"""

import os
import re

from wakeline.events import jsontext
from wakeline.events.formats.converter import Row, string
from wakeline.events.messages import Call

Diffs = dict[str, str]

_SUCCESS = "Success. Updated the following files:"
_EXIT_CODE = re.compile(r'^Exit code: (\d+)|"exit_code": ?(\d+)')
_HEADING = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_CD = re.compile(r"""(?:^|\n)\s*cd\s+(["']?)(.+?)\1\s*&&\s*apply_?patch""")


def of_event(changes: Row) -> Diffs:
    """Read the `changes` of a `FileChange` item or a `patch_apply_end` event."""
    diffs: Diffs = {}
    for name, change in changes.items():
        kind, facts = change.get("type"), change
        # At first, a change was wrapped in an object whose only key was its type.
        for wrapper in change.keys() & {"add", "delete", "update"}:
            kind, facts = wrapper, change[wrapper]
        if moved_to := facts.get("move_path"):
            diffs[name] = ""
        sign = "+" if kind == "add" else "-"
        lines = string(facts.get("content") or "").removesuffix("\n").split("\n")
        whole = "".join(f"{sign}{line}\n" for line in lines) if facts.get("content") else ""
        diffs[string(moved_to or name)] = string(facts.get("unified_diff") or whole)
    return diffs


def of_call(call: Call, output: str, cwd: str) -> Diffs | None:
    """Read a patch from its call. None means that it is no patch, and no diffs that it failed."""
    is_tool = call.name == "apply_patch"
    if not (is_tool or ("*** Begin Patch" in call.arguments and _SUCCESS in output)):
        return None
    arguments = jsontext.as_object(call.arguments) or {"input": call.arguments}
    given = next(filter(None, map(arguments.get, ("input", "patch", "cmd", "command"))), "")
    text = "\n".join(map(jsontext.as_text, given if isinstance(given, list) else [given]))
    if _SUCCESS not in output:
        code = _EXIT_CODE.search(output)
        if not (int(code[1] or code[2]) == 0 if code else output.startswith("Done!")):
            return {}
    folder = arguments.get("workdir") or arguments.get("working_directory") or ""
    folder = os.path.join(cwd, string(folder), cd[2] if (cd := _CD.search(text)) else "")
    listed = jsontext.as_text((jsontext.as_object(output) or {}).get("output", output))
    diffs: Diffs = {}
    for old, new, hunks in files_in(text):
        # One command may hold several patches, and only some may succeed.
        if is_tool or any(os.path.basename(name) in listed for name in (old, new)):
            for name, diff in ((old, ""), (new, "".join(hunks))):
                path = os.path.normpath(os.path.join(folder, name))
                diffs[path] = diffs.get(path, "") + diff
    return diffs if is_tool else diffs or None


def files_in(patch: str) -> list[tuple[str, str, list[str]]]:
    """Return each file's old name, its new name, and the lines of its hunks."""
    found: list[tuple[str, str, list[str]]] = []
    in_file = False
    for line in patch.split("\n"):
        if heading := _HEADING.match(line):
            name = heading[2].strip()
            old = found.pop()[0] if heading[1] == "Move to" and in_file else name
            found.append((old, name, []))
            in_file = True
        elif line.startswith("*** End Patch"):
            in_file = False
        elif in_file and not line.startswith("*** "):
            found[-1][2].append(f"{line}\n")
    return found
