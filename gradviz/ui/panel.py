"""A panel draws the shared state. Changes only mark it; it redraws when it is visible and its turn comes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from PySide6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.ui.settings import Settings
from gradviz.ui.state.runner import Runner
from gradviz.ui.state.side_engine import SideEngine
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import EVERYTHING, NOTHING, Change, Workspace
from gradviz.ui.theme import Theme


class Redrawer:
    """Redraws one panel in each turn of the event loop, so that input is never kept waiting for them all."""

    def __init__(self, owner: QObject) -> None:
        self.unreadable: Signal[str] = Signal()
        self._waiting: dict[Panel, None] = {}
        self._timer = QTimer(owner, interval=1, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._redraw_next)

    @property
    def idle(self) -> bool:
        return not self._waiting

    def request(self, panel: Panel) -> None:
        self._waiting[panel] = None
        if not self._timer.isActive():
            self._timer.start()

    def forget(self, panel: Panel) -> None:
        self._waiting.pop(panel, None)
        if self.idle:
            self._timer.stop()

    def _redraw_next(self) -> None:
        panel = next(iter(self._waiting))
        self.forget(panel)
        try:
            panel.catch_up()
        except InputError as error:
            self.unreadable.emit(str(error))
        # Paint now, and let whatever fell due meanwhile go before the next panel.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.UpdateRequest)
        if not self.idle:
            self._timer.start()


@dataclass(frozen=True)
class Context:
    workspace: Workspace
    runner: Runner
    theme: Theme
    settings: Settings
    redrawer: Redrawer
    side: SideEngine

    def trust_model(self) -> None:
        """Let the code in the open model's file run from now on."""
        if isinstance(self.runner.options, TrainOptions):
            self.runner.options = replace(self.runner.options, trust=True)


class Panel(QWidget):
    watches = NOTHING  # A new theme always counts.

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.workspace, self.runner, self.theme = context.workspace, context.runner, context.theme
        # As numbers: every change reaches every panel, and arithmetic on flags is slow.
        self._watched, self._pending = (self.watches | Change.THEME).value, EVERYTHING.value
        self.setProperty("role", "panel")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.workspace.changed.connect(self.invalidate)

    def redraw(self, change: Change) -> None:
        raise NotImplementedError

    def invalidate(self, change: Change) -> None:
        self._pending |= change.value & self._watched
        if self._pending and self.isVisible():
            self.context.redrawer.request(self)

    def catch_up(self) -> None:
        if self._pending and self.isVisible():
            change, self._pending = Change(self._pending), 0
            self.redraw(change)

    def discard(self) -> None:
        """Leave the shared state, which otherwise keeps every panel for good."""
        self.workspace.changed.disconnect(self.invalidate)
        self.hide()
        self.context.redrawer.forget(self)
        self.deleteLater()

    def showEvent(self, event: QShowEvent) -> None:
        self.invalidate(NOTHING)
