"""The host's share of a prediction, which the window and the command line have in common.

source ─load_sample─▶ Sample ─predict─▶ Result ─findings─▶ classes or boxes
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
