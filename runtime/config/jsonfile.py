"""Parses the JSON files that people write. An error names the line and the likely fix."""

import json
import re
from typing import Any

# What may stand where the parser stopped, and the fix for it.
_FIXES = {
    r"//|/\*|#": "JSON has no comments",
    "```": "take away the Markdown fence around it",
    "\u00a0": "replace the no-break spaces with spaces",
    "['\u2018\u2019\u201c\u201d]": "use straight double quotes",
    r"\\": "write a backslash as `\\\\`",
}


def document(data: bytes) -> Any:
    """Raises `ValueError` with the cause."""
    try:
        return json.loads(data)  # It knows a byte order mark, and UTF-16.
    except UnicodeDecodeError:
        raise ValueError("its text is not UTF-8; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise ValueError("it is empty") from None
        before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
        fixes = [fix for start, fix in _FIXES.items() if re.match(start, rest)]
        if before.endswith(",") and rest.startswith(("]", "}")):
            fixes.append("remove the comma after the last item")
        raise ValueError("; ".join([str(error), *fixes])) from None
