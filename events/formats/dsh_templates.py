"""dsh's subagent-templates plugin ties children to parents in a file beside the store."""

from pathlib import Path

import msgspec

from wakeline.events.disk import open_regular
from wakeline.events.messages import Record


class Link(Record, frozen=True):
    parent_session_id: str
    name: str | None = None
    template_id: str | None = None


Links = dict[str, Link]  # by the child's id


class _Tables(Record, frozen=True):
    children: Links


class _Storage(Record, frozen=True):
    tables: _Tables


def template_links(root: Path) -> Links:
    """Read the plugin's links. `root` is dsh's `sessions` folder, or its home."""
    for home in (root.parent, root):
        try:
            with open_regular(home / "storages" / "subagent_templates.json") as file:
                return msgspec.json.decode(file.read(), type=_Storage).tables.children
        except (OSError, ValueError, RecursionError):
            continue
    return {}


def linked_children(links: Links, parent_id: str) -> list[str]:
    return [child_id for child_id, link in links.items() if link.parent_session_id == parent_id]
