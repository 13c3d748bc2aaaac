"""Run one kernel on one buffer, through the driver interface alone."""

import numpy as np

from engine.devices.interface import Call, Commands, Program, Transfer


def build(driver, source, options=""):
    (built,) = driver.build([Program("test", source, options, cache=False)])
    assert not built.failure, built.log


def launch(driver, kernel, data, items, group, *numbers):
    """The buffer afterwards. `numbers` are further arguments of type int."""
    call = Call("test", kernel, ("data", *((n,) for n in numbers)), items, group)
    whole = (Transfer("data", data.nbytes),)
    driver.allocate({"data": data.nbytes})
    driver.bind("test", Commands(whole, (call,), whole))
    driver.run("test", [data], [result := np.empty_like(data)])
    return result
