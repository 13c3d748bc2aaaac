"""The OpenCL kernels. A family is a `.cl` file and a module whose `candidates` offers it."""
