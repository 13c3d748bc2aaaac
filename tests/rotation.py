"""Run a slice of the exhaustive suite that changes with `--rotation`, which CI sets to the commit.

A parametrised test that is marked `rotating(N)` runs N of its cases, or all with `--exhaustive`.
"""

import os
import random
from collections import defaultdict

import pytest

VARIABLE = "LAYERSCOPE_TEST_ROTATION"
"""This hands the option on to the programs that tests start."""


def seeded(purpose):
    """Return a generator that depends only on the rotation and on `purpose`."""
    return random.Random(f"{os.environ.get(VARIABLE, '')}{purpose}")


def skip_cases_out_of_turn(items):
    cases = defaultdict(list)
    for item in items:
        if item.get_closest_marker("rotating"):
            cases[item.nodeid.partition("[")[0]].append(item)
    for test, items_of_test in cases.items():
        (count,) = items_of_test[0].get_closest_marker("rotating").args
        seeded(test).shuffle(items_of_test)
        for item in items_of_test[count:]:
            item.add_marker(pytest.mark.skip(reason="another --rotation or --exhaustive runs it"))
