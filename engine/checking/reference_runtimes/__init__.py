"""Other inference runtimes, with which Layerscope compares its outputs and its speed.

`runtimes` starts them, and is the only module that imports one. `verifying` compares a network
with a runtime or with saved tensors, `exported` checks an ONNX export, and `speed` times them.
"""
