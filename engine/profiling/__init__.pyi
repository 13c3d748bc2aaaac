from .blocks import Group as Group, tree_of as tree_of
from .changes import (
    Change as Change,
    Tried as Tried,
    can_quantise as can_quantise,
)
from .comparison import (
    Comparison as Comparison,
    compare as compare,
    have_same_layers as have_same_layers,
)
from .kernel_trial import Trial as Trial, try_kernel as try_kernel
from .profile import Profile as Profile
from .roofline import roofline_of as roofline_of
