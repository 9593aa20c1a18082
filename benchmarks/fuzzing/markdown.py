"""Checks that Markdown renders in every view, loses no last word, and lets no tag through."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.cli.chat.markdown import MarkdownStream
from wakeline.cli.views.questions import plan_rows
from wakeline.replay.export import prose, text

_SEED = """# Title
Some *words*, `code`, [a link](https://a.invalid "t"), ![i](b.png), ~~x~~ &amp; <script>.

> 1. One
>    - Two

| a | b |
|---|--:|
| 1 | 2 |

```python
x = 1
```
"""
_UNITS = ("[", "![", "[a](", "*_", "`a``", "<a ", "> ", "- ", "1. ", "|a", "|-", "&a", "\\", "\n")
_WORDS = (*_UNITS, *"\0\r\x1b\ud800", *(unit * n for unit in _UNITS for n in (30, 120, 3000)))


def case(random: Random, _: Path) -> bool:
    source = f"{mutations.spliced(random, _SEED, _WORDS)} ZZ"
    html = prose.as_html(text.printable(source))
    assert "<script" not in html and "<img" not in html, "a tag was let through"
    prose.is_harmless(text.printable(source))
    stream, size = MarkdownStream(), random.choice((7, 500))
    with redirect_stdout(shown := io.StringIO()):
        for start in range(0, len(source), size):
            stream.write(source[start : start + size])
        stream.unfinished()
        stream.finish()
    assert "\x1b" not in shown.getvalue(), "an escape was let through"
    plan = "".join(words for row in plan_rows(source, 2) for words, _ in row)
    # A fence's first line and a table's surplus cells are not shown, by the rules of Markdown.
    if not any(sign in source.rpartition("\n")[2] for sign in "`|~"):
        for view, result in (("HTML", html), ("chat", shown.getvalue()), ("plan", plan)):
            assert result.count("Z") >= 2, f"the {view} view lost the end"
    return not html.startswith("<pre>")
