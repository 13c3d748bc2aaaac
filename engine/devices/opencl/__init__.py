"""OpenCL itself, through ctypes. Nothing outside this package holds one of its objects."""
