"""The main window. It starts light: the panels and their libraries load after its first paint."""

from __future__ import annotations

import gc
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QMimeData, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QPaintEvent
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMainWindow, QMessageBox, QStackedWidget, QWidget

from gradviz import __version__
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.examples import ascends
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.messages.replies import (
    Failed,
)
from gradviz.ui.commands import Commands
from gradviz.ui.consent import ask_consent
from gradviz.ui.editor import choose_editor
from gradviz.ui.help import HELP
from gradviz.ui.panel import Context, Redrawer
from gradviz.ui.panels.start.loading import LoadingPage
from gradviz.ui.panels.start.page import StartPage
from gradviz.ui.saving import save_model, unless_unsaved
from gradviz.ui.settings import Settings
from gradviz.ui.state.runner import Phase, Runner
from gradviz.ui.state.side_engine import SideEngine
from gradviz.ui.state.subjects import Subject, from_path, name_of, path_of
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.state.workspace import Change, Workspace
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import show_message

if TYPE_CHECKING:
    from gradviz.ui.workbench import Workbench

_POLL_MILLISECONDS = 50
# The pause after a refresh is a multiple of its cost, which leaves the processor to the training.
# A refresh that costs more than a frame delays input too, so the multiple then grows with it.
_REST_FACTOR = 8
_FRAME_SECONDS = 0.016
_LEAST_REST_SECONDS = 0.08
_CASCADE_PIXELS = 32
_DATA_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".npz", ".npy")
_ASKS_FOR_CODE = ("needs_code", "needs_code_or_trust")
_FILE_TYPES = (
    "Models, scripts and recordings "
    "(*.keras *.h5 *.hdf5 *.pb *.pbtxt *.meta *.index *.gradstep *.py *.gradviz);;"
    "All files (*)"
)


