"""The same checks on both backends of the driver interface: pyopencl, and ctypes in an agent."""

import gc
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from engine.devices import LOCAL, CallFailed, opened
from engine.devices.agent import ctypes_backend
from engine.devices.in_process import loader
from engine.devices.interface import Call, Commands, Program, Transfer
from engine.devices.opencl.describing import find_device
from engine.devices.opencl.driver import OpenCLDriver
from engine.devices.status import errors
from engine.errors import DeviceError

SOURCE = """
kernel void scale(global const int *x, global int *y, int2 factor_and_shift) {
    y[get_global_id(0)] = x[get_global_id(0)] * factor_and_shift.x + factor_and_shift.y;
}

__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void count(global int *y, constant int *by) { y[get_global_id(0)] += by[0]; }
"""
COUNT = 64
X = np.random.default_rng(0).integers(-99, 99, COUNT, np.int32)
SCALE = Call("main", "scale", ("x", "y", (3, -5)), COUNT, 0)
ADD_STEP = Call("main", "count", ("y", "step"), COUNT, 1)
UPLOAD = (Transfer("x", X.nbytes),)
DOWNLOAD = (Transfer("y", X.nbytes),)

pytestmark = pytest.mark.parametrize(
    "host", ["", LOCAL], ids=["pyopencl", "ctypes"], scope="module"
)


def prepare(driver):
    (built,) = driver.build([Program("main", SOURCE)])
    assert not built.failure, built.log
    driver.allocate({"x": X.nbytes, "y": X.nbytes})
    driver.store({"step": np.array([7], np.int32)})


@pytest.fixture(scope="module")
def open_driver(device, host):
    with opened(replace(device, host=host)) as driver:
        assert driver.in_agent == bool(host)
        yield driver


@pytest.fixture
def driver(open_driver):
    prepare(open_driver)
    return open_driver


def run(driver, commands, x=X):
    driver.bind("list", commands)
    y = np.empty_like(X)
    driver.run("list", [x], [y])
    return y


def read(driver, name):
    values = np.empty_like(X)
    driver.read(name, values)
    return values


def test_a_run_uploads_launches_in_order_and_downloads(driver):
    y = run(driver, Commands(UPLOAD, (SCALE, ADD_STEP), DOWNLOAD))
    np.testing.assert_array_equal(y, 3 * X - 5 + 7)


