"""Runs Claude Code. Its `subtype` says "success" even for a 401, and it exits 0 on SIGINT."""

import re
from functools import reduce
from pathlib import Path

from wakeline.events.formats import counts
from wakeline.events.messages import Usage, plus
from wakeline.tools.workers.base import Cli, Home, Job, Json, Launch, Persona, Reading, label

_STATE = """
    .credentials.json* *.lock projects sessions todos tasks plans debug statsig telemetry cache
    backups file-history paste-cache history.jsonl stats-cache.json .last-*
"""
_SETTINGS = """
    settings.json settings.local.json CLAUDE.md hooks/ commands/ agents/ skills/ plugins/ rules/
"""
_CLOUDS = {"BEDROCK": "AWS_", "VERTEX": "GOOGLE_", "FOUNDRY": "AZURE_"}


class Claude(Cli):
    LOGIN = "run `claude` and log in, or set ANTHROPIC_API_KEY"
    PROJECT_SETTINGS = (
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".claude/hooks",
        ".mcp.json",
    )

    def __init__(self, job: Job, reading: Reading) -> None:
        super().__init__(job, reading)
        self._folder = job.folder("CLAUDE_CONFIG_DIR", "~/.claude")
        self._replies: dict[str, Usage] = {}  # each block of a reply repeats its usage

    def launch(self) -> Launch:
        job = self.job
        words = ["-p", "--output-format", "stream-json", "--verbose"]
        words += ["--model", job.model] if job.model else []
        words += ["--max-budget-usd", f"{job.budget_usd:.6f}"] if job.budget_usd else []
        if job.role == "validate":
            # `plan` mode is not used, because it leaves commands to a classifier. The repository's
            # hooks and servers would run in any mode, so they are disabled.
            words += ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob,Bash"]
            words += ["--settings", '{"disableAllHooks":true}', "--strict-mcp-config"]
            if not job.sandboxed:  # the user's allow rules could let it write
                words += ["--setting-sources", "project"]
            allowed = ["Bash"] if job.sandboxed else []
        else:
            words += ["--permission-mode", "acceptEdits", "--permission-prompts", "none"]
            allowed = [f"Bash({command})" for command in _commands(job.test_command)]
        if job.persona:
            words += _as_persona(job.persona)
            allowed += _allowed_to(job.persona, job.sandboxed)
        words += ["--allowedTools", *allowed] if allowed else []
        # By default Claude Code retries a wrong key for three minutes.
        retries = job.env.get("CLAUDE_CODE_MAX_RETRIES", "4")
        return Launch(words, {"CLAUDE_CODE_MAX_RETRIES": retries})

    def owns(self, variable: str) -> bool:
        env = self.job.env
        clouds = (prefix for name, prefix in _CLOUDS.items() if env.get(f"CLAUDE_CODE_USE_{name}"))
        return variable.startswith(("ANTHROPIC_", "CLAUDE_", *clouds))

    def homes(self) -> list[Home]:
        private = ("shell-snapshots", "session-env")
        return [Home(self._folder, _STATE.split(), _SETTINGS.split(), private)]

    def settings(self) -> list[Path]:
        return [Path("~/.claude.json").expanduser().resolve()]

    def feed(self, event: Json) -> None:
        reading = self.reading
        reading.session = reading.session or event.get("session_id")
        match event["type"]:
            case "assistant":
                self._reply(event["message"])
            case "user" if isinstance(event["message"]["content"], list):
                for block in event["message"]["content"]:
                    content = block.get("content")
                    parts = content if isinstance(content, list) else [{"text": content}]
                    reading.result("\n".join(part.get("text") or "" for part in parts))
            case "system" if event.get("subtype") == "api_retry":
                reading.error = f"{event.get('error')} (HTTP {event.get('error_status')})"
            case "result":
                self._result(event)

    def transcript(self) -> Path | None:
        return next(self._folder.glob(f"projects/*/{self.reading.session}.jsonl"), None)

    def _reply(self, message: Json) -> None:
        reading = self.reading
        for block in message["content"]:
            if block["type"] == "text":
                reading.answer = block["text"]
                reading.say(block["text"])
            elif block["type"] == "tool_use":
                reading.call(block["name"], block["input"])
        if message.get("usage") and message["model"] != "<synthetic>":
            self._replies[message["id"]] = counts.of_claude(message["usage"])
            reading.usage = reduce(plus, self._replies.values())
            reading.model, reading.error = reading.model or f"anthropic/{message['model']}", None

    def _result(self, event: Json) -> None:
        reading, text = self.reading, str(event.get("result") or "")
        if text != reading.answer:
            reading.say(text)
        reading.answer, reading.finished = text, event.get("is_error") is False
        reasons = (*event.get("errors", ()), event.get("terminal_reason"), event.get("subtype"))
        reading.error = None if reading.finished else text or str(next(filter(None, reasons), ""))
        denials = event.get("permission_denials") or ()
        reading.denied = [label(call["tool_name"], call.get("tool_input")) for call in denials]
        reading.usage = counts.of_claude(event.get("usage") or {}, event.get("total_cost_usd"))


def _as_persona(persona: Persona) -> list[str]:
    words = ["--max-turns", str(persona.max_turns)]
    words += ["--resume", persona.resume] if persona.resume else []
    words += [f"--append-system-prompt={persona.system_prompt}"] if persona.system_prompt else []
    denied = ["Bash(git push:*)"]
    denied += [] if persona.writes else ["Edit", "Write", "NotebookEdit"]
    denied += ["Bash"] if persona.programs is not None and not persona.programs else []
    # A search cannot be limited to certain hosts.
    denied += [] if "*" in persona.hosts else ["WebSearch"]
    denied += [] if persona.hosts else ["WebFetch"]
    return [*words, "--disallowedTools", *denied]


def _allowed_to(persona: Persona, sandboxed: bool) -> list[str]:
    domains = (host.removeprefix("*.") for host in persona.hosts)
    web = [f"WebFetch(domain:{prefix}{domain})" for domain in domains for prefix in ("", "*.")]
    programs = ["Bash"] if persona.programs is None else [f"Bash({p}:*)" for p in persona.programs]
    allowed = ["WebFetch", "WebSearch"] if "*" in persona.hosts else web
    return allowed + programs if sandboxed else allowed


def _commands(line: str | None) -> list[str]:
    """Split a line into its commands, since each permission rule admits only one command."""
    parts = [line, *re.split(r"&&|\|\|?|;", line)] if line else []
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))
