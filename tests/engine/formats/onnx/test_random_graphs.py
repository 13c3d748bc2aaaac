import pytest

from engine.formats.onnx import write_onnx
from tests.engine.formats.onnx.models import assert_matches_onnx_runtime, on
from tests.engine.formats.onnx.random_graphs import save_random_graph


def test_import_and_export_match_onnx_runtime(exhaustive, tmp_path, subtests):
    for seed in range(2000 if exhaustive else 200):
        with subtests.test(seed=seed):
            model = assert_matches_onnx_runtime(save_random_graph(tmp_path, seed))
            write_onnx(model, tmp_path / "exported.onnx")
            assert_matches_onnx_runtime(tmp_path / "exported.onnx", model=model)


@pytest.mark.timeout(3600)
def test_the_device_matches_onnx_runtime(device, exhaustive, tmp_path, subtests):
    for seed in range(200 if exhaustive else 4):
        with subtests.test(seed=seed):
            assert_matches_onnx_runtime(save_random_graph(tmp_path, seed), run=on(device))
