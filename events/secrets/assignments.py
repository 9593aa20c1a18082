"""Finds values that are given to a secret name, in settings, code, commands and headers.

Every repetition in the patterns is bounded or consumed once, so the time is linear.
"""

import re
from collections.abc import Iterator

from wakeline.events import patterns
from wakeline.events.secrets import names, values
from wakeline.events.secrets.names import Secrecy
from wakeline.events.secrets.shapes import Found

KIND = "a value named as a secret"
NAME_CHARS = 80
# One search for each stem is faster than one search for them all, since each starts with a literal.
_NAME_ENDS = [patterns.lazy(rf"{stem}[\w-]{{0,60}}+(?=[\"'\]:=>(\s])") for stem in names.STEMS]
_NAME_START = patterns.lazy(r"[\w.-]*")  # matched against reversed text
_SEPARATOR = patterns.lazy(
    r"""
      (?P<field> ["']? (?:,?\s{1,80}(?:\d{1,6}[:\t|]\s{0,80})?|,) ["']?[Vv]alue["']?[:=][ ]? )
    | (?P<typed> :[ ]?[&\w.\[\]| ]{1,40}?[ ]=[ ] | [ ]string[ ]=[ ] ) (?=["'`])
    | (?P<assigned> ["']?\]? [ \t]{0,80}+ (?:=>|:=|\?=|=(?![=~])|:(?!:)) [ \t]{0,80}+ )
    | (?P<element> > ) (?=[^<\n]{1,4096}</)
    | (?P<argument> ["'],[ ]? | \( ) (?=["'][^\s"']{1,200}["']\s?[,)])
    | (?P<spaced> [ \t]{1,80}+ )
    """,
    re.VERBOSE,
)
_SCHEME = patterns.lazy(r"(?i:bearer|basic|token|bot|api-?key) ")
# A value in quotes may be cut off by the end of its line, but never runs into the next JSON field.
_QUOTED = patterns.lazy(
    r"""[bru@]?(["'`])(?![\s,;)])((?>(?!\1|"[,:]\s?"|"[}\]]|",\s?$).){1,4096}+)(?:\1(?!\w)|$)""",
    re.M,
)
# A value without quotes ends at a space, a closing tag, or the next setting of a list.
_BARE = patterns.lazy(
    r"""(?>[^\s"'`;&,<]|[;&,](?![\w.-]{1,40}[=:]|[A-Z][a-z]+\b)|<(?!/)){1,4096}+"""
)
_LONG = 256
_LINE_END = patterns.lazy(r"""[ \t]{0,80}(?:$|["'`](?!\w)|\s\#)""", re.M)
_CALL = patterns.lazy(r"[(\[{&*!@-]*[A-Za-z_$][\w$]*+(?>(?:\??\.|::|->)\w++)*+!?[(\[<]|[(\[{]")
_VARIABLE = patterns.lazy(
    r"[&*!@:$]{0,2}(?:[A-Za-z_]\w*+(?>(?:\??\.|::|->)[A-Za-z_]\w*+)++[!?]?|[A-Za-z_]++"
    r"|_?[a-z]++\d{0,3}(?>_[a-z]++\d{0,3}|_\d{1,3})++|[A-Z]++\d{0,3}(?>_[A-Z]++\d{0,3})++)"
)
_OPERATOR = patterns.lazy(r"[(){}\[\];,]|\|\||&&|\?\.|^!\d$|^\w{1,2}[=:?]")
_TOKEN = patterns.lazy(r"[\w+/=.~:|@!#$%^&*-]+")
_WORD = patterns.lazy(r"[a-z]{5,}")
_NAME = patterns.lazy(r"[A-Za-z]\w{3,}")
_TYPE = patterns.lazy(r"(?=[A-Z])\w*?(?:Str|String|Bytes|Type|Field|Key|Token|Secret|Error)\b")
_NO_WORD = patterns.lazy(r"[a-z]{16}|[A-Z]{16}")
_CONSTANT = patterns.lazy(r"[A-Z]++(?>_[A-Z]++)++")
_ABOUT_SECRETS = patterns.lazy(r"(?i)pass|pwd|secret|token|key|auth|cred")


