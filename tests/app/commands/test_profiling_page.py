"""docs/profiling.md is true: its commands and its snippet run, and it names the report's keys."""

import json
import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs" / "profiling.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_commands_work(layerscope):
    for line in block("sh").splitlines():
        outcome = layerscope(*shlex.split(line)[1:])
        assert outcome.status == 0, f"{line}\n{outcome.err}"
        assert all(Path(name).exists() for name in re.findall(r"\w+\.[a-z]+", line))


def test_the_snippet_works_and_every_key_is_documented(layerscope, capsys):
    exec(block("python"), {})
    assert "True (1, 32, 16, 16)" in capsys.readouterr().out
    report = json.loads(Path("shapes.json").read_text())
    parts = report["layers"][0], report["timeline"][0], report["model"], report["options"]
    assert [key for part in (report, *parts) for key in part if f"`{key}" not in PAGE] == []
