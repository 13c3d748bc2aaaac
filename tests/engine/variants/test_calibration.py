"""One calibration serves every input size and every choice of float layers."""

import pytest

import engine
from engine.errors import ModelError
from engine.examples import EXAMPLES
from engine.variants import Sensitivity, calibrate
from engine.variants.quantising.sensitivity import default_float_layers, growing_float_sets

IMAGES = EXAMPLES["shapes"].samples


def labels_found(model, device):
    with engine.compile(model, device, brief=True) as network:
        (result,) = engine.predict(network, IMAGES[0])
    return sorted(finding.label for finding in result.findings(model.selection))


def test_a_calibration_applies_at_another_size_and_to_no_other_model(device):
    calibration = calibrate(engine.load("shapes"), device, IMAGES)
    larger = engine.load("shapes", input_size=(192, 192))
    in_int8 = calibration.apply(larger)
    assert in_int8.graph.quantised and in_int8.image_shape == larger.image_shape
    assert labels_found(in_int8, device) == labels_found(larger, device) != []
    with pytest.raises(ModelError, match="other layers"):
        calibration.apply(engine.load("resnet18"))


def layers_of(**rows):
    return [Sensitivity(name, "conv2d", flops, error) for name, (flops, error) in rows.items()]


def test_by_default_only_harmful_layers_that_fit_the_budget_stay_in_float():
    usual = {f"usual{n}": (1000, 0.01) for n in range(7)}
    layers = layers_of(
        ruinous=(500, 0.3), cheap=(500, 0.05), dear=(2000, 0.1), tiny=(1, 0.025), **usual
    )
    assert default_float_layers(layers) == {"ruinous", "cheap", "tiny"}


def test_each_float_set_halves_the_squared_error_and_leaves_a_layer_in_int8():
    layers = layers_of(**{f"layer{n}": (100, 0.01) for n in range(8)})
    assert [len(each) for each in growing_float_sets(layers, ())] == [0, 4, 6, 7]
