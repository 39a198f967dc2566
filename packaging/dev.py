"""Sets up a checkout and runs it. Needs only Python 3.11 or later.

python3 packaging/dev.py demo [ARG ...]   open the app on a demo; arguments go to `gradviz demo`
python3 packaging/dev.py test [ARG ...]   run every check; arguments go to pytest
"""

from __future__ import annotations

import hashlib
import os
import runpy
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
CONSTRAINTS = ROOT / "packaging" / "constraints.txt"
# Programs that some tests drive, each in the Debian package of this name. Those tests skip without them.
TEST_PROGRAMS = {"chromium": "chromium", "pdftotext": "poppler-utils", "Xvfb": "xvfb", "xdotool": "xdotool"}

_system = runpy.run_path(str(ROOT / "gradviz" / "core" / "system_libraries.py"))


def main(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] not in ("demo", "test"):
        print(__doc__)
        return 0 if {"-h", "--help"} & set(arguments) else 2
    if sys.version_info < (3, 11):
        sys.exit(f"gradviz needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    command, *rest = arguments
    return demo(rest) if command == "demo" else test(rest)


def demo(arguments: list[str]) -> int:
    wants_window = has_display() and not {"--headless", "--list"} & set(arguments)
    if wants_window and not install_system_packages(_system["missing_packages"](), "The window needs"):
        say("Running the demo without the window.")
        arguments = [*arguments, "--headless"]
    make_environment(extras())
    compile_sources()
    return subprocess.call([program("gradviz"), "demo", *arguments])


def test(arguments: list[str]) -> int:
    install_system_packages(_system["missing_packages"](), "The window's tests need")
    if sys.platform.startswith("linux"):
        absent = [package for name, package in TEST_PROGRAMS.items() if not shutil.which(name)]
        install_system_packages(absent, "Some tests are skipped without")
    make_environment([*extras(), "dev"])
    compile_sources()
    checks = [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["lint-imports"],
        ["pytest", "--numprocesses=2", *arguments],
    ]
    environment = os.environ | {"PATH": os.pathsep.join([str(program("python").parent), *os.get_exec_path()])}
    failed = []
    for name, *options in checks:
        say(" ".join([name, *options]))
        if subprocess.call([program(name), *options], cwd=ROOT, env=environment):
            failed.append(" ".join([name, *options]))
    say(f"Failed: {', '.join(failed)}." if failed else "Every check passed.")
    return 1 if failed else 0


def make_environment(wanted: Sequence[str]) -> None:
    """Make `.venv` and install into it, unless it holds these extras at the present pins already."""
    stamp, pins = VENV / "installed.txt", fingerprint()
    if not (program("python").exists() and program("pip").exists()):
        say(f"Making {VENV}")
        if subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
            sys.exit("Python cannot make a virtual environment. On Debian or Ubuntu, install python3-venv.")
        stamp.unlink(missing_ok=True)
    installed = stamp.read_text().split() if stamp.exists() else []
    if {pins, *wanted} <= set(installed):
        return
    say("Installing gradviz and TensorFlow. The first time takes a few minutes.")
    install = ["install", "--disable-pip-version-check", "--constraint", str(CONSTRAINTS)]
    target = f".[{','.join(wanted)}]"
    if subprocess.call([program("python"), "-m", "pip", *install, "--editable", target], cwd=ROOT):
        sys.exit("The installation failed: pip's message is above.")
    stamp.write_text("\n".join([pins, *wanted]) + "\n")


def compile_sources() -> None:
    """As pip does for an ordinary install. Where Python may not cache, each start would compile them anew."""
    subprocess.call([program("python"), "-m", "compileall", "-q", "gradviz"], cwd=ROOT)


def fingerprint() -> str:
    """Changes with the pins, the dependencies or the checkout's place, but not with the tools' settings."""
    import tomllib  # Not at the top, so that an old Python reaches its message.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return hashlib.sha256(repr((project, CONSTRAINTS.read_text(), str(ROOT))).encode()).hexdigest()


def install_system_packages(packages: Sequence[str], need: str) -> bool:
    """Install packages as root on Debian or Ubuntu, else say how. Return whether they are there now."""
    if not packages:
        return True
    apt = shutil.which("apt-get")
    if apt and is_root():
        say(f"Installing system packages: {' '.join(packages)}")
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.call([apt, "update", "-qq"], env=environment)
        if not subprocess.call(
            [apt, "install", "-qqy", "--no-install-recommends", *packages], env=environment
        ):
            return True
    how = "Install them with" if apt else "Install your system's equivalents of"
    say(f"{need} system packages that are missing. {how}:\n    {_system['install_command'](packages)}")
    return False


def extras() -> list[str]:
    return ["keras2", "gpu"] if has_nvidia_card() else ["keras2"]


def has_nvidia_card() -> bool:
    """TensorFlow uses a GPU only on Linux, WSL included."""
    if not sys.platform.startswith("linux") or not shutil.which("nvidia-smi"):
        return False
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing.returncode == 0 and listing.stdout.startswith(b"GPU ")


def has_display() -> bool:
    return not sys.platform.startswith("linux") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def program(name: str) -> Path:
    return VENV / "Scripts" / f"{name}.exe" if os.name == "nt" else VENV / "bin" / name


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
