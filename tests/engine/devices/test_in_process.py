"""pyopencl as the driver of this process, beside a program that uses pyopencl too."""

import json
import linecache
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.devices import POCL, opened, select
from engine.devices.discovery import inventory
from engine.devices.in_process import loader
from engine.devices.interface import Call, Commands, Program
from engine.errors import DeviceError, InputError
from tests.engine.devices.standins import build, compile_c, loads, python
from tests.engine.kernels.harness import Net

NET = Net(1, 3, 4, 4)
NEGATION = NET.model(NET.unary("neg", NET.x))
X = NET.normal(1, 3, 4, 4)
EMPTY_KERNEL = "kernel void f(global int *x) {}"

RUN = """
def run(device):
    import numpy as np
    from tests.engine.kernels.harness import Net
    net = Net(1, 3, 4, 4)
    x = net.normal(1, 3, 4, 4)
    with engine.compile(net.model(net.unary("neg", net.x)), device) as network:
        assert np.array_equal(network.run(x)[0], -x)
        return network
"""
LIST = "import pyopencl as cl; platforms = cl.get_platforms()"

HIDES_DRIVERS = pytest.mark.posix("a loader that can leave a driver out")
LIST_NO_DRIVERS = """
import contextlib, os, pyopencl as cl
from engine.variables import variables_set
with variables_set({"OCL_ICD_VENDORS": os.devnull, "OCL_ICD_FILENAMES": os.devnull}):
    with contextlib.suppress(cl.Error):
        cl.get_platforms()
"""


def printed(code, **keywords):
    """Run a program in a new process, and return the JSON that it prints."""
    done = python("-W", "error", "-c", f"import json\n{RUN}\n{code}", **keywords)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def own_device(device):
    """The device under test as a `pyopencl.Device`."""
    return loader.load(device).handle


def test_both_backends_describe_the_device_alike(device):
    described = loader.load(device).device
    assert replace(described, id=device.id, ordinal=device.ordinal) == device


@pytest.mark.parametrize("start", [f"{LIST}; import engine", f"import engine; {LIST}"])
def test_a_pyopencl_device_is_accepted_whichever_is_imported_first(device, start):
    code = f"""{start}
(own,) = [d for p in platforms for d in p.get_devices() if d.name.strip() == {device.name!r}]
network = run(own)
print(json.dumps([network.device.key, network.in_agent, cl.get_platforms() == platforms]))"""
    only_ours = {"OCL_ICD_VENDORS": device.library, "OCL_ICD_FILENAMES": os.devnull}
    result = printed(code, drivers=[device.library], **only_ours)
    assert result == [device.key, False, True]


def test_a_pyopencl_device_goes_wherever_a_name_does(device, own_device):
    assert select(own_device) == device
    with engine.compile(NEGATION, own_device, host="local") as network:
        assert network.in_agent and np.array_equal(network.run(X)[0], -X)
    with pytest.raises(InputError, match="belongs to this machine"):
        engine.compile(NEGATION, own_device, host="board")
    with pytest.raises(InputError, match=r"by its name or as a pyopencl\.Device"):
        engine.compile(NEGATION, own_device.platform)


def test_a_pyopencl_device_is_never_swapped_for_another(device, own_device, monkeypatch):
    import pyopencl as cl

    if own_device.partition_max_sub_devices > 1:
        part, *_ = own_device.create_sub_devices([cl.device_partition_property.EQUALLY, 1])
        with pytest.raises(InputError, match="is a sub-device"):
            select(part)
    twin = replace(device, id=f"{device.id}1")
    monkeypatch.setattr(inventory, "_inventory", inventory.Inventory([], (twin,)))
    with pytest.raises(DeviceError, match=r"none of the drivers .* OCL_ICD_FILENAMES"):
        select(own_device)


def test_a_later_listing_has_the_good_drivers_and_never_loads_a_bad_one(device, tmp_path):
    bad = build(tmp_path, "abort")
    harmless = build(tmp_path, "builds-nothing")
    code = f"""
import engine.devices, logging, os
logging.disable()
engine.devices.discover()
os.environ["OCL_ICD_VENDORS"] = {str(bad)!r}  # As if it were among the system's.
before = dict(os.environ)
network = run({device.key!r})
{LIST}
changed = [name for name in os.environ if os.environ[name] != before.get(name)]
print(json.dumps([network.in_agent, [p.name for p in platforms], changed]))"""
    in_agent, names, changed = printed(code, drivers=[bad, harmless, device.library])
    assert not in_agent and sorted(names) == sorted([device.platform, "Stand-in platform"])
    assert loads(bad) == 1
    assert set(changed) <= {"PYOPENCL_HOME", "POCL_AFFINITY", "POCL_WORK_GROUP_SPECIALIZATION"}


