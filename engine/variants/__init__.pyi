from .evaluation import (
    Evaluation as Evaluation,
    with_timing as with_timing,
)
from .experiments import (
    MOST_INPUTS as MOST_INPUTS,
    try_change as try_change,
    try_quantised as try_quantised,
    try_tuning as try_tuning,
)
from .presets import (
    Candidate as Candidate,
    presets_table as presets_table,
    presets_verdict as presets_verdict,
    try_presets as try_presets,
)
from .quantising import (
    Quantisation as Quantisation,
    quantise as quantise,
)
