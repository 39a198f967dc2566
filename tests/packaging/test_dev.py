import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gradviz.core import system_libraries

ROOT = Path(__file__).parents[2]


@pytest.fixture
def dev(tmp_path, monkeypatch):
    """The script in a copy of the checkout. Its commands are listed in `dev.calls`, and not run."""
    for name in ("packaging/dev.py", "packaging/constraints.txt", "pyproject.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    shutil.copytree(ROOT / "gradviz" / "core", tmp_path / "gradviz" / "core")
    spec = importlib.util.spec_from_file_location("dev", tmp_path / "packaging" / "dev.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.calls, module.failing = [], set()

    def call(command, **_):
        words = [Path(command[0]).stem, *command[1:]]
        module.calls.append(words)
        if "venv" in words:
            module.program("python").parent.mkdir(parents=True)
            module.program("python").touch()
            module.program("pip").touch()
        return int(bool(module.failing & set(words)))

    monkeypatch.setattr(subprocess, "call", call)
    monkeypatch.setattr(module, "has_nvidia_card", lambda: False)
    monkeypatch.setattr(module, "TEST_PROGRAMS", {})
    module._system["missing_packages"] = list
    return module


def installs(dev):
    return [call[-1] for call in dev.calls if "pip" in call]


def test_it_installs_again_only_for_new_pins_or_extras(dev):
    for command in ("demo", "demo", "test", "test", "demo"):
        assert dev.main([command]) == 0
    assert installs(dev) == [".[keras2]", ".[keras2,dev]"]
    with (dev.ROOT / "pyproject.toml").open("a") as file:
        file.write("\n[tool.other]\nsetting = 1\n")
    dev.main(["demo"])
    assert len(installs(dev)) == 2
    dev.CONSTRAINTS.write_text("numpy==2.0.0\n")
    dev.main(["demo"])
    assert len(installs(dev)) == 3


def test_a_failed_installation_is_tried_again(dev):
    dev.failing = {"pip"}
    with pytest.raises(SystemExit, match="installation failed"):
        dev.main(["demo"])
    dev.failing = set()
    dev.main(["demo"])
    assert len(installs(dev)) == 2


def test_an_nvidia_card_adds_the_gpu_extra(dev):
    dev.has_nvidia_card = lambda: True
    dev.main(["demo"])
    assert installs(dev) == [".[keras2,gpu]"]


def test_a_failed_check_fails_the_run_but_does_not_hide_the_others(dev):
    dev.failing = {"mypy"}
    assert dev.main(["test", "-x"]) == 1
    assert [call[0] for call in dev.calls[3:]] == ["ruff", "ruff", "mypy", "lint-imports", "pytest"]
    assert ("compileall" in dev.calls[2], dev.calls[-1][-1]) == (True, "-x")


@pytest.mark.parametrize("root", [True, False])
def test_missing_libraries_are_installed_by_root_and_named_to_others(dev, monkeypatch, capsys, root):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    dev._system["missing_packages"] = lambda: ["libegl1"]
    dev.is_root, dev.has_display = lambda: root, lambda: True
    dev.main(["demo"])
    assert any(call[0] == "apt-get" and "libegl1" in call for call in dev.calls) == root
    assert ("sudo apt-get install -y libegl1" in capsys.readouterr().err) != root
    assert ("--headless" in dev.calls[-1]) != root


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="only Linux needs system libraries")
def test_a_library_that_does_not_load_is_missing(monkeypatch):
    monkeypatch.setattr(system_libraries, "QT_LIBRARIES", {"libc.so.6": "libc6", "libabsent.so.9": "absent"})
    assert system_libraries.missing_libraries(x11=False) == {"libabsent.so.9": "absent"}
    assert system_libraries.missing_packages()[0] == "absent"


def test_every_dependency_has_a_pin_that_it_accepts():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = (ROOT / "packaging" / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(line.split("==")[0]): line.split("==")[1] for line in lines if line[0] != "#"}
    extras = [line for group in project["optional-dependencies"].values() for line in group]
    for requirement in map(Requirement, project["dependencies"] + extras):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