def test_a_process_can_load_only_the_drivers_that_it_needs(device, tmp_path):
    code = f"""
import engine.devices
engine.devices.load_only_drivers_of([engine.devices.select({device.key!r})])
network = run({device.key!r})
{LIST}
print(json.dumps([network.in_agent, [p.name for p in platforms]]))"""
    drivers = [build(tmp_path, "builds-nothing"), device.library]
    assert printed(code, drivers=drivers) == [False, [device.platform]]


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(LIST_NO_DRIVERS, marks=HIDES_DRIVERS),
        pytest.param("import engine.devices as d; d.load_only_drivers_of([])", marks=HIDES_DRIVERS),
        "import sys; sys.modules['pyopencl'] = None",
    ],
    ids=["the program listed first", "the loader gets no driver", "pyopencl does not import"],
)
def test_an_agent_serves_a_device_that_pyopencl_cannot_reach(device, start):
    code = f"{start}\nimport engine\nprint(json.dumps(run({device.key!r}).in_agent))"
    assert printed(code, drivers=[device.library]) is True


def test_outside_linux_the_loader_needs_all_system_drivers_to_be_safe(device, monkeypatch):
    found = inventory.inventory()
    system = replace(found.probes[0], driver=replace(found.probes[0].driver, library=""))
    monkeypatch.setattr(loader, "LINUX", False)
    monkeypatch.setattr(loader, "of_the_system", lambda: [system.driver])
    for failure, in_agent in ("", False), ("crashed (exception 0xc0000005)", True):
        probes = [replace(system, failure=failure, devices=())]
        monkeypatch.setattr(inventory, "_inventory", replace(found, probes=probes))
        with opened(device) as driver:
            assert driver.in_agent == in_agent


def test_pocl_compiles_in_one_agent_while_another_thread_may_need_the_gil(
    device, empty_cache, monkeypatch
):
    """pyopencl holds the GIL while PoCL makes a binary, which would freeze a window for seconds."""
    if device.platform != POCL:
        pytest.skip("only PoCL compiles when it is asked for a binary")
    monkeypatch.setattr("engine.devices.opencl.build_agents._IDLE_SECONDS", 600)
    with opened(device) as driver, ThreadPoolExecutor(1) as worker:
        monkeypatch.setattr(driver._context, "program_binary", None)
        agents = []
        for name in "first", "second":
            program = Program(name, f"{EMPTY_KERNEL} // {name}")
            (built,) = worker.submit(driver.build, [program]).result()
            assert set(built.kernels) == {"f"} and not built.from_cache
            agents.append(driver._builder._agents._idle._process)
    assert agents[0] is agents[1] and agents[0].poll() == 0


def test_kernels_leave_no_generated_source_behind(device):
    """pyopencl searches those entries for each new kernel, so binding would get ever slower."""
    with opened(device) as driver:
        driver.build([Program("empty", EMPTY_KERNEL)])
        driver.allocate({"x": 4})
        commands = Commands((), (Call("empty", "f", ("x",), 1, 1),) * 20, ())
        driver.bind("list", commands)
        before = set(linecache.cache)
        driver.bind("list", commands)
        assert set(linecache.cache) == before


def test_memory_that_a_faulted_driver_cannot_unmap_does_not_abort_the_process(device, tmp_path):
    refusing = compile_c("int clEnqueueUnmapMemObject(void) { return -5; }", tmp_path / "lib.so")
    code = f"""
import engine.devices, os
from engine.devices.in_process import loader
del os.environ["LD_PRELOAD"]  # The driver's probe need not be repeated for it.
listed = loader.load(engine.devices.select({device.key!r}))
context = listed.platform.create_context(listed.handle)
context.create_pinned_memory(context.create_queue(False), 4096)[0] = 1
print("true")"""
    assert printed(code, drivers=[device.library], LD_PRELOAD=refusing)
