"""How high the peaks are is a benchmark's question. These ask that the work counted is done."""

import json
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pytest

from engine.devices import Peaks, measure_peaks, opened, stored_peaks
from engine.devices.limits.microbenchmarks import source
from engine.devices.limits.peaks import store
from engine.errors import Cancelled
from tests.engine.devices import calling
from tests.engine.devices.standins import layerscope

pytestmark = pytest.mark.usefixtures("own_cache")

PEAKS = Peaks(100, 20, 10, 10, 4, 9, ((1 << 16, 200), (1 << 17, 90), (1 << 18, 110)), 900)


def test_the_command_measures(device):
    done = layerscope("devices", "--measure", "--json", "--device", device.key)
    (record,) = json.loads(done.stdout)
    steady = record["peaks"]["steady"]
    assert stored_peaks(device) == (Peaks.from_dict(record["peaks"]) if steady else None)


def test_only_steady_peaks_outlast_the_process(device, own_cache):
    store(device, replace(PEAKS, steady=False))
    assert not stored_peaks(device).steady and "GFLOP/s" not in layerscope("devices").stdout
    store(device, PEAKS)
    assert stored_peaks(device) == PEAKS and "GFLOP/s" in layerscope("devices").stdout
    assert stored_peaks(replace(device, driver="a newer one")) is None
    next((own_cache / "peaks").iterdir()).write_text('{"format": 2, "peaks": {"gflops": 1}}')
    assert stored_peaks(device) is None


def test_the_gpu_path_keeps_to_a_small_devices_limits(device):
    small = replace(device, kind="gpu", max_work_group=24, max_buffer=3 << 20, compute_units=1)
    peaks = measure_peaks(small)
    assert [size for size, _ in peaks.cache_gbps] == [64 << 10 << n for n in range(5)]
    assert Peaks.from_dict(asdict(peaks)) == replace(peaks, steady=True)


def test_cancelling_stores_nothing(device):
    def cancel(message, share):
        raise Cancelled

    with pytest.raises(Cancelled):
        measure_peaks(device, cancel)
    assert stored_peaks(device) is None


@pytest.fixture(scope="module")
def launch(device):
    with opened(device) as driver:
        calling.build(driver, source("peaks"), "-w -DUNIT=uint4")
        yield partial(calling.launch, driver)


def test_a_round_is_48_multiply_adds(launch):
    data = np.zeros((3, 4), np.float32)
    data[:2] = [[0.5], [0.75]]  # Each step is then x * 1 + 1.
    assert launch("fused4", data, 1, 1, 10)[2] == pytest.approx(sum(range(1, 13)) + 10 * 48)


def test_the_memory_kernels_touch_every_unit(launch):
    data = np.random.default_rng(0).integers(1, 99, (3, 16, 4), np.uint32)
    copied = launch("copy", data, 6, 2, 3, 16, 2)
    np.testing.assert_array_equal(copied[:, 8:], 2 * data[:, :8])
    summed = launch("sweep", data[:1], 1, 1, 1, 16, 5)
    np.testing.assert_array_equal(summed[0, 0], 5 * data[0].sum(axis=0))


def test_a_step_gets_the_bandwidth_of_its_size():
    sizes = (100, 100_000, 1 << 17, 500_000, 1 << 19)
    assert [PEAKS.bandwidth(size) for size in sizes] == [200, 200, 110, 110, 20]


@pytest.mark.parametrize("figure", [0, -1, float("nan"), "fast", None])
def test_impossible_figures_are_refused(figure):
    with pytest.raises(ValueError):
        Peaks.from_dict(asdict(PEAKS) | {"gflops": figure})
