from .absent import plan_for_absent as plan_for_absent
from .findings import DeviceFindings as DeviceFindings
from .pins import Pin as Pin, named_candidate as named_candidate
from .plan import Options as Options, Plan as Plan, Step as Step
from .planner import make_plans as make_plans
from .targets import (
    ANY_GPU as ANY_GPU,
    GPU_TITLES as GPU_TITLES,
    gpu_title as gpu_title,
)
