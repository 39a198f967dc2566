from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from gradviz.cli.main import main
from gradviz.report.plot_names import PLOTS
from tests.report.samples import ODD

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.mark.parametrize("plot", [one for one in PLOTS if one != "rate"])
def test_a_plot_becomes_an_svg_with_its_words_as_text(troubled, tmp_path, plot):
    assert main(["report", str(troubled.path), "--out", str(tmp_path / "a.svg"), "--plot", plot]) == 0
    words = "\n".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    expected = {"clipping": "before clipping", "loss": "Loss", "graph": "Dense"}.get(plot, "dense/kernel")
    assert expected in words and ODD in words and "The data was synthetic" in words


def test_a_png_is_as_tall_as_what_it_shows(troubled, tmp_path):
    heights = []
    for name, selection in (("both.PNG", "."), ("one.png", "critic")):
        assert main(["report", str(troubled.path), "--out", str(tmp_path / name), "--select", selection]) == 0
        pixels = np.asarray(Image.open(tmp_path / name).convert("RGB"), int)
        assert (np.ptp(pixels, axis=2) > 100).any()
        heights.append(len(pixels))
    assert heights[0] > 1.5 * heights[1]


@pytest.mark.parametrize(
    ("out", "cause"), [("a.png", "No learning rate was recorded"), ("a.pdf", "goes into a .png or .svg")]
)
def test_a_plot_that_cannot_be_drawn_says_why(troubled, tmp_path, capsys, out, cause):
    assert main(["report", str(troubled.path), "--out", str(tmp_path / out), "--plot", "rate"]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())
