"""The engines that Layerscope is timed against. Each maps host arrays to host arrays."""

import copy

import numpy as np


def onnx_runtime(path, arrays, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    types = {"tensor(float16)": np.float16, "tensor(int64)": np.int64}
    feed = {
        declared.name: x.astype(types.get(declared.type, x.dtype))
        for declared, x in zip(session.get_inputs(), arrays, strict=True)
    }
    return lambda: session.run(None, feed)


def openvino(path, arrays, threads, fp32=True):
    """It is compiled for the arrays' shapes. Without `fp32`, it uses bf16 where the CPU has it."""
    import sys

    sys.modules.setdefault("openvino_telemetry", None)  # It would report the import to Intel.
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    if fp32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    core = openvino.Core()
    model = core.read_model(path)
    if model.is_dynamic():
        model.reshape({index: list(x.shape) for index, x in enumerate(arrays)})
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True).to_tuple()


def litert(path, arrays, threads):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    given = [each["index"] for each in interpreter.get_input_details()]
    taken = [output["index"] for output in interpreter.get_output_details()]

    def run():
        for index, x in zip(given, arrays, strict=True):
            interpreter.set_tensor(index, x)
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
        return [result.numpy()]

    return run
