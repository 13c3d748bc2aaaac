"""Direct convolution, as an implicit matrix product: for CPUs, GPUs and tensor cores."""
