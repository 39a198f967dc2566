from pathlib import Path

import pytest
from matplotlib.figure import Figure

from gradviz.cli.main import main
from gradviz.report import pages
from tests.report import samples

SUFFIXES = (".html", ".pdf", ".md", ".json", ".csv", ".png", ".svg")
COMMANDS = (["report", "a.gradviz"], ["compare", "a.gradviz", "b.gradviz"])


@pytest.fixture(autouse=True)
def two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work = tmp_path / "work"
    (work / "images").mkdir(parents=True)
    options = {"data": "images", "model": "model.json", "arguments": ["--table=table.csv", "\0"]}
    samples.plain(tmp_path / "a.gradviz", {"w": [1, 2]}, options=options, working_folder=str(work))
    samples.plain(tmp_path / "b.gradviz", {"w": [1, 3]}, source=str(work / "train.py"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_a_report_is_replaced_unasked(suffix, capsys, monkeypatch):
    out = Path(f"out{suffix}")
    if suffix in (".pdf", ".png", ".svg"):
        figure = Figure()
        figure.text(0.1, 0.95, "Mine", weight="bold", size=11)
        figure.savefig(out, dpi=216)
    else:
        out.write_text({".html": "<!DOCTYPE html>", ".json": '{"schema": 1}'}.get(suffix, "stream,step\n"))
    before = out.read_bytes()
    for command in COMMANDS:
        assert main([*command, "--out", str(out)]) == 2
        assert "--overwrite" in capsys.readouterr().err and out.read_bytes() == before
    assert main([*COMMANDS[0], "--out", str(out), "--overwrite"]) == 0
    monkeypatch.setattr(pages, "PICTURE_MARK", "")  # As release 0.1 wrote its pictures.
    for command in reversed(COMMANDS):
        assert main([*command, "--out", str(out)]) == 0


def test_an_event_file_is_replaced_only_if_it_is_ours():
    command = [*COMMANDS[0], "--format", "tensorboard", "--out", "logs"]
    assert main(command) == main(command) == 0
    (events,) = Path("logs").iterdir()
    events.write_text("mine")
    assert (main(command), events.read_text()) == (2, "mine")
    assert main([*command, "--overwrite"]) == 0


@pytest.mark.parametrize("name", ["table.csv", "model.json", "images/cat.png", "train.py"])
def test_an_input_is_never_replaced(name, capsys):
    path = Path("work", name)
    path.write_text("mine")
    link = Path("link.csv")
    link.symlink_to(path)
    for out in [link] if name == "train.py" else [link, path]:
        assert main([*COMMANDS[1], "--out", str(out), "--overwrite"]) == 2
        assert "an input of the run" in capsys.readouterr().err and path.read_text() == "mine"
