from .batch_choice import batch_for_throughput as batch_for_throughput
from .findings import stored_findings as stored_findings
from .inputs import InputLike as InputLike, sample_of as sample_of
from .instruction_checks import check_bf16 as check_bf16
from .network import Network as Network
from .precompiling import check_has_source as check_has_source, save_binaries as save_binaries
from .predicting import (
    run_samples as run_samples,
    run_sources as run_sources,
    sample_results as sample_results,
)
from .stages import with_next_stage as with_next_stage
from .tuning import (
    USUAL_SECONDS as USUAL_SECONDS,
    TuningResult as TuningResult,
    tune as tune,
    tune_and_store as tune_and_store,
)
from .tuning_store import forget_tuning as forget_tuning
