"""The agent: a process that runs OpenCL for another, on this machine or on a board.

It calls OpenCL through ctypes, because a board has only the standard library of Python 3.8.
"""
