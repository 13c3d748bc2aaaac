"""Let a network go on after NonMaxSuppression or NonZero, as two-stage detectors do.

The results of those operators have a length that depends on the data. Where a convolution or the
like needs them, they are padded to their greatest length, and the layers after them are imported
as usual. `tracking.py` keeps each tensor's real length, and `rules.py` says how a layer passes it
on. A layer that would mix the padding into real values is refused. The host tail gets only the
real rows (`unpadding.py`).
"""
