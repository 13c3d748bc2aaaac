from .analysis.evaluation import evaluate as evaluate
from .analysis.features import feature_map as feature_map
from .analysis.measure import profile as profile
from .analysis.predicting import predict as predict
from .analysis.reports import write_report as write_report
from .analysis.verification import verify as verify
from .errors import Error as Error
from .formats.definition import save_definition as save_definition
from .formats.loading import load as load
from .machine import shortage as shortage
from .overwriting import Originals as Originals, check_folder as check_folder
from .progress import Progress as Progress, silent as silent
from .runtime.compiling import compile as compile
from .spreadsheet import escape_formula as escape_formula
from .stamps import History as History
from .storage import settings_folder as settings_folder, store_json as store_json

__version__: str
