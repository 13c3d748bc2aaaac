"""Custom kernels on a real device, against NumPy."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

import engine
from engine.errors import DeviceError, InputError, KernelFault, ModelError, OutputError
from engine.formats.definition import save_definition
from engine.graph.reference import evaluate, evaluate_layers, relative_error
from engine.runtime.precompiling import save_binaries
from engine.runtime.prediction.predicting import run_sample
from engine.runtime.tuning import tune
from engine.vision.inputs.samples import image_sample, takes_pixels
from engine.vision.inputs.sources import Source
from tests.engine.runtime.custom_files import (
    HEAD,
    KERNELS,
    RAMP,
    custom,
    noise,
    other_driver,
    ramp,
    write,
)

SMALL = "[input]\nshape = [3, 6, 10]"
CONV = '{ type = "conv2d", filters = 5, kernel = 3, padding = 1 }'
BINARY = 'binary = "own.clbin"'


def run(path, device, x, **options):
    with engine.compile(engine.load(path), device, **options) as network:
        return network.run(x)


def picture_of(result):
    (part,) = result.prediction.parts
    return part.cells


def expected(graph, x):
    """The reference, with `ramp` in place of every custom layer."""
    known, values = {}, {graph.inputs[0]: x}
    layers = evaluate_layers(graph, x, known=known)
    for node in graph.nodes:
        if node.name in graph.custom:
            known[node.output] = ramp(values[node.inputs[0]])
        values[node.output] = next(layers)[1]
    return [values[name] for name in graph.outputs]


@pytest.fixture
def saved(tmp_path, device):
    """A definition of one saved binary."""
    with engine.compile(engine.load(write(tmp_path, custom())), device) as network:
        assert save_binaries(network, tmp_path) == {tmp_path / "own.clbin": tmp_path / "own.cl"}
    return write(tmp_path, custom(file=BINARY), custom(file=BINARY))


@pytest.mark.parametrize(("precision", "batch", "limit"), [("fp32", 1, 1e-5), ("fp16", 3, 3e-3)])
def test_before_inside_and_after(tmp_path, device, precision, batch, limit):
    layers = custom(), CONV, custom(), '{ type = "concat", from = "conv2d_2" }', CONV, custom()
    model, x = engine.load(write(tmp_path, *layers, rest=SMALL)), noise(batch, 3, 6, 10)
    with engine.compile(model, device, precision, batch) as network:
        (y,) = network.run(x)
        verdict = engine.verify(network, x)
    right = np.concatenate([expected(model.graph, item[None])[0] for item in x])
    assert relative_error(y, right) < limit
    assert verdict.passed and "Custom kernels have no reference" in " ".join(verdict.sentences())


def test_several_inputs_another_shape_and_a_required_group(tmp_path, device):
    layers = (
        custom(f'{RAMP}, name = "a"'),
        custom('kernel = "less", from = ["a", "input"]'),
        custom('kernel = "sums", name = "sums", shape = [-1]'),
        custom('kernel = "fours", name = "fours", from = "input"'),
    )
    path = write(tmp_path, *layers, rest=f'{SMALL}\n[output]\nfrom = ["sums", "fours"]')
    sums, fours = run(path, device, x := noise(2, 3, 6, 10), batch=2)
    np.testing.assert_allclose(sums, (ramp(x) - x).sum(axis=(2, 3)), rtol=1e-5)
    assert (fours == 4).all()


@pytest.mark.parametrize("suffix", ["onnx", "cfg"])
def test_around_and_inside_a_foreign_network(tmp_path, device, suffix):
    from engine.formats.onnx import write_onnx

    conv = "[convolutional]\nfilters=5\nsize=3\npad=1\nactivation=leaky\n"
    (tmp_path / "a.cfg").write_text(f"[net]\nwidth=10\nheight=6\nchannels=3\n{conv}{conv}")
    write_onnx(engine.load(tmp_path / "a.cfg"), tmp_path / "a.onnx")
    plain = engine.load(tmp_path / f"a.{suffix}").graph
    places = "input", "input", plain.nodes[1].name, "output"
    layers = [custom(f'{RAMP}, after = "{place}"') for place in places]
    model = engine.load(write(tmp_path, *layers, top=f'network = "a.{suffix}"'))
    order = [node.name for node in model.graph.nodes]
    assert [order.index(f"custom_{n}") for n in (1, 2, 3, 4)] == [0, 1, 4, len(order) - 1]
    with engine.compile(model, device) as network:
        (y,) = network.run(x := noise(1, 3, 6, 10))
    assert relative_error(y, expected(model.graph, x)[0]) < 1e-5
    assert relative_error(y, evaluate(plain, x)[0]) > 0.1


@pytest.mark.parametrize("pixels", [False, True])
def test_the_edge_filter_is_sobel_at_each_pictures_size(device, pixels):
    model = engine.load("edges")
    with engine.compile(model, device, pixels=pixels) as network:
        for size in (7, 13), (90, 41), (1, 1), (7, 13):
            grey = (noise(*size) * 60).astype(np.uint8)
            sample = image_sample(model, Source(model.files.definition), np.dstack([grey] * 3))
            slopes = [
                cv2.Sobel(grey, cv2.CV_32F, *way, borderType=cv2.BORDER_REPLICATE)
                for way in ((1, 0), (0, 1))
            ]
            picture = picture_of(run_sample(network, sample))
            assert picture.shape == (*size, 3)
            assert np.abs(picture[..., 1] - np.hypot(*slopes).clip(0, 255)).max() < 0.51
        assert network.startup.programs_built + network.startup.programs_cached == 1 + pixels


def test_vectors_with_a_range_of_their_own(tmp_path, device):
    code = """kernel void k(global const float4* restrict x, global float4* y,
        uint n, uint c, uint h, uint w) { y[get_global_id(0)] = x[get_global_id(0)].wzyx; }"""
    path = write(tmp_path, custom('kernel = "k", range = [45]'), rest=SMALL, code=code)
    (y,) = run(path, device, x := noise(2, 3, 6, 10), batch=2)
    np.testing.assert_array_equal(y.reshape(-1, 4), x.reshape(-1, 4)[:, ::-1])


def test_a_copy_gives_the_picture_back_whatever_the_preprocessing(tmp_path, device):
    path = write(tmp_path, custom('kernel = "ramp", arguments = [1.0, 1]'))
    model = engine.load(path, channels="bgr", mean=(0.1, 0.5, 0.7), std=(0.2, 0.3, 2))
    picture = (noise(7, 13, 3) * 255).astype(np.uint8)
    with engine.compile(model, device) as network:
        result = run_sample(network, image_sample(model, Source(path), picture))
    np.testing.assert_array_equal(picture_of(result), picture)


def test_a_refused_size_leaves_the_network_usable(tmp_path, device):
    with engine.compile(engine.load(write(tmp_path, custom(f"{RAMP}, group = 2"))), device) as net:
        with pytest.raises(ModelError, match="groups of 2: that does not divide its 27 work-items"):
            net.run(noise(1, 3, 3, 3))
        with pytest.raises(InputError, match="or the same at another height and width"):
            net.run(noise(1, 4, 2, 2))
        np.testing.assert_allclose(net.run(x := noise(1, 3, 2, 5))[0], ramp(x), 1e-6)


def test_a_build_error_has_the_users_line(tmp_path, device):
    code = f"\ufeff// One\r\nkernel void k({HEAD}) {{\r\n  y[0] = nothing;\r\n}}"
    with pytest.raises(ModelError, match=r"(?s)own.cl did not build.*own.cl[:(]3\b.*nothing"):
        engine.compile(engine.load(write(tmp_path, custom('kernel = "k"'), code=code)), device)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('kernel = "rump"', "no kernel 'rump'. It has: fours, lazy, less, ramp, sums."),
        ('kernel = "ramp"', "it has 8 parameters, and there are 6 arguments"),
        ('kernel = "ramp", arguments = [1, 7]', "7, 'gain', is float, and it is given int"),
        ('kernel = "less", arguments = [1]', "3, 'y', is global float*, and it is given int"),
        ('kernel = "fours", group = 2', "its reqd_work_group_size is 4"),
        ('kernel = "lazy", shape = [-1, -1, -1, -1]', "-1 has no axis in its input of 1x3x6x10"),
        ('kernel = "lazy", shape = [0]', "A size is at least 1"),
        ('kernel = "lazy", arguments = [true]', "An argument is a 32-bit int"),
        ('kernel = "lazy", binary = "x"', "either 'source' or 'binary'"),
        ('kernel = "lazy", after = "input"', "'after' is for a 'network'"),
    ],
)  # fmt: skip
def test_mistakes_are_explained(tmp_path, device, keys, said):
    with pytest.raises(ModelError, match=re.escape(said)):
        engine.compile(engine.load(write(tmp_path, custom(keys), rest=SMALL)), device)


@pytest.mark.parametrize(
    ("keys", "said"),
    [(RAMP, "'after' alone says where"), (f'{RAMP}, after = "nek.0"', "Did you mean 'neck.0'")],
)
def test_a_place_in_a_network_is_checked(tmp_path, keys, said):
    with pytest.raises(ModelError, match=said):
        engine.load(write(tmp_path, custom(keys), top='network = "shapes"'))


def test_verify_finds_values_that_were_not_written(tmp_path, device):
    model = engine.load(write(tmp_path, custom('kernel = "lazy"'), custom(), rest=SMALL))
    with engine.compile(model, device) as network:
        verdict = engine.verify(network)
    assert [step.problem for step in verdict.steps] == [
        "5 of its 180 values are NaN or were not written",
        None,
    ]


def test_verify_finds_values_written_past_the_end(tmp_path, device):
    code = f"kernel void k({HEAD}) {{ y[get_global_id(0)] = y[get_global_id(0) + 3] = 1; }}"
    model = engine.load(write(tmp_path, custom('kernel = "k"'), rest=SMALL, code=code))
    with engine.compile(model, device) as network:
        assert "wrote past the end" in engine.verify(network).steps[0].problem
        assert [visit.overrun for visit in network.walk(noise(1, 3, 6, 10))] == [3]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("while (*(volatile global float*)x < 1e9f) y[0] += 1", "a loop that never ends"),
        ("y[1L << 45] = 1", "an index outside its buffers"),
    ],
)
def test_a_faulty_kernel_is_named_and_costs_one_job(tmp_path, device, monkeypatch, body, said):
    if device.kind != "cpu":
        pytest.skip("it could freeze a display")
    monkeypatch.setenv("LAYERSCOPE_KERNEL_SECONDS", "3")
    path = write(tmp_path, custom('kernel = "k"'), code=f"kernel void k({HEAD}) {{ {body}; }}")
    with pytest.raises(KernelFault, match=rf"'k' in own\.cl .*{said}"):
        engine.compile(engine.load(path), device)
    assert not engine.devices.crashed(device)
    (y,) = run(write(tmp_path, custom()), device, x := noise(1, 3, 2, 2))
    np.testing.assert_allclose(y, ramp(x), 1e-6)


def test_it_is_profiled_and_left_alone_by_the_tuner(tmp_path, device, own_cache):
    with engine.compile(engine.load(write(tmp_path, custom())), device) as network:
        measured = engine.profile(network, noise(1, 3, 50, 70), runs=3, limits=False, baseline=True)
        assert tune(network, 1).tried == 0
    (step,) = measured.layers
    assert (step.kind, step.shape, step.bytes) == ("custom", (1, 3, 50, 70), 2 * 4 * 3 * 50 * 70)
    assert step.ms > 0
    assert all("(custom) cannot be exported" in each.problem for each in measured.baselines)


def test_a_device_without_a_compiler_runs_binaries_and_nothing_else(saved, device):
    board = replace(device, has_compiler=False, problem="It has no compiler.")
    model, x = engine.load(saved), noise(1, 3, 9, 4)
    assert not takes_pixels(model)
    with engine.compile(model, board, "fp16") as network:
        np.testing.assert_allclose(network.run(x)[0], ramp(ramp(x)), 1e-6)
        assert [step.kind for step in network.steps] == ["custom", "custom"]
        assert not any("limits" in text for text in engine.profile(network, runs=2).warnings)
    for source in "shapes", "edges":
        with pytest.raises(DeviceError, match="no compiler, so it runs only custom kernels that"):
            engine.compile(engine.load(source), board)


def test_a_binary_for_another_device_or_driver_is_explained(saved, device):
    model = engine.load(saved)
    with pytest.raises(ModelError, match=r"another driver: .* This is .*, driver 99"):
        engine.compile(model, replace(device, driver="99"))
    with pytest.raises(ModelError, match="made for another device"):
        engine.compile(model, other_driver(device))


def test_a_saved_binary_remembers_its_parameters(saved, device):
    path = write(saved.parent, custom('kernel = "ramp", arguments = [1, 7]', BINARY))
    with pytest.raises(ModelError, match="'gain', is float, and it is given int"):
        engine.compile(engine.load(path), device)


def test_a_damaged_binary_never_reaches_the_driver(saved, device):
    file = saved.with_name("own.clbin")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ModelError, match="damaged or cut short"):
        engine.compile(engine.load(saved), device)


def test_a_vendors_binary_goes_to_the_driver_as_it_is(saved, device):
    file, x = saved.with_name("own.clbin"), noise(1, 3, 2, 2)
    file.write_bytes(file.read_bytes().partition(b"\n")[2])
    np.testing.assert_allclose(run(saved, device, x)[0], ramp(ramp(x)), 1e-6)
    with pytest.raises(ModelError, match=r"refused own\.clbin: CL_\w+"):
        run(saved, other_driver(device), x)


def test_saving_never_changes_the_channels_that_a_kernel_gets(tmp_path):
    with pytest.raises(OutputError, match="how many channels"):
        save_definition(
            engine.load(write(tmp_path, custom()), channels="gray"), tmp_path / "b.toml"
        )


@pytest.mark.parametrize("source", ["own", "around", "edges", "edges-shapes"])
def test_a_saved_definition_finds_its_kernels(tmp_path, source):
    around = custom(f'{RAMP}, after = "input"')
    paths = {
        "own": write(tmp_path, custom()),
        "around": write(tmp_path, around, top='network = "shapes"', name="around"),
    }
    model = engine.load(paths.get(source, source))
    (tmp_path / "elsewhere").mkdir()
    save_definition(model, tmp_path / "elsewhere" / "saved.toml")
    again = engine.load(tmp_path / "elsewhere" / "saved.toml")
    assert (again.own_size, again.graph.shapes) == (model.own_size, model.graph.shapes)
    assert [op.code for op in again.graph.custom.values()] == [
        KERNELS.encode() if source in paths else model.files.kernels[0].read_bytes()
    ]
