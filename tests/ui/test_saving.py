"""Trained weights are kept until the user lets them go."""

import shutil
from pathlib import Path

from gradviz.core.options import TrainOptions
from gradviz.recording.lineage import Parent, parent_of
from gradviz.ui.state.runner import Phase
from tests.ui.driving import ENGINE_MS, answer, choose_path, message_box, press

SAMPLE = Path(__file__).parent / "samples" / "k3_sequential.keras"


def test_step_goes_on_and_every_way_out_asks_until_the_model_is_saved(window, qtbot, tmp_path):
    model, out = Path(shutil.copy(SAMPLE, tmp_path)), tmp_path / "run.gradviz"
    runner, workspace = window.runner, window.workspace

    def wait(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=ENGINE_MS)

    window.open(TrainOptions(model=str(model), steps=5, out=str(out)), start=True)
    assert not window.commands.save.isEnabled()
    wait(lambda: runner.outcome == "Finished")
    for leave in ("F5", "Ctrl+W", "Ctrl+Q", window.close, lambda: window.open_path(out)):
        leave() if callable(leave) else press(window, leave)
        assert "not saved" in message_box(window).text()
        answer(window, "Cancel")
        assert window.isVisible() and runner.can_go_on

    press(window, "Ctrl+S")
    choose_path(window, tmp_path / "wrong.txt")
    wait(lambda: message_box(window))
    assert "must end in .keras" in message_box(window).text() and runner.debugger.is_unsaved
    answer(window, "OK")
    runner.save_model(tmp_path / "first.keras", lambda: None)
    wait(lambda: not runner.debugger.is_unsaved)

    press(window, "F10")
    wait(lambda: runner.phase is Phase.PAUSED and runner.is_at_rest and workspace.own_recording.steps == 1)
    assert workspace.step == 5
    assert parent_of(workspace.recording) == Parent(str(out), 5) and message_box(window) is None

    press(window, "Ctrl+Q")
    answer(window, "Save Model")
    choose_path(window, tmp_path / "second")
    wait(lambda: not window.isVisible())
    assert (tmp_path / "second.keras").is_file() and model.read_bytes() == SAMPLE.read_bytes()
