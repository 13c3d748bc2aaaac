"""The OpenCL kernels: a folder a family, its `.cl` files beside the modules that offer them."""
