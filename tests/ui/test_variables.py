import numpy as np
import pytest
from PySide6.QtWidgets import QPushButton

from gradviz.ui.state.filtering import apply_filter
from tests.ui.driving import NONE, add_stream, click, press, type_in


@pytest.fixture
def panel(writer, show):
    norms = {"hidden1/kernel": 3, "hidden1/bias": 4, "hidden2/kernel": NONE, "out/kernel": 0}
    add_stream(writer, "model", {name: np.full(5, norm) for name, norm in norms.items()})
    return show().variables


def top_rows(panel):
    model = panel.model
    return {model.index(row, 0).data(): model.index(row, 3).data() for row in range(model.rowCount())}


def test_a_scope_sums_up_its_children_and_a_click_plots_them(window, panel, settle):
    assert top_rows(panel) == {"hidden1": "5", "hidden2": "None", "out": "0"}
    click(panel.tree.viewport(), panel.tree.visualRect(panel.model.index(0, 0)).center())
    settle()
    assert [curve.y[0] for curve in window.workbench.plots.norms.curves] == [3, 4]
    press(window, "Esc")
    assert not window.workspace.selection


def test_a_scope_that_matches_nothing_says_why_and_offers_one_that_does(window, panel, settle):
    panel.mode.setCurrentText("scope")
    press(window, "Ctrl+F")
    type_in(window.focusWidget(), "[12]")
    settle()
    assert "start of the name" in panel.problem.text()
    click(
        next(one for one in panel.findChildren(QPushButton) if one.isVisible() and "hidden[12]" in one.text())
    )
    settle()
    assert (panel.pattern.text(), panel.count.text()) == ("hidden[12]", "3 of 4 match")
    assert list(top_rows(panel)) == ["hidden1", "hidden2"]


def test_a_bad_regex_shows_its_error_in_place_and_hides_nothing(panel, settle):
    type_in(panel.pattern, "hidden(")
    settle()
    assert panel.problem.isVisible()
    assert "missing )" in panel.problem.text()
    assert len(top_rows(panel)) == 3


def test_the_filter_reads_patterns_as_re_does_and_gives_up_on_slow_ones():
    assert list(apply_filter([("", ["a1", "d]"])], "[[:digit:]]", "regex").spans[""]) == ["d]"]
    assert "too long" in apply_filter([("", ["a" * 60 + "!"])], "(a|aa)+$", "regex").error
