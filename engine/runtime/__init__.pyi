from .findings.instruction_checks import check_bf16 as check_bf16
from .findings.stored import stored_findings as stored_findings
from .findings.tuning_store import forget_tuning as forget_tuning
from .inputs import InputLike as InputLike, sample_of as sample_of
from .network import Network as Network
from .precompiling import check_has_source as check_has_source, save_binaries as save_binaries
from .prediction.batch_choice import batch_for_throughput as batch_for_throughput
from .prediction.predicting import (
    run_samples as run_samples,
    run_sources as run_sources,
    sample_results as sample_results,
)
from .prediction.stages import with_next_stage as with_next_stage
from .tuning import (
    USUAL_SECONDS as USUAL_SECONDS,
    TuningResult as TuningResult,
    tune as tune,
    tune_and_store as tune_and_store,
)
