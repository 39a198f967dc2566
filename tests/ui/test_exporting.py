import csv
import threading
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtGui import QImage

from gradviz.core import histograms
from gradviz.core.graph import Graph, Node
from gradviz.ui.exporting import ExportDialog
from gradviz.ui.pictures import PICTURES
from tests.ui.driving import MARKUP, add_stream, choose_path, click, press, type_in


@pytest.fixture
def bench(writer, show):
    add_stream(
        writer, "model", {MARKUP: np.arange(1, 101), "bias": np.ones(100)}, loss=np.linspace(2, 1, 100)
    )
    writer.set_graph(0, Graph((Node("n", MARKUP, "Dense", variables=(MARKUP,)),)))
    writer.put_histograms(0, histograms.RAW, 0, np.arange(2), np.ones((2, histograms.WIDTH), int))
    return show()


def ask(window, kind):
    press(window, "Ctrl+E")
    dialog = next(one for one in window.findChildren(ExportDialog) if one.isVisible())
    dialog.format.setCurrentIndex(dialog.format.findData(kind))
    return dialog


def save(dialog, out):
    click(dialog.save)
    choose_path(dialog, out)


def test_only_the_filter_and_the_visible_steps(window, bench, qtbot, tmp_path):
    type_in(bench.variables.pattern, "bias")
    window.workspace.set_zoom((20, 29))
    dialog = ask(window, ".csv")
    for box in (dialog.only_variables, dialog.only_steps):
        qtbot.keyClick(box, " ")
    save(dialog, tmp_path / "part")
    qtbot.waitUntil(lambda: "part.csv" in bench.status.file.text())
    rows = csv.DictReader((tmp_path / "part.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [(row["variable"], int(row["step"])) for row in rows] == [("bias", step) for step in range(20, 30)]


def test_tensorboard_gets_a_folder(window, bench, qtbot, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    save(ask(window, "tensorboard"), logs)
    qtbot.waitUntil(lambda: "Exported" in bench.status.file.text())
    (events,) = logs.glob("*tfevents*")
    assert b"bias" in events.read_bytes()


def test_every_plot_and_the_graph_as_png_and_svg(window, bench, tmp_path):
    bench.show_view(bench.output)
    for name in PICTURES:
        for suffix in (".png", ".svg"):
            dialog = ask(window, suffix)
            dialog.picture.setCurrentText(name)
            save(dialog, tmp_path / f"{name}{suffix}")
        image = QImage(str(tmp_path / f"{name}.png"))
        assert len(np.unique(np.frombuffer(image.constBits(), np.uint32))) > 50
        words = " ".join(ElementTree.parse(tmp_path / f"{name}.svg").getroot().itertext())
        assert {
            "Loss": "loss",
            "Clipping": "before clipping",
            "Flow": "bias",
            "Distribution": "elements",
        }.get(name, MARKUP) in words


def test_an_unwritable_picture_says_so_in_the_dialog(window, bench, tmp_path):
    dialog = ask(window, ".png")
    save(dialog, tmp_path / "picture.jpeg")
    assert "must end in .png or .svg" in dialog.problem.text()
    assert dialog.problem.isVisible()


def test_a_cancelled_export_leaves_no_file(window, writer, show, qtbot, tmp_path):
    add_stream(writer, "model", {f"w{number}": np.ones(20_000) for number in range(100)})
    show()
    dialog = ask(window, ".csv")
    save(dialog, tmp_path / "long.csv")
    qtbot.keyClick(dialog, "\x1b")
    qtbot.waitUntil(
        lambda: not any("gradviz-export" in one.name for one in threading.enumerate()), timeout=30_000
    )
    assert [one.name for one in tmp_path.iterdir()] == ["run.gradviz"]
