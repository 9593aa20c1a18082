"""Learns the secrets of a file in the dotenv format."""

import io
import re

from wakeline.events.secrets import variables
from wakeline.events.secrets.masker import Masker


def learn(masker: Masker, text: str) -> None:
    # Unlike `dotenv_values`, the parser keeps repeated names, comments and the original text.
    from dotenv.parser import parse_stream

    for name, value, original, _ in parse_stream(io.StringIO(text, newline="")):
        line = original.string.strip()
        if name and value:
            written = line.partition("=")[2].lstrip()
            quote = written[0] if written[0] in "\"'" else ""
            label = line[line.index(name) : len(line) - len(written)] + quote
            masker.learn_variable(name, value, label)
            whole = value if variables.is_secret(name, value) else None
            for part in variables.secret_parts(name, value):
                masker.add(part, secret=whole)
            # The file's own spelling differs from the value if it has escapes.
            if quote and (spelt := re.match(rf"(?s)(?:\\.|[^\\{quote}])*", written[1:])):
                masker.learn_variable(name, spelt[0], label)
            if comment := re.search(r"\s#(.*)", written):
                masker.learn(comment[1])
        elif line.startswith("#"):
            # An old key is often only commented out.
            learn(masker, re.sub(r"^[#\s]+", "", line))
        else:
            masker.learn(line)
