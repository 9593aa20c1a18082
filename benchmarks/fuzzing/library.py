"""Checks that a skill, command or agent is loaded or named, and that imports stay confined."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.events.vocabulary import Route
from wakeline.runtime.agent.imports import Imports
from wakeline.runtime.config import loader, yamlfile
from wakeline.runtime.library import expansion, templates
from wakeline.runtime.library.library import Library
from wakeline.runtime.library.privacy import Privacy
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.contract import ToolError

_FRONT = b"""\
name: review
description: Reviews a change.
argument-hint: "[file]"
tools: Read, Bash(git diff:*), mcp__db
disallowedTools: [Write]
model: haiku
maxTurns: 3
skills: [review]
user-invocable: true
"""
_BODY = b"""\
Look at $0, $ARGUMENTS[1] and @docs/a.md in ${CLAUDE_SKILL_DIR}. It costs \\$1.
The state: !`git log "$1" -- $ARGUMENTS`
```!
echo '$0'
```
See @../outside.md, @.env and `@code.md`. <!-- @no.md -->
"""
_WORDS = (
    *b"--- : - # [ ] { } \" ' ` !` ``` $ $9 @ @~ @~x/ @/ \\ & *a &a !! | > \0 \xff \r \n \t".split(
        b" "
    ),
    *(b"\n---\n", b" ", b"\xc2\xa0", b'"\\ud800"', b"2026-13-01", b"!!binary ", b"9" * 5000),
    *(unit * 15_000 for unit in (b" ", b"(", b"[", b"`", b"\n", b"```!\n", b'@"', b"a/", b" !`")),
)
_PLACES = ("skills/review/SKILL.md", "commands/review.md", "agents/review.md")


def case(random: Random, folder: Path) -> bool:
    if random.random() < 0.4:
        front = mutations.reshaped(random, yamlfile.document(_FRONT, "the seed"))
        data = b"---\n%s\n---\n%s" % (front, _BODY)
    else:
        data = mutations.spliced(random, b"---\n%s---\n%s" % (_FRONT, _BODY), _WORDS)
    root = folder / "work"
    path = root / ".claude" / random.choice(_PLACES)
    for file in (path, root / "docs/a.md", root / ".env", folder / "outside.md"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data if file == path else b"Text.")
    loaded = loader.defaults()
    privacy = Privacy(Workspace(root, root, root, folder / ".wakeline", False), loaded)
    found = Library(privacy).refresh()
    assert found.prompts or found.agents or str(path) in found.problems[0], "it was passed over"
    shown: list[object] = [found.problems]
    for agent in found.agents.values():
        parent = templates.Parent("coder", Route("p", "m"), None)
        template = templates.of(agent, {}, loaded.config, parent)
        shown += [template.id, template.description, templates.without_effect(agent)]
    for prompt in found.prompts.values():
        shown += [prompt.description, expansion.for_model(prompt).name]
        with suppress(ToolError):
            shown += expansion.for_user(prompt, random.choice(("", "a 'b c'", "it's $0 `x`"))).parts
    json.dumps(shown, ensure_ascii=False, default=str).encode()  # All of it must be valid Unicode.
    text = data.decode(errors="replace")
    for imported, _ in Imports(privacy).of(root / "CLAUDE.md", text, True, 0, set()):
        assert imported == root / "docs/a.md", f"{imported} was imported"
    return not found.problems
