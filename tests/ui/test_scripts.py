"""Scripts in a real engine. Those that import no TensorFlow cost almost nothing."""

import os

import pytest

from gradviz.core.options import ScriptOptions
from gradviz.ui.state.runner import Phase
from tests.ui.driving import ENGINE_MS, answer, message_box, press, type_in, wait_for_pause

TWO_STREAMS = """\
import time
import tensorflow as tf

first, second = tf.Variable(3.0, name="first"), tf.Variable(1.0, name="second")
for step in range(10**6):
    with tf.GradientTape() as tape:
        loss = first * first
    tape.gradient(loss, [first])
    if step >= 2:
        with tf.GradientTape() as tape:
            loss = first * tf.round(second)
        tape.gradient(loss, [first, second])
    time.sleep(0.005)
"""
ENDLESS = "import time\nprint('begun')\ntime.sleep(600)\n"


@pytest.fixture
def script(tmp_path):
    def write(text):
        (path := tmp_path / "script.py").write_text(text)
        return path

    return write


def wait_for_output(qtbot, window, text):
    window.workbench.show_view(window.workbench.output)
    qtbot.waitUntil(lambda: text in window.workbench.output.view.toPlainText(), timeout=ENGINE_MS)


def test_step_resume_pause_and_stop_with_a_live_finding(window, script, qtbot, settle):
    window.open(ScriptOptions(script=str(script(TWO_STREAMS)), fail_on="warning"))
    workspace, runner, bench = window.workspace, window.runner, window.workbench
    press(window, "F10")
    assert wait_for_pause(qtbot, window) == 1
    settle()
    assert [curve.y.tolist() for curve in bench.plots.norms.curves] == [[6]]
    press(window, "F5")
    qtbot.waitUntil(lambda: len(workspace.streams) == 2 and bool(workspace.findings), timeout=ENGINE_MS)
    press(window, "F8")
    qtbot.waitUntil(lambda: "tf.round(second)" in bench.source.view.textCursor().block().text())
    press(window, "F6")
    assert runner.phase is Phase.PAUSED
    press(window, "Shift+F5")
    qtbot.waitUntil(lambda: runner.outcome == "Stopped", timeout=ENGINE_MS)
    assert (workspace.recording.complete, runner.exit_status) == (True, 3)


def test_a_script_that_dies_shows_its_output_and_status_and_runs_again(window, script, qtbot, settle):
    window.open_path(script("import sys\nprint(sys.argv[1:])\nsys.exit(int(sys.argv[-1]))\n"))
    runner, recordings = window.runner, set()
    for typed, printed, status in (("'a b' 5", "['a b', '5']", 5), ("0", "['0']", 0)):
        settle()
        type_in(window.workbench.training.script.fields["arguments"].edit, typed)
        press(window, "F5")
        qtbot.waitUntil(lambda: runner.phase is Phase.IDLE, timeout=ENGINE_MS)
        wait_for_output(qtbot, window, printed)
        assert window.workbench.output.view.toPlainText().startswith(printed)
        assert (runner.exit_status, window.commands.start.text()) == (status, "Run Again")
        recordings.add(window.workspace.recording.path)
    assert len(recordings) == 2


def test_opening_another_file_asks_before_it_stops_the_run(window, script, writer, qtbot):
    writer.close()
    window.open(ScriptOptions(script=str(script(ENDLESS))), start=True)
    wait_for_output(qtbot, window, "begun")
    assert window.workbench.run_bar.figures.state.text() == "Starting"
    for choice, title in (("Cancel", "script.py"), ("Stop and Open", "run.gradviz")):
        window.open_path(writer.path)
        answer(window, choice)
        assert (window.runner.title, window.runner.busy) == (title, choice == "Cancel")


def test_an_interpreter_that_is_not_there_is_a_dialog(window, script, settle, tmp_path):
    window.open_path(script(ENDLESS))
    settle()
    type_in(window.workbench.training.python.edit, str(tmp_path / "python9"))
    press(window, "F5")
    assert "python9" in message_box(window).text()
    assert window.runner.phase is Phase.IDLE


def test_a_secret_argument_is_remembered_only_until_the_window_closes(new_window, script, qtbot):
    path, first = script("print('ran')\n"), new_window()
    first.open(ScriptOptions(script=str(path), arguments=["--api-key", "hunter22", "--max-tokens", "512"]))
    qtbot.waitUntil(lambda: first.context.redrawer.idle)
    press(first, "F5")
    wait_for_output(qtbot, first, "ran")
    assert "hunter22" in first.settings.script_setup(str(path)).arguments
    assert "hunter22" not in first.settings.path.read_text()
    second = new_window()
    second.open_path(path)
    qtbot.waitUntil(lambda: second.context.redrawer.idle)
    assert second.runner.options.arguments == ["--api-key", "***", "--max-tokens", "512"]
    press(second, "F5")
    assert "not remembered" in message_box(second).text() and not second.runner.busy


LOSES_ITS_FILE = """\
import resource, sys
import tensorflow as tf

def step(sign):
    with tf.GradientTape() as tape:
        loss = tf.sqrt(sign * weight)
    tape.gradient(loss, weight)

weight = tf.Variable(3.0, name="weight")
{first}
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for _ in range(20):
    step(1.0)
open(sys.argv[2]).read()
step(-1.0)
"""


@pytest.mark.parametrize(
    "first", ["step(1.0); open(sys.argv[1]).read()", ""], ids=["later", "from the start"]
)
def test_a_nan_after_the_disk_filled_is_shown_and_trips_fail_on(
    window, script, qtbot, settle, tmp_path, first
):
    text = LOSES_ITS_FILE.format(first=first)
    if not first:
        text = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n" + text
    workspace, pipes = window.workspace, [tmp_path / "recorded", tmp_path / "lost"]
    for pipe in pipes:  # The script waits at each until the window has heard the news.
        os.mkfifo(pipe)
    window.open(
        ScriptOptions(script=str(script(text)), arguments=[*map(str, pipes)], fail_on="error"), start=True
    )
    if first:
        qtbot.waitUntil(lambda: bool(workspace.recording and workspace.recording.steps), timeout=ENGINE_MS)
        pipes[0].write_text("")
    qtbot.waitUntil(lambda: workspace.is_lost, timeout=ENGINE_MS)
    pipes[1].write_text("")
    qtbot.waitUntil(lambda: window.runner.outcome == "Finished", timeout=ENGINE_MS)
    assert [one.kind for one in window.workspace.findings] == ["non_finite"]
    assert window.runner.exit_status == 3 and "Recording stopped" in window.workspace.notes[0]
    press(window, "F8")
    settle()
    assert "tf.sqrt" in window.workbench.source.view.textCursor().block().text()
