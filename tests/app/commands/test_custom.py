import pytest


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("summary edges", 0, "Custom layer edges: edges in edges.cl"),
        ("summary shapes --split neck.0=cpu", 0, "From neck.0 on"),
        ("export edges-shapes x.onnx", 2, "Layer 'edges' (custom) cannot be exported"),
        ("precompile shapes out", 2, "no custom kernel that comes as source"),
        ("run shapes ones --pictures out", 2, "needs regions or depths or images"),
        ("run shapes ones --split neck.0", 2, "--split takes LAYER=DEVICE"),
        ("run shapes ones --split neck.0=absent", 3, "No OpenCL device matches"),
    ],
)
def test_the_commands_say_what_they_do(layerscope, arguments, status, said):
    outcome = layerscope(*arguments.split())
    assert (outcome.status, said in outcome.out + outcome.err) == (status, True), outcome.err
