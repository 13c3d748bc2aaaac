"""fp16 gives the fp32 answer, or says that it cannot."""

import numpy as np
import pytest

import engine
from engine.errors import Overflow
from engine.graph.reference import evaluate, relative_error
from tests.engine.formats.onnx.models import save
from tests.engine.kernels.harness import Net

MEAN = "m = ReduceMean<axes=[1]>(x) d = Sub(x, m)"
SPELLINGS = {
    "layer norm": f"{MEAN} s = Pow(d, two) v = ReduceMean<axes=[1]>(s) e = Add(v, eps) "
    "r = Sqrt(e) y = Div(d, r)",
    "with products": f"{MEAN} s = Mul(d, d) v = ReduceMean<axes=[1]>(s) e = Add(v, eps) "
    "r = Sqrt(e) i = Reciprocal(r) y = Mul(d, i)",
    "rms norm": "s = Pow(x, two) v = ReduceMean<axes=[2, 3]>(s) e = Add(v, eps) r = Sqrt(e) "
    "y = Div(x, r)",
    "l2 norm": "r = ReduceL2<axes=[1]>(x) e = Add(r, eps) y = Div(x, e)",
}


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelled_out_norm_survives_large_values(tmp_path, device, spelling, fuse):
    text = f"(float[1,16,8,8] x) => (float[1,16,8,8] y) {{ {SPELLINGS[spelling]} }}"
    model = engine.load(save(tmp_path, text, two=np.float32(2), eps=np.float32(1e-6)))
    x = Net(1).normal(1, 16, 8, 8, spread=400)
    with engine.compile(model, device, "fp16", fuse=fuse) as network:
        assert relative_error(network.run(x)[0], evaluate(model.graph, x)[0]) < 3e-3


def test_an_overflow_is_told_though_later_layers_hide_it(target):
    net = Net(1, 8, 4, 4)
    large = net.binary("mul", net.conv(net.x, 8), np.float32(1e3))
    model = net.model(net.unary("sigmoid", net.conv(net.unary("relu6", net.conv(large, 8, 3)), 8)))
    x = net.normal(1, 8, 4, 4)
    with engine.compile(model, target, "fp16") as network:
        with pytest.raises(Overflow, match=r"overflow in step 'pwconv2d'.*use fp32"):
            network.run(x * 1e3)
        assert relative_error(network.run(x / 1e3)[0], evaluate(model.graph, x / 1e3)[0]) < 3e-3
