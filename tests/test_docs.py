"""The docs' Python examples run, their commands parse, and their links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import gradviz
from gradviz.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [text for kind, text in found if kind == language]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(ROOT / "docs" / "python.md", "python")
    exec(example, {})
    assert capsys.readouterr().out.startswith("8 [] [")


def test_the_first_session_goes_as_told(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "first-session.md"
    (script,), (message, cure) = blocks(page, "python"), blocks(page, "text")

    def findings(lines, out):
        Path("train.py").write_text("".join(lines))
        with gradviz.watch(out) as run:
            runpy.run_path(str(tmp_path / "train.py"))
        return [finding.message for finding in run.findings]

    lines = script.splitlines(keepends=True)
    assert findings(lines, "stuck.gradviz") == [message.strip()]
    assert findings([*lines[:14], cure, *lines[15:]], "fixed.gradviz") == []
    for line in "".join(blocks(page, "sh")).splitlines():
        if not line.startswith("gradviz run"):
            assert main.main(shlex.split(line)[1:]) == 0
    assert "1 fixed" in capsys.readouterr().out
    assert "train.py:15" in Path("stuck.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse(page, monkeypatch):
    for command in main._COMMANDS:
        monkeypatch.setattr(command, "run", lambda args: 0)
    names = "|".join(command.__name__.rpartition(".")[2] for command in main._COMMANDS)
    for line in re.findall(
        rf"^gradviz ((?:{names})\b.*)", "\n".join(blocks(page, "") + blocks(page, "sh")), re.M
    ):
        assert main.main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
