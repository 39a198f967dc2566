"""What the command line decides before any engine starts."""

import subprocess
import sys
from pathlib import Path

import pytest

from gradviz import __version__
from gradviz.cli import common, headless
from gradviz.cli.main import main
from gradviz.cli.progress import findings_table
from gradviz.cli.terminal import say
from gradviz.core import system_libraries
from gradviz.core.findings import Finding
from gradviz.core.options import TrainOptions

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")


@pytest.fixture(autouse=True)
def model_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.keras").touch()


@pytest.fixture
def started(monkeypatch):
    """Collects what would have been run, and where."""
    calls = []
    monkeypatch.setattr(headless, "run_headless", lambda *given: calls.append(("headless", *given)) or 0)
    monkeypatch.setattr(common, "open_window", lambda *given: calls.append(("window", *given)) or 0)
    return calls


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ("trian m.keras", "Did you mean 'gradviz train'"),
        ("m.keras --steps 3", "needs a command"),
        ("train", "MODEL"),
        ("train gone.keras", "no such file"),
        ("train m.keras --steps 0", "--steps"),
        ("train m.keras --steps many", "--steps"),
        ("train m.keras --step 3", "--step"),
        ("train m.keras --learning-rate nan", "--learning-rate"),
        ("train m.keras --clip-global-norm -1", "--clip-global-norm"),
        ("train m.keras --clip-norm 1 --clip-value 1", "not allowed with"),
        ("train m.keras --staircase", "--decay-rate"),
        ("train m.keras --seed -1", "--seed"),
        ("train m.keras --device tpu", "no device 'tpu'"),
        ("train m.keras --select (", "regular expression"),
        ("train m.keras --out m.keras", "would replace the model file"),
        ("demo --out m.keras", "--overwrite"),
        ("train m.keras --out nowhere/run.gradviz", "does not exist"),
        ("train m.keras --headless --python nowhere/python", "Cannot start the interpreter"),
        ("train m.keras --headless", "is empty"),
        ("inspect m.keras", "is empty"),
        ("demo nothing", "Choose from: healthy"),
        ("demo hidden-nan --steps 5", "takes no training options"),
    ],
)
def test_bad_usage_is_one_plain_line(capsys, arguments, mentions):
    assert main(arguments.split()) == 2
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and mentions in err


def test_flags_become_options(started):
    flags = """--data d.npz --loss mae --optimizer sgd --learning-rate 0.5 --decay-rate 0.9 --decay-steps 7
        --staircase --steps 3 --batch-size 4 --seed 5 --no-shuffle --clip-global-norm 2 --none-as-zero
        --device cpu --xla --trust --code c.py --save s.keras --out r.gradviz --overwrite --select a
        --match text --fail-on error --stop-on warning --capture here --deep --python py"""
    assert main(["train", "m.keras", *flags.split()]) == 0
    expected = TrainOptions(
        **dict.fromkeys(("staircase", "none_as_zero", "xla", "trust", "overwrite", "deep"), True),
        model="m.keras",
        data="d.npz",
        loss="mae",
        optimizer="sgd",
        learning_rate=0.5,
        decay_rate=0.9,
        decay_steps=7,
        steps=3,
        batch_size=4,
        seed=5,
        shuffle=False,
        clip_kind="global_norm",
        clip_bound=2,
        device="cpu",
        code="c.py",
        save="s.keras",
        out="r.gradviz",
        select="a",
        match="text",
        fail_on="error",
        stop_on="warning",
        capture="here",
    )
    assert started == [("window", expected, "py")]


@on_linux
def test_without_a_display_training_goes_on_headless(started, no_display, capsys):
    assert main(["demo", "--steps", "5"]) == 0
    assert started == [("headless", TrainOptions(example="healthy", steps=5), None)]
    assert "no display" in capsys.readouterr().err
    assert main([]) == 2


@on_linux
def test_missing_qt_libraries_come_with_the_install_command(monkeypatch, no_display, capsys):
    monkeypatch.setenv("DISPLAY", ":99")
    monkeypatch.setattr(
        system_libraries, "_loads", lambda library: not library.startswith(("libEGL", "libxcb-cursor"))
    )
    assert main([]) == 2
    assert "sudo apt-get install -y libegl1 libxcb-cursor0\n" in capsys.readouterr().err


def test_help_version_and_the_list_of_examples(capsys):
    for arguments in (["--version"], ["--help"], ["train", "--help"], ["demo", "--help"]):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
    assert main(["demo", "--list"]) == 0
    out = capsys.readouterr().out
    assert f"gradviz {__version__}" in out and "examples:" in out and "\nvanishing " in out


def test_the_command_line_imports_neither_tensorflow_nor_qt():
    code = "import sys, gradviz.cli.main, gradviz.cli.headless\n"
    code += "print({'tensorflow', 'PySide6'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_findings_table_says_where_what_and_how_to_fix_it(capsys):
    finding = Finding("no_gradient", "error", "\x1b[2Jcut", "mend", first_step=4, file="a/train.py", line=21)
    say(findings_table([finding] * 12))
    lines = capsys.readouterr().err.splitlines()
    assert lines[2].split() == ["error", "no_gradient", "4", "train.py:21"]
    assert lines[3:5] == ["  \\x1b[2Jcut", "  Fix: mend"] and "other 2" in lines[-1]


def test_a_failure_of_our_own_names_its_log(monkeypatch, capsys):
    monkeypatch.delenv("GRADVIZ_STRICT")
    monkeypatch.setattr("gradviz.cli.report.run", lambda args: 1 / 0)
    assert main(["report", "run.gradviz"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "ZeroDivisionError" in Path(line.partition(" is in ")[2]).read_text()


def test_the_options_for_reading_data_reach_the_run(started):
    flags = "--drop id --drop 2 --header no --encoding cp850 --sheet b --skip-missing --pixel-range -1:1"
    assert main(["train", "m.keras", "--headless", *flags.split()]) == 0
    options = started[0][1]
    assert (options.drop, options.header, options.encoding, options.sheet) == (
        ["id", "2"],
        "no",
        "cp850",
        "b",
    )
    assert (options.skip_missing, options.pixel_range) == (True, (-1, 1))
