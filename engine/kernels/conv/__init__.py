"""Convolution as an implicit matrix product, for CPUs, GPUs and NVIDIA's tensor cores."""
