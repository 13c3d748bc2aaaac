"""Build programs on one of Mesa's stand-in devices. It runs in sid's Python, with no packages.

Its argument is a JSON file of [source, options] pairs. Mesa prints its statistics between the lines
that this prints before and after each build.
"""

import json
import sys
import types
from pathlib import Path

# The agent's modules need only the standard library, but their packages' `__init__.py` need more.
for package in "engine", "engine.devices":
    sys.modules[package] = types.ModuleType(package)
    sys.modules[package].__path__ = [str(Path(__file__).parents[3].joinpath(*package.split(".")))]

from engine.devices.agent.ctypes_backend import devices_in  # noqa: E402
from engine.devices.opencl.backend import KernelQuery  # noqa: E402

(listed,) = devices_in("libRusticlOpenCL.so.1")
context = listed.platform.create_context(listed.handle)
for source, options in json.loads(Path(sys.argv[1]).read_text()):
    print("\n@begin", flush=True)
    program, status, log = context.build_program(source, options)
    if status:
        sys.exit(f"A program did not build:\n{log}")
    (kernel,) = context.kernels_in(program)
    private_bytes = context.work_group_info(kernel, KernelQuery.PRIVATE_MEM_SIZE)
    max_group = context.work_group_info(kernel, KernelQuery.WORK_GROUP_SIZE)
    print(f"\n@end {private_bytes} private bytes, {max_group} work-items", flush=True)
