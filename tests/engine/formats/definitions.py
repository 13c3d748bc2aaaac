"""Write small definitions for tests."""

import numpy as np

SMALL = """
  { type = "conv2d", name = "conv", filters = 4, kernel = 3, padding = 1, bias = false },
  { type = "batchnorm", name = "bn" },
  { type = "relu" },
  { type = "globalavg" },
  { type = "dense", name = "fc", units = 3 },
"""
SMALL_SHAPES = {
    "conv.weight": (4, 3, 3, 3),
    "bn.weight": (4,),
    "bn.bias": (4,),
    "bn.running_mean": (4,),
    "bn.running_var": (4,),
    "fc.weight": (3, 4),
    "fc.bias": (3,),
}


def write_definition(
    folder, layers=SMALL, top="", source="", output="", shape=(3, 8, 8), name="net"
):
    path = folder / f"{name}.toml"
    tables = f"[input]\nshape = {list(shape)}\n{source}\n[output]\n{output}\n"
    path.write_text(f"format = 1\n{top}\nlayers = [{layers}]\n{tables}", encoding="utf-8")
    return path


def small_tensors(seed=0):
    """Weights for SMALL, of values that float16 and bfloat16 hold exactly."""
    rng = np.random.default_rng(seed)
    return {
        key: (rng.integers(1, 64, s) / 32).astype(np.float32) for key, s in SMALL_SHAPES.items()
    }


def write_flat(path, tensors=None, dtype="<f4"):
    arrays = (tensors or small_tensors()).values()
    path.write_bytes(b"".join(array.astype(dtype).tobytes() for array in arrays))
    return path
