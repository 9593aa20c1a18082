"""The content of an export. Events are masked before anything renders or shortens them."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from wakeline.events import attachments, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.attachments import Attachment
from wakeline.events.codec import decode_event
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.messages import Usage
from wakeline.events.reader import Reader
from wakeline.events.secrets import Masker
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.family import WORKER
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree
from wakeline.replay.export.frozen import FrozenLog
from wakeline.replay.labels import child_status, count
from wakeline.replay.patches import CallDiffs
from wakeline.replay.transcript import Entry, transcript, worker_tree
from wakeline.replay.usage.charges import Charge
from wakeline.replay.usage.costs import paid_by, tree_with_charges
from wakeline.tools import registry
from wakeline.tools.system.files import workspace_of
from wakeline.tools.system.secretfiles import SecretFiles

# Titles can be cut anywhere and are seen first, so shorter remains of a secret are masked in them.
TITLE_MIN_MATCH = 4


class Member(NamedTuple):
    """A row in the tree of sessions. A child that left no log has no summary."""

    depth: int
    name: str
    kind: str
    status: str
    summary: Summary | None


class Document:
    """A session tree to export.

    It works on a frozen copy of each log, so nothing that a running session appends can escape the
    masking. The secret values of `env` and of the workspaces' `.env` files are masked too.
    Images cannot be masked, so they are either included as they are or left out.
    """

    def __init__(
        self,
        tree: Tree,
        masked: bool = True,
        env: Mapping[str, str] | None = None,
        logs: Mapping[str, FrozenLog] | None = None,
        with_images: bool = False,
    ) -> None:
        tree, charges = tree_with_charges(tree)
        self._tree = tree
        self._costs = {
            _request_key(c.session, c.request.time, c.request.usage): c.usd for c in charges
        }
        self._masker = Masker() if masked else None
        self._logs = dict(logs or {})  # by path
        self._learnt: set[str] = set()  # the paths of the logs whose secrets are known
        self._diffs: dict[tuple[str, int], str] = {}  # by a log's path and a snapshot's order
        self._found = list(self._gather(tree, 0, set()))
        self.summaries = [member.summary for member in self._found if member.summary]  # unmasked
        self._stores = self._find_images() if with_images else {}
        if self._masker is not None:
            self._learn_known_values(self._masker, env or {})

    @classmethod
    def read(
        cls,
        path: Path,
        masked: bool = True,
        env: Mapping[str, str] | None = None,
        with_images: bool = False,
    ) -> Self:
        """Read a session and its descendants. One pass over a log both sums it up and copies it."""
        logs: dict[str, FrozenLog] = {}

        def reader_of(log: Path) -> Reader:
            frozen = FrozenLog(log)
            if is_locked(log.parent):  # A summary needs the half-written end that a copy omits.
                return Reader(log)
            return frozen if logs.setdefault(str(log), frozen) is frozen else Reader(log)

        return cls(catalog.tree_of(path, reader_of), masked, env, logs, with_images)

    @property
    def masking(self) -> str:
        if self._masker is None:
            return "secrets are not masked"
        images = f"; {count(len(self._stores), 'image')} not masked" if self._stores else ""
        return f"{count(self._masker.count(), 'secret')} masked{images}"

    def image_url(self, image: Attachment) -> str | None:
        """Return a URL that holds the image, unless it is left out or missing."""
        data = attachments.load(self._stores.get(image.attachment_id), image)
        return attachments.data_url(data) if data else None

    def _find_images(self) -> dict[str, Store]:
        """Return the store that has each image, by the image's id."""
        found: dict[str, Store] = {}
        for summary in self.summaries:
            store = Store.around(Path(summary.path))
            images = self._logs[summary.path].images.by_id.items()
            found |= {id_: store for id_, image in images if attachments.load(store, image)}
        return found

    @cached_property
    def summary(self) -> Summary:
        return self.shown(self._tree.summary)

    @cached_property
    def members(self) -> list[Member]:
        return [
            member._replace(
                name=self._title(member.name), summary=member.summary and self.shown(member.summary)
            )
            for member in self._found
        ]

    def children_of(self, parent: Summary) -> list[Summary]:
        """Return the children of one of `summaries` that have a log, unmasked."""
        return self._children.get(id(parent), [])

    @cached_property
    def _children(self) -> dict[int, list[Summary]]:
        children: dict[int, list[Summary]] = {}
        latest: dict[int, Summary] = {}  # by depth
        for member in self._found:
            if member.summary:
                latest[member.depth] = member.summary
                children.setdefault(id(latest.get(member.depth - 1)), []).append(member.summary)
        return children

    def charges(self) -> list[Charge]:
        """Return each paid request once, unmasked."""
        return paid_by(self._tree)

    def entries(self) -> Iterator[Entry]:
        for entry in transcript(self._tree, registry.available(), self.records, self._diff):
            if (usage := entry.usage) and usage.cost_usd is None:
                cost = self._costs.get(_request_key(entry.session, entry.time, usage))
                entry = replace(entry, usage=replace(usage, cost_usd=cost))
            yield self._unlogged(entry) if entry.kind in ("session", "damage") else entry

    def is_paid_step(self, entry: Entry) -> bool:
        """Whether this is a `usage` entry, and not one that a fork inherited."""
        return bool(entry.usage) and (entry.seq or 0) > self._forked_at.get(entry.session, -1)

    @cached_property
    def _forked_at(self) -> dict[str, int]:
        return {
            summary.id: seq
            for summary in self.summaries
            for seq, data in self._logs[summary.path].noted
            if data == v.EndSeed(inherited=True)
        }

    def records(self, summary: Summary) -> Iterator[v.Event | Damage]:
        for record in self._load(summary).records():
            if type(record) is Damage:
                yield replace(record, message=self._masked(record.message))
            else:
                yield self._event(record)

    def shown(self, summary: Summary) -> Summary:
        if not self._masker:
            return summary
        titled = replace(summary, title=summary.title and self._title(summary.title))
        return msgspec.convert(self._masked(msgspec.to_builtins(titled)), Summary)

    def mask(self, text: str) -> str:
        """Mask text that was taken from these logs in another way."""
        return str(self._masked(text))

    def _gather(self, tree: Tree, depth: int, opened: set[str]) -> Iterator[Member]:
        s = tree.summary
        events = [data for _, data in self._load(s).noted]
        yield Member(depth, s.name or s.title or s.id, s.kind, s.status, s)
        logs = {child.summary.id: child for child in tree.children}
        for data in events:
            if isinstance(data, v.WorkerEnded) and (worker := worker_tree(data, opened)):
                logs[data.id] = worker
        for child in s.children:
            row = Member(depth + 1, child.name or child.id, child.kind, child_status(child), None)
            if child.id not in logs:
                yield row
                continue
            first, *others = self._gather(logs.pop(child.id), depth + 1, opened)
            yield row._replace(summary=first.summary) if child.kind == WORKER else first
            yield from others
        for inherited in logs.values():
            yield from self._gather(inherited, depth + 1, opened)

    def _load(self, summary: Summary) -> FrozenLog:
        if summary.path not in self._logs:
            self._logs[summary.path] = FrozenLog(Path(summary.path))
            deque(self._logs[summary.path], maxlen=0)
        if summary.path not in self._learnt:
            self._learnt.add(summary.path)
            self._learn(summary, self._logs[summary.path])
        return self._logs[summary.path]

    def _learn(self, summary: Summary, log: FrozenLog) -> None:
        diff_of = CallDiffs()
        for _, data in log.noted:
            if isinstance(data, v.Snapshot) and not data.certain:
                self._diffs[summary.path, data.order] = diff = diff_of(summary.path, data)
                if self._masker is not None:
                    self._masker.learn(_without_signs(diff))
        if self._masker is not None:
            for texts in log.texts():
                self._masker.learn_each(texts)
            # The title is left out, because it may end in part of a secret that would count as a
            # new one. The answer is in the log, and may be too long to search twice.
            self._masker.learn(jsontext.encode(replace(summary, title=None, answer=None)).decode())

    def _diff(self, log: str, data: v.Snapshot) -> str:
        names = (f"{change.path} was {change.status}" for change in data.files)
        return str(self._masked(self._diffs.get((log, data.order)) or "\n".join(names)))

    def _learn_known_values(self, masker: Masker, env: Mapping[str, str]) -> None:
        """Only the values that occur are learnt, so that the count of masked secrets is true."""
        logs = [self._logs[path] for path in self._learnt]
        events = (data for log in logs for _, data in log.noted)
        folders = {data.repository for data in events if isinstance(data, v.Worktree)}
        folders |= {summary.cwd for summary in self.summaries if summary.cwd}
        if known := known_secrets(folders, env):
            lines = chain(
                (line for log in logs for texts in log.texts() for line in texts),
                self._diffs.values(),
                (jsontext.encode(summary).decode() for summary in self.summaries),
            )
            masker.include(known, {secret for line in lines for secret in known.found_in(line)})

    def _event(self, event: v.Event) -> v.Event:
        if not self._masker:
            return event
        data = event.data
        streamed = isinstance(data, v.AssistantMessage | v.AssistantAttempt) and bool(data.stream)
        line = event.line.decode(errors="replace")
        if not (streamed or event.type == v.CHUNK or self._masker.is_in(line)):
            return event
        row = event.as_dict()
        # A stream splits a secret into unrecognisable pieces. It is dropped, since the message has
        # the same text.
        if event.type == v.CHUNK:
            row["data"] = {}
        elif streamed:
            stream = row["data"]["stream"]
            row["data"]["stream"] = [p for p in stream if (p.get("chunk") or {}).get("usage")]
        return decode_event(jsontext.encode(self._masked(row)), event.offset)

    def _unlogged(self, entry: Entry) -> Entry:
        """Mask an entry whose text comes from a summary and not from an event."""
        return replace(entry, label=self._masked(entry.label), text=self._title(entry.text))

    def _title(self, title: str) -> str:
        return self._masker.mask(title, TITLE_MIN_MATCH) if self._masker else title

    def _masked(self, value: Any, name: str = "") -> Any:
        """Mask each string of a value separately, so that JSON stays valid."""
        if self._masker and isinstance(value, str):
            return self._masker.mask_field(name, value)
        if isinstance(value, dict):
            return {self._masked(key): self._masked(item, key) for key, item in value.items()}
        return list(map(self._masked, value)) if isinstance(value, list | tuple) else value


def known_secrets(folders: Iterable[str], env: Mapping[str, str]) -> Masker:
    """Learn the secret values of `env`, and of the `.env` files in the folders' workspaces."""
    known = Masker.of_variables(env)
    for root in {workspace_of(Path(folder)) for folder in folders if os.path.isdir(folder)}:
        in_files = SecretFiles([root]).masker()  # Each has its own limit on folders to search.
        known.include(in_files, in_files.secrets)
    return known


def _request_key(session: str, time: int | None, usage: Usage | None) -> tuple[object, ...]:
    return session, time, usage and (usage.prompt_tokens, usage.output_tokens)


def _without_signs(diff: str) -> str:
    """Some secrets are known by how their line starts, which a diff's first column hides."""
    return "\n".join(row[1:] for row in diff.split("\n"))
