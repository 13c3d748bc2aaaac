"""OpenCL in this process, through pyopencl's public API."""