def find(text: str) -> Iterator[Found]:
    # Unlike `str.lower`, this keeps every character at its position.
    lower = text.encode("ascii", "replace").lower().decode()
    done = 0
    for end in sorted({match.end() for stem in _NAME_ENDS for match in stem.finditer(lower)}):
        if end <= done or not (separator := _SEPARATOR.match(text, end)):
            continue
        before = text[max(0, end - NAME_CHARS) : end]
        name = before[len(before) - _matched_length(_NAME_START, before[::-1]) :]
        if not (secrecy := names.secrecy(name)):
            continue
        span = _value(text, name, before.removesuffix(name), separator)
        value = text[span[0] : span[1]] if span else ""
        is_variable = separator[0] == "=" and name.isupper() and name.endswith(("_KEY", "_TOKEN"))
        # In a shell's variable even words are a secret, unless its name has another meaning too.
        fits = len(value) >= 8 if secrecy >= Secrecy.LIKELY else values.is_random(value, 12)
        if is_variable and fits:
            secrecy = Secrecy.CERTAIN
        if span and is_secret(value, secrecy) and not _repeats(name, value):
            label = text[end - len(name) : span[0]].rpartition("\n")[2].lstrip()
            done = span[1]
            yield Found(KIND, value, label)
        elif (bare := _BARE.match(text, separator.end())) and len(bare[0]) > _LONG:
            done = bare.end()  # Each name inside it would read the rest of it again.


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Return whether a literal value is a secret, given what its name says."""
    if not secrecy or values.is_placeholder(value) or values.is_path_or_time(value):
        return False
    if secrecy is Secrecy.CERTAIN:
        return True
    if "," in value:
        return all(is_secret(item, secrecy) for item in value.split(","))
    if not _TOKEN.fullmatch(value) or not any(map(str.isalpha, value)):
        return False
    value = value.rstrip("=").rpartition("=")[2]  # A cookie starts with its name.
    if secrecy is Secrecy.UNLIKELY:
        return values.is_random(value, 20)
    # A name such as `cache_write_5m` has a digit or two among its words.
    is_mixed = sum(map(str.isdigit, value)) > 2 or any(sign in value for sign in "@!#$%")
    is_generated = values.is_random(value, 8) or bool(_NO_WORD.search(value))
    return len(value) >= 8 and (is_mixed or is_generated)


def _value(text: str, name: str, before: str, separator: re.Match[str]) -> tuple[int, int] | None:
    """Return the span of the literal that follows a name, or None if code or prose follows."""
    form, start = separator.lastgroup, separator.end()
    if name == "PASS" and separator[0] == ": ":  # This is how test runners report.
        return None
    if separator[0] == ":" and before.endswith(":") and "arn:" in before:
        return None
    if form == "element":
        return (start, text.index("<", start)) if before.endswith("<") else None
    if form == "argument" and not _is_setter(name, before, separator[0]):
        return None
    is_option = name.startswith("--") or before.endswith(("ENV ", "set "))
    if quoted := _QUOTED.match(text, start):
        is_command = is_option or name.lower() == "password"
        if (form == "spaced" and not is_command) or _is_text(quoted[2]):
            return None
        return _after_scheme(text, quoted.start(2)), quoted.end(2)
    if not (bare := _BARE.match(text, _after_scheme(text, start))):
        return None
    value = bare[0].rstrip(",;\\")
    if _CALL.match(value) and (value[-1] in "([{<" or any(end in value for end in ")]}>")):
        return None
    value = value.rstrip(")]}.:")
    end = bare.start() + len(value)
    is_last = bool(_LINE_END.match(text, end))
    if form == "spaced":
        is_setting = is_last and not before.rpartition("\n")[2].strip() and _is_mixed(value)
        is_literal = is_option and not (value.startswith("-") or value.replace("_", "").isalpha())
        return (bare.start(), end) if is_literal or is_setting else None
    # A shell, a URL and a connection string have no variables that lack a `$`.
    is_shell = separator[0] == "=" and (
        is_option or name[:1].isupper() or name.isupper() or before.endswith(("?", "&", ";"))
    )
    # A line of a properties file has no indent, unlike a keyword argument on a line of its own.
    is_property = separator[0] == "=" and is_last and before[-1:] in ("", "\n", ":", "\t", '"')
    if (is_shell or is_property) and not text.startswith((",", ")"), end):
        is_literal = not (_CONSTANT.fullmatch(value) or (name == "PASS" and value.isdigit()))
    else:
        is_literal = _is_literal(value, name, separator[0], is_last)
    return (bare.start(), end) if is_literal else None


def _is_literal(value: str, name: str, separator: str, is_last: bool) -> bool:
    """Tell a value without quotes, as YAML and INI have, from an expression in code."""
    if _OPERATOR.search(value) or _CALL.match(value):
        return is_last and separator.endswith(" ") and _is_scrambled(value)
    if any(values.is_random(part) for part in value.split(".")):
        return True
    if not _VARIABLE.fullmatch(value):
        is_prose = not is_last and value.replace("-", "").replace("/", "").isalpha()
        return len(value) >= 4 and not is_prose
    if not is_last:
        return False
    if separator.endswith(": "):
        return bool(_NAME.fullmatch(value)) and not (_TYPE.match(value) or _CONSTANT.match(value))
    is_code = "." in name or _ABOUT_SECRETS.search(value) or separator.endswith(":")
    return bool(_WORD.fullmatch(value)) and not is_code


def _is_scrambled(value: str) -> bool:
    """Return whether this is a generated password, whose brackets are there by chance."""
    return values.is_random(value, 12) and not re.search(r"[a-z]{4}|\.[A-Za-z]", value)


def _is_setter(name: str, before: str, separator: str) -> bool:
    """Recognise `setPassword("…")`, `define("DB_PASS", "…")` and the like."""
    if separator == "(":
        return names.words(name.rpartition(".")[2])[:1] in (["set"], ["with"])
    return bool(re.search(r"(?i)(?:define|set|put|getenv|environ\.get)\w*\( ?[\"']$", before))


def _repeats(name: str, value: str) -> bool:
    """Return whether the value only spells its name, as in `API_KEY = "api-key"`."""
    return names.words(value) == names.words(name)[-2:] and not any(map(str.isdigit, value))


def _is_text(value: str) -> bool:
    """Return whether a quoted value is a message, a template or the name of a variable."""
    is_message = " " in value and not _SCHEME.match(value)
    if is_message and (_ABOUT_SECRETS.search(value) or value[0].isupper() or value[-1] in ".: "):
        return True
    if value[0] in "]}+." and not _is_scrambled(value):  # The quote closed an earlier string.
        return True
    return "{{" in value or "${" in value or bool(_CONSTANT.fullmatch(value))


def _is_mixed(value: str) -> bool:
    return values.is_distinctive(value) and any(map(str.isdigit, value)) and "=" not in value[:-2]


def _after_scheme(text: str, start: int) -> int:
    scheme = _SCHEME.match(text, start)
    return scheme.end() if scheme else start


def _matched_length(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.match(text)
    return match.end() if match else 0
