"""Runs xdev, as its source describes it. It prints only text, and by default asks about nothing."""

import json
from pathlib import Path

from wakeline.tools.workers.base import Cli, Home, Json, Launch

_OVERLAY = "xdev-settings.yml"


class Xdev(Cli):
    LOGIN = "run `xdev login`"
    PROJECT_SETTINGS = (".xdev",)

    def launch(self) -> Launch:
        job = self.job
        # `write` means "ask before writes and commands", and unattended that is a refusal.
        words = ["-approval-mode", "write", "-config", _OVERLAY, "-cwd", str(job.cwd)]
        words += ["-model", job.model] if job.model else []
        reviews = job.role == "validate"
        approval = dict.fromkeys(("write", "edit"), "deny" if reviews else "allow")
        approval["bash"] = "deny" if reviews and not job.sandboxed else "allow"
        words += ["-plan"] if reviews and not job.sandboxed else []
        self.reading.model = job.model
        return Launch([*words, "-p"], files={_OVERLAY: json.dumps({"toolsApproval": approval})})

    def owns(self, variable: str) -> bool:
        provider = (self.job.model or "").partition("/")[0].upper()
        return variable.startswith(("XDEV_", f"{provider}_"))

    def homes(self) -> list[Home]:
        state = ("sessions", "blobs", "logs", "cache", "credentials.json*", "*.db*", "*.lock")
        settings = ("config.yml", "mcp.yml", "hooks/", "extensions/")
        return [Home(self.job.folder("XDEV_AGENT_DIR", "~/.xdev/agent"), state, settings)]

    def settings(self) -> list[Path]:
        return [Path("~/.xdev").expanduser().resolve()]

    def feed(self, event: Json) -> None:
        raise ValueError("it has no events")

    def feed_line(self, line: str) -> None:
        """Take the last line as the answer, since nothing separates its last message from a shown
        file.
        """
        self.reading.say(line)
        self.reading.answer, self.reading.finished = line, True