def test_each_call_has_its_own_arguments_and_range(driver):
    first_half = SCALE._replace(items=COUNT // 2, group=1)
    second_half = first_half._replace(arguments=("x", "y", (2, 2**32 - 1)), offset=COUNT // 2)
    driver.bind("list", Commands(UPLOAD, (first_half, second_half), (*DOWNLOAD, Transfer("x", 8))))
    y = np.empty_like(X)
    start_of_x = np.empty(2, np.int32)
    driver.run("list", [X], [y, start_of_x])
    np.testing.assert_array_equal(y, np.where(np.arange(COUNT) < 32, 3 * X - 5, 2 * X - 1))
    np.testing.assert_array_equal(start_of_x, X[:2])


def test_an_upload_in_waves_gives_the_same_result(driver):
    quarter = COUNT // 4
    waves = tuple((SCALE._replace(items=quarter, offset=n * quarter),) for n in range(4))
    for x in X, -X:
        y = run(driver, Commands(UPLOAD, (SCALE, ADD_STEP), DOWNLOAD, waves), x)
        np.testing.assert_array_equal(y, 3 * x - 5 + 7)


def test_some_calls_run_without_the_transfers(driver):
    driver.bind("list", Commands(UPLOAD, (SCALE, ADD_STEP, ADD_STEP), DOWNLOAD))
    driver.write("y", X)
    driver.launch("list", 1, 2)
    np.testing.assert_array_equal(read(driver, "y"), X + 7)


def test_reads_and_writes_take_offsets(driver):
    driver.write("x", X)
    driver.write("x", np.array([1000, 1001], np.int32), 8)
    part = bytearray(12)
    driver.read("x", part, 4)
    assert np.frombuffer(part, np.int32).tolist() == [X[1], 1000, 1001]


@pytest.mark.parametrize("misalignment", [0, 4])
def test_stored_memory_need_not_be_aligned(driver, misalignment):
    spacious = np.empty(X.nbytes + 256, np.uint8)
    start = -spacious.ctypes.data % 128 + misalignment
    spacious[start : start + X.nbytes] = X.view(np.uint8)
    driver.store({"stored": spacious[start : start + X.nbytes]})
    del spacious
    np.testing.assert_array_equal(read(driver, "stored"), X)


def test_a_list_keeps_the_buffers_that_were_released(driver):
    driver.bind("list", Commands(UPLOAD, (SCALE, ADD_STEP), DOWNLOAD))
    driver.release(["x", "y", "step"])
    driver.store({"other": np.full(COUNT, 99, np.int32)})
    y = np.empty_like(X)
    driver.run("list", [X], [y])
    np.testing.assert_array_equal(y, 3 * X - 5 + 7)


@pytest.mark.parametrize("gated", [False, True])
def test_events_time_each_command_in_order(driver, gated):
    driver.bind("list", Commands(UPLOAD, (SCALE, ADD_STEP), DOWNLOAD))
    y = np.empty_like(X)
    timings = driver.time("list", [X], [y], 2, events=True, gated=gated)
    np.testing.assert_array_equal(y, 3 * X - 5 + 7)
    assert [len(timing.events) for timing in timings] == [4, 4]
    for timing in timings:
        (first_start, first_end), (second_start, second_end) = timing.events[1:3]
        assert 0 < first_start <= first_end <= second_end
        assert first_start <= second_start <= second_end
    assert [timing.events for timing in driver.time("list", [X], [y], 3)] == [()] * 3


@pytest.mark.parametrize("as_gpu", [False, True])
def test_pinned_memory_serves_runs_and_outlives_the_driver(device, host, as_gpu):
    """Both backends run in this process here, since an agent keeps its pinned memory to itself."""
    listed = loader.load(device)
    if host:
        listed = find_device(ctypes_backend.devices_in(device.library), device)
    if as_gpu:  # A GPU's memory is mapped from the driver, and a CPU's is our own.
        listed = listed._replace(device=replace(listed.device, kind="gpu"))
    with closing(OpenCLDriver(listed)) as driver:
        prepare(driver)
        x = np.frombuffer(driver.pinned(X.nbytes, "x"), np.int32)
        y = np.frombuffer(driver.pinned(X.nbytes), np.int32)
        x[:] = X
        driver.bind("list", Commands(UPLOAD, (SCALE,), DOWNLOAD))
        driver.run("list", [x], [y])
    gc.collect()
    np.testing.assert_array_equal([x, y], [X, 3 * X - 5])


def test_a_build_describes_its_kernels(driver, device):
    (built,) = driver.build([Program("described", SOURCE, "-cl-kernel-arg-info", cache=False)])
    assert set(built.kernels) == {"scale", "count"} and not built.from_cache
    scale, count = built.kernels["scale"], built.kernels["count"]
    assert (scale.arguments, scale.required_group) == (3, (0, 0, 0))
    assert (count.arguments, count.required_group) == (2, (1, 1, 1))
    assert 1 <= scale.max_group <= device.max_work_group
    if count.parameters:  # Some drivers keep none.
        assert count.parameters == (("global int*", "y"), ("constant int*", "by"))


def test_a_binary_builds_again_and_an_empty_one_does_not(driver):
    again, empty = driver.build(
        [
            Program("main", bytes(driver.binary("main")), cache=False),
            Program("empty", b"", cache=False),
        ]
    )
    assert not again.failure and "CL_" in empty.failure
    np.testing.assert_array_equal(run(driver, Commands(UPLOAD, (SCALE,), DOWNLOAD)), 3 * X - 5)


def test_a_failed_build_gives_the_compilers_log_and_no_warning(driver, recwarn):
    source = "kernel void f(global int *x) { x[0] = undeclared_name; }"
    (built,) = driver.build([Program("bad", source, cache=False)])
    assert "CL_BUILD_PROGRAM_FAILURE" in built.failure and "undeclared_name" in built.log
    assert "pyopencl" not in built.log and not recwarn


def test_only_the_given_options_reach_the_compiler(driver, monkeypatch):
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DUNWANTED")
    source = "#if VALUE != 3 || defined UNWANTED\n#error\n#endif\nkernel void f(global int *x) {}"
    (built,) = driver.build([Program("options", source, "-w -DVALUE=3", cache=False)])
    assert not built.failure, built.log


def test_a_program_is_cached_for_either_backend(device, host, empty_cache):
    hits = []
    for each in host, "" if host else LOCAL:
        with opened(replace(device, host=each)) as driver:
            hits.append(driver.build([Program("main", SOURCE)])[0].from_cache)
    assert hits == [False, True]


def test_errors_name_the_function_and_the_status(driver):
    expected = r"while making room: clCreateBuffer gave CL_INVALID_BUFFER_SIZE \(-61\)"
    with pytest.raises(DeviceError, match=expected), errors("making room"):
        driver.allocate({"nothing": 0})
    with pytest.raises(CallFailed, match="clCreateKernel gave CL_INVALID_KERNEL_NAME"):
        driver.bind("list", Commands((), (SCALE._replace(kernel="absent"),), ()))
    with pytest.raises(CallFailed, match="parameter 3, clSetKernelArg gave CL_INVALID_ARG_SIZE"):
        driver.bind("list", Commands((), (SCALE._replace(arguments=("x", "y", (1,))),), ()))
    with pytest.raises(CallFailed, match="clEnqueueReadBuffer gave CL_INVALID_VALUE"):
        driver.read("x", bytearray(8), X.nbytes)


def test_a_refused_run_leaves_the_driver_usable(driver):
    too_large = SCALE._replace(items=2**24, group=2**24)
    with pytest.raises(CallFailed, match="clEnqueueNDRangeKernel gave CL_INVALID_WORK"):
        run(driver, Commands(UPLOAD, (too_large,), DOWNLOAD))
    with pytest.raises(DeviceError, match="does not fit"):
        run(driver, Commands(UPLOAD, (SCALE,), DOWNLOAD), np.tile(X, 2))
    np.testing.assert_array_equal(run(driver, Commands(UPLOAD, (SCALE,), DOWNLOAD)), 3 * X - 5)
