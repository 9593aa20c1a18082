"""The real `wakeline serve`, on a port that the system picks."""

import json

import httpx2

from support.harness import until


class Server:
    def __init__(self, harness, *flags):
        self.process = harness.spawn("serve", "--port", 0, "--json", *flags, stderr=None)
        ready = json.loads(self.process.stdout.readline())
        self.url, self.token = ready["url"], ready["token"]
        headers = {"authorization": f"Bearer {self.token}"}
        # The address is plain HTTP, and loading certificates would take longer than most tests.
        client = httpx2.Client(
            base_url=self.url, headers=headers, timeout=30, trust_env=False, verify=False
        )
        self.http = harness.stack.enter_context(client)

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, path, expect=(200, 202), **body):
        response = self.http.post(path, json=body)
        assert response.status_code in (expect if isinstance(expect, tuple) else [expect]), (
            response.text
        )
        return response.json()

    def wait(self, id, **wanted):
        """For a summary with these values."""
        return until(lambda: (s := self.get(f"/runs/{id}")).items() >= wanted.items() and s)
