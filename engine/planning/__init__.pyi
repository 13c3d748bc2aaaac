from .findings import DeviceFindings as DeviceFindings
from .pins import Pin as Pin, named_candidate as named_candidate
from .plan import Options as Options, Step as Step
from .planner import make_plans as make_plans
