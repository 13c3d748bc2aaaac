"""The OpenCL kernels. Each family has a folder, with its `.cl` files and its Python modules.

A family is given a `Task` and offers `Candidate`s: ways to compute it, each with a predicted time
and with its launches as plain data. Nothing in this package calls a driver.
"""
