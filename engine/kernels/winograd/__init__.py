"""Winograd's method F(4x4, 3x3), which needs a quarter of a 3x3 convolution's multiplications."""
