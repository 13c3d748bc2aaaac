"""The kernel families: every other module of this package that has a function `candidates`.

A task that several were merged into is offered only to those that set `TAKES_MERGED`.
"""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType

from engine import kernels
from engine.kernels.launch import Candidate
from engine.kernels.task import Task


def candidates(task: Task) -> list[Candidate]:
    """Every way to compute the task, the most promising first."""
    asked = (f for f in _families() if not task.before or getattr(f, "TAKES_MERGED", False))
    offers = (candidate for family in asked for candidate in family.candidates(task))
    return sorted(offers, key=lambda candidate: candidate.cost)


@cache
def _families() -> list[ModuleType]:
    names = (each.name for each in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}."))
    modules = (import_module(name) for name in sorted(names) if name != __name__)
    return [module for module in modules if hasattr(module, "candidates")]
