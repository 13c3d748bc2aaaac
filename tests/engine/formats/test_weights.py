import pickle

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import engine
from engine.errors import Cancelled, ModelError
from engine.graph.reference import evaluate, evaluate_layers
from tests.engine.formats.definitions import small_tensors, write_definition, write_flat

X = np.random.default_rng(0).normal(size=(1, 3, 8, 8)).astype(np.float32)


def write_named(path, tensors):
    save_file(tensors, path) if path.suffix == ".safetensors" else np.savez(path, **tensors)
    return path


def assert_small(model):
    t = small_tensors()
    conv, norm, *_, dense = (node.op for node in model.graph.nodes)
    held = [conv.weight, norm.gamma, norm.beta, norm.mean, norm.variance, dense.weight, dense.bias]
    for array, expected in zip(held, t.values(), strict=True):
        assert array.dtype == np.float32 and np.array_equal(array, expected)
    assert not model.timing_only


@pytest.fixture(params=[".safetensors", ".npz"])
def named(request, tmp_path):
    """Load the small definition with these tensors in a named file."""
    path = tmp_path / f"w{request.param}"
    return lambda tensors: engine.load(write_definition(tmp_path), write_named(path, tensors))


def test_flat(tmp_path):
    assert_small(engine.load(write_definition(tmp_path), write_flat(tmp_path / "w.bin")))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, ml_dtypes.bfloat16])
def test_named(named, dtype):
    tensors = {key: array.astype(dtype) for key, array in reversed(small_tensors().items())}
    model = named({**tensors, "bn.num_batches_tracked": np.array(7)})
    assert_small(model)
    assert model.notes == ()


def test_names_of_a_wrapped_module(named):
    assert_small(named({f"module.{key}": array for key, array in small_tensors().items()}))


def test_names_of_a_sequential_are_taken_in_order(named):
    numbers = {"conv": "2", "bn": "9", "fc": "10"}
    model = named(
        {f"{numbers[k.split('.')[0]]}.{k.split('.')[1]}": v for k, v in small_tensors().items()}
    )
    assert_small(model)
    assert "in order" in model.notes[0]


def test_named_misfits_are_listed_at_once(named):
    tensors = small_tensors() | {"conv.bias": np.ones(4), "fc.weight": np.ones((4, 3))}
    tensors["bn.weigth"] = tensors.pop("bn.weight")
    words = r"(?s)'conv' has no bias.*'bn.weight'.*mean 'bn.weigth'.*'fc.weight' as 3x4.*as 4x3"
    with pytest.raises(ModelError, match=words):
        named(tensors)


def test_spare_tensors_are_noted(named):
    assert "'aux.weight'" in named(small_tensors() | {"aux.weight": np.ones(2)}).notes[0]


def test_integer_tensors_are_refused(named):
    with pytest.raises(ModelError, match=r"'fc\.bias' is int8"):
        named(small_tensors() | {"fc.bias": np.ones(3, np.int8)})


@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_truncated(tmp_path, suffix):
    path = write_named(tmp_path / f"w{suffix}", small_tensors())
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ModelError, match="truncated"):
        engine.load(write_definition(tmp_path), path)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_never_run(tmp_path):
    trace, model = tmp_path / "ran", write_definition(tmp_path)
    objects = small_tensors() | {"fc.bias": np.array([Touch(trace)] * 3)}
    paths = [write_named(tmp_path / "objects.npz", objects)]
    for suffix in ".npz", ".safetensors", ".bin", ".pt":
        paths.append(tmp_path / f"pickle{suffix}")
        paths[-1].write_bytes(pickle.dumps(Touch(trace)))
    for path in paths:
        with pytest.raises(ModelError):
            engine.load(model, path)
    assert not trace.exists()


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (552, "552 bytes, but the model needs 556.*runs out in layer 'fc'"),
        (440, "runs out in layer 'bn'"),
        (559, "559 bytes, but the model needs 556.*3 bytes are left"),
        (278, "float16"),
        (1112, "float64"),
        (564, "num_batches_tracked"),
        (1120, "num_batches_tracked.*float64"),
    ],
)
def test_a_flat_file_must_have_the_exact_size(tmp_path, size, message):
    (tmp_path / "net.bin").write_bytes(bytes(size))
    with pytest.raises(ModelError, match=message):
        engine.load(write_definition(tmp_path))


def test_a_negative_variance_means_the_wrong_order(tmp_path):
    write_flat(tmp_path / "net.bin", small_tensors() | {"bn.running_var": -np.ones(4)})
    with pytest.raises(ModelError, match=r"'bn' a negative variance.*order"):
        engine.load(write_definition(tmp_path))


def test_nan_is_noted(tmp_path):
    write_flat(tmp_path / "net.bin", small_tensors() | {"fc.bias": np.full(3, np.nan)})
    assert (
        "NaN or infinite numbers, first in 'fc'" in engine.load(write_definition(tmp_path)).notes[0]
    )


def test_a_large_file_reports_progress_and_can_be_cancelled(tmp_path):
    path = write_definition(tmp_path, '{ type = "dense", units = 3000 }', shape=[1000])
    values = np.arange(3_003_000, dtype="<f4")
    values.tofile(tmp_path / "net.bin")
    shares = []
    model = engine.load(path, progress=lambda _, share: shares.append(share))
    assert np.array_equal(model.graph.nodes[0].op.weight.ravel(), values[:-3000])
    assert len(shares) > 3 and shares == sorted(shares) and shares[-1] <= 1

    def cancel(message, share):
        if share:
            raise Cancelled

    with pytest.raises(Cancelled):
        engine.load(path, progress=cancel)


def test_random_weights_are_seeded(tmp_path):
    first, second = (engine.load(write_definition(tmp_path)) for _ in range(2))
    assert first.timing_only and np.array_equal(evaluate(first.graph, X), evaluate(second.graph, X))


@pytest.mark.parametrize("name", ["yolov3", "yolov4-csp", "efficientnet_b0", "resnet18"])
def test_random_weights_keep_every_layer_in_the_range_of_float16(shared, name):
    graph = engine.load(shared(f"darknet/cfg/{name}.cfg"), input_size=(32, 32)).graph
    for tensor, y in evaluate_layers(graph, np.ones(graph.input_shape, np.float32)):
        assert 1e-3 < np.abs(y).max() < 1e3, tensor


@pytest.mark.parametrize("size", [4 * (104_402 + 19), 4 * 104_402 + 8 * 19, 8 * (104_402 + 19)])
def test_an_examples_weights_with_their_counters_get_that_cause(tmp_path, size):
    (tmp_path / "mine.bin").write_bytes(bytes(size))
    with pytest.raises(ModelError, match=r"meant for parking-mobilenet.*num_batches_tracked"):
        engine.load(tmp_path / "mine.bin")


def test_the_weights_of_an_ncnn_model_are_named(tmp_path):
    (tmp_path / "net.param").write_text("7767517")
    (tmp_path / "net.bin").write_bytes(bytes(40))
    with pytest.raises(ModelError, match="weights of an ncnn model"):
        engine.load(tmp_path / "net.bin")
