"""Drives real Codex through its app server, which can fork, revert, compact and name a thread."""

import json
import subprocess
from contextlib import contextmanager
from itertools import count
from threading import Timer

_SECONDS = 60


class AppServer:
    def __init__(self, process):
        self._process, self._ids = process, count()
        self._unread = []

    def ask(self, method, **params):
        number = next(self._ids)
        print(
            json.dumps({"id": number, "method": method, "params": params}), file=self._process.stdin
        )
        self._process.stdin.flush()
        answer = self._wait(lambda message: message.get("id") == number)
        assert "result" in answer, answer
        return answer["result"]

    def thread(self, method, **params):
        options = {"approvalPolicy": "never", "sandbox": "danger-full-access"}
        return self.ask(f"thread/{method}", **options, **params)["thread"]["id"]

    def say(self, thread, text):
        """Run a turn to its end, and return its id."""
        self.ask("turn/start", threadId=thread, input=[{"type": "text", "text": text}])
        return self.finish_turn(thread)

    def finish_turn(self, thread):
        def ends(message):
            return (
                message.get("method") == "turn/completed"
                and message["params"]["threadId"] == thread
            )

        return self._wait(ends)["params"]["turn"]["id"]

    def _wait(self, is_wanted):
        while not (found := next(filter(is_wanted, self._unread), None)):
            self._unread.append(json.loads(self._process.stdout.readline()))
        self._unread.remove(found)
        return found


@contextmanager
def app_server(harness):
    place = {"cwd": harness.workspace, "env": harness.env, "text": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["codex", "app-server"], **place, **pipes) as process:
        (watchdog := Timer(_SECONDS, process.terminate)).start()
        try:
            server = AppServer(process)
            client = {"name": "test", "version": "1"}
            server.ask("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            yield server
            process.stdin.close()
            process.wait()
        finally:
            watchdog.cancel()
            process.terminate()
