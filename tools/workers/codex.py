"""Runs Codex. Its `error` events can be mere warnings, and only `turn.failed` is a failure."""

import re
import tomllib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import webencodings

from wakeline.events.disk import open_regular
from wakeline.events.formats import counts
from wakeline.tools.workers.base import Cli, Home, Json, Launch

_STATE = """
    auth.json* sessions archived_sessions log *.sqlite* history.jsonl session_index.jsonl cache
    *_cache.json version.json installation_id *-locks *.lock .*_migration
"""
_SETTINGS = "config.toml hooks.json AGENTS.md AGENTS.override.md rules/ skills/ plugins/ prompts/"
# `read-only` leaves tests no temp folder, and `workspace-write` cannot start on a read-only mount.
_PROFILE = 'permissions.review.filesystem={":root"="read",":tmpdir"="write"}'
_REVIEW = ("-c", _PROFILE, "-c", 'default_permissions="review"')


class Codex(Cli):
    LOGIN = "run `codex login`, or set CODEX_API_KEY"
    PROJECT_SETTINGS = (".codex/config.toml", ".codex/hooks.json", ".codex/rules")
    NESTS = True

    def launch(self) -> Launch:
        job = self.job
        words = ["exec", "--json"]
        if job.role != "validate":
            words += ["--sandbox", "workspace-write"]
        else:
            words += _REVIEW if job.sandboxed else ["--sandbox", "read-only"]
            words += ["-c", 'approval_policy="never"']
        if job.sandboxed:  # Codex would unpack its bundled skills into a read-only folder.
            words += ["-c", "skills.bundled.enabled=false"]
        words += ["--model", job.model] if job.model else []
        words += ["--skip-git-repo-check", "--disable", "unbounded_connection_retries"]
        if model := job.model or self._config.get("model"):
            self.reading.model = f"{self._config.get('model_provider', 'openai')}/{model}"
        return Launch(words)

    def owns(self, variable: str) -> bool:
        providers, chosen = self._config.get("model_providers"), self._config.get("model_provider")
        provider = providers.get(chosen) if isinstance(providers, dict) else None
        named = provider.get("env_key") if isinstance(provider, dict) else None
        return variable in (named, "OPENAI_API_KEY") or variable.startswith("CODEX_")

    def homes(self) -> list[Home]:
        private = ("shell_snapshots", "tmp", ".tmp")
        return [Home(self._folder, _STATE.split(), _SETTINGS.split(), private)]

    def feed(self, event: Json) -> None:
        reading = self.reading
        match event["type"]:
            case "thread.started":
                reading.session = event["thread_id"]
            case "item.completed":
                self._item(event["item"])
            case "turn.completed":
                reading.finished, reading.error = True, None
                reading.usage = counts.of_codex(event.get("usage") or {})
            case "turn.failed":
                reading.finished, reading.error = False, event["error"]["message"]
            case "error":
                reading.error = event["message"]
                reading.say(event["message"])

    def transcript(self) -> Path | None:
        return next(self._folder.glob(f"sessions/*/*/*/*-{self.reading.session}.jsonl"), None)

    def unseen(self) -> str:
        """Find a command that Codex's sandbox could not start, which shows only in the rollout
        file.
        """
        with suppress(OSError), open_regular(self.transcript() or "") as file:
            lines = (line for line in file if b"_call_output" in line)
            found = (re.search(rb"Output:\\n(bwrap: [^\\]*)", line) for line in lines)
            return next((match[1].decode(errors="replace") for match in found if match), "")
        return ""

    def _item(self, item: Json) -> None:
        reading = self.reading
        match item["type"]:
            case "agent_message":
                reading.answer = item["text"]
                reading.say(item["text"])
            case "command_execution":
                reading.call("shell", item)
                reading.result(item.get("aggregated_output") or "")
                if item.get("status") == "declined":
                    reading.denied.append(f"shell {item['command']}")
            case "file_change":
                for change in item["changes"]:
                    reading.call(change["kind"], {"file_path": change["path"]})
            case "error":
                reading.say(item["message"])

    @property
    def _folder(self) -> Path:
        return self.job.folder("CODEX_HOME", "~/.codex")

    @cached_property
    def _config(self) -> Json:
        try:
            data = (self._folder / "config.toml").read_bytes()
            return tomllib.loads(webencodings.decode(data, "utf-8", "strict")[0])
        except (OSError, ValueError):  # Codex will report the problem itself.
            return {}
