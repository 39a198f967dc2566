"""The findings of a run in progress: keeps them, announces them, and stops training if asked to."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace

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
        self._announced: set[tuple[str, str | None, str]] = set()

    def subscribe(self, on_new: Callable[[Finding], None]) -> None:
        self._subscribers.append(on_new)

    def replace(self, author: str, findings: dict[str, Finding]) -> None:
        """Set all of one author's findings, by key. Those that are no longer among them are withdrawn."""
        with self._lock:
            before = self._by_author.get(author, {})
            self._by_author[author] = dict(findings)
            for key in before.keys() - findings.keys():
                self._writer.set_finding(f"{author}:{key}", None)
            for key, finding in findings.items():
                if finding != before.get(key):
                    self._publish(f"{author}:{key}", finding)

    def apart_from(self, author: str) -> list[Finding]:
        with self._lock:
            return [
                one for other, found in self._by_author.items() if other != author for one in found.values()
            ]

    def _publish(self, key: str, finding: Finding) -> None:
        if finding.file and finding.line and not finding.source:
            finding = replace(finding, **source_fields(Location(finding.file, finding.line)))
        self._writer.set_finding(key, finding)
        if (news := (key, finding.cause, finding.severity)) not in self._announced:
            self._announced.add(news)
            self._send(Found(finding))
            for on_new in self._subscribers:
                on_new(finding)
        if self._stop_on and finding.reaches(self._stop_on):
            self._control.stop()
