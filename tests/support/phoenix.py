"""Starts Phoenix, runs a command twice with its address, and prints the spans that it kept.

The arguments are Phoenix's program, the number of spans to wait for, and the command. Run this in a
network namespace of its own.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import urlopen

URL = "http://127.0.0.1:6006"
SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_PORT": "6006",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
}


def wait_for_spans(server, count):
    while server.poll() is None:
        with suppress(OSError), urlopen(f"{URL}/v1/projects/default/spans") as answer:
            if len(spans := json.load(answer)["data"]) >= count:
                return spans
        time.sleep(0.5)
    sys.exit("Phoenix ended")


def main(phoenix, count, *command):
    server = subprocess.Popen([phoenix, "serve"], env=os.environ | SETTINGS, stdout=sys.stderr)
    try:
        wait_for_spans(server, 0)
        for _ in range(2):
            subprocess.run([*command, "--endpoint", URL], check=True)
        time.sleep(2)  # It stores spans in the background, and would store duplicates by now.
        print(json.dumps(wait_for_spans(server, int(count))))
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
