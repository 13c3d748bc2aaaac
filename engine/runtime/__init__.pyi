from .network import Network as Network
from .precompiling import check_has_source as check_has_source, save_binaries as save_binaries
from .tuning import USUAL_SECONDS as USUAL_SECONDS, TuningResult as TuningResult, tune as tune
