"""Follows the branches of a Claude Code transcript, to tell what a rewind takes back.

Rows name their parents, but parallel results branch without any rewind. So the tree here is
coarser: a node is a prompt, a summary, or a reply with all its results.
"""

from dataclasses import dataclass, field

from wakeline.events.formats.converter import Row


@dataclass(eq=False, slots=True)
class Node:
    # This is the node before it in the model's context. A summary has the root, as a first prompt.
    parent: "Node | None" = field(repr=False)
    depth: int
    mark: int  # where its events start, for `TranscriptConverter.rewind`
    offsets: list[int]  # of its rows
    reply_id: str | None = None


class Branches:
    def __init__(self) -> None:
        self._root = self._tip = Node(None, 0, 0, [])
        self._nodes: dict[str, Node] = {}  # by the uuid of each row
        self._is_linked = False  # Some row has named its parent.
        self._summary: Node | None = None
        self._preserved: list[object] = []  # the rows that a compaction keeps after its summary

    def attach(self, row: Row) -> None:
        """Note any row. Unless it proves to be a message, it belongs to its parent's node."""
        parent = self._node(row.get("parentUuid"))
        self._is_linked |= parent is not None
        # These are written from the side, and may name a parent that is long past.
        is_aside = row.get("type") == "progress" or row.get("subtype") == "api_error"
        self._place(row.get("uuid"), self._tip if is_aside else self._parent_of(row))
        if row.get("subtype") == "compact_boundary":
            self._place(row.get("uuid"), self._tip)
            self._preserved = _preserved_by(row)

    def repeat(self, row: Row) -> None:
        """A row that is written again after a summary was kept by the compaction."""
        node = self._node(row.get("uuid"))
        if node and self._summary and node.mark < self._summary.mark:
            self._place(row.get("uuid"), self._tip)

    def add_prompt(self, row: Row, mark: int, offset: int) -> None:
        self._grow(row, Node(self._tip, self._tip.depth + 1, mark, [offset]))

    def add_reply(self, row: Row, reply_id: str, mark: int, offset: int) -> None:
        if self._tip.reply_id == reply_id:
            self.add_result(row, offset)
        else:
            self._grow(row, Node(self._tip, self._tip.depth + 1, mark, [offset], reply_id))

    def add_result(self, row: Row, offset: int) -> None:
        self._tip.offsets.append(offset)
        self._place(row.get("uuid"), self._tip)

    def add_summary(self, row: Row, mark: int, offset: int) -> None:
        self._summary = Node(self._root, 1, mark, [offset])
        self._grow(row, self._summary)
        for uuid in self._preserved:
            self._place(uuid, self._summary)

    def move_to(self, prompt: Row) -> tuple[list[Node], list[Node]]:
        """Go to a prompt's parent. Return the nodes that leave the context, and those that return.

        Both lists are in the conversation's order.
        """
        left: list[Node] = []
        regained: list[Node] = []
        old, new = self._tip, self._parent_of(prompt)
        self._tip = new
        while old is not new:
            if old.depth >= new.depth:
                left.append(old)
                old = old.parent or self._root
            else:
                regained.append(new)
                new = new.parent or self._root
        return left[::-1], regained[::-1]

    def _parent_of(self, row: Row) -> Node:
        """A null parent is the very start. A parent that is missing or unknown tells nothing."""
        if row.get("parentUuid", "") is None and self._is_linked:
            return self._root
        return self._node(row.get("parentUuid")) or self._tip

    def _grow(self, row: Row, node: Node) -> None:
        self._tip = node
        self._place(row.get("uuid"), node)

    def _node(self, uuid: object) -> Node | None:
        return self._nodes.get(uuid) if isinstance(uuid, str) else None

    def _place(self, uuid: object, node: Node) -> None:
        if isinstance(uuid, str):
            self._nodes[uuid] = node


def _preserved_by(boundary: Row) -> list[object]:
    about = boundary.get("compactMetadata") or {}
    segment, messages = about.get("preservedSegment") or {}, about.get("preservedMessages") or {}
    return [segment.get("headUuid"), segment.get("tailUuid"), *(messages.get("uuids") or ())]
