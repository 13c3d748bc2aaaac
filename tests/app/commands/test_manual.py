"""docs/command-line.md is true: its commands work, and it names every flag."""

import re
import shlex
from pathlib import Path

import pytest

from app.main import COMMANDS
from engine.examples import EXAMPLES
from engine.vision.pictures import read_picture
from tests.engine.vision.making import save, save_video

PAGE = (Path(__file__).parents[3] / "docs" / "command-line.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_the_commands_work(layerscope, empty_cache, block):
    picture = read_picture(EXAMPLES["shapes"].samples[0])
    for name in "photos/a.jpg", "photos/b.png", "sorted/circle/a.jpg", "sorted/star/a.jpg":
        save(Path(name), picture)
    save_video(Path("clip.avi"), 3)
    for line in block.splitlines():
        program, *arguments = shlex.split(line)
        outcome = layerscope(*arguments)
        assert (program, outcome.status) == ("layerscope", 0), f"{line}\n{outcome.err}"
        assert all(Path(word).exists() for word in arguments if re.search(r"\.[a-z]+$", word))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example_and_every_flag_is_named(layerscope, command):
    assert f"layerscope {command}" in "".join(BLOCKS)
    flags = re.findall(r"^  (--[\w-]+)", layerscope(command, "--help").out, re.MULTILINE)
    assert "--verbose" in flags
    assert [flag for flag in flags if not re.search(rf"{flag}\b", PAGE)] == []
