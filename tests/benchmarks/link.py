"""A model in this process, in a local agent and through ssh on loopback, in turns.

python -m tests.benchmarks.link resnet18 --device pocl
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import pytest

import engine
from tests.boards import HOST, serving


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--device")
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()
    model = engine.load(arguments.model)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAYERSCOPE_SETTINGS", folder)
        with serving(Path(folder), patch):
            networks = {
                h: engine.compile(model, arguments.device, host=h) for h in ("", "local", HOST)
            }
            profiles = {host: [] for host in networks}
            for host in [*networks] * arguments.rounds:
                profiles[host].append(engine.profile(networks[host], runs=10, limits=False))
    here = median(each.latency_ms.median for each in profiles[""])
    for host, own in profiles.items():
        ms, link_ms = (
            median(p.latency_ms.median for p in own),
            median(p.stages.link_ms or 0 for p in own),
        )
        print(f"{host or 'here'}: {ms:.3g} ms = {ms / here:.2f}, and {link_ms:.2g} ms for the link")


if __name__ == "__main__":
    main()
