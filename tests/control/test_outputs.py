"""No output replaces an input, however either is spelled."""

import os
from pathlib import Path

import pytest

import gradviz
from gradviz.cli import headless
from gradviz.cli.main import main
from gradviz.recording.writer import Writer

FILES = {
    "train.py": "import helper",
    "helper.py": "x = 1",
    "package/__init__.py": "",
    "package/main.py": "x = 1",
    "net.py": "def build():\n    return load('models/base.keras')",
    "models/base.keras": "model",
    "m.keras": "model",
    "table.csv": "1,2",
    "export/saved_model.pb": "graph",
    "export/assets/part.h5": "asset",
    "pets/cat/1.png": "picture",
    "pets/cat/empty.png": "",
    "empty": "",
    "damaged.gradviz": "cut short",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(headless, "run_headless", lambda *_: 0)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for name in ("old.gradviz", "pets/old.run"):
        Writer(Path(name)).close()
    os.link("train.py", "hard.gradviz")
    if os.name == "posix":
        Path("soft.gradviz").symlink_to("helper.py")
        Path("soft.keras").symlink_to("m.keras")


def run(line):
    command, *rest = line.split()
    return main([command, "--headless", "--overwrite", *rest])


def with_links(*case):
    return pytest.param(*case, marks=pytest.mark.skipif(os.name != "posix", reason="needs links"))


@pytest.mark.parametrize(
    ("line", "mentions"),
    [
        ("run --out train.py train.py", "the script"),
        ("run --out package/../train.py ./train.py", "the script"),
        ("run --out hard.gradviz train.py", "the script"),
        ("run --out helper.py train.py", "no recording"),
        with_links("run --out soft.gradviz train.py", "no recording"),
        ("run --out package/main.py -m package.main", "no recording"),
        ("run --out package/__init__.py -m package.main", "no recording"),
        ("run --out table.csv train.py", "no recording"),
        ("run --out old.gradviz train.py old.gradviz", "arguments"),
        ("run --out empty train.py --inputs=table.csv,empty", "arguments"),
        ("run --capture train.py train.py", "needs a folder"),
        ("run --capture new/inner --out new train.py", "--out has"),
        ("demo --out train.py", "no recording"),
        ("train net.py:build --out net.py", "the model file"),
        ("train net.py:build --save models/base.keras", "net.py names"),
        ("train m.keras --data net.py:build --out net.py", "the data"),
        ("train m.keras --code helper.py --out helper.py", "--code"),
        ("train m.keras --data pets --out pets/cat/empty.png", "a file in pets"),
        ("train export --save export/assets/part.h5", "a file in export"),
        ("train export/saved_model.pb --out export/assets/part.h5", "no recording"),
        with_links("train soft.keras --save m.keras", "the model file"),
        ("train m.keras --out new.keras --save pets/../new.keras", "the recording"),
        ("train export --save new --capture new", "--save has"),
    ],
)
def test_an_output_that_is_an_input_is_refused(capsys, line, mentions):
    assert run(line) == 2
    message = capsys.readouterr().err
    assert mentions in message and message.count("\n") == 1


@pytest.mark.parametrize(
    "line",
    [
        "run --out old.gradviz train.py --logs . --name " + "x" * 5000,
        "run --out damaged.gradviz train.py",
        "run --out empty train.py",
        "train m.keras --data pets --out pets/old.run --capture pets",
        "train net.py:build --save m.keras",
    ],
    ids=lambda line: line[:40],
)
def test_earlier_outputs_may_be_replaced(line):
    assert run(line) == 0


@pytest.mark.parametrize("name", ["train.py", "package/__init__.py", "table.csv"])
def test_watch_replaces_only_a_recording(name):
    with pytest.raises(gradviz.InputError, match="no recording"), gradviz.watch(name, overwrite=True):
        pass
    assert Path(name).read_text() == FILES[name]
