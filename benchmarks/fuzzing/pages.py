"""Checks that a fetched page becomes text, and keeps the words that come before a mutation."""

from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.tools.builtin.web import pages
from wakeline.tools.builtin.web.page import LIMIT

_START = b'<!doctype html><html><head><meta charset="%s"></head><body><p>Opening words.</p>'
_BODY = """<h1>Title</h1><a href="../a?b=1&amp;c">é</a><img src="data:,x" alt="A"><br>
<ol start="3"><li>One<ul><li><b>Two</b></ul></ol><pre><code class="language-c">a &lt; b</code></pre>
<table><tr><th colspan="2">H<tr><td rowspan="2">1<td>&#x1F600;</table><blockquote>Q</blockquote>
<script>if (a < b) {}</script><svg><path d="M0"/></svg><form><input value="v"></form><!-- c -->
""".encode()
_TAGS = (b"<div>", b"<b>", b"<ul><li>", b"<table><tr><td>", b"<blockquote>", b"<a href=x>", b"<")
_WORDS = (
    *b'< > " & &# &#xD800; <!-- <![CDATA[ </ \0 \xff \xc3 99999999999 -1 <plaintext>'.split(),
    *(b"<td colspan=99999 rowspan=99999>", b"<ol start=9223372036854775807><li><li>"),
    *(tag * count for tag in _TAGS for count in (30, 20_000)),
)
_CHARSETS = (b"latin1", b"shift_jis", b"utf-16", b"utf-7", b"idna", b"hex", b"unicode_escape", b"x")


def case(random: Random, _: Path) -> bool:
    charset = random.choice(_CHARSETS) if random.random() < 0.3 else b"utf-8"
    body = (_START % charset + mutations.spliced(random, _BODY, _WORDS))[:LIMIT]
    text = pages.as_text(body, random.choice(("text/html", "")), None, "https://a.invalid/b/c")
    assert text and "Opening words." in text, f"the text of a page in {charset!r} is lost"
    text.encode()
    return True
