"""Decide where every tensor is stored, which layers are only views, and where a copy is needed.

`preferences.py` finds the layout that each tensor's readers need. `in_place.py` finds the tensors
that can be written directly into a concat or an output, and `scattering.py` the channel shuffles
that need no copy. `allocation.py` gives each tensor a buffer and strides. `placing.py` uses them
all as it turns the fused graph into steps.
"""
