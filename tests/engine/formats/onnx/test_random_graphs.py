import pytest

from engine.formats.onnx import write_onnx
from tests.engine.formats.onnx.models import assert_matches_onnx_runtime, on
from tests.engine.formats.onnx.random_graphs import save_random_graph


def test_import_and_export_match_onnx_runtime(exhaustive, tmp_path):
    for seed in range(2000 if exhaustive else 200):
        model = assert_matches_onnx_runtime(save_random_graph(tmp_path, seed))
        write_onnx(model, tmp_path / f"exported{seed}.onnx")
        assert_matches_onnx_runtime(tmp_path / f"exported{seed}.onnx", model=model)


@pytest.mark.timeout(3600)
def test_the_device_matches_onnx_runtime(device, exhaustive, tmp_path):
    for seed in range(200 if exhaustive else 3):
        assert_matches_onnx_runtime(save_random_graph(tmp_path, seed), run=on(device))
