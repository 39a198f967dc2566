"""Named secrets in Python source, where only a literal can be one.

This is one pass over rough tokens, and no parser: the text may be a few lines cut from a file, or a message
that quotes some code.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gradviz.core.masking.names import HINT, Secrecy, Span, is_secret, secrecy

_TOKEN = re.compile(
    r"""(?<!\w)[bBfFrRuU]{0,2}(?:
        (?P<fence>\"\"\"|''')(?P<long>(?:\\[\s\S]|(?!(?P=fence))[\s\S])*)(?:(?P=fence)|\Z)
      | (?P<quote>["'])(?P<short>(?:\\[\s\S]|(?!(?P=quote))[^\n])*)(?P=quote)? )
    | \#(?P<comment>.*) | (?P<number>\d[\w.]*) | (?P<name>\w+) | \\\n | [=!<>:+]= | [-=:,;.()\[\]{}\n]""",
    re.VERBOSE,
)
_SIGNS_IN = re.compile(r"log_?in|authenticate|.*Auth", re.IGNORECASE)
_FETCHES = re.compile(r"_*(get|load|read|fetch|ask|access|check|require).*|pop|open|input|Path|join", re.I)
_HAS_DEFAULT = re.compile(r"get|getenv|setdefault|pop")
_OPEN_END = re.compile(r"([\w-]+)=$")  # As in `"token=" + "…"`.
_IS_KEY = re.compile(r"[ \t]{0,9}:")


@dataclass
class _Bracket:
    """The state inside one pair of brackets, or outside all of them."""

    sign: str = ""
    callee: str = ""  # The name before it, if it is a call or a subscript.
    outer: Secrecy = Secrecy.NONE  # Of the name that the whole bracket is given to.
    level: Secrecy = Secrecy.NONE  # Of the name that the current item is given to.
    named: Secrecy = Secrecy.NONE  # Of the last name or string, which an `=` or `:` may follow.
    first: Secrecy = Secrecy.NONE  # Of a first argument that is a name, as in `getenv("TOKEN", "default")`.
    targets: Secrecy = Secrecy.NONE  # Of the names before a comma, as in `password, user = …`.
    before_if: Secrecy = Secrecy.NONE
    keyword: str = ""
    item: int = 0
    is_assigned: bool = False

    def level_here(self) -> Secrecy:
        is_default = self.keyword in ("default", "value") or (self.item == 1 and not self.keyword)
        return max(self.level, self.first if is_default else Secrecy.NONE, self._inherited())

    def _inherited(self) -> Secrecy:
        if not self.callee:
            return self.outer
        if self.sign == "[":
            return Secrecy.NONE
        if _HAS_DEFAULT.fullmatch(self.callee):
            return self.outer if self.item else Secrecy.NONE
        if self.keyword == "default" or self.callee == "str":
            return self.outer
        if _FETCHES.fullmatch(self.callee) or self.keyword not in ("", "key"):
            return Secrecy.NONE
        takes_one = _SIGNS_IN.fullmatch(self.callee) or secrecy(self.callee) is Secrecy.CERTAIN
        return Secrecy.LIKELY if takes_one or self.outer is Secrecy.CERTAIN else Secrecy.NONE


def free_text_spans(text: str) -> Iterator[Span]:
    """The insides of the strings and comments."""
    for token in _TOKEN.finditer(text):
        if token.lastgroup in ("long", "short", "comment"):
            yield token.span(token.lastgroup)


def code_spans(text: str, is_source: bool = False) -> Iterator[Span]:
    if not HINT.search(text):
        return
    stack, previous, word = [_Bracket()], "", ""
    flag = Secrecy.NONE  # Of a string such as "--token" that was the last item.
    for token in _TOKEN.finditer(text):
        here, kind, sign = stack[-1], token.lastgroup, token[0]
        if kind in ("long", "short"):
            value = token[kind]
            is_key = here.sign == "{" and _IS_KEY.match(text, token.end())
            is_flag = value.startswith("--")
            level = max(here.level_here(), flag if previous == "," else Secrecy.NONE)
            if not (is_key or (is_flag and previous != "=")) and is_secret(level, value):
                yield token.span(kind)
            here.named = secrecy(value) if re.fullmatch(r"[\w.-]{1,100}", value) else Secrecy.NONE
            flag = here.named if is_flag or here.callee in ("setattr", "set") else Secrecy.NONE
            if opening := _OPEN_END.search(value[-50:]):
                here.level = max(here.level, secrecy(opening[1]))
            if here.sign == "(" and (previous == "(" or is_flag):
                here.first = here.named if here.callee else min(here.named, Secrecy.POSSIBLE)
        elif kind == "number":
            is_whole_value = previous in ("=", ":") and here.is_assigned
            if is_whole_value and here.level is Secrecy.CERTAIN and len(sign) > 3 and sign.isdigit():
                yield token.span()
        elif kind == "name":
            word, here.named, flag = sign, secrecy(sign), Secrecy.NONE
            if sign in ("if", "for", "lambda"):
                here.before_if, here.level = here.level, Secrecy.NONE
            elif sign == "else":
                here.level = here.before_if
        elif sign in ("=", ":", ":=", "+=", "==", "!="):
            # After an annotation's colon the level stays, so that `token: str = "…"` counts.
            here.level, here.is_assigned = max(here.level, here.named, here.targets), True
            if sign == "=" and here.callee and previous == "name":
                here.keyword = word
        elif sign in "([{":
            callee = word if previous == "name" and word not in ("or", "else", "in", "return") else ""
            stack.append(_Bracket(sign, callee[:100], outer=here.level_here()))
        elif sign in ")]}":
            closed = stack.pop() if stack[1:] else _Bracket()
            stack[-1].named = closed.named if sign == "]" else Secrecy.NONE
        elif sign == "," and not here.sign and is_source:
            # In a tuple's assignment, any value may be the secret one.
            here.targets, here.named = max(here.targets, here.named), Secrecy.NONE
        elif sign in ",;" or (sign == "\n" and not here.sign):
            here.level = here.named = here.targets = here.before_if = Secrecy.NONE
            here.keyword, here.is_assigned, here.item = "", False, here.item + 1
        if kind != "comment" and not (sign == "\n" and here.sign):
            previous = kind or sign
