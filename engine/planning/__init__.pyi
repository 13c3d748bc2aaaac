from .plan import Options as Options, Precision as Precision, Step as Step
from .planner import make_plans as make_plans
from .ranking import named_candidate as named_candidate
from .timings import (
    Timings as Timings,
    forget_tuning as forget_tuning,
    restore_tuning as restore_tuning,
    stored_tuning as stored_tuning,
)
