"""One line of `wakeline doctor`."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "error"]
    message: str
