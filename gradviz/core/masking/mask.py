"""Replaces the secrets in a run's texts: named ones, well-known shapes, and values that it has learnt."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any
from urllib.parse import quote, quote_plus

from gradviz.core.masking.code import code_spans, free_text_spans
from gradviz.core.masking.held import held_secrets
from gradviz.core.masking.names import MASK, Secrecy, Span, is_irregular, is_secret, secrecy
from gradviz.core.masking.prose import prose_spans
from gradviz.core.masking.shapes import shape_spans, token_spans

_SHORTEST_KNOWN = 4
_DISTINCTIVE = 8  # A shorter value counts only as a whole word, and never inside a name.
_MOST_KNOWN = 500
_PIECE = re.compile(r'(?s).{1,2000}[^"]*')  # Of JSON. It ends at a quote, which no token holds.
# These fields hold names and fixed words, which other fields refer to.
_NAME_FIELDS = {"name", "variables", "stream", "node", "nodes", "edges", "kind", "severity", "pass", "reason"}


class Mask:
    def __init__(self, arguments: Sequence[str] = ()) -> None:
        """The secrets among a program's `arguments` are masked wherever else they appear."""
        self._known: frozenset[str] = frozenset()
        self._learn(
            argument[slice(*span)] for argument, spans in _argument_spans(arguments) for span in spans
        )

    def learn_process(self) -> None:
        """Learn the secrets in this process's arguments and environment, as they are now."""
        self._known |= Mask(sys.argv[1:])._known
        for name, value in dict(os.environ).items():
            if len(value) >= _DISTINCTIVE and not os.path.lexists(value) and is_secret(secrecy(name), value):
                self._learn([value])

    def learn_code(self, code: str) -> None:
        """Learn a script's secret literals. Plain words are left out: the guess is less sure here."""
        values = (code[slice(*span)] for span in code_spans(code))
        self._learn(
            value for value in values if is_irregular(value) or re.fullmatch(r"[A-Za-z]{5,}\d\S*", value)
        )

    def learn_error(self, error: BaseException) -> None:
        """Learn the secrets that the failed program held, wherever it read them. The error may quote one."""
        self.learn_process()  # It may have set variables, as dotenv does.
        self._learn(
            secret for secret in held_secrets(error) if not os.path.lexists(secret)
        )  # `pwd` is no secret.

    def text(self, text: str) -> str:
        spans = self._known_spans(text), shape_spans(text), prose_spans(text), code_spans(text)
        return _replace(text, chain(*spans))

    def name(self, name: str) -> str:
        """Names such as `attention/key:0` announce nothing, so only what is surely a secret goes."""
        if len(name) < _DISTINCTIVE:
            return name
        return _replace(name, chain(self._known_spans(name, _DISTINCTIVE), token_spans(name)))

    def code(self, code: str) -> str:
        """Mask Python source. Its lines keep their numbers."""
        inside = (
            (start + first, start + last)
            for start, stop in free_text_spans(code)
            for first, last in chain(prose_spans(code[start:stop]), code_spans(code[start:stop]))
        )
        return _replace(
            code, chain(self._known_spans(code), shape_spans(code), code_spans(code, is_source=True), inside)
        )

    def arguments(self, arguments: Sequence[str]) -> list[str]:
        return [
            _replace(argument, chain(spans, self._known_spans(argument)))
            for argument, spans in _argument_spans(arguments)
        ]

    def json(self, text: str, field: str = "") -> str:
        """Mask a JSON document, which is the value of `field`."""
        # This spares the walk through a large graph.
        if field in _NAME_FIELDS and not (any(self._known_spans(text, _DISTINCTIVE)) or _holds_a_token(text)):
            return text
        return json.dumps(self.data(json.loads(text), field))

    def data(self, value: Any, field: str = "") -> Any:
        """Mask what JSON can hold, each part as its field asks."""
        if isinstance(value, str):
            return self.name(value) if field in _NAME_FIELDS else self.text(value)
        if isinstance(value, dict):
            is_names = field in _NAME_FIELDS
            return {
                self.name(key): self.data(item, field if is_names else key) for key, item in value.items()
            }
        if not isinstance(value, list | tuple):
            return value
        if field == "arguments":
            return self.arguments(value)
        if field == "source" and value:
            lines = self.code("\n".join(text for _, text in value)).split("\n")
            return [(number, text) for (number, _), text in zip(value, lines, strict=False)]
        return [self.data(item, field) for item in value]

    def _learn(self, values: Iterable[str]) -> None:
        for value in values:
            if len(value) >= _SHORTEST_KNOWN and MASK not in value and len(self._known) < _MOST_KNOWN:
                raw = value.encode("utf-8", "backslashreplace")
                self._known |= {
                    value,
                    repr(value)[1:-1],
                    json.dumps(value)[1:-1],
                    quote(raw),
                    quote_plus(raw),
                }

    def _known_spans(self, text: str, shortest: int = 0) -> Iterator[Span]:
        for value in self._known:
            if len(value) >= shortest and value in text:
                pattern = re.escape(value)
                if len(value) < _DISTINCTIVE:
                    pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
                yield from (found.span() for found in re.finditer(pattern, text))


def _holds_a_token(document: str) -> bool:
    """In pieces, since a search stops all threads, and each string once, since a graph repeats them."""
    seen: set[str] = set()
    for piece in _PIECE.finditer(document):
        fresh = set(piece[0].split('"')) - seen
        if any(token_spans(" ".join(fresh))):
            return True
        seen |= fresh
    return False


def _argument_spans(arguments: Sequence[str]) -> Iterator[tuple[str, list[Span]]]:
    """An argument is one value, whatever spaces and quotes it holds."""
    level, takes_several = Secrecy.NONE, False
    for argument in arguments:
        name, sign, value = argument.partition("=")
        is_name = re.fullmatch(r"[+\w.-]+", name)
        if not argument.startswith("--") and is_secret(level, argument):
            spans = [(0, len(argument))]
        elif is_name and is_secret(secrecy(name), value):
            spans = [(len(name) + 1, len(argument))]
        else:
            spans = [*shape_spans(argument), *prose_spans(argument), *code_spans(argument)]
        yield argument, spans
        if is_name and name.startswith("-") and not sign:
            level, takes_several = secrecy(name), name.endswith(("keys", "tokens", "words", "secrets"))
        elif is_name and not (sign or spans) and _is_setting(name):
            level, takes_several = Secrecy.CERTAIN, False
        elif argument.startswith("-") or not takes_several:
            level = Secrecy.NONE


def _is_setting(argument: str) -> bool:
    """As in `--opts DB.PASSWORD X`. A file, such as `secrets.json`, takes no value."""
    return secrecy(argument.rpartition(".")[2]) is Secrecy.CERTAIN


def _replace(text: str, spans: Iterable[Span]) -> str:
    merged: list[list[int]] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], stop)
        else:
            merged.append([start, stop])
    parts, position = [], 0
    for start, stop in merged:
        parts += [text[position:start], re.sub(r"\S[^\n]*", MASK, text[start:stop])]
        position = stop
    return "".join([*parts, text[position:]])
