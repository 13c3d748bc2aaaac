"""The work on the host before and after a network runs, for the window and the commands alike.

A `Source` names an input. `load_sample` decodes and preprocesses it into a `Sample`. After the run,
the model's head decodes the outputs into a `Result`, whose `findings` are classes or objects.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
