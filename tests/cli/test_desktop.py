import configparser
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gradviz import __version__
from gradviz.cli import main as commands
from gradviz.cli.main import main

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="desktop entries are for Linux")


def entry():
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(Path(os.environ["XDG_DATA_HOME"], "applications", "gradviz.desktop"), "utf-8")
    return parser["Desktop Entry"]


@on_linux
def test_one_command_installs_the_entry_icon_and_file_type_and_one_removes_them():
    share = Path(os.environ["XDG_DATA_HOME"])
    assert main(["desktop"]) == 0
    started = subprocess.check_output(entry()["Exec"].replace("%f", "--version"), shell=True, text=True)
    assert started == f"gradviz {__version__}\n"
    assert list(share.glob(f"icons/hicolor/scalable/apps/{entry()['Icon']}.svg"))
    if shutil.which("update-mime-database"):
        assert f"{entry()['MimeType'].rstrip(';')}:*.gradviz" in (share / "mime" / "globs").read_text()
    assert main(["desktop", "--remove"]) == 0
    assert not list(share.rglob("*gradviz*"))


@on_linux
def test_an_odd_path_is_quoted_as_the_specification_says(monkeypatch):
    monkeypatch.setattr(sys, "executable", '/my é/100%/$a"b\\c')
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert main(["desktop"]) == 0
    assert entry()["Exec"] == r'"/my é/100%%/\\$a\\"b\\\\c" %f'


def test_other_systems_are_told_what_to_do_instead(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert main(["desktop"]) == 2
    assert "Automator" in capsys.readouterr().err


@pytest.mark.parametrize("command", commands._COMMANDS, ids=lambda module: module.__name__)
def test_every_commands_help_has_examples_that_parse(command, monkeypatch, capsys):
    name = command.__name__.rpartition(".")[2]
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    lines = capsys.readouterr().out.partition("examples:\n")[2].splitlines()
    examples = [line.split("   ")[0].split()[1:] for line in lines if line.startswith(f"  gradviz {name}")]
    monkeypatch.setattr(command, "run", lambda args: 0)
    assert examples and [main(example) for example in examples] == [0] * len(examples)
