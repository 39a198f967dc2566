"""Named secrets in messages, command lines, headers, YAML and URLs, where values need no quotes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gradviz.core.masking.names import HINT, Secrecy, Span, is_secret, secrecy

_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>-{0,2}[A-Za-z_][\w.-]{0,99})(?![\w.-])
    (?: (?:\\?["'])?\]?(?:[ ](?:provided|given|supplied|used))?[ \t]{0,40}(?P<sign>=>|={1,2}|:=?)[ \t]{0,40}
      | (?P<tag>>)(?=[^<>\n]{1,1000}</)
      | (?:[ ](?:is|was))?[ \t]{1,40} )""",
    re.VERBOSE,
)
_QUOTE = re.compile(r"""[bru]?(\\?["'])""")
# A separator ends a value only where another setting, or a space, follows.
_BARE = r"""(?:[^\s"'`&;,\\]|[&;,](?![\w.-]{1,40}=|\s|$)|\\(?![n"']))"""
_BARE_START, _BARE_WHOLE = re.compile(_BARE + "{1,80}"), re.compile(_BARE + "+")
_REST_OF_LINE = re.compile(r"""(?:(?! #)[^\n"'\\])+""")
_SCHEME = re.compile(r"(?:Bearer|Basic|Digest|Token) +", re.IGNORECASE)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[]|(?:self|args|os|config|cfg|FLAGS|tf|np)\.|(?:str|bytes|int)$|[(\[{]"
)
_PHRASE = re.compile(r"[A-Za-z][a-z]{0,6} [a-z]")  # As in a docstring's "token: the next word".
_BLOCK = re.compile(r"[|>][-+]?[ \t]*\n([ \t]+)(.*(?:\n\1.*)*)")
_IN_QUERY = re.compile(r"(?:.*[-_])?(?:sig|signature|key|code|pass)|awsaccesskeyid", re.IGNORECASE)
_HEADER = re.compile(r"authorization|cookie", re.IGNORECASE)
_AFTER_API = re.compile(r"(?:api|access|secret|private) $", re.IGNORECASE)


def prose_spans(text: str) -> Iterator[Span]:
    position = 0 if HINT.search(text) else len(text)
    while found := _NAMED.search(text, position):
        position = found.end("name")
        if (level := _level(text, found)) and (span := _value(text, found, level)):
            position = span[1]
            yield span


def _level(text: str, found: re.Match[str]) -> Secrecy:
    name, sign, start = found["name"], found["sign"], found.start()
    before = text[max(0, start - 8) : start]
    if sign == "=" and before.endswith(("?", "&", "&amp;")) and _IN_QUERY.fullmatch(name):
        return Secrecy.CERTAIN
    if before.endswith("/") and sign != "=":  # The end of a variable's name, or of a path.
        return Secrecy.NONE
    level = Secrecy.CERTAIN if name.lower() == "key" and _AFTER_API.search(before) else secrecy(name)
    if (
        sign
        or found["tag"]
        or name.startswith("-")
        or (level > Secrecy.POSSIBLE and _QUOTE.match(text, found.end()))
    ):
        return level
    return min(level, Secrecy.POSSIBLE)  # In a sentence, the next word is seldom the value.


def _value(text: str, found: re.Match[str], level: Secrecy) -> Span | None:
    start, sign = found.end(), found["sign"]
    if found["tag"]:
        span = start, text.index("<", start)
        return span if is_secret(level, text[slice(*span)]) else None
    if quote := _QUOTE.match(text, start):
        closing = re.compile(rf"(?<!\\){re.escape(quote[1])}|$", re.MULTILINE).search(text, quote.end())
        assert closing is not None
        span = quote.end(), closing.start()
        return span if is_secret(level, text[slice(*span)]) else None
    if sign == ":" and level > Secrecy.POSSIBLE and (block := _BLOCK.match(text, start)):
        return block.span(2)
    is_header = bool(sign and _HEADER.search(found["name"]))
    if scheme := _SCHEME.match(text, start):
        start = scheme.end()
    if not (opening := _BARE_START.match(text, start)):
        return None
    value = _without_punctuation(opening[0])
    is_next_flag = not sign and value.startswith("--")
    is_tensor_name = text[start - 1] == ":" and len(value) < 3 and value.isdigit()
    is_literal = found["name"].startswith("-") or (level is Secrecy.CERTAIN and text[start - 1] == "=")
    if is_next_flag or is_tensor_name or (_CODE.match(value) and not is_literal):
        return None
    if level is Secrecy.LIKELY and sign == ":" and not scheme and _PHRASE.match(text, start):
        level = Secrecy.POSSIBLE
    if not is_secret(level, value):
        return None
    lead = text[max(0, found.start() - 40) : found.start()].rstrip(" \t-")
    is_yaml = sign == ":" and level is Secrecy.CERTAIN and lead[-1:] in ("", "\n")
    whole = (_REST_OF_LINE if is_header or is_yaml else _BARE_WHOLE).match(text, start) or opening
    return start, start + len(_without_punctuation(whole[0]))


def _without_punctuation(value: str) -> str:
    """The sentence's own, after the value."""
    return value.rstrip(". " + "".join(close for start, close in ("()", "[]", "{}") if start not in value))
