"""From a graph to a plan: layouts, merged steps, memory and ranked kernels. No OpenCL."""
