"""Who gets the room, and what is hidden."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.core.model import Defaults, Device, ModelSummary
from gradviz.core.options import TrainOptions
from gradviz.core.variables import Variable
from gradviz.ui.state.runner import Phase
from gradviz.ui.state.wording import CONTROLS, in_window_words
from gradviz.ui.state.workspace import Change
from tests.ui.driving import add_stream, click, press, type_in, wheel

TWO_LOSSES = "kind=sparse_categorical_crossentropy,price=mean_squared_error"


def tabs(bar):
    shown = [at for at in range(bar.count()) if bar.isTabVisible(at)]
    assert all(bar.rect().contains(bar.tabRect(at)) for at in shown)
    return [bar.tabText(at) for at in shown]


@pytest.fixture
def open_model(window, settle):
    """Shows what an engine would say of a model file."""

    def show(name="net.keras", **options):
        variables = tuple(Variable(f"{name}_{one}/kernel", (2, 2), "float32") for one in range(80))
        graph = Graph((Node("a", "a", "Dense"),))
        summary = ModelSummary(
            name, "Keras 3", variables, graph, Defaults(TWO_LOSSES, "adam", 0.001), Device("CPU", "")
        )
        runner = window.runner
        runner.close()
        runner.options, runner.phase = TrainOptions(model=name, **options), Phase.IDLE
        window.workspace.show_summary(summary)
        window.workspace.changed.emit(Change.RUN)
        runner.opened.emit(runner.options)
        settle()
        return window.workbench

    assert window.workbench
    return show


def test_findings_get_the_height_of_their_text(writer, show, qtbot):
    add_stream(writer, "model", {"w": np.ones(5)})
    bench = show()
    assert bench.findings.height() < 60 and bench.graph.width() > 700 and bench.graph.height() > 230
    writer.set_finding("one", Finding("exploding", "error", "It grows and grows. " * 12, "Lower the rate."))
    writer.commit()
    qtbot.waitUntil(lambda: bench.findings.height() > 150)
    qtbot.waitUntil(lambda: bench.findings.list.verticalScrollBar().maximum() == 0)


@pytest.mark.parametrize(
    ("title", "name"),
    [("Variables", "variables"), ("the view", "graph"), ("the plots", "plots"), ("Findings", "findings")],
)
def test_a_panel_is_maximised_and_all_come_back_as_they_were(window, writer, show, settle, title, name):
    add_stream(writer, "model", {"w": np.ones(5)})
    bench = show()
    panels = bench.variables, bench.graph, bench.plots, bench.findings, bench.training
    before, chosen = [one.size() for one in panels], getattr(bench, name)
    click(bench.arrangement.buttons[title])
    settle()
    assert [one for one in panels if one.isVisible()] == [chosen]
    assert chosen.width() > 1300 and chosen.height() > 560
    press(window, "Ctrl+M")
    settle()
    assert [one.size() for one in panels if one.isVisible()] == before


def test_only_tabs_that_can_work_are_offered(window, writer, show, open_model):
    bench = open_model()
    assert tabs(bench.tabs) == ["Graph", "Output", "Inspect", "Input gradient", "Try"]
    assert not bench.plots.isVisible() and bench.graph.height() > 560
    press(window, "Ctrl+4")
    add_stream(writer, "model", {"w": np.ones(5)})
    writer.set_finding("one", Finding("exploding", "error", "", "", file="train.py", line=1))
    writer.close()
    window.open_path(writer.path)
    window.workbench.plots.catch_up()
    assert tabs(bench.tabs) == ["Graph", "Source", "Compare"]
    assert tabs(bench.plots.tabs) == ["Norms", "Heatmap", "Flow", "Clipping"]
    press(window, "Ctrl+4")
    assert bench.graph.isVisible()


def test_rate_clipping_and_steps_come_first_and_what_is_set_is_never_folded_away(open_model):
    form = open_model().training.model
    shown = sorted((one.widget.y(), option) for option, one in form.fields.items() if one.widget.isVisible())
    assert [option for _, option in shown[:4]] == ["learning_rate", "clip_kind", "clip_bound", "steps"]
    assert {"objective", "wrt", "fail_on"}.isdisjoint(option for _, option in shown)
    click(form.folds["Recording"])
    assert form.fields["fail_on"].widget.isVisible()
    open_model("other.keras", seed=3)
    assert form.fields["seed"].widget.isVisible() and not form.fields["fail_on"].widget.isVisible()


def test_tab_adds_nothing_to_a_typed_loss(window, open_model):
    training = open_model().training
    type_in(training.model.fields["loss"].box.lineEdit(), "kind=sparse_categorical_crossentropy")
    press(window, "Tab")
    assert training.model_options().loss == "kind=sparse_categorical_crossentropy"


def test_a_new_model_starts_at_the_top(open_model, settle):
    bench = open_model(seed=1, fail_on="error", decay_rate=0.5)
    views = bench.variables.tree, bench.training.scroller
    for view in views:
        wheel(view.viewport(), QPoint(5, 50), -5)
    assert all(view.verticalScrollBar().value() for view in views)
    open_model("other.keras", seed=1, fail_on="error", decay_rate=0.5)
    assert [view.verticalScrollBar().value() for view in views] == [0, 0]


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "x exists. Pass --overwrite to replace it.",
            "x exists. Tick “Replace earlier outputs” to replace it.",
        ),
        ("Name the label column with --target.", "Name the label column in “Label column”."),
        ("No --data was given: it is made up.", "No data was chosen: it is made up."),
        ("Pass a smaller --batch-size.", "Choose a smaller “Batch size”."),
        ("For labels, pass --loss huber.", "For labels, pick huber in “Loss”."),
        (
            "Run again with --deep, which is slow.",
            "Run again after ticking “Trace numerics op by op”, which is slow.",
        ),
        ("Change that with --feed keep=X.", "Change that in the field “keep”."),
        (
            "Cannot read /a/--data or '--data' or --data.csv.",
            "Cannot read /a/--data or '--data' or --data.csv.",
        ),
        ("Pass --header yes or --header no.", "Pick yes or no in “Header”."),
        ("Leave out 2 with --drop COLUMN.", "Leave out 2 in “Columns”."),
        (
            "If it expects others, pass --pixel-range LOW:HIGH.",
            "If it expects others, choose “Pixel values”.",
        ),
        ("Fill it in, or pass --skip-missing.", "Fill it in, or tick “Skip rows with a missing value”."),
    ],
)
def test_messages_name_controls(message, shown):
    assert in_window_words(message) == shown


def test_each_named_control_exists(window):
    training = window.workbench.training
    titles = {field.title for form in (training.model, training.script) for field in form.fields.values()}
    assert set(CONTROLS.values()) <= titles
