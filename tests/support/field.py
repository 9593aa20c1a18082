"""The cases in fixtures/field."""

import json
import shutil
from pathlib import Path

FIELD = Path(__file__).parents[2] / "fixtures" / "field"
CASES = sorted(path.parent.name for path in FIELD.glob("*/expected.json"))


def install(harness, case):
    """Copy a case into the user's home. Return what it expects, and the flags that find it."""
    home = Path(harness.env["HOME"])
    shutil.copytree(FIELD / case / "home", home, dirs_exist_ok=True)
    expected = json.loads((FIELD / case / "expected.json").read_text())
    return expected, ["--root", home / expected["root"]] if expected["root"] else ["--all"]


def files_in(harness):
    """The content of each file in the user's home, without wakeline's own."""
    found = (path for path in Path(harness.env["HOME"]).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if harness.home not in path.parents}
