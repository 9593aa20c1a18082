"""Puts values into a command line so that they stay text, whichever quotes they stand in."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from tree_sitter import Node

from wakeline.tools.system.shell.parser import bash_parser

# Inside these, quoting has its usual meaning. In arithmetic and here-documents, it does not.
_ORDINARY = frozenset(
    """
    program list pipeline subshell compound_statement negated_command redirected_statement command
    command_name concatenation string variable_assignment file_redirect herestring_redirect
    command_substitution if_statement elif_clause else_clause for_statement while_statement
    do_group test_command unary_expression binary_expression
    """.split()  # noqa: SIM905
)
_STAND_IN = "value"


class Value(NamedTuple):
    text: str  # what stands inside quotes
    words: Sequence[str]  # what stands outside them


def join(pieces: Sequence[str | Value]) -> str:
    """Raises `ValueError` if a value with special characters stands where no quoting is safe."""
    sketch = [(piece if isinstance(piece, str) else _STAND_IN).encode() for piece in pieces]
    root, at, line = bash_parser().parse(b"".join(sketch)).root_node, 0, []
    for piece, data in zip(pieces, sketch, strict=True):
        if isinstance(piece, Value):
            node = None if root.has_error else root.descendant_for_byte_range(at, at + len(data))
            piece = _quoted(piece, node)
        line.append(piece)
        at += len(data)
    return "".join(line)


def _quoted(value: Value, node: Node | None) -> str:
    match node.type if node and _is_ordinary(node.parent) else None:
        case "word":
            return shlex.join(value.words)
        case "string_content":
            return re.sub(r'([\\"$`])', r"\\\1", value.text)
        case "raw_string":
            return value.text.replace("'", "'\\''")
    if re.fullmatch(r"[\w./-]*", value.text):
        return value.text
    raise ValueError("an argument with spaces or special characters cannot be quoted at its place")


def _is_ordinary(node: Node | None) -> bool:
    while node:
        opening = node.children[0].type if node.children else ""
        if node.type not in _ORDINARY or opening in ("`", "[[", "(("):
            return False
        node = node.parent
    return True
