"""What the script decides to run. CI itself is the test that those commands install Layerscope."""

import ast
import importlib.util
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="apt and menus are Linux's")


def normal(requirement):
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


@pytest.fixture
def bootstrap(monkeypatch, tmp_path):
    """The script, on a bare machine as root. `commands` collects what it would run."""
    spec = importlib.util.spec_from_file_location("bootstrap", ROOT / "packaging/bootstrap.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    script.VENV, script.PYTHON, script.commands = tmp_path, Path(sys.executable), []
    script.run = lambda *words, **_: script.commands.append(" ".join(map(str, words))) or True
    script.exec_command = script.run
    script.can_load = lambda library: "cursor" not in library
    script.on_terminal = lambda: False
    script.FONT_FOLDERS = ()
    script.DEVICE_CHECK = "pass"
    monkeypatch.delenv("LAYERSCOPE_DRIVERS", raising=False)
    monkeypatch.setattr(script.shutil, "which", lambda name: name)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.chdir(tmp_path)
    return script


def ran(bootstrap, *arguments):
    bootstrap.commands.clear()
    bootstrap.main(list(arguments))
    return "\n".join(bootstrap.commands)


def test_each_thing_is_installed_once_and_only_when_needed(bootstrap, capsys):
    headless = ran(bootstrap, "headless", "devices", "--json")
    assert "pydantic" in headless and "constraints.txt" in headless
    assert not re.search("qt|pyside|apt-get|intel|pytest", headless.replace(sys.executable, ""))
    start = ran(bootstrap, "start")
    assert "pyside6" in start and "pydantic" not in start
    assert re.search("^apt-get install .* libxcb-cursor0 fonts-dejavu-core", start, re.MULTILINE)
    assert ran(bootstrap, "start", "a b.jpg") == f"{bootstrap.PROGRAMS}/layerscope a b.jpg"
    test = ran(bootstrap, "test")
    assert "pytest-qt" in test and "torch" not in headless + start + test
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("answer", [None, False, True])
def test_a_user_is_shown_the_apt_command_and_asked(bootstrap, monkeypatch, capsys, answer):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    bootstrap.on_terminal = lambda: answer is not None
    bootstrap.agrees = lambda question: answer
    assert ("sudo apt-get install" in ran(bootstrap, "start")) == bool(answer)
    assert "sudo apt-get install -y" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("machine", "answer", "installs", "says"),
    [
        ("x86_64", None, True, "800 MB"),
        ("x86_64", True, True, "800 MB"),
        ("x86_64", False, False, "install cpu"),
        ("aarch64", None, False, "pocl-opencl-icd"),
    ],
)
def test_without_a_device(bootstrap, monkeypatch, capsys, machine, answer, installs, says):
    monkeypatch.setattr(bootstrap.platform, "machine", lambda: machine)
    bootstrap.DEVICE_CHECK = "raise SystemExit(3)"
    bootstrap.on_terminal = lambda: answer is not None
    bootstrap.agrees = lambda question: answer
    assert ("intel-cmplr-lib-rt" in ran(bootstrap, "headless", "doctor")) == installs
    assert says in capsys.readouterr().err


def test_a_failed_installation_is_tried_again(bootstrap):
    working, bootstrap.pip = bootstrap.pip, lambda *arguments: False
    with pytest.raises(SystemExit, match="2"):
        ran(bootstrap, "start")
    bootstrap.pip = working
    assert "pydantic" in ran(bootstrap, "start")


def test_the_menu_entry_names_the_program_and_its_icon(bootstrap, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    bootstrap.PROGRAMS = Path("/my $5/100%")
    ran(bootstrap, "desktop")
    entry = (tmp_path / "applications/layerscope.desktop").read_text()
    assert r'Exec="/my \\$5/100%%/layerscope" %F' in entry and "Icon=layerscope" in entry
    assert "<svg" in (tmp_path / "icons/hicolor/scalable/apps/layerscope.svg").read_text()


def test_there_is_no_menu_entry_for_macos(bootstrap, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SystemExit, match="2"):
        ran(bootstrap, "desktop")
    assert "Linux menu entry" in capsys.readouterr().err and not (tmp_path / "share").exists()


def test_a_wrong_word_gets_the_usage():
    done = subprocess.run(
        [sys.executable, ROOT / "packaging/bootstrap.py", "x"], capture_output=True
    )
    assert (done.returncode, done.stdout) == (2, b"") and b"headless ARGS" in done.stderr


def test_every_requirement_is_pinned():
    lines = (ROOT / "packaging/constraints.txt").read_text().splitlines()
    extras = [each for extra in PROJECT["optional-dependencies"].values() for each in extra]
    assert set(map(normal, PROJECT["dependencies"] + extras)) <= set(map(normal, lines))


def test_the_dependencies_are_what_is_imported():
    imported = set()
    for file in [*ROOT.glob("app/**/*.py"), *ROOT.glob("engine/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    imported -= {*sys.stdlib_module_names, "app", "engine", "torch"}
    imported -= {"ai_edge_litert", "onnxruntime", "openvino"}  # Oracles, if they are installed.
    declared, homes = set(map(normal, PROJECT["dependencies"])), packages_distributions()
    providers = {name: set(map(normal, homes.get(name, [name]))) for name in imported}
    providers.pop("shiboken6", None)  # A part of PySide6.
    assert [name for name in providers if not declared & providers[name]] == []
    assert declared.difference(*providers.values()) == set()
