"""The engines that Layerscope is timed against. Each maps a host array to a host array."""

import copy

import numpy as np


def onnx_runtime(path, x, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (declared,) = session.get_inputs()
    feed = {declared.name: x.astype(np.float16) if "16" in declared.type else x}
    return lambda: session.run(None, feed)[0]


def openvino(path, x, threads):
    import sys

    sys.modules.setdefault("openvino_telemetry", None)  # It would report the import to Intel.
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    settings["PERFORMANCE_HINT"] = "LATENCY"
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True)[0]


def litert(path, x, threads):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    given = interpreter.get_input_details()[0]["index"]
    taken = [output["index"] for output in interpreter.get_output_details()]

    def run():
        interpreter.set_tensor(given, x)
        interpreter.invoke()
        return [interpreter.get_tensor(place) for place in taken]

    return run


def cudnn(model, x, precision, folded, compiled=False):
    """PyTorch with cuDNN's autotuning, pinned arrays and a CUDA graph; `torch.compile` if asked."""
    import torch
    from torch.fx.experimental.optimization import fuse

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    form = {"fp16": {"dtype": torch.half}, "tf32": {}}.get(precision)
    form = {} if form is None else form | {"memory_format": torch.channels_last}
    model = (fuse if folded else copy.deepcopy)(model).cuda().to(**form).requires_grad_(False)
    model = torch.compile(model, dynamic=False) if compiled else model
    pinned = torch.from_numpy(x).pin_memory()
    uploaded = pinned.cuda()

    warming = torch.cuda.Stream()
    warming.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warming):
        for _ in range(3):
            model(uploaded.to(**form))
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(uploaded.to(**form)).float()
    result = torch.empty(y.shape).pin_memory()

    def run(keep_alive=model):
        uploaded.copy_(pinned, non_blocking=True)
        graph.replay()
        result.copy_(y, non_blocking=True)
        torch.cuda.synchronize()
        return result.numpy()

    return run
