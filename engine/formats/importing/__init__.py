"""The importer toolkit, with which the ONNX, TFLite and OpenVINO readers build a graph.

A reader describes its file as a `SourceGraph` (source.py). A `Translation` (translation.py) visits
the layers in order, and calls each one's importer. An importer reads the layer's inputs and
attributes (layer.py), and computes its outputs with this package's functions, such as
`linear.convolve` or `movement.concat`. These work on constants and symbolic tensors alike
(values.py). `build_model` (assembly.py) then turns the symbolic tensors into a graph.

Nothing here knows a file format.
"""
