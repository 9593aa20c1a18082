"""A program that checks values against a JSON Schema, within a limit on its CPU time.

A pattern can backtrack, and references can multiply, without end. Only a signal stops `re`, and a
library cannot take over its host's signals, so this runs in a process of its own. It reads
`[schema, values, seconds]` as JSON, and prints a list of errors for each value.
"""

import json
import signal
import sys
from typing import Any, NoReturn

from jsonschema import Draft202012Validator, validators
from referencing import Registry

_MAX_ERRORS = 10


class _OutOfTime(BaseException):
    """No handler in the library catches it."""


def _errors(value: Any, schema: Any, seconds: float) -> list[str]:
    draft = validators.validator_for(schema, Draft202012Validator)
    try:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        errors = draft(schema, registry=Registry()).iter_errors(value)
        return sorted(f"{e.json_path}: {e.message[:300]}" for e in errors)[:_MAX_ERRORS]
    except _OutOfTime:
        return [f"the check took over {seconds:g} s; simplify the schema's patterns or its $refs"]
    except Exception as error:  # such as a $ref to itself
        return [f"the schema cannot be applied ({type(error).__name__})"]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _stop(*_: object) -> NoReturn:
    raise _OutOfTime


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, _stop)
    schema, values, seconds = json.load(sys.stdin)
    json.dump([_errors(value, schema, seconds) for value in values], sys.stdout)
