"""docs/install.md and try_installed.sh keep up with the code."""

import re
import runpy
import tomllib
from pathlib import Path

from app.cli import COMMANDS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/install.md").read_text(encoding="utf-8")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
BOOTSTRAP = runpy.run_path(str(ROOT / "packaging/bootstrap.py"))


def first_column(heading):
    table = PAGE.partition(f"\n| {heading} |")[2].partition("\n\n")[0]
    return re.findall(r"^\| `(\w+)", table, re.MULTILINE)


def test_the_actions_are_the_scripts():
    usage = re.findall(r"^  bootstrap\.py (\w+)", BOOTSTRAP["__doc__"], re.MULTILINE)
    assert first_column("action") == usage == list(BOOTSTRAP["ACTIONS"])


def test_the_extras_are_the_projects():
    usage = re.search("with extras: (.*)", BOOTSTRAP["__doc__"])[1].split(", ")
    assert first_column("extra") == usage == list(PROJECT["optional-dependencies"])


def test_the_apt_command_installs_what_the_script_would():
    for_pip, for_bundle = re.findall(r"\$ sudo apt install (.*)", PAGE.replace("\\\n", ""))
    packages = [*BOOTSTRAP["QT_LIBRARIES"].values(), BOOTSTRAP["FONT_PACKAGE"]]
    assert for_pip.split() == packages and set(for_bundle.split()) <= set(packages)


def test_the_python_version_is_the_projects():
    assert f"Python {PROJECT['requires-python'].removeprefix('>=')} or later" in PAGE


def test_the_files_that_it_names_exist():
    names = re.findall(r"[\w/]*packaging/[\w.]+\w", PAGE)
    assert names and [name for name in names if not (ROOT / name).exists()] == []


def test_every_command_is_tried_when_installed():
    script = (ROOT / "packaging/try_installed.sh").read_text(encoding="utf-8")
    tried = re.findall(r"""^try (?:"[^"]*"|'[^']*'|\S+) (\w+)""", script, re.MULTILINE)
    assert set(tried) == set(COMMANDS)