class MainWindow(QMainWindow):
    def __init__(self, python: str | None = None) -> None:
        super().__init__()
        self.settings, self.theme, self.workspace = Settings(), Theme(), Workspace()
        self.runner = Runner(self.workspace, python or self.settings.text("python") or None)
        self.side = SideEngine(self.runner)
        self.context = Context(
            self.workspace, self.runner, self.theme, self.settings, Redrawer(self), self.side
        )
        self.theme.apply(self.settings.text("theme"), self)
        self.commands = Commands(self.menuBar(), self.context, self)
        self.start_page = StartPage(self.context, self.choose_file, self.open_path, self.open, self.compare)
        self.loading_page = LoadingPage(self.context)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.pages.addWidget(self.loading_page)
        self.setCentralWidget(self.pages)
        self.start_page.setFocus()
        self.setAcceptDrops(True)
        self.setWindowTitle("gradviz")
        if not self.restoreGeometry(self.settings.layout("geometry")):
            screen = self.screen().availableSize()
            self.resize(screen if screen.width() <= 1440 else screen * 0.85)
        self.step_windows: list[MainWindow] = []
        self._step_folder: Path | None = None  # Temporary, and removed with this window.
        self._after_paint: list[Callable[[], object]] = []
        self._unreadable: object = None
        self._start_paused = False
        self._restored: TrainOptions | None = None
        self._next_refresh = 0.0
        self._refresh_began: float | None = None
        self.workspace.changed.connect(self._show_phase)
        self.runner.failed.connect(self.complain)
        self.runner.trust_needed.connect(self._ask_to_start_trusted)
        self.runner.load_refused.connect(lambda refusal: self._offer_remedies(*refusal))
        self.runner.opened.connect(self._remember)
        self.context.redrawer.unreadable.connect(self._report_unreadable)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._restyle)
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()

    @cached_property
    def workbench(self) -> Workbench:
        workbench = _workbench_maker()(self.context, self.commands)
        self.pages.addWidget(workbench)
        workbench.window_wanted.connect(self._open_step_window)
        return workbench

    def after_first_paint(self, work: Callable[[], object]) -> None:
        self._after_paint.append(work)

    def open(self, subject: Subject, start: bool = False) -> None:
        self._start_paused = False
        if isinstance(subject, TrainOptions) and ascends(subject.example) and not subject.out:
            start = False  # The Input gradient panel runs it.
        self._unless_running(lambda: self._guarded(lambda: self.runner.open(subject, start)), "Open")

    def open_path(self, path: Path) -> None:
        if path.suffix.lower() not in _DATA_SUFFIXES or not path.is_file():
            self._guarded(lambda: self.open(self._as_last_run(from_path(path))))
        elif isinstance(self.runner.options, TrainOptions) and self.runner.has_model_file:
            self.workbench.training.take_data(path)
        else:
            self.complain(f"{path.name} is data. Open a model first, and then this file to train it on.")

    def compare(self, a: Path, b: Path) -> None:
        self.open_path(b)
        if self.workspace.recording and self.workspace.recording.path == b:
            self.workbench.comparison_wanted.emit(a)

    def choose_editor(self) -> None:
        choose_editor(self, self.settings)

    def close_file(self) -> None:
        self._unless_running(self.runner.close, "Close")

    def quit_unasked(self) -> None:
        self.runner.dismiss_engine()
        self.close()

    def shut_down(self) -> None:
        """Close this window and those that it opened, and wait for their engines."""
        for window in self.step_windows:
            window.shut_down()
        self.quit_unasked()
        self.runner.shut_down()

    def debug_step(self, path: Path) -> None:
        """Take over a captured step and its folder, run it once, and stay paused."""

        def run_once(_: Subject) -> None:
            self.runner.opened.disconnect(run_once)
            QTimer.singleShot(0, self, self.step)

        self._step_folder = path.parent
        self.runner.opened.connect(run_once)
        self.open(TrainOptions(model=str(path)))

    def choose_file(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Open", self._last_folder(), _FILE_TYPES)
        if name:
            self.open_path(Path(name))

    def choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a Model's Folder", self._last_folder()):
            self.open_path(Path(name))

    def choose_interpreter(self) -> None:
        question = f"A Python that has TensorFlow, for the next run.\nLeave it empty for {sys.executable}."
        path, accepted = QInputDialog.getText(
            self, "Python Interpreter", question, text=self.runner.python or ""
        )
        if accepted:
            self.settings.set("python", path.strip())
            self.runner.set_python(path.strip() or None)

    def start_or_resume(self) -> None:
        if self.runner.phase is Phase.PAUSED:
            self.runner.resume()
        else:
            self._start(paused=False)

    def step(self) -> None:
        if self.runner.busy or self.runner.can_go_on:
            self.runner.step()
        else:
            self._start(paused=True)

    def stop(self) -> None:
        if self.runner.phase is Phase.STOPPING:  # That ends the engine, which has the weights.
            unless_unsaved(self, self.runner, "Force Stop", self._force_stop)
        else:
            self.runner.stop()

    def save_model(self) -> None:
        save_model(self, self.runner)

    def export(self) -> None:
        from gradviz.ui.exporting import ExportDialog

        ExportDialog(self, self.context, self.workbench).open()

    def set_theme(self, name: str) -> None:
        self.settings.set("theme", name)
        self._restyle()

    def complain(self, message: str) -> None:
        show_message(self, message)

    def show_help(self) -> None:
        show_message(self, HELP, title="Marks and Keys").setIcon(QMessageBox.Icon.NoIcon)

    def show_about(self) -> None:
        text = (
            f"gradviz {__version__}\nA debugger for TensorFlow gradients.\n\nSettings: {self.settings.path}"
        )
        show_message(self, text, title="About gradviz").setIconPixmap(self.windowIcon().pixmap(56))

    def paintEvent(self, event: QPaintEvent) -> None:
        while self._after_paint:
            QTimer.singleShot(0, self, self._after_paint.pop(0))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _dropped_path(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        if path := _dropped_path(event.mimeData()):
            event.acceptProposedAction()
            QTimer.singleShot(0, self, lambda: self.open_path(path))  # The dragging program waits till then.

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.runner.engine and (self.runner.busy or self.runner.is_unsaved):
            event.ignore()
            self._unless_running(self.quit_unasked, "Quit")
            return
        self._timer.stop()
        self.start_page.runs.stop()
        self.runner.dismiss_engine()
        self.side.close()
        self.settings.set("layout/geometry", self.saveGeometry())
        if "workbench" in self.__dict__:
            self.workbench.save_layout()
            self.workbench.training.remember_model()
        if self._step_folder:
            shutil.rmtree(self._step_folder, ignore_errors=True)

    def _open_step_window(self, path: Path) -> None:
        window = MainWindow(self.runner.python)
        self.step_windows.append(window)
        beside = self.geometry().translated(_CASCADE_PIXELS, _CASCADE_PIXELS)
        window.setGeometry(beside.intersected(self.screen().availableGeometry()))
        window.show()
        window.debug_step(path)

    def _start(self, paused: bool) -> None:
        self._start_paused = paused
        start = partial(self._guarded, lambda: self.workbench.training.start(paused))
        unless_unsaved(self, self.runner, "Train Again", start)

    def _force_stop(self) -> None:
        if self.runner.phase is Phase.STOPPING:  # It may have stopped while the question was open.
            self.runner.stop()

    def _ask_to_start_trusted(self, hazards: tuple[str, ...]) -> None:
        """What a stored graph would run is known only once its objective is, and so not on opening it."""

        def start_trusted() -> None:
            self.context.trust_model()
            self._start(self._start_paused)

        ask_consent(self, self.runner.title, hazards, start_trusted)

    def _unless_running(self, work: Callable[[], object], verb: str) -> None:
        go_on = partial(unless_unsaved, self, self.runner, verb, work)
        if self.runner.busy and not self.runner.is_unsaved:  # It may train while this is open.
            question = f"{self.runner.title} is still running. Stop it?\n\nIts recording is kept."
            show_message(self, question, {f"Stop and {verb}": go_on})
        else:
            go_on()

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except InputError as error:
            if self.runner.phase is Phase.EMPTY:
                self.runner.status = ExitStatus.BAD_INPUT
            self.complain(in_window_words(str(error)))

    def _poll(self) -> None:
        self.runner.poll()
        self.side.poll()
        now = time.monotonic()
        if not self.context.redrawer.idle and now < self._next_refresh + 1:
            return
        if self._refresh_began is not None:
            cost = time.thread_time() - self._refresh_began
            rest = _REST_FACTOR * cost * max(1, cost / _FRAME_SECONDS)
            self._next_refresh = max(self._next_refresh, now + min(1.0, rest) - cost)
            self._refresh_began = None
        if now >= self._next_refresh and self._unreadable is not self.workspace.recording:
            self._refresh_began, self._next_refresh = time.thread_time(), now + _LEAST_REST_SECONDS
            try:
                self.workspace.refresh()
            except InputError as error:
                self._report_unreadable(str(error))

    def _report_unreadable(self, message: str) -> None:
        if self._unreadable is not self.workspace.recording:
            self._unreadable = self.workspace.recording
            self.complain(message)

    def _restyle(self) -> None:
        self.theme.apply(self.settings.text("theme"), self)
        self.workspace.changed.emit(Change.THEME)

    def _show_phase(self, change: Change) -> None:
        if Change.RUN not in change:
            return
        phase = self.runner.phase
        self.setWindowTitle(f"{self.runner.title} – gradviz" if self.runner.title else "gradviz")
        if phase is Phase.EMPTY:
            self._show_page(self.start_page)
        elif phase is Phase.LOADING:
            self._show_page(self.loading_page)
            QTimer.singleShot(_POLL_MILLISECONDS, self, lambda: self.workbench)  # While TensorFlow loads.
        else:
            self._show_page(self.workbench)

    def _show_page(self, page: QWidget) -> None:
        if page is not self.pages.currentWidget():
            self.pages.setCurrentWidget(page)
            page.setFocus()  # Or its first button takes the focus, and looks chosen.

    def _remember(self, subject: Subject) -> None:
        if path := path_of(subject):
            self.settings.add_recent_file(path)

    def _as_last_run(self, subject: Subject) -> Subject:
        if isinstance(subject, TrainOptions):
            self._restored = self.settings.model_setup(subject)
            return self._restored
        if not isinstance(subject, ScriptOptions):
            return subject
        arguments, tf1 = self.settings.script_setup(subject.script)
        return replace(subject, arguments=arguments, tf1=tf1)

    def _last_folder(self) -> str:
        return next((str(path.parent) for path in self.settings.recent_files), "")

    def _offer_remedies(self, options: TrainOptions, start: bool, failure: Failed) -> None:
        """Where a flag would help, offer what it does."""

        def choose_code() -> None:
            name, _ = QFileDialog.getOpenFileName(self, "Custom Layers", self._last_folder(), "Python (*.py)")
            if name:
                self.open(replace(options, code=name), start)

        def open_trusted() -> None:
            self.open(replace(options, trust=True), start)

        if failure.code == "needs_trust":
            ask_consent(self, name_of(options), failure.hazards, open_trusted)
            return
        plain = TrainOptions(model=options.model, trust=options.trust)
        if options == self._restored and options != plain and failure.code not in _ASKS_FOR_CODE:
            self.open(plain, start)  # What was remembered may no longer fit the file.
            return
        choices: dict[str, Callable[[], object]] = {}
        if failure.code == "needs_code_or_trust":
            choices["Trust It and Run Its Code"] = open_trusted
        if failure.code in _ASKS_FOR_CODE:
            choices["Choose a Code File…"] = choose_code
        show_message(self, in_window_words(failure.message), choices)


def _dropped_path(data: QMimeData) -> Path | None:
    return next((Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()), None)


@cache
def _workbench_maker() -> Callable[[Context, Commands], Workbench]:
    """Imported late, so that the first paint does not wait for it."""
    from gradviz.ui.features.registry import FEATURES
    from gradviz.ui.workbench import Workbench

    # The modules stay for good. A collection that visited them all would stall the window for 50 ms.
    gc.collect()
    gc.freeze()
    return partial(Workbench, features=FEATURES)
