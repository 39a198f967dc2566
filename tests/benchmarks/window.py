"""The window at scale: python tests/benchmarks/window.py [live] [zoom] [open] [filter] [graph] [start]

Needs no TensorFlow. Each line gives a figure, its bar and, where there is one, a baseline from the same run.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from recordings import nested_chain, record

from gradviz.control.paths import new_recording_path
from gradviz.core import statistics as series
from gradviz.history.store import remember
from gradviz.ui.app import application
from gradviz.ui.window import MainWindow

SPAWN = multiprocessing.get_context("spawn")


def new_window():
    application()
    window = MainWindow()
    window.resize(1366, 768)
    window.show()
    assert window.workbench
    return window


def until(window, done=lambda: True):
    """Return the seconds until a condition holds and every panel is painted."""
    began = time.perf_counter()
    while not (done() and window.context.redrawer.idle):
        QApplication.processEvents()
    QApplication.processEvents()
    return time.perf_counter() - began


def turns(seconds):
    """The time between turns of the event loop, in ms: how long input would wait."""
    loop, times = QEventLoop(), []
    timer = QTimer(interval=4, timeout=lambda: times.append(time.perf_counter()))
    timer.start()
    QTimer.singleShot(round(seconds * 1000), loop.quit)
    loop.exec()
    return np.diff(times) * 1000


def frames(waits):
    """The wait that each 16 ms frame meets, so that a long turn counts as often as it is felt."""
    starts = np.cumsum(waits) - waits
    return waits[np.searchsorted(starts, np.arange(0, waits.sum(), 16), "right") - 1]


def live(folder):
    window, path = new_window(), folder / "live.gradviz"
    idle = frames(turns(1))
    writer = SPAWN.Process(target=record, args=(path, 2000, 10**6, None, 10, 0.1))
    writer.start()
    try:
        while not path.exists() or path.stat().st_size < 10**6:
            time.sleep(0.1)
        window.open_path(path)
        for plot in ("Norms", "Heatmap"):
            window.workbench.plots.show_plot(plot)
            turns(1)
            waits = frames(turns(5))
            yield (
                f"2,000 variables, {plot}: {np.mean(waits <= 16):.1%} of frames within 16 ms (bar 95%; empty "
                f"window {np.mean(idle <= 16):.1%}), longest stall {waits.max():.0f} ms (bar 100)"
            )
    finally:
        writer.kill()
        writer.join()


def zoom(folder):
    window = new_window()
    window.open_path(record(folder / "zoom.gradviz", 16, 100_000))
    until(window)
    plot, workspace = window.workbench.plots.norms, window.workspace
    spans = [(200 * one, 100_000 - 300 * one) for one in range(1, 101)]
    raw = pg.PlotWidget()
    raw.resize(plot.canvas.size())
    for norms in workspace.recording.values(workspace.stream, series.GRAD_NORM).T:
        raw.plot(np.log10(norms))
    raw.show()

    def ours(span):
        workspace.set_zoom(span)
        plot.catch_up()
        plot.canvas.viewport().repaint()

    def theirs(span):
        raw.setXRange(*span)
        raw.scene().prepareForPaint()
        raw.viewport().repaint()

    until(window)
    # They take turns, because the machine's speed drifts.
    times = [
        [[timed(draw, span) for span in spans[turn::10]] for draw in (ours, theirs)] for turn in range(10)
    ]
    fast, slow = np.median(times, axis=(0, 2))
    yield (
        f"16 curves of 100,000 steps: {fast * 1000:.1f} ms, "
        f"raw pyqtgraph {slow * 1000:.0f} ms, {slow / fast:.1f}× (bar 15×)"
    )


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def first_plot(path):
    window = new_window()
    seconds = timed(window.open_path, path) + until(window, lambda: window.workbench.plots.norms.curves)
    status = Path("/proc/self/status")  # Elsewhere, memory is left out.
    peak = status.read_text().partition("VmHWM:")[2].split()[0] if status.exists() else "nan"
    return seconds, float(peak) / 1024


def opening(folder):
    for steps in (10_000, 100_000):
        path = record(folder / f"{steps}.gradviz", 500, steps)
        with ProcessPoolExecutor(1, SPAWN) as fresh:
            seconds, megabytes = fresh.submit(first_plot, path).result()
        yield (
            f"500 variables × {steps:,} steps: "
            f"first plot in {seconds:.2f} s (bar 1), {megabytes:.0f} MB (bar 400)"
        )


def filtering(folder):
    window = new_window()
    window.open_path(record(folder / "filter.gradviz", 10_000, 100))
    until(window)
    panel, times = window.workbench.variables, []

    def keystroke(key):
        QTest.keyClicks(panel.pattern, key)
        panel.catch_up()
        panel.repaint()

    for key in "block1.*/layer3.*kernel":
        times.append(timed(keystroke, key) * 1000)
        until(window)
    yield f"10,000 variables: {np.median(times):.0f} ms a keystroke, at worst {max(times):.0f} (bar 50)"


def graph(folder):
    for name, in_a_scope in (("in scopes", 40), ("flat", 20_000)):
        window = new_window()
        path = record(folder / f"{in_a_scope}.gradviz", 200, 100, nested_chain(20_000, in_a_scope))
        began, stalls = time.perf_counter(), [timed(window.open_path, path) * 1000]
        while not window.workbench.graph.boxes:
            stalls.append(timed(QApplication.processEvents) * 1000)
            # As an event loop does. The layout may keep the interpreter beyond the sleep, which counts too.
            stalls.append(timed(time.sleep, 0.002) * 1000)
        seconds = time.perf_counter() - began
        stalls += turns(0.3).tolist()  # The picture's first paint.
        yield (
            f"20,000 ops, {name}: first picture in {seconds:.2f} s (bar 2), "
            f"longest stall {max(stalls):.0f} ms (bar 100)"
        )
        window.quit_unasked()


def start_page(data_folder):
    """In a fresh process: the seconds to the first paint, and until the runs are listed."""
    os.environ["XDG_DATA_HOME"] = str(data_folder)
    application()
    began, painted = time.perf_counter(), []
    window = MainWindow()
    window.after_first_paint(lambda: painted.append(time.perf_counter() - began))
    window.resize(1366, 768)
    window.show()
    runs, stalls = window.start_page.runs, [0.0]
    wanted = len(list(data_folder.glob("gradviz/runs/*")))
    while not painted or runs.is_reading or len(runs.model.runs) < wanted:
        stalls.append(timed(QApplication.processEvents) * 1000 * bool(painted))
        time.sleep(0.002)
    listed = time.perf_counter() - began
    window.close()
    return painted[0], listed, max(stalls[2:], default=0)


def starting(folder):
    os.environ["XDG_DATA_HOME"] = str(folder / "full")
    for number in range(1000):
        path = record(new_recording_path(f"job{number}"), 4, 20, source=f"/project/job{number % 20}.py")
        remember(path, {"job.py": f"rate = {number}\n" + "print(rate)\n" * 200})

    def fresh(name):
        with ProcessPoolExecutor(1, SPAWN) as pool:
            return pool.submit(start_page, folder / name).result()

    _, first_listed, _ = fresh("full")
    (empty, *_), (full, listed, stall) = np.median(
        [[fresh("empty"), fresh("full")] for _ in range(7)], axis=0
    )
    yield (
        f"1,000 runs: first paint in {full * 1000:.0f} ms, empty {empty * 1000:.0f} ms, {full / empty:.2f}× "
        f"(bar 1.2×); all listed after {listed:.2f} s, longest stall {stall:.0f} ms; "
        f"the first time, when each is read, {first_listed:.1f} s"
    )


BENCHMARKS = {
    "live": live,
    "zoom": zoom,
    "open": opening,
    "filter": filtering,
    "graph": graph,
    "start": starting,
}


def run(name, folder):
    for line in BENCHMARKS[name](Path(folder)):
        print(f"{name:7}{line}", flush=True)


if __name__ == "__main__":
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = folder
            process = SPAWN.Process(target=run, args=(name, folder))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{name} failed")
