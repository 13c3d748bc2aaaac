"""Convolutions of 8-bit quantised tensors, whose products are summed exactly in 32 bits."""
