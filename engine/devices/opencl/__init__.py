"""The driver interface on OpenCL: all that lies above the raw calls of `backend.py`.

This process makes those calls with pyopencl, and an agent makes them with ctypes. Both run the
code in this package, so it needs only the standard library of Python 3.8.
"""
