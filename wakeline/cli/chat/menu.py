"""A list with one row marked. It shows the completions, and the choices of a picker."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.cli.terminal import Line

HEIGHT = 8


def rows(labels: Sequence[str], marked: int | None) -> list[Line]:
    first = max(0, min((marked or 0) - HEIGHT // 2, len(labels) - HEIGHT))
    shown: list[Line] = [
        (f"» {label}", "bold") if index == marked else (f"  {label}", None)
        for index, label in enumerate(labels[first : first + HEIGHT], first)
    ]
    if (below := len(labels) - first - HEIGHT) > 0:
        shown.append((f"  … {below:,} more", "dim"))
    return shown


@dataclass
class Picker:
    labels: Sequence[str]
    typed: str = ""
    _marked: int = 0  # among those that fit what was typed

    @property
    def chosen(self) -> int | None:
        return next(iter(self._fitting[self._marked :]), None)

    def narrow(self, typed: str) -> None:
        self.typed, self._marked = typed, 0

    def move(self, step: int) -> None:
        self._marked = (self._marked + step) % max(len(self._fitting), 1)

    def rows(self) -> list[Line]:
        hint: Line = ("↑↓ or type to find · Enter picks · Esc cancels", "dim")
        return [*rows([self.labels[index] for index in self._fitting], self._marked), hint]

    @property
    def _fitting(self) -> list[int]:
        words = self.typed.lower().split()
        labels = enumerate(label.lower() for label in self.labels)
        return [index for index, label in labels if all(word in label for word in words)]
