"""The findings of a run in progress: keeps them, announces them, and stops training if asked to."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from gradviz.core.expressions import expression_of
from gradviz.core.findings import Finding, Severity
from gradviz.core.locations import Location, source_fields
from gradviz.engine.recorder.run_control import RunControl
from gradviz.messages.replies import (
    Found,
)
from gradviz.recording.writer import Writer


class Findings:
    def __init__(
        self, writer: Writer, send: Callable[[Found], None], control: RunControl, stop_on: Severity | None
    ) -> None:
        self._writer = writer
        self._send = send
        self._control = control
        self._stop_on = stop_on
        self._subscribers: list[Callable[[Finding], None]] = []
        self._lock = threading.Lock()
        self._by_author: dict[str, dict[str, Finding]] = {}
        self._hides: dict[str, Mapping[str, Sequence[str]]] = {}
        self._shown: dict[str, Finding] = {}
        self._announced: set[tuple[str, str | None, str]] = set()

    def subscribe(self, on_new: Callable[[Finding], None]) -> None:
        self._subscribers.append(on_new)

    def replace(
        self, author: str, findings: dict[str, Finding], hides: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        """Set all of one author's findings, by key. Those that are no longer among them are withdrawn.

        `hides` has, by key, the kinds of other authors' findings that one explains.
        """
        with self._lock:
            if findings == self._by_author.get(author, {}):
                return
            self._by_author[author], self._hides[author] = dict(findings), hides or {}
            before, self._shown = self._shown, dict(self._roots())
            for key in before.keys() - self._shown.keys():
                self._writer.set_finding(key, None)
            for key, finding in self._shown.items():
                if finding != before.get(key):
                    self._publish(key, finding)

    def apart_from(self, author: str) -> list[Finding]:
        with self._lock:
            return [
                finding
                for other, found in self._by_author.items()
                if other != author
                for finding in found.values()
            ]

    def _roots(self) -> Iterator[tuple[str, Finding]]:
        """A root cause hides its symptoms, and any cause hides that the model does not learn."""
        every = [
            (author, key, finding)
            for author, found in self._by_author.items()
            for key, finding in found.items()
        ]
        causes = [
            (author, key, finding)
            for author, key, finding in every
            if finding.reaches("warning") and finding.kind != "not_learning"
        ]
        for author, key, finding in every:
            hiding = (
                (other != author and finding.kind in self._hides[other].get(own, ()))
                or finding.kind == "not_learning"
                for other, own, cause in causes
                if None in (cause.stream, finding.stream) or cause.stream == finding.stream
            )
            if not (finding.reaches("warning") and any(hiding)):
                yield f"{author}:{key}", finding

    def _publish(self, key: str, finding: Finding) -> None:
        if finding.file and finding.line and not finding.source:
            finding = replace(finding, **source_fields(Location(finding.file, finding.line)))
        if finding.file and finding.line and finding.op and not finding.expression:
            finding = replace(
                finding, expression=expression_of(Location(finding.file, finding.line), finding.op)
            )
        self._writer.set_finding(key, finding)
        if (news := (key, finding.cause, finding.severity)) not in self._announced:
            self._announced.add(news)
            self._send(Found(finding))
            for on_new in self._subscribers:
                on_new(finding)
        if self._stop_on and finding.reaches(self._stop_on):
            self._control.stop()
