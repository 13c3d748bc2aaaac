from .blocks import Group as Group, Tree as Tree, tree_of as tree_of
from .changes import can_quantise as can_quantise
from .comparison import Comparison as Comparison, compare as compare
from .kernel_trial import Trial as Trial, try_kernel as try_kernel
from .records import QUANTISE as QUANTISE, Change as Change, Profile as Profile, Tried as Tried
from .roofline import roofline_of as roofline_of
