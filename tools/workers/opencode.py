"""Runs opencode. It rejects a permission that asks, then ends with no answer and exit code 0."""

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import webencodings

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.formats import counts
from wakeline.events.logstat import log_exists
from wakeline.events.messages import Usage, plus
from wakeline.events.reader import Reader
from wakeline.tools.workers.base import Cli, Home, Json, Launch, label

_DENIED = re.compile(r"rejected permission|specified a rule|unavailable tool")
# Providers whose variables are not named after them.
_PREFIXES = {
    "amazon-bedrock": "AWS_",
    "fireworks-ai": "FIREWORKS_",
    "google": "GEMINI_",
    "google-vertex": "GOOGLE_",
    "huggingface": "HF_",
    "moonshotai": "MOONSHOT_",
    "togetherai": "TOGETHER_",
}


class Opencode(Cli):
    LOGIN = "run `opencode auth login`, or set `workers.models.opencode` and its provider's key"
    PROJECT_SETTINGS = ("opencode.json", "opencode.jsonc", ".opencode")

    def launch(self) -> Launch:
        job = self.job
        # Without these, opencode would take its folder from $PWD and ask the model for a title.
        words = ["run", "--format", "json", "--title", f"wakeline {job.role}"]
        words += ["--dir", str(job.cwd)]
        words += ["--model", job.model] if job.model else []
        self.reading.model = self._model
        if job.role != "validate":
            return Launch(words)
        # `plan` alone is not read-only: its shell is open, and any settings can give `edit` back.
        shell = {"*": "allow"} if job.sandboxed else {"*": "deny", "git status*": "allow"}
        permissions = json.dumps({"bash": shell, "edit": "deny", "external_directory": "deny"})
        env = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_PERMISSION": permissions}
        return Launch([*words, "--agent", "plan"], env)

    def owns(self, variable: str) -> bool:
        provider = (self._model or "").partition("/")[0]
        usual = provider.upper().replace("-", "_") + "_"
        named = any(f"{{env:{variable}}}" in text for text in self._configs)
        return named or variable.startswith(("OPENCODE_", usual, _PREFIXES.get(provider, usual)))

    def homes(self) -> list[Home]:
        job = self.job
        return [
            Home(job.folder("XDG_DATA_HOME", "~/.local/share") / "opencode", settings=["bin/"]),
            Home(job.folder("XDG_STATE_HOME", "~/.local/state") / "opencode"),
            Home(job.folder("XDG_CACHE_HOME", "~/.cache") / "opencode", ["models*", "version"]),
            Home(self._folder, [".gitignore"], ["opencode.json", "opencode.jsonc", "plugins/"]),
        ]

    def feed(self, event: Json) -> None:
        reading, part = self.reading, event.get("part") or {}
        reading.session = reading.session or event.get("sessionID")
        match event["type"]:
            case "step_start":
                reading.finished, reading.answer = False, ""
            case "text":
                reading.answer = part["text"]
                reading.say(part["text"])
            case "tool_use":
                self._tool(part["tool"], part["state"])
            case "step_finish":
                reading.finished = part["reason"] == "stop"
                reading.usage = plus(reading.usage, counts.of_opencode(part))
            case "error":
                details = event["error"].get("data") or {}
                status = f" (HTTP {details['statusCode']})" if "statusCode" in details else ""
                reading.error = f"{details.get('message') or event['error']['name']}{status}"
                reading.finished = False

    def transcript(self) -> Path | None:
        from wakeline.events.formats import opencode

        logs = (path / str(self.reading.session) for path in opencode.databases(self.job.env))
        return next(filter(log_exists, logs), None)

    def usage(self) -> Usage | None:
        """Its output leaves out its subagents, so their requests are taken from its database."""
        from wakeline.events import databases

        total, log = self.reading.usage, self.transcript() if self.reading.session else None
        children = databases.children_of(log) if log else []
        for child in children:
            children += [below for below in databases.children_of(child) if below not in children]
            for record in Reader(child):
                match record:
                    case v.Event(data=v.AssistantMessage() | v.RequestCounted() as paid):
                        total = plus(total, paid.usage) if paid.usage else total
        return total

    def _tool(self, name: str, state: Json) -> None:
        reading, error = self.reading, state.get("error") or ""
        reading.call(name, state.get("input"))
        reading.result(error or state.get("output") or "")
        if _DENIED.search(error):
            reading.denied.append(label(name, state.get("input")))

    @property
    def _folder(self) -> Path:
        return self.job.folder("XDG_CONFIG_HOME", "~/.config") / "opencode"

    @cached_property
    def _configs(self) -> list[str]:
        """The user's settings as plain JSON text, in order of precedence."""
        env = self.job.env
        texts = [env.get("OPENCODE_CONFIG_CONTENT", "")]
        files = (self._folder / name for name in ("opencode.jsonc", "opencode.json"))
        for path in (Path(env.get("OPENCODE_CONFIG", "")), *files):
            with suppress(OSError):
                texts.append(webencodings.decode(path.read_bytes(), "utf-8")[0])
        return list(map(jsontext.without_comments, texts))

    @cached_property
    def _model(self) -> str | None:
        configured = ((jsontext.as_object(text) or {}).get("model") for text in self._configs)
        return self.job.model or next((name for name in configured if isinstance(name, str)), None)
