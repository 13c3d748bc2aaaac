"""Write definitions with custom kernels, and find two drivers."""

import numpy as np
import pytest

from engine.devices import discover

HEAD = "global const float* x, global float* y, int n, int c, int h, int w"
KERNELS = f"""
// Depends on the place of each value, so that a wrong layout shows.
kernel void ramp({HEAD}, float gain, int period) {{
  const int i = get_global_id(0);
  y[i] = gain * x[i] + 0.01f * (i % (c * h * w) % period);
}}
kernel void less(global const float* a, {HEAD}) {{ y[get_global_id(0)] = a[get_global_id(0)] - x[get_global_id(0)]; }}
kernel void sums({HEAD}) {{
  const int plane = get_global_id(0);
  y[plane] = 0;
  for (int i = 0; i < h * w; i++) y[plane] += x[plane * h * w + i];
}}
kernel void lazy({HEAD}) {{ if (get_global_id(0) >= 5) y[get_global_id(0)] = 1; }}
__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void fours({HEAD}) {{ y[get_global_id(0)] = get_local_size(0); }}
"""  # noqa: E501
RAMP = 'kernel = "ramp", arguments = [0.5, 7]'


def ramp(x):
    places = np.arange(x[0].size).reshape(x.shape[1:]) % 7
    return (0.5 * x + 0.01 * places).astype(np.float32)


def custom(keys=RAMP, file='source = "own.cl"'):
    return f'{{ type = "custom", {file}, {keys} }}'


def write(folder, *layers, top="", rest="", code=KERNELS, name="net"):
    (folder / "own.cl").write_text(code, encoding="utf-8")
    path = folder / f"{name}.toml"
    path.write_text(f"{top}\nlayers = [{', '.join(layers)}]\n{rest}", encoding="utf-8")
    return path


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def other_driver(device):
    others = [each for each in discover() if each.usable and each.platform != device.platform]
    return others[0] if others else pytest.skip("needs a second OpenCL driver")
