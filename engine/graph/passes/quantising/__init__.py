"""Quantise a float graph to 8 bits, from the values that its tensors had in calibration.

`layers` finds what can run in integers. `scheme` turns the `statistics` of the tensors into
quantisation parameters, with the help of `ranges` and `equalising`. `rewriting` applies them.
"""
