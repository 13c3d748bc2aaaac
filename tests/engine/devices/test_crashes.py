import json
import os
import signal
import subprocess
import sys

import pytest

from engine.devices import crashed, discover, select
from engine.devices.discovery.crashes import has_ever_crashed, in_use, lasting_mark
from tests.engine.devices.standins import layerscope, python, working

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals"),
    pytest.mark.usefixtures("empty_cache"),
]

PRELUDE = """
import os, signal, numpy as np
from engine.devices import opened, select
from tests.engine.devices.calling import build, launch

def run(body):
    build(driver, "kernel void f(global int *x) { %s; }" % body)
    launch(driver, "f", np.zeros(2, np.int32), 1, 1)
"""


def while_in_use(statement):
    return python(
        "-c", f"{PRELUDE}\nwith opened(select()) as driver:\n    {statement}", drivers=[working()]
    )


@pytest.fixture
def cpu():
    if select().kind != "cpu":
        pytest.skip("only on a CPU does a faulty kernel end the process")
    return select()


def test_after_a_crash_the_device_is_used_only_by_name_until_it_works(cpu):
    assert while_in_use("run('x[1L << 45] = 1')").returncode == -signal.SIGSEGV
    assert crashed(cpu)
    listed = layerscope("devices", "--json", drivers=[working()])
    assert json.loads(listed.stdout)[0]["crashed"]
    assert listed.returncode == 3
    assert "crashed inside the driver" in listed.stderr and "--device" in listed.stderr
    assert "Segmentation fault" in layerscope("doctor", drivers=[working()]).stdout

    with pytest.raises(KeyError), in_use(select(cpu.key)):
        raise KeyError
    assert crashed(cpu)
    with in_use(select(cpu.key)):
        pass
    assert not crashed(cpu)


def test_it_then_runs_in_an_agent_and_says_how_to_end_that(cpu):
    while_in_use("run('x[1L << 45] = 1')")
    code = f"{PRELUDE}\nwith opened(select({cpu.key!r})) as driver: print(driver.in_agent)"
    for _ in range(2):
        later = python("-c", code)
        assert later.stdout.strip() == "True" and str(lasting_mark(cpu)) in later.stderr
    lasting_mark(cpu).unlink()
    assert python("-c", code).stdout.strip() == "False"


def test_a_crash_on_a_second_choice_is_told_once(cpu):
    if len(discover()) < 2:
        pytest.skip("needs two drivers")
    code = f"{PRELUDE}\nwith opened(select()) as driver: run('x[1L << 45] = 1')"
    python("-c", code, PYOPENCL_CTX=discover()[-1].id)
    assert ["crashed inside" in layerscope("devices").stderr for _ in range(2)] == [True, False]


def test_a_process_that_began_earlier_does_not_clear_the_crash_of_another(cpu):
    with in_use(cpu):
        while_in_use("run('x[1L << 45] = 1')")
    assert crashed(cpu)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL", "SIGABRT"])
def test_a_kill_or_a_crash_outside_the_driver_is_not_held_against_it(ending):
    done = while_in_use(f"signal.raise_signal(signal.{ending}); os.abort()")
    assert done.returncode == -signal.Signals[ending], done.stderr
    assert not crashed(select())


def test_a_clean_end_leaves_nothing_and_pocl_may_still_divide_by_zero(empty_cache):
    body = "x[0] = 7 / x[1]" if "Portable" in select().platform else "x[0] = 7"
    assert while_in_use(f"run('{body}')").returncode == 0
    assert not list((empty_cache / "crashes").iterdir())


FOREIGN_THREAD = (
    'Thread 0x00001a2c (most recent call first):\n  File "window.py", line 9 in run\n\n'
)
HANDLED = f"Windows fatal exception: code 0x8001010d\n\n{FOREIGN_THREAD}"
ACCESS_VIOLATION = f"Windows fatal exception: access violation\n\n{FOREIGN_THREAD}"
IN_QT = ACCESS_VIOLATION.replace("Thread", "Current thread")


@pytest.mark.parametrize(
    ("log", "running", "blamed"),
    [
        (HANDLED, True, False),
        (HANDLED, False, False),
        (ACCESS_VIOLATION, True, False),
        (ACCESS_VIOLATION + HANDLED, False, False),
        (HANDLED + IN_QT, False, False),
        (HANDLED.replace("Thread", "Current thread") + ACCESS_VIOLATION, False, True),
        (HANDLED.replace("8001010d", "c000001d"), False, True),
    ],
    ids=range(7),
)
def test_on_windows_only_a_fault_that_ended_the_process_counts(
    device, empty_cache, log, running, blamed
):
    """The logs are in the format of CPython's handler for Windows exceptions."""
    with subprocess.Popen(["true"]) as ended:
        pass
    header = json.dumps({"format": 1, "in_use": [f"{device.key} with driver {device.driver}"]})
    (empty_cache / "crashes").mkdir()
    process_id = os.getpid() if running else ended.pid
    (empty_cache / "crashes" / f"{process_id}-0.txt").write_text(f"{header}\n{log}")
    assert crashed(device) == has_ever_crashed(device) == blamed
