from .checking.features import feature_map as feature_map
from .checking.verification import verify as verify
from .errors import Error as Error
from .formats.definition import save_definition as save_definition
from .formats.loading import load as load
from .machine import shortage as shortage
from .overwriting import Originals as Originals, check_folder as check_folder
from .profiling.measure import profile as profile
from .progress import Progress as Progress, silent as silent
from .reports.writing import write_report as write_report
from .runtime.compiling import compile as compile
from .runtime.prediction.predicting import predict as predict
from .spreadsheet import escape_formula as escape_formula
from .stamps import History as History
from .storage import settings_folder as settings_folder, store_json as store_json
from .variants.evaluation import evaluate as evaluate
from .variants.optimizing.api import optimize as optimize

__version__: str
