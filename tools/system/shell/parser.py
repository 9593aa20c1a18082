"""Finds the simple commands in a bash line, and says whether that is sure to be all of them.

tree-sitter-bash misses some constructs without reporting an error, so a line is vouched for only
if it is made of a short list of plain node types.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from wakeline.tools.system.shell.facts import Word

_PLAIN_NODES = frozenset(
    """
    program list pipeline subshell negated_command redirected_statement command command_name
    word number string string_content raw_string concatenation simple_expansion variable_name
    special_variable_name variable_assignment file_redirect file_descriptor comment
    heredoc_redirect heredoc_start heredoc_body heredoc_end
    """.split()  # noqa: SIM905
)
# Others, such as PATH or GIT_SSH_COMMAND, change what a program runs.
_HARMLESS_VARIABLE = re.compile(r"CI|DEBUG|LANG|LC_\w+|TZ|NO_COLOR|NODE_ENV|PYTHONPATH")
_SUBSTITUTION = re.compile(r"`([^`]*)`|\$\((.*)\)", re.DOTALL)
_MAX_LENGTH = 200_000  # more than the kernel lets one argument be
_MAX_DEPTH = 8
# This also counts here-documents. After a syntax error, parsing is quadratic in their number.
_MAX_PIPES = 5000


@dataclass
class Parsed:
    commands: list[list[Word]] = field(default_factory=list)
    redirected: list[Word] = field(default_factory=list)  # the files
    documents: list[str] = field(default_factory=list)  # here-documents and here-strings
    doubt: str | None = None  # why the line cannot be vouched for
    is_incomplete: bool = False  # A part of it was not parsed, or not as bash would.
    alone: bool = False  # one command of literal words, and nothing else


def parse(line: str, depth: int = 0) -> Parsed:
    parsed = _parse_as_written(line, depth)
    if "\\\n" in line:
        # Bash joins these lines even inside a word, but not in a comment. Take both readings.
        joined = _parse_as_written(line.replace("\\\n", ""), depth)
        if joined.commands != parsed.commands:
            parsed.commands += joined.commands
            parsed.redirected += joined.redirected
            parsed.is_incomplete |= joined.is_incomplete
            parsed.doubt, parsed.alone = "a line break inside a word", False
    return parsed


@cache
def bash_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _parse_as_written(line: str, depth: int) -> Parsed:
    pipes = line.count("|") + line.count("<<")
    if len(line) > _MAX_LENGTH or depth > _MAX_DEPTH or pipes > _MAX_PIPES:
        return Parsed(doubt="too long or too deeply nested", is_incomplete=True)
    source = line.encode(errors="replace")
    root = bash_parser().parse(source).root_node
    parsed = Parsed(doubt="a syntax error", is_incomplete=True) if root.has_error else Parsed()
    if re.search(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f]", line):
        parsed.doubt, parsed.is_incomplete = "a control character", True
    types = set()
    for node, parent in _descendants(root):
        types.add(node.type)
        if not parsed.is_incomplete and (misreading := _misreading(node, source)):
            parsed.doubt, parsed.is_incomplete = parsed.doubt or misreading, True
        parsed.doubt = parsed.doubt or _doubt(node)
        _collect(node, parent, parsed, depth)
    compound = types & {"list", "pipeline", "subshell", "variable_assignment", "heredoc_redirect"}
    if len(parsed.commands) == 1 and not (parsed.doubt or parsed.redirected or compound):
        parsed.alone = all(word.literal or word.glob for word in parsed.commands[0])
    return parsed


def _descendants(root: Node) -> Iterator[tuple[Node, Node]]:
    """Yield each node with its parent. `Node.parent` searches from the root, which can be slow."""
    stack = [(root, root)]
    while stack:
        node, parent = stack.pop()
        yield node, parent
        stack += ((child, node) for child in reversed(node.named_children))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _doubt(node: Node) -> str | None:
    kind = node.type
    if kind not in _PLAIN_NODES:
        return kind.replace("_", " ")
    if kind == "variable_assignment" and not _HARMLESS_VARIABLE.fullmatch(_text(node.children[0])):
        return f"setting {_text(node.children[0])}"
    if kind == "file_redirect" and len(node.children_by_field_name("destination")) > 1:
        return "arguments after a redirection"
    if _may_hide_commands(node) and re.search(r"`|\$[({\[]", re.sub(r"\\.", "", _text(node))):
        return "command substitution"
    return None


def _misreading(node: Node, source: bytes) -> str | None:
    """Say where bash may read the line differently, and so run a command that was not found."""
    kind = node.type
    if kind == "comment":
        before = source[max(node.start_byte - 2, 0) : node.start_byte]
        if before and (not before[-1:].isspace() or before.startswith(b"\\")):
            return "a # inside a word"
    if kind in ("command", "file_redirect", "concatenation", "simple_expansion"):
        for gap in (source[a.end_byte : b.start_byte] for a, b in pairwise(node.children)):
            if gap.replace(b"\\\n", b"").strip(b" \t"):
                return "a word that the parser skipped"
    if kind == "word" and re.search(r"[\s$`;&|<>()'\"]", re.sub(r"\\.", "", _text(node))):
        return "a word that the parser misread"
    if kind == "variable_assignment" and not re.match(r"[A-Za-z_]", _text(node)):
        return "a program that looks like an assignment"
    if kind == "heredoc_start" and not re.fullmatch(r"(['\"]?)\w+\1", _text(node)):
        return "an unusual here-document"
    if kind == "heredoc_end" and not _ends_where_bash_does(node, source):
        return "an unusual here-document"
    return None


def _ends_where_bash_does(end: Node, source: bytes) -> bool:
    """Bash ends a here-document at the first line that is the delimiter and nothing else."""
    start = next(c for c in (end.parent or end).children if c.type == "heredoc_start")
    line = rb"\n(" + re.escape((start.text or b"").strip(b"'\"")) + rb")(?=\n|\Z)"
    first = re.compile(line).search(source, start.end_byte)
    return first is not None and first.span(1) == (end.start_byte, end.end_byte)


def _may_hide_commands(node: Node) -> bool:
    if node.type == "heredoc_body" and node.parent:
        start = next((c for c in node.parent.children if c.type == "heredoc_start"), node)
        return not _text(start).startswith(("'", '"', "\\"))
    return node.type in ("word", "string_content", "regex")


def _collect(node: Node, parent: Node, parsed: Parsed, depth: int) -> None:
    if node.type == "command":
        parsed.commands.append(_words_of(node, parent))
    elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
        if target.type != "number" and _text(target) != "/dev/null":
            parsed.redirected.append(_word(target))
    elif node.type == "heredoc_body":
        parsed.documents.append(_text(node))
    elif node.type == "herestring_redirect":
        parsed.documents += [_word(child).text for child in node.named_children]
    if _may_hide_commands(node):
        for ticked, bracketed in _SUBSTITUTION.findall(_text(node)):
            inner = parse(ticked or bracketed, depth + 1)
            parsed.commands += inner.commands
            parsed.is_incomplete |= inner.is_incomplete


def _words_of(command: Node, parent: Node) -> list[Word]:
    nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
    if parent.type == "redirected_statement":
        for redirect in parent.children_by_field_name("redirect"):  # `git >log push`
            nodes += redirect.children_by_field_name("destination")[1:]
            nodes += redirect.children_by_field_name("argument")
    return [_word(node) for node in nodes]


def _word(node: Node) -> Word:
    kind, text = node.type, _text(node)
    if kind in ("command_name", "concatenation"):
        parts = [_word(child) for child in node.children]
        text, glob = "".join(part.text for part in parts), any(part.glob for part in parts)
        braces = "{" in text and ("," in text or ".." in text)
        dynamic = any(not (part.literal or part.glob) for part in parts)
        if braces and any(_text(child) == "{" for child in node.children):
            return Word(text, literal=False, glob=not dynamic)
        return Word(text, not (glob or dynamic), glob and not dynamic)
    if kind == "raw_string":
        return Word(text[1:-1])
    if kind == "string":
        literal = all(child.type == "string_content" for child in node.named_children)
        return Word(re.sub(r'\\([$`"\\])', r"\1", text[1:-1]), literal)
    if kind == "ansi_c_string":
        return Word(re.sub(r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3}))", _escaped, text[2:-1]))
    if kind in ("word", "number") or not node.is_named:
        glob = bool(re.search(r"[*?\[]", re.sub(r"\\.", "", text)))
        return Word(re.sub(r"\\(.)", r"\1", text), not glob and text != "$", glob)
    return Word(text, literal=False)


def _escaped(match: re.Match[str]) -> str:
    return chr(int(match[1], 16) if match[1] else int(match[2], 8))
